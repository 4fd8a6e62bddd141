package splitter

import (
	"fmt"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// NoticeKind tells a program what a Notice is about.
type NoticeKind string

// The kinds of notice.
const (
	// NoticeRenamed says that the companion could not have its usual name.
	NoticeRenamed NoticeKind = "renamed"
	// NoticeElsewhere says that a chart which was already split names another repository.
	NoticeElsewhere NoticeKind = "other-repository"
	// NoticeTurnedOn says that upstream ships its CRDs turned off, and the companion turns them on.
	NoticeTurnedOn NoticeKind = "turned-on"
	// NoticeEmpty says that no values were found that make the chart render a CRD.
	NoticeEmpty NoticeKind = "empty"
	// NoticeConflict says that upstream has differing copies of a CRD.
	NoticeConflict NoticeKind = "conflict"
	// NoticeTied says that a CRD refers to the release, so installOnce=true cannot deliver it.
	NoticeTied NoticeKind = "tied-to-release"
	// NoticeSwitch says that one of the companion's switches needs more than its own value.
	NoticeSwitch NoticeKind = "switch"
	// NoticeKept says that CRD text had to stay in the parent.
	NoticeKept NoticeKind = "kept-in-parent"
	// NoticeJob says that a Job applies or deletes CRDs by itself.
	NoticeJob NoticeKind = "job"
	// NoticeWebhook says that a conversion webhook does not follow the release's namespace.
	NoticeWebhook NoticeKind = "fixed-webhook"
	// NoticeSchema says that Helm needs the network to check the chart's values.
	NoticeSchema NoticeKind = "remote-schema"
	// NoticeResources says that the chart creates custom resources of CRDs that it templates.
	NoticeResources NoticeKind = "custom-resources"
	// NoticeSecret says that a mode does not fit in Helm's release Secret, or barely does.
	NoticeSecret NoticeKind = "release-secret"
	// NoticeLink says that a link in the chart's folder leads out of it.
	NoticeLink NoticeKind = "outside-link"
)

// Notice is something about a chart that needs the user's attention.
type Notice struct {
	Kind NoticeKind `json:"kind"`
	// Message is a sentence or two on one line, with the next step where there is one.
	Message string `json:"message"`
}

type notices []Notice

func (n *notices) add(kind NoticeKind, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	*n = append(*n, Notice{kind, strings.ReplaceAll(message, "\n", `\n`)})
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

// repositoryNotices is for a chart that is already split.
func (w *work) repositoryNotices() []Notice {
	var all notices
	for _, dependency := range w.chart.Helm.Metadata.Dependencies {
		named, wanted := dependency.Repository, w.opts.Repository
		if dependency.Name == w.companion().Name() && named != "" && wanted != "" && named != wanted {
			all.add(NoticeElsewhere, "It is already split, so helm dependency build goes on looking for %s in %s. "+
				"Installing needs only the copy inside.", dependency.Name, named)
		}
	}
	return all
}

// mirroredNotices is for a chart that has nothing to split.
func (w *work) mirroredNotices() []Notice {
	var all notices
	for _, job := range w.inv.Jobs {
		if len(job.Off) == 0 {
			all.add(NoticeJob, "%s.", describeJob(job))
		} else {
			all.add(NoticeJob, "%s. %s turns it off.", describeJob(job), strings.Join(job.Off, " or "))
		}
	}
	w.noteSchemas(&all)
	return all
}

// notices is for a chart that was split. The sizes may leave out any mode that is sure to fit.
func (w *work) notices(sizes []SecretSize) []Notice {
	var all notices
	_, conflicts := render.EachOnce(render.CRDs(w.inv.Set.Objects))
	usable := w.usableModes(sizes, len(conflicts) > 0)
	w.noteName(&all)
	w.noteSet(&all, conflicts)
	w.noteTied(&all, usable)
	for _, caveat := range w.split.Caveats {
		all.add(NoticeSwitch, "%s", caveat)
	}
	w.noteKept(&all)
	w.noteJobs(&all)
	w.noteWebhooks(&all)
	w.noteSchemas(&all)
	w.noteResources(&all, usable)
	w.noteSecret(&all, sizes, usable)
	return all
}

func (w *work) noteName(all *notices) {
	name, usual := w.split.Companion.Name(), w.chart.Name()+"-crds"
	if w.opts.CRDsName == "" && name != usual {
		all.add(NoticeRenamed, "The companion is %s, since %s is taken or cannot be a key of values. "+
			"The switch is %[1]s.enabled.", name, usual)
	}
}

// noteSet speaks of the CRDs that the companion installs on its own.
func (w *work) noteSet(all *notices, conflicts [][2]render.Object) {
	name := w.split.Companion.Name()
	values := render.JSON(w.inv.CRDValues)
	switch {
	case len(render.CRDs(w.inv.Set.Objects)) == 0:
		all.add(NoticeEmpty, "No values were found that render a CRD, so %s may install nothing. Split it with "+
			"the CRD values that do, or with the API versions that it asks the cluster about.", name)
	case len(w.inv.CRDValues) > 0 && values != render.JSON(w.opts.CRDValues):
		all.add(NoticeTurnedOn, "Upstream ships its CRDs turned off. On its own, %s turns them on with %s.",
			name, values)
	}
	for _, copies := range conflicts {
		all.add(NoticeConflict, "%s differs between %s and %s. The parent delivers both, as upstream does; "+
			"%s on its own and installOnce=false refuse to choose, and helm show crds may print either first. "+
			"Split it with CRD values that turn one off.",
			copies[0].Name(), copies[0].From.Path, copies[1].From.Path, name)
	}
}

func (w *work) noteKept(all *notices) {
	var reasons []string
	files := map[string][]string{}
	for _, kept := range w.split.Kept {
		if files[kept.Why] == nil {
			reasons = append(reasons, kept.Why)
		}
		files[kept.Why] = append(files[kept.Why], kept.File)
	}
	for _, why := range reasons {
		all.add(NoticeKept, "The text of %s stays in the parent too: %s. The switches still apply.",
			firstAndMore(files[why]), why)
	}
}

func (w *work) noteJobs(all *notices) {
	for _, job := range w.inv.Jobs {
		beyond := w.split.Companion.Name() + ".enabled=false does not stop it"
		if job.Deletes {
			beyond = "Neither " + w.split.Companion.Name() + ".enabled=false nor the keep policy stops it"
		}
		if len(job.Off) > 0 {
			beyond += "; " + strings.Join(job.Off, " or ") + " does"
		}
		if job.Foreign {
			beyond += ". Its CRDs are not those in the chart, so adopting them with the companion would replace them"
		}
		all.add(NoticeJob, "%s. %s.", describeJob(job), beyond)
	}
}

func describeJob(job discover.Job) string {
	state := "off"
	if job.Default {
		state = "on"
	}
	var acts []string
	if job.Applies {
		acts = append(acts, "applies")
	}
	if job.Deletes {
		acts = append(acts, "deletes")
	}
	return fmt.Sprintf("The %s in %s (%s by default) %s CRDs by itself",
		job.Kind, job.File, state, strings.Join(acts, " and "))
}

func (w *work) noteWebhooks(all *notices) {
	var targets []string
	crds := map[string][]string{}
	for _, webhook := range w.inv.FixedWebhooks {
		if crds[webhook.Target] == nil {
			targets = append(targets, webhook.Target)
		}
		crds[webhook.Target] = append(crds[webhook.Target], webhook.CRD)
	}
	for _, target := range targets {
		all.add(NoticeWebhook, "The conversion webhook of %s is fixed to %s, as upstream's is. Neither the "+
			"release's namespace nor parent.namespace moves it, so its Service must run there.",
			firstAndMore(crds[target]), target)
	}
}

func (w *work) noteSchemas(all *notices) {
	for _, schema := range w.inv.RemoteSchemas {
		all.add(NoticeSchema, "%s refers to %s, which Helm fetches at each install and upgrade, as for upstream. "+
			"Where it cannot, as behind an air gap, give helm --skip-schema-validation.", schema.File, schema.URL)
	}
}

// firstAndMore is like "a" or "a and 2 more".
func firstAndMore(items []string) string {
	if len(items) == 1 {
		return items[0]
	}
	return fmt.Sprintf("%s and %d more", items[0], len(items)-1)
}
