package splitter

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/format1"
	"github.com/crdsplit/crdsplit/packager/internal/prove"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/split"
)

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
	if parent != nil {
		opts.Repository = companion.RepositoryIn(parent)
		opts.Only = nil
	}
	rebuilt, err := split.Split(ctx, w.engine, w.inv, opts)
	if err != nil {
		return err
	}
	// Helm writes Chart.yaml and the lock anew when it packs a chart or builds its dependencies.
	rewritten := []string{"Chart.yaml", "Chart.lock", "requirements.lock"}
	want, got := rebuilt.Parent, parent
	if parent == nil {
		// Only the README of a companion names the repository, which is not known without a parent.
		rewritten = append(rewritten, "README.md")
		want, got = rebuilt.Companion, companion.Chart
	}
	if path := firstStrangeFile(want, got, rewritten); path != "" {
		mismatch := &prove.MismatchError{
			Object:  got.Name() + "/" + path,
			Problem: "it is not what this release of crdsplit makes from upstream",
		}
		return fmt.Errorf("%w; give the Kubernetes version and APIs that it was made for, or split upstream's again",
			mismatch)
	}
	return nil
}

// firstStrangeFile returns the path of the first file or subchart in which two charts differ, or "".
// It does not mind whether a subchart is packed.
func firstStrangeFile(want, got *chartfile.Chart, ignored []string) string {
	if render.JSON(want.Helm.Metadata) != render.JSON(got.Helm.Metadata) {
		return "Chart.yaml"
	}
	wanted := map[string][]byte{}
	for _, f := range want.Files {
		wanted[f.Name] = f.Data
	}
	for _, f := range got.Files {
		data, present := wanted[f.Name]
		delete(wanted, f.Name)
		if (!present || !bytes.Equal(data, f.Data)) && !slices.Contains(ignored, f.Name) {
			return f.Name
		}
	}
	for _, f := range want.Files {
		if _, missing := wanted[f.Name]; missing && !slices.Contains(ignored, f.Name) {
			return f.Name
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
