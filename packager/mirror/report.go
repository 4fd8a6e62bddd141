package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// Report says what a run did.
type Report struct {
	Destination string `json:"destination"`
	DryRun      bool   `json:"dryRun,omitempty"`
	Shard       string `json:"shard,omitempty"`
	// Charts has a report for each version, by name and then oldest first.
	Charts []*VersionReport `json:"charts"`
	// Overlaps has the CRDs that several of those charts carry.
	Overlaps []Overlap `json:"sharedCRDs"`
	// SharedCharts says how to use each shared chart.
	SharedCharts []SharedUse `json:"sharedCharts"`
	// ImageRepository is the address at which clusters reach the mirrored images, if there is one.
	ImageRepository string `json:"imageRepository,omitempty"`
	// OlderFormat counts the versions that are in an older chart format. [Options.Force] reissues them.
	OlderFormat int `json:"olderFormat"`
	// Notes are about the mirror as a whole.
	Notes []string `json:"notes,omitempty"`
	// LockWritten is the path of the lock file, if the run changed it.
	LockWritten string `json:"lockWritten,omitempty"`
}

// Status is what became of a version.
type Status string

// The statuses. The last four come with an error.
const (
	Published   Status = "published" // it was new, or the mirror had lost a part of it
	Replaced    Status = "replaced"  // by force, or to add a provenance
	Unchanged   Status = "unchanged" // the mirror had all of it, and it is crdsplit's own
	Present     Status = "present"   // the mirror had all of it; see [VersionReport.Unconfirmed]
	Planned     Status = "planned"   // a run that is not dry would publish or replace it
	Held        Status = "held"      // see [ErrBreaking]
	Drifted     Status = "drifted"   // see [ErrDrift]
	Failed      Status = "failed"
	Interrupted Status = "interrupted"
)

// isIdle reports whether a version needed no work.
func (s Status) isIdle() bool { return s == Unchanged || s == Present }

// These notices are the mirror's own. The others come from the split.
const (
	noticeNotCompared packager.NoticeKind = "not-compared"
	noticeNewDigest   packager.NoticeKind = "new-digest"
	noticeImages      packager.NoticeKind = "images"
)

// VersionReport says what became of one version of a chart, or of a shared chart.
type VersionReport struct {
	Name string `json:"name"`
	// Version is the entry's range, if that could not be resolved.
	Version string `json:"version"`
	Status  Status `json:"status"`
	// Repo is where a chart came from, and From the entry that a shared chart came from.
	Repo string `json:"repo,omitempty"`
	From string `json:"from,omitempty"`
	// Upstream is the digest of upstream's archive. Commit is set for a chart from git.
	Upstream string `json:"upstream,omitempty"`
	Commit   string `json:"commit,omitempty"`
	// Parent and Companion say where the charts are, once they are in the mirror.
	Parent    *packager.Placement `json:"parent,omitempty"`
	Companion *packager.Placement `json:"companion,omitempty"`
	// Format is the chart format. It is empty for a chart that is mirrored as it is.
	Format string `json:"format,omitempty"`
	// Replaces is the digest of the copy that the mirror had before.
	Replaces string `json:"replaces,omitempty"`
	// Repaired is set if a lost tag, manifest or blob was put back, or in a dry run would be.
	Repaired bool `json:"repaired,omitempty"`
	// Unconfirmed is set if the run had no lock file, and checked only the seal of the mirror's copy,
	// which whoever may push can compute. The next run with a lock file checks it in full, as does
	// [Options.Recheck].
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// CRDs has the fingerprint of each of the chart's CRDs, by name.
	CRDs map[string]string `json:"crds,omitempty"`
	// Changes is the first comparison of a new version's CRDs, and MoreChanges has the others. They
	// are with the copy that it replaces, the next lower version and the next higher one, as far as
	// the mirror has those.
	Changes     *compat.Report   `json:"changes,omitempty"`
	MoreChanges []*compat.Report `json:"moreChanges,omitempty"`
	// Accepted is set if the entry's accept covers this version.
	Accepted bool `json:"accepted,omitempty"`
	// Images are those that the mirror has for this version.
	Images []ImageReport `json:"images,omitempty"`
	// Relocation points the chart at them. It is set where this run has searched the chart for
	// images, unless it would repeat a part of the entry's values files.
	Relocation *packager.Relocation `json:"relocation,omitempty"`
	Notices    []packager.Notice    `json:"notices,omitempty"`
	// Err says why the version was not published, and Error is its text.
	Err   error  `json:"-"`
	Error string `json:"error,omitempty"`
}

