package splitter

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/prove"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// ErrProof marks a split that renders differently from upstream.
var ErrProof = prove.ErrDiffers

// ProofSummary counts the work of a proof.
type ProofSummary struct {
	// ValueSets is how many sets of upstream's values were compared.
	ValueSets int `json:"valueSets"`
	// Renders is how many renders of the split were compared with upstream.
	Renders int `json:"renders"`
	// Skipped counts the further sets of values with which upstream itself does not render.
	Skipped int `json:"skipped"`
	// OnlyHelm is 3 or 4 where only that Helm renders upstream, and so the proof holds for that one alone.
	OnlyHelm int `json:"onlyHelm,omitempty"`
}

// proof is a prover, and the count of the cases that it has been given.
type proof struct {
	*prove.Prover
	proved, skipped int
	// helms are those under which the main cases were proved.
	helms []render.Helm
}

func (p *proof) summary() ProofSummary {
	summary := ProofSummary{ValueSets: p.proved, Renders: p.Renders(), Skipped: p.skipped}
	if len(p.helms) == 1 {
		summary.OnlyHelm = int(p.helms[0])
	}
	return summary
}

// count notes how a case ended, and returns its error unless that only says that upstream does not render.
func (p *proof) count(err error) error {
	switch {
	case err == nil:
		p.proved++
	case errors.Is(err, prove.ErrNeedsValues):
		p.skipped++
	default:
		return err
	}
	return nil
}

// proveSplit runs the default proof on the charts that were just built.
func (w *work) proveSplit(ctx context.Context) (ProofSummary, error) {
	p := &proof{Prover: prove.New(w.engine, w.inv, w.split.Parent, chartfile.AsCompanion(w.split.Companion))}
	err := w.provePromises(ctx, p)
	if errors.Is(err, ErrProof) {
		err = fmt.Errorf("%w; please report this chart to crdsplit, and use upstream's for now", err)
	}
	return p.summary(), err
}

// provePromises is the default proof.
func (w *work) provePromises(ctx context.Context, p *proof) error {
	if err := w.proveMainCases(ctx, p, prove.Promised); err != nil {
		return err
	}
	for _, c := range prove.FlipCases(w.inv, w.opts.Values) {
		if err := p.count(p.Check(ctx, c)); err != nil {
			return err
		}
	}
	return nil
}

// mainCases returns the default values, the CRDs turned on and the user's values.
func (w *work) mainCases(p *proof, checks prove.Checks) []prove.Case {
	cases := []prove.Case{{Name: "the default values", Checks: checks}}
	if on := w.inv.CRDValues; len(on) > 0 {
		cases = append(cases, prove.Case{Name: "the values " + render.JSON(on), Values: on, Checks: checks})
		if p.HasParent() {
			cases[0].Checks &^= prove.Standalone // On its own, the companion always has those values.
		}
	}
	if len(w.opts.Values) > 0 {
		cases = append(cases, prove.Case{Name: "your values", Values: w.opts.Values, Checks: checks})
	}
	return cases
}

// proveMainCases needs upstream to render with the user's values or, without any, in the other main cases.
func (w *work) proveMainCases(ctx context.Context, p *proof, checks prove.Checks) error {
	hasValues := len(w.opts.Values) > 0
	for _, output := range w.inv.Set.Templates {
		if !hasValues && output.Refusal != "" && w.inv.MakesCRDs(output) {
			return fmt.Errorf("%w: %s says %q; supply the values that it needs",
				prove.ErrNeedsValues, output.Path, output.Refusal)
		}
	}
	cases := w.mainCases(p, checks)
	for i, c := range cases {
		err := p.Check(ctx, c)
		mustRender := !hasValues || i == len(cases)-1
		if mustRender && errors.Is(err, prove.ErrNeedsValues) {
			return fmt.Errorf("%w; correct that line, or supply the values that it needs", err)
		}
		if err := p.count(err); err != nil {
			return err
		}
	}
	p.helms = p.Helms()
	return cmp.Or(p.CheckDefaults(), p.CheckExposure())
}
