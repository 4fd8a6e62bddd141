package splitter

import (
	"context"
	"fmt"
	"slices"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/format1"
	"github.com/crdsplit/crdsplit/packager/internal/prove"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/split"
)

// rewrittenByHelm are the files that Helm writes anew when it packs a chart or builds its dependencies.
var rewrittenByHelm = []string{"Chart.yaml", "Chart.lock", "requirements.lock"}

// withoutSecondCopies returns a chart with one copy of each dependency. Helm uses only one too, but
// helm dependency build puts an archive beside each that is there as a folder. A copy that differs stays.
func withoutSecondCopies(c *chartfile.Chart) *chartfile.Chart {
	single := *c
	single.Subcharts = nil
	for _, sub := range c.Subcharts {
		isListed := slices.ContainsFunc(c.Helm.Metadata.Dependencies, func(d *chart.Dependency) bool {
			return d.Name == sub.Name() && d.Repository != ""
		})
		isSame := func(first *chartfile.Chart) bool { return firstStrangeFile(first, sub, rewrittenByHelm) == "" }
		if !isListed || !slices.ContainsFunc(single.Subcharts, isSame) {
			single.Subcharts = append(single.Subcharts, sub)
		}
	}
	if len(single.Subcharts) == len(c.Subcharts) {
		return c
	}
	single.Packed = nil
	return &single
}

// checkFiles accounts for each file of a split chart, since no proof sees what renders only under
// values that it does not try. The parent is nil for a companion by itself.
func (w *work) checkFiles(
	ctx context.Context, p *proof, parent *chartfile.Chart, companion *chartfile.Companion,
) error {
	if companion.Format == "1" {
		return format1.Account(format1.Split{
			Engine: w.engine, Upstream: w.inv, Parent: parent, Companion: companion, Counterpart: p.Counterpart,
		})
	}
	opts := split.Options{Name: companion.Name(), StripDescriptions: companion.StripDescriptions, Only: companion.Only}
	if parent == nil {
		opts.Repository = split.PlannedRepository(companion.Chart)
	} else {
		opts.Repository = companion.RepositoryIn(parent)
		opts.Only = nil
	}
	rebuilt, err := split.Split(ctx, w.engine, w.inv, opts)
	if err != nil {
		return err
	}
	want, got, ignored := rebuilt.Parent, parent, rewrittenByHelm
	if parent == nil {
		// The README names the repository even where the plan does not, and it is then not known.
		ignored = slices.Concat(ignored, []string{"README.md"})
		want, got = rebuilt.Companion, companion.Chart
	}
	if path := firstStrangeFile(want, got, ignored); path != "" {
		mismatch := &prove.MismatchError{
			Object:  got.Name() + "/" + path,
			Problem: "it is not what this release of crdsplit makes from upstream",
		}
		return fmt.Errorf("%w; give the versions and APIs that it was split with, or split upstream's again", mismatch)
	}
	return nil
}

// firstStrangeFile returns the path of the first file or subchart in which two charts differ, or "".
// It does not mind whether a subchart is packed.
func firstStrangeFile(want, got *chartfile.Chart, ignored []string) string {
	if render.JSON(want.Helm.Metadata) != render.JSON(got.Helm.Metadata) {
		return "Chart.yaml"
	}
	for _, change := range chartfile.Changes(want.Files, got.Files) {
		if !slices.Contains(ignored, change.Name) {
			return change.Name
		}
	}

	left := slices.Clone(got.Subcharts)
	for _, sub := range want.Subcharts {
		at := prove.IndexOfCounterpart(left, sub)
		if at < 0 {
			return "charts/" + sub.Name()
		}
		if path := firstStrangeFile(sub, left[at], ignored); path != "" {
			return "charts/" + sub.Name() + "/" + path
		}
		left = slices.Delete(left, at, at+1)
	}
	if len(left) > 0 {
		return "charts/" + left[0].Name()
	}
	return ""
}
