package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// Report says what a run did.
type Report struct {
	Destination string `json:"destination"`
	DryRun      bool   `json:"dryRun,omitempty"`
	Shard       string `json:"shard,omitempty"`
	// Charts has a result for each version, by name and then oldest first.
	Charts []*Result `json:"charts"`
	// Overlaps has the CRDs that several of those charts carry.
	Overlaps []Overlap `json:"sharedCRDs"`
	// SharedCharts says how to use each shared chart.
	SharedCharts []SharedUse `json:"sharedCharts"`
	// LockWritten is the path of the lock file, if the run changed it.
	LockWritten string `json:"lockWritten,omitempty"`
}

// Status is what became of a version.
type Status string

// The statuses. The last four come with an error.
const (
	Published   Status = "published"
	Replaced    Status = "replaced"  // by force, or to add a provenance
	Unchanged   Status = "unchanged" // the mirror had it
	Planned     Status = "planned"   // a dry run would publish it
	Held        Status = "held"      // see [ErrBreaking]
	Drifted     Status = "drifted"   // see [ErrDrift]
	Failed      Status = "failed"
	Interrupted Status = "interrupted"
)

// Result is what became of one version of a chart, or of a shared chart.
type Result struct {
	Name string `json:"name"`
	// Version is the entry's range, if that could not be resolved.
	Version string `json:"version"`
	Status  Status `json:"status"`
	// Repo is where a chart came from, and From the chart that a shared chart came from.
	Repo string `json:"repo,omitempty"`
	From string `json:"from,omitempty"`
	// Upstream is the digest of upstream's archive.
	Upstream string `json:"upstream,omitempty"`
	// Parent and Companion say where the charts are, once they are in the mirror.
	Parent    *packager.Placement `json:"parent,omitempty"`
	Companion *packager.Placement `json:"companion,omitempty"`
	// Replaces is the digest of a copy in the mirror that was made in another way.
	Replaces string `json:"replaces,omitempty"`
	// CRDs has the fingerprint of each of the chart's CRDs, by name.
	CRDs map[string]string `json:"crds,omitempty"`
	// Changes compares a new version with the one before it in the mirror, if there is one.
	Changes *compat.Report `json:"changes,omitempty"`
	// Accepted is set if the config names this version under accept.
	Accepted bool              `json:"accepted,omitempty"`
	Notices  []packager.Notice `json:"notices,omitempty"`
	// Err says why the version was not published, and Error is its text.
	Err   error  `json:"-"`
	Error string `json:"error,omitempty"`

	options string
}

func (r *Result) fail(err error) {
	r.Status, r.Err, r.Error = Failed, err, err.Error()
	switch {
	case errors.Is(err, context.Canceled):
		r.Status = Interrupted
	case errors.Is(err, ErrBreaking):
		r.Status = Held
	case errors.Is(err, ErrDrift):
		r.Status = Drifted
	}
}

func (r *Result) finish(publication *packager.Publication, err error) {
	if err != nil {
		r.fail(err)
		return
	}
	r.Parent, r.Companion, r.CRDs, r.Status = &publication.Parent, publication.Companion, publication.CRDs, Unchanged
	for _, artifact := range publication.Placements() {
		if artifact.Status == oci.Replaced {
			r.Status = Replaced
		} else if artifact.Status == oci.Pushed && r.Status != Replaced {
			r.Status = Published
		}
	}
	if r.Status != Replaced {
		r.Replaces = ""
	}
}

func (r *run) report(jobs []*job, unresolved []*Result) *Report {
	report := &Report{
		Destination: r.pipeline.Destination.String(), DryRun: r.DryRun, Shard: r.Shard.String(),
		Charts: append([]*Result{}, unresolved...),
	}
	for _, j := range jobs {
		for _, output := range j.outputs {
			report.Charts = append(report.Charts, output.Result)
		}
	}
	slices.SortStableFunc(report.Charts, func(a, b *Result) int { return cmp.Compare(a.Name, b.Name) })
	newest := newestOf(report.Charts)
	report.Overlaps, report.SharedCharts = overlaps(newest), sharedUses(r.config.Shared, newest)
	return report
}

// Err joins the errors of the versions that are not in the mirror as they should be.
func (r *Report) Err() error {
	var errs []error
	for _, result := range r.Charts {
		if result.Err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", result.Title(), result.Err))
		}
	}
	return errors.Join(errs...)
}

// Summary is like "3 published, 38 unchanged, 1 failed".
func (r *Report) Summary() string {
	counts := map[Status]int{}
	for _, result := range r.Charts {
		counts[result.Status]++
	}
	var parts []string
	for _, status := range []Status{Published, Replaced, Planned, Unchanged, Held, Drifted, Failed, Interrupted} {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprint(counts[status], " ", status))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no charts")
}

// Title is the chart's name and version.
func (r *Result) Title() string { return strings.TrimSpace(r.Name + " " + r.Version) }
