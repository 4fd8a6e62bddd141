// Package render renders charts as helm template does, with what a proof needs
// and Helm's engine lacks: each template is parsed once for many renders,
// random functions are seeded, a failing template does not stop the others,
// and time and memory are bounded. A test holds its output to Helm's.
package render

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// Limits on one render.
const (
	// MaxOutput is the most text that a chart may render, or one function return.
	MaxOutput = 128 << 20
	// A render may take baseTime, and timePerMiB more for each MiB of the chart.
	baseTime, timePerMiB = 10 * time.Second, 2 * time.Second
	// Its functions may return baseWork bytes in all, and workPerByte more for each byte of the chart.
	baseWork, workPerByte = 1 << 30, 32
)

// ErrLimit marks a render that went past a limit.
var ErrLimit = errors.New("the chart does not finish rendering")

// DefaultKubeVersion is the Kubernetes version that templates see by default.
const DefaultKubeVersion = "v1.34.0"

// Cluster is what templates see of the cluster. The zero value is ready to use.
type Cluster struct {
	// KubeVersion defaults to DefaultKubeVersion.
	KubeVersion string
	// APIVersions are added to those that are built into Kubernetes.
	APIVersions []string
}

// Release is the release that a chart is rendered for.
type Release struct {
	Name, Namespace string
	// Service defaults to "Helm".
	Service string
	Upgrade bool
	// Seed decides what the random functions and the clock return.
	Seed int
}

// Request says what to render.
type Request struct {
	Values  map[string]any
	Release Release
	// Only picks the templates to run, by chart and name. Default: all.
	Only func(chart *chartfile.Chart, name string) bool
	// Lookup answers the lookup function. Default: nothing is found.
	Lookup func(kind, name string) map[string]any
}

// Output is a rendered template, or a file from crds/.
type Output struct {
	// Instance is the path of names from the top chart to the one that holds
	// it, joined by dots as in values. It is empty for the top chart.
	Instance string
	Chart    *chartfile.Chart
	// File is the name within Chart; Path is the full name that Helm prints.
	File, Path string
	// Text is a template's output, and Data a file's content.
	Text string
	Data []byte
	// Refusal is the message of the template's first fail or unmet required.
	// The template ran on past it.
	Refusal string
	// Err is why the template stopped, if it did.
	Err error
}

// IsManifest tells whether Helm reads the output as objects.
func (o Output) IsManifest() bool { return !strings.HasSuffix(o.File, "NOTES.txt") }

// Result is a rendered chart.
type Result struct {
	// Templates are in the order in which they ran.
	Templates []Output
	// CRDFiles are the manifests in the crds/ of the enabled charts.
	CRDFiles []Output
	// Enabled has the Instance of each enabled chart.
	Enabled map[string]bool
	// Values are the merged values, before any template changed them. They are
	// shared with the chart, and must not be modified.
	Values map[string]any
}

// Engine renders charts, and remembers what it has parsed. It is safe for
// concurrent use.
type Engine struct {
	capabilities *capabilities
	parsed       sync.Map // sliceID to *Parsed
	inline       sync.Map // the text given to tpl, to *Parsed
	objects      sync.Map // sliceID or output text to []manifest.Object
	yaml         yamlCache
}

// NewEngine returns an engine whose templates see this cluster.
func NewEngine(cluster Cluster) (*Engine, error) {
	caps, err := newCapabilities(cluster)
	return &Engine{capabilities: caps}, err
}

