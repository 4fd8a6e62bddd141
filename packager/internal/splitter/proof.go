package splitter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/prove"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// ErrProof marks a split that renders differently from upstream. Such an error
// wraps a *prove.MismatchError.
var ErrProof = prove.ErrDiffers

// ProofSummary counts the work of a proof.
type ProofSummary struct {
	// ValueSets is how many sets of upstream values were compared.
	ValueSets int `json:"valueSets"`
	// Renders is how many renders of the split were compared with upstream.
	Renders int `json:"renders"`
}

// proveSplit runs the default proof on the charts that were just built.
func (w *work) proveSplit(ctx context.Context) (summary ProofSummary, err error) {
	prover := prove.New(w.engine, w.chart, w.split.Parent, format.AsCompanion(w.split.Companion))
	summary.ValueSets, err = w.prove(ctx, prover, prove.DropIn|prove.Off|prove.Standalone)
	summary.Renders = prover.Renders()
	return summary, err
}

// prove checks the default values, the CRDs turned on and the user's values,
// and returns how many of those it could. Only the user's must render, or,
// without any, the others.
func (w *work) prove(ctx context.Context, prover *prove.Prover, checks prove.Checks) (int, error) {
	cases := []prove.Case{{Name: "the default values", Upstream: &w.inv.Default, Checks: checks}}
	if on := w.inv.CRDValues; len(on) > 0 {
		cases = append(cases, prove.Case{Name: "the values " + render.JSON(on), Values: on, Upstream: &w.inv.Set, Checks: checks})
		if prover.HasParent() {
			cases[0].Checks &^= prove.Standalone // the companion always has these values
		}
	}
	own := len(cases)
	if len(w.opts.Values) > 0 {
		cases = append(cases, prove.Case{Name: "your values", Values: w.opts.Values, Checks: checks})
	} else if at := slices.IndexFunc(w.inv.Set.Templates, func(o render.Output) bool { return o.Refusal != "" && w.inv.MakesCRDs(o) }); at >= 0 {
		output := w.inv.Set.Templates[at]
		return 0, fmt.Errorf("%w: %s says %q; give the values that it needs with -f or --set", prove.ErrNeedsValues, output.Path, output.Refusal)
	}
	proved := 0
	for i, c := range cases {
		switch err := prover.Check(ctx, c); {
		case err == nil:
			proved++
		case errors.Is(err, prove.ErrDiffers):
			return 0, fmt.Errorf("%w; please report this chart to crdsplit, and use upstream's for now", err)
		case !errors.Is(err, prove.ErrNeedsValues):
			return 0, err
		case i >= own || len(cases) == own:
			return 0, fmt.Errorf("%w; correct that line, or give the values that it needs with -f or --set", err)
		}
	}
	return proved, nil
}
