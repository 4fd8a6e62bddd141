package splitter

import (
	"context"
	"fmt"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/split"
)

// work is one chart on its way through the stages. Each stage fills in one more field.
type work struct {
	opts   SplitOptions
	engine *render.Engine
	chart  *chartfile.Chart
	inv    *discover.Inventory
	split  *split.Charts
}

// begin checks the options and loads the chart.
func begin(archive []byte, opts SplitOptions) (*work, error) {
	if err := opts.Check(); err != nil {
		return nil, err
	}
	engine, err := render.NewEngine(opts.cluster())
	if err != nil {
		return nil, err
	}
	chart, err := chartfile.Load(archive)
	if err != nil {
		return nil, err
	}
	return &work{opts: opts, engine: engine, chart: chart}, nil
}

// discover settles which Helm reads the chart, and finds its CRDs.
func (w *work) discover(ctx context.Context, exhaustive bool) error {
	var err error
	w.engine, err = w.engine.ForChart(ctx, w.chart, w.opts.Values)
	if err != nil {
		return err
	}
	opts := discover.Options{CRDValues: w.opts.CRDValues, Exhaustive: exhaustive}
	w.inv, err = discover.Find(ctx, w.engine, w.chart, opts)
	return err
}

// splitAndProve builds the pair or, for the API groups in only, a shared chart.
func (w *work) splitAndProve(ctx context.Context, only []string) (ProofSummary, error) {
	var err error
	w.split, err = split.Split(ctx, w.engine, w.inv, split.Options{
		Name:              w.opts.CRDsName,
		Repository:        w.opts.Repository,
		StripDescriptions: w.opts.StripDescriptions,
		Only:              only,
	})
	if err != nil {
		return ProofSummary{}, err
	}
	return w.proveSplit(ctx)
}

// companion returns the companion that the chart is or holds, or nil.
func (w *work) companion() *chartfile.Companion {
	if companion := chartfile.AsCompanion(w.chart); companion != nil {
		return companion
	}
	return chartfile.CompanionOf(w.chart)
}

func (w *work) isSplit() bool { return w.companion() != nil }

const alreadySplit = "it is already split"

// whyMirrored says why there is nothing to split, or returns "".
func (w *work) whyMirrored() string {
	inv := w.inv
	switch {
	case len(inv.Folders)+len(inv.Templates) > 0:
		name := w.chart.Name()
		namedForCRDs := strings.HasSuffix(name, "-crds") || strings.HasSuffix(name, "-crd")
		if namedForCRDs && len(render.CRDs(inv.Default.Objects)) == len(inv.Default.Objects) {
			return "it holds nothing but CRDs"
		}
		return ""
	case len(inv.LooseFiles) > 0:
		return "Helm does not install the CRDs that it carries, in " + firstAndMore(inv.LooseFiles)
	case len(inv.Jobs) > 0:
		return "Helm installs no CRD from it"
	}
	return "it has no CRDs"
}

func pack(c *chartfile.Chart) (*Archive, error) {
	if c.Packed != nil {
		return &Archive{c.Helm.Metadata, c.Packed}, nil
	}
	data, err := chartfile.Pack(c.Name(), c.Flatten())
	if err != nil {
		return nil, fmt.Errorf("the split chart %s: %w", c.Name(), err)
	}
	return &Archive{c.Helm.Metadata, data}, nil
}