// Render renders a chart. It fails only where no template can run: for one
// that does not parse, values of the wrong shape, or a limit.
func (e *Engine) Render(ctx context.Context, chart *chartfile.Chart, request Request) (*Result, error) {
	top, values, err := resolve(chart, request.Values)
	if err != nil {
		return nil, err
	}
	result := &Result{Enabled: map[string]bool{}, Values: values}
	var jobs []job
	e.collect(top, CopyValues(values), request.Release.fields(), result, &jobs)
	slices.SortFunc(jobs, func(a, b job) int { return RunOrder(a.Path, b.Path) })

	size := sizeOf(chart)
	allowed := baseTime + timePerMiB*time.Duration(size>>20)
	ctx, cancel := context.WithTimeoutCause(ctx, allowed, fmt.Errorf("%w within %s", ErrLimit, allowed))
	defer cancel()
	run, stop := newRun(ctx, e, request, baseWork+workPerByte*size)
	defer stop()
	for _, j := range jobs {
		parsed, err := e.Parse(j.Path, j.Data)
		if err != nil {
			return nil, err
		}
		run.add(j.Path, parsed)
	}
	for _, j := range jobs {
		if IsPartial(j.File) || request.Only != nil && !request.Only(j.Chart, j.File) {
			continue
		}
		j.scope["Template"] = map[string]any{"Name": j.Path, "BasePath": strings.TrimSuffix(j.Path, j.File) + "templates"}
		output := run.execute(j.Output, j.scope)
		if ctx.Err() != nil {
			output.Err = context.Cause(ctx)
		}
		if errors.Is(output.Err, ErrLimit) {
			return nil, fmt.Errorf("%s: %w; look for a loop or a call that never ends", j.Path, limitCause(output.Err))
		} else if ctx.Err() != nil {
			return nil, output.Err
		}
		result.Templates = append(result.Templates, output)
	}
	return result, nil
}

func sizeOf(top *chartfile.Chart) (size int64) {
	walkCharts(top, func(c *chartfile.Chart) {
		for _, f := range c.Files {
			size += int64(len(f.Data))
		}
	})
	return size
}

// IsPartial tells whether a template only runs when another includes it.
func IsPartial(name string) bool { return strings.HasPrefix(path.Base(name), "_") }

// IsCRDFile tells whether Helm installs the file as part of crds/.
func IsCRDFile(name string) bool {
	return strings.HasPrefix(name, "crds/") && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}

// RunOrder compares template paths by the order in which Helm parses and runs
// them: the deepest first, then backwards through the alphabet.
func RunOrder(a, b string) int {
	if deeper := strings.Count(b, "/") - strings.Count(a, "/"); deeper != 0 {
		return deeper
	}
	return strings.Compare(b, a)
}

// job is a template, with its source in Data, and the dot that it runs with.
type job struct {
	Output
	scope map[string]any
}

// collect builds the dot of each enabled chart, and lists its templates.
func (e *Engine) collect(n *instance, values, release map[string]any, result *Result, jobs *[]job) map[string]any {
	subcharts := map[string]any{}
	own := files{}
	scope := map[string]any{
		"Chart": n.about(), "Files": own, "Values": asValues(values), "Subcharts": subcharts,
		"Release": release, "Capabilities": e.capabilities,
	}
	result.Enabled[n.id] = true
	output := func(name string, data []byte) Output {
		return Output{Instance: n.id, Chart: n.chart, File: name, Path: n.path + "/" + name, Data: data}
	}
	for _, f := range n.chart.Helm.Files {
		own[f.Name] = f.Data
		if IsCRDFile(f.Name) {
			result.CRDFiles = append(result.CRDFiles, output(f.Name, f.Data))
		}
	}
	for _, t := range n.chart.Helm.Templates {
		if IsPartial(t.Name) || !strings.EqualFold(n.metadata.Type, "library") {
			*jobs = append(*jobs, job{output(t.Name, t.Data), scope})
		}
	}
	for _, child := range n.children {
		below, _ := values[child.metadata.Name].(map[string]any)
		if below == nil || strings.Contains(child.metadata.Name, ".") { // Helm reads the name as a path
			below = map[string]any{}
		}
		subcharts[child.metadata.Name] = e.collect(child, below, release, result, jobs)
	}
	return scope
}

func (r Release) fields() map[string]any {
	service, revision := r.Service, 1
	if service == "" {
		service = "Helm"
	}
	if r.Upgrade {
		revision = 2
	}
	return map[string]any{
		"Name": r.Name, "Namespace": r.Namespace, "Service": service,
		"IsUpgrade": r.Upgrade, "IsInstall": !r.Upgrade, "Revision": revision,
	}
}
