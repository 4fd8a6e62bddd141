package discover

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Job is a Job that applies CRDs by itself, out of the reach of any switch.
type Job struct {
	// File is its template, counted from the top chart.
	File string `json:"file"`
	// Default tells whether the default values run it.
	Default bool `json:"default"`
	// Off lists settings, as key=value, of which any one turns it off.
	Off []string `json:"turnedOffBy,omitempty"`
	// Foreign: the CRDs that it applies are not those in the chart.
	Foreign bool `json:"foreignCRDs"`
}

var (
	aboutCRDs   = regexp.MustCompile(`(?i)crds?\b|customresourcedefinition`)
	appliesThem = regexp.MustCompile(`(?i)\b(apply|replace)\b|kubectl\W+create|(install|upgrade|update)[-_ ]?crds?\b|crds?[-_ ]?(install|upgrade|update)`)
	comments    = regexp.MustCompile(`(?m)^\s*(#|"?helm\.sh/hook).*$`)
)

// jobs reads the templates of Jobs for what they run. That is a heuristic, so
// it feeds the report and never the split.
func (f *finder) jobs(inv *Inventory) []Job {
	var jobs []Job
	for _, u := range f.program.runnable() {
		if !bytes.Contains(u.Source(), []byte("kind: Job")) {
			continue
		}
		k := f.program.skeletonOf(u, u.parsed.Body, term{top: true})
		for doc, head := range k.documents() {
			if !slices.Contains(head.kinds, "Job") {
				continue
			}
			if doc = comments.ReplaceAllString(doc, ""); !aboutCRDs.MatchString(u.File+doc) || !appliesThem.MatchString(doc) {
				continue
			}
			for _, n := range inv.Instances {
				if n.Chart == u.Chart {
					jobs = append(jobs, f.job(inv, n, u, head.guard, doc))
				}
			}
		}
	}
	return jobs
}

func (f *finder) job(inv *Inventory, n *Instance, u *unit, g *guard, doc string) Job {
	job := Job{File: n.Location(u.File)}
	job.Default = slices.ContainsFunc(inv.Default.Objects, func(o render.Object) bool {
		return o.Kind == "Job" && o.From.Instance == n.ID && o.From.File == u.File
	})
	job.Foreign = strings.Contains(doc, "https://") ||
		job.Default && !slices.ContainsFunc(inv.Default.Objects, render.Object.IsCRD)
	ways := f.waysTo(n, u, g)
	for _, s := range slices.Backward(ways[0]) {
		inEvery := !slices.ContainsFunc(ways, func(way []setting) bool { return !strings.Contains(describe(way), describe([]setting{s})) })
		if on, ok := s.value.(bool); ok && inEvery {
			job.Off = append(job.Off, strings.TrimSuffix(describe([]setting{{s.path, !on}}), ","))
		}
	}
	return job
}
