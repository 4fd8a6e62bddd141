package splitter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// NoticeKind tells a program what a Notice is about.
type NoticeKind string

// The kinds of notice.
const (
	// NoticeRenamed: the companion could not have its usual name.
	NoticeRenamed NoticeKind = "renamed"
	// NoticeElsewhere: a chart that was already split names another repository.
	NoticeElsewhere NoticeKind = "other-repository"
	// NoticeTurnedOn: upstream ships its CRDs turned off, and the companion turns them on.
	NoticeTurnedOn NoticeKind = "turned-on"
	// NoticeEmpty: no values were found that make the chart render a CRD.
	NoticeEmpty NoticeKind = "empty"
	// NoticeConflict: upstream has differing copies of a CRD.
	NoticeConflict NoticeKind = "conflict"
	// NoticeTied: a CRD refers to the release, so installOnce=true cannot deliver it.
	NoticeTied NoticeKind = "tied-to-release"
	// NoticeKept: CRD text had to stay in the parent.
	NoticeKept NoticeKind = "kept-in-parent"
	// NoticeJob: a Job applies CRDs by itself.
	NoticeJob NoticeKind = "job"
	// NoticeResources: the chart creates custom resources of CRDs that it templates.
	NoticeResources NoticeKind = "custom-resources"
	// NoticeSecret: a mode does not fit in Helm's release Secret.
	NoticeSecret NoticeKind = "release-secret"
	// NoticeLink means that a link in the chart's folder leads out of it.
	NoticeLink NoticeKind = "outside-link"
)

// Notice is something about a chart that needs the user's attention.
type Notice struct {
	Kind NoticeKind `json:"kind"`
	// Message is a sentence or two, with the next step where there is one.
	Message string `json:"message"`
}

type notices []Notice

func (n *notices) add(kind NoticeKind, format string, args ...any) {
	*n = append(*n, Notice{kind, strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", `\n`)})
}

// LinkNotices names the links that lead out of the folder that a chart was packed from.
func LinkNotices(links []string) []Notice {
	var all notices
	for _, link := range links {
		all.add(NoticeLink, "%s is a link that leads out of the chart's folder, and what it points at is packed "+
			"into the chart. If that is private, remove the link or list it in .helmignore.", link)
	}
	return all
}

func (w *work) notices(sizes []SecretSize) []Notice {
	var all notices
	name := w.split.Companion.Name()
	if usual := w.chart.Name() + "-crds"; w.opts.CRDsName == "" && name != usual {
		all.add(NoticeRenamed, "The companion is %s, since %s is taken or cannot be a key of values. The switch is %[1]s.enabled.", name, usual)
	}
	crds := render.CRDs(w.inv.Set.Objects)
	if len(crds) == 0 {
		all.add(NoticeEmpty, "No values were found that render a CRD, so %s may install nothing. Give them with --crd-values, or --api-versions if the chart asks the cluster.", name)
	} else if on := render.JSON(w.inv.CRDValues); len(w.inv.CRDValues) > 0 && on != render.JSON(w.opts.CRDValues) {
		all.add(NoticeTurnedOn, "Upstream ships its CRDs turned off. On its own, %s turns them on with %s.", name, on)
	}
	_, conflicts := render.EachOnce(crds)
	for _, pair := range conflicts {
		all.add(NoticeConflict, "%s differs between %s and %s. The parent delivers both, as upstream does; %s on its own and installOnce=false refuse to choose. Turn one off with --crd-values.",
			pair[0].Name(), pair[0].From.Path, pair[1].From.Path, name)
	}
	if tied := w.split.Tied; len(tied) > 0 {
		all.add(NoticeTied, "installOnce=true cannot deliver %s%s: %s. Install %s on its own instead.", tied[0].Name, andMore(len(tied)), tied[0].Why, name)
	}
	w.keptNotices(&all)
	w.jobNotices(&all)
	if resources := w.templatedResources(); len(resources) > 0 {
		all.add(NoticeResources, "The chart templates a CRD and creates %s/%s%s of its group, so a first install fails, as upstream's does. Set %s.installOnce=true, or install %[4]s first.",
			resources[0].Kind, resources[0].Name(), andMore(len(resources)), name)
	}
	w.secretNotices(&all, sizes)
	return all
}

func (w *work) keptNotices(all *notices) {
	byReason := map[string][]string{}
	var reasons []string
	for _, kept := range w.split.Kept {
		if byReason[kept.Why] == nil {
			reasons = append(reasons, kept.Why)
		}
		byReason[kept.Why] = append(byReason[kept.Why], kept.File)
	}
	for _, why := range reasons {
		all.add(NoticeKept, "The text of %s%s stays in the parent too: %s. The switches still apply.", byReason[why][0], andMore(len(byReason[why])), why)
	}
}

func (w *work) jobNotices(all *notices) {
	for _, job := range w.inv.Jobs {
		state, remedy := "off", ""
		if job.Default {
			state = "on"
		}
		if len(job.Off) > 0 {
			remedy = "; " + strings.Join(job.Off, " or ") + " does"
		}
		if remedy += "."; job.Foreign {
			remedy += " Its CRDs are not those in the chart, so adopting them with the companion would replace them."
		}
		all.add(NoticeJob, "The Job in %s (%s by default) applies CRDs by itself. %s.enabled=false does not stop it%s", job.File, state, w.split.Companion.Name(), remedy)
	}
}

func (w *work) secretNotices(all *notices, sizes []SecretSize) {
	remedy := "Leave out API groups, or publish with --strip-descriptions."
	if w.opts.StripDescriptions {
		remedy = "Divide the API groups among several releases."
	}
	name := w.split.Companion.Name()
	for _, size := range sizes {
		what := map[Mode]string{
			ModeParent: "The parent", ModeOff: "The parent without its CRDs", ModeTemplates: "With installOnce=false, the parent", ModeCompanion: "On its own, " + name,
		}[size.Mode]
		if size.Fits || what == "" {
			continue
		}
		advice := "installOnce=true keeps CRDs out of the Secret. " + remedy
		if size.Mode == ModeOff {
			advice = "No split can help with that; Helm's SQL storage backend has no such limit."
		}
		all.add(NoticeSecret, "%s needs about %.2f MiB in Helm's release Secret, which holds 1 MiB (crdsplit inspect has exact figures). %s", what, float64(size.Bytes)/SecretLimit, advice)
	}
}

// templatedResources returns the objects of the manifest that belong to the
// API group of a CRD in the same manifest.
func (w *work) templatedResources() []render.Object {
	groups := map[string]bool{}
	for _, crd := range render.CRDs(w.inv.Set.Objects) {
		groups[crd.Group()] = groups[crd.Group()] || !crd.InFolder() && crd.Hook() == ""
	}
	return slices.DeleteFunc(slices.Clone(w.inv.Set.Objects), func(o render.Object) bool {
		group, _, _ := strings.Cut(o.APIVersion, "/")
		return !groups[group] || o.Hook() != ""
	})
}

func andMore(total int) string {
	if total > 1 {
		return fmt.Sprintf(" and %d more", total-1)
	}
	return ""
}