// ImageReport says what became of one image.
type ImageReport struct {
	// Reference is the image as the chart names it, and Destination its address in the mirror.
	Reference   string `json:"reference"`
	Destination string `json:"destination"`
	// Upstream is the digest of upstream's tag, and Digest that of the mirror's. They differ where
	// platforms were left out.
	Upstream string `json:"upstream"`
	Digest   string `json:"digest"`
	// Status is, in a dry run, what a push would do.
	Status oci.Status `json:"status"`
}

// Title is the chart's name and version.
func (v *VersionReport) Title() string { return strings.TrimSpace(v.Name + " " + v.Version) }

// Comparisons returns Changes, if it is set, and then MoreChanges.
func (v *VersionReport) Comparisons() []*compat.Report {
	if v.Changes == nil {
		return nil
	}
	return append([]*compat.Report{v.Changes}, v.MoreChanges...)
}

// InOlderFormat reports whether an earlier release of crdsplit wrote the version, in a format that
// this one no longer writes.
func (v *VersionReport) InOlderFormat() bool { return isOlderFormat(v.Format) }

func isOlderFormat(chartFormat string) bool {
	return chartFormat != "" && compareVersions(chartFormat, format.Current) < 0
}

func (v *VersionReport) fail(err error) {
	v.Err = err
	v.Error = err.Error()
	v.Unconfirmed = false
	switch {
	case errors.Is(err, context.Canceled):
		v.Status = Interrupted
	case errors.Is(err, ErrBreaking):
		v.Status = Held
	case errors.Is(err, ErrDrift):
		v.Status = Drifted
	default:
		v.Status = Failed
	}
}

func (v *VersionReport) note(kind packager.NoticeKind, format string, args ...any) {
	v.Notices = append(v.Notices, packager.Notice{Kind: kind, Message: fmt.Sprintf(format, args...)})
}

// sortOutputs returns all outputs by name, and then oldest first.
func sortOutputs(byChart [][]*output) []*output {
	outputs := slices.Concat(byChart...)
	slices.SortStableFunc(outputs, func(a, b *output) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), compareVersions(a.job.chart.Version, b.job.chart.Version))
	})
	return outputs
}

func (r *run) report(ctx context.Context, outputs []*output) *Report {
	report := &Report{
		Destination: r.destination.String(),
		DryRun:      r.DryRun,
		Shard:       r.Shard.String(),
		Charts:      []*VersionReport{},
		Notes:       r.notes(outputs),
	}
	if r.images != nil {
		report.ImageRepository = r.config.imageRepository()
	}
	for _, o := range outputs {
		report.Charts = append(report.Charts, o.VersionReport)
		if o.InOlderFormat() {
			report.OlderFormat++
		}
	}
	newest := newestOf(outputs)
	report.Overlaps = r.overlaps(ctx, newest)
	report.SharedCharts = sharedUses(r.config.Shared, newest)
	return report
}

func (r *run) notes(outputs []*output) []string {
	var notes []string
	repos := map[string][]string{}
	for _, o := range outputs {
		if o.Repo != "" && !slices.Contains(repos[o.Name], o.Repo) {
			repos[o.Name] = append(repos[o.Name], o.Repo)
		}
	}
	for _, name := range sortedKeys(repos) {
		if len(repos[name]) > 1 {
			notes = append(notes, fmt.Sprintf("%s comes from %s. Helm takes them for versions of one chart; "+
				"if they are not, mirror each to a destination of its own.", name, strings.Join(repos[name], " and ")))
		}
	}
	if r.DryRun && (r.config.Sign.Key != "" || len(r.config.Sign.Cosign) > 0) {
		notes = append(notes, "A dry run does not open the keys under sign, so it does not say what they would sign.")
	}
	if r.images != nil && r.config.imageRepository() == "" {
		notes = append(notes, "There are no relocation values, since the images have no address yet; "+
			"give it as images.repository.")
	}
	return notes
}

// Err joins the errors of the versions that are not in the mirror as they should be.
func (r *Report) Err() error {
	var errs []error
	for _, version := range r.Charts {
		if version.Err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", version.Title(), version.Err))
		}
	}
	return errors.Join(errs...)
}

// Summary is like "3 published, 38 unchanged, 1 failed".
func (r *Report) Summary() string {
	counts := map[Status]int{}
	for _, version := range r.Charts {
		counts[version.Status]++
	}
	var parts []string
	order := []Status{Published, Replaced, Planned, Unchanged, Present, Held, Drifted, Failed, Interrupted}
	for _, status := range order {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprint(counts[status], " ", status))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no charts")
}
