// Package splitter takes one chart archive through the stages: it loads the chart, finds
// its CRDs, builds the pair and proves it. It uses no network, disk or clock.
package splitter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/split"
)

func splitArchive(ctx context.Context, in input) (*Pair, error) {
	archive := in.Archive
	w, err := begin(archive, in.Options)
	if err != nil {
		return nil, err
	}
	if w.isSplit() {
		return w.unchanged(ctx)
	}
	if err := w.discover(ctx, false); err != nil {
		return nil, err
	}
	pair := &Pair{Parent: Archive{w.chart.Helm.Metadata, archive}, Mirrored: w.whyMirrored(), CRDs: w.set()}
	if pair.Mirrored != "" {
		return pair, nil
	}
	if pair.Proof, err = w.splitAndProve(ctx, nil); err != nil {
		return nil, err
	}
	var packer chartfile.Packer
	if pair.Companion, err = pack(&packer, w.split.Companion); err != nil {
		return nil, err
	}
	parent, err := pack(&packer, w.split.Parent)
	if err != nil {
		return nil, err
	}
	pair.Parent = *parent
	sizes, err := w.estimateSizes(ctx, pair)
	pair.Notices = w.notices(sizes)
	return pair, err
}

func sharedChart(ctx context.Context, in input) (*Archive, error) {
	groups := in.Groups
	w, err := begin(in.Archive, in.Options)
	if err != nil {
		return nil, err
	}
	if w.isSplit() {
		return nil, fmt.Errorf("%s is already split; take the shared CRDs from its upstream", w.chart.Name())
	}
	if err := w.discover(ctx, false); err != nil {
		return nil, err
	}
	set := w.set()
	for _, group := range groups {
		if !slices.ContainsFunc(set, func(crd CRD) bool { return crd.Group == group }) {
			return nil, fmt.Errorf("%s has no CRD of the API group %q; crdsplit inspect lists its CRDs", w.chart.Name(), group)
		}
	}
	if len(groups) == 0 {
		return nil, errors.New("a shared chart needs at least one API group")
	}
	if _, err := w.splitAndProve(ctx, slices.Sorted(slices.Values(groups))); err != nil {
		return nil, err
	}
	return pack(new(chartfile.Packer), w.split.Companion)
}

// work is one chart on its way through the stages.
type work struct {
	opts   SplitOptions
	engine *render.Engine
	chart  *chartfile.Chart
	inv    *discover.Inventory
	split  *split.Charts
}

func begin(archive []byte, opts SplitOptions) (*work, error) {
	if err := opts.Check(); err != nil {
		return nil, err
	}
	engine, err := render.NewEngine(opts.cluster())
	if err != nil {
		return nil, err
	}
	chart, err := chartfile.Load(archive)
	return &work{opts: opts, engine: engine, chart: chart}, err
}

func (w *work) discover(ctx context.Context, exhaustive bool) (err error) {
	w.engine, err = w.engine.ForChart(ctx, w.chart, w.opts.Values)
	if err != nil {
		return err
	}
	w.inv, err = discover.Find(ctx, w.engine, w.chart, discover.Options{CRDValues: w.opts.CRDValues, Exhaustive: exhaustive})
	return err
}

// companion returns the companion that the chart is or holds, if any.
func (w *work) companion() *format.Companion {
	if companion := format.AsCompanion(w.chart); companion != nil {
		return companion
	}
	return format.CompanionOf(w.chart)
}

func (w *work) isSplit() bool { return w.companion() != nil }

const alreadySplit = "it is already split"

// unchanged returns a chart that is already split, and a parent's companion.
func (w *work) unchanged(ctx context.Context) (pair *Pair, err error) {
	pair = &Pair{Parent: Archive{w.chart.Helm.Metadata, w.chart.Packed}, Mirrored: alreadySplit}
	companion, opts := w.companion(), w.opts
	if opts.CRDsName != "" && opts.CRDsName != companion.Name() || opts.StripDescriptions && !companion.StripDescriptions ||
		len(opts.CRDValues) > 0 && render.JSON(opts.CRDValues) != render.JSON(companion.CRDValues) {
		return nil, fmt.Errorf("%s is already split, with other options; split its upstream with these instead", w.chart.Name())
	}
	for _, d := range w.chart.Helm.Metadata.Dependencies {
		if d.Name == companion.Name() && d.Repository != "" && opts.Repository != "" && d.Repository != opts.Repository {
			pair.Notices = []Notice{{NoticeElsewhere, "It is already split, so helm dependency build goes on looking for " + d.Name + " in " + d.Repository + ". Installing needs only the copy inside."}}
		}
	}
	if companion.Chart != w.chart {
		if pair.Companion, err = pack(new(chartfile.Packer), companion.Chart); err != nil {
			return nil, err
		}
	}
	pair.CRDs, err = w.companionCRDs(ctx)
	return pair, err
}

// whyMirrored says why there is nothing to split, or returns "".
func (w *work) whyMirrored() string {
	if len(w.inv.Folders)+len(w.inv.Templates) == 0 {
		return "it has no CRDs"
	}
	name := w.chart.Name()
	if (strings.HasSuffix(name, "-crds") || strings.HasSuffix(name, "-crd")) && len(render.CRDs(w.inv.Default.Objects)) == len(w.inv.Default.Objects) {
		return "it holds nothing but CRDs"
	}
	return ""
}

func (w *work) splitAndProve(ctx context.Context, only []string) (summary ProofSummary, err error) {
	w.split, err = split.Split(ctx, w.engine, w.inv, split.Options{
		Name: w.opts.CRDsName, Repository: w.opts.Repository, StripDescriptions: w.opts.StripDescriptions, Only: only,
	})
	if err != nil {
		return summary, err
	}
	return w.proveSplit(ctx)
}

func pack(packer *chartfile.Packer, c *chartfile.Chart) (*Archive, error) {
	if c.Packed != nil {
		return &Archive{c.Helm.Metadata, c.Packed}, nil
	}
	data, err := packer.Pack(c.Name(), c.Flatten())
	if err != nil {
		return nil, fmt.Errorf("the split chart %s: %w", c.Name(), err)
	}
	return &Archive{c.Helm.Metadata, data}, nil
}
