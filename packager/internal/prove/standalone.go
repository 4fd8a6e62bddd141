package prove

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// standalone checks the companion as a release of its own, with the case's
// values under parent.values.
func (t *trial) standalone(ctx context.Context) error {
	values, want := render.Merge(t.companion.CRDValues, t.Values), *t.Upstream
	if len(values) > 0 && render.JSON(values) != t.given {
		var err error
		if want, err = t.upstreamWith(ctx, values, t.Release); err != nil {
			return ctx.Err() // the case's values may well not fit the companion's
		}
	}
	request := render.Request{Values: discover.With(nil, []string{"parent", "values"}, t.Values), Release: t.Release}
	request.Release.Name += "-crds"
	got, mismatch, err := t.renderSplit(ctx, t.companion.Chart, request)
	if mismatch == nil && err == nil {
		mismatch, err = t.judgeStandalone(ctx, values, want, got)
	}
	return cmp.Or(err, t.label(mismatch, t.companion.Name()+" on its own"))
}

func (t *trial) judgeStandalone(ctx context.Context, values map[string]any, want, got discover.Rendering) (*MismatchError, error) {
	wantCRDs, _ := t.divide(want.Objects)
	wantCRDs, conflicts := render.EachOnce(slices.DeleteFunc(wantCRDs, func(crd render.Object) bool {
		return len(t.companion.Only) > 0 && !slices.Contains(t.companion.Only, crd.Group())
	}))
	if failure := newFailure(want.Result, got.Result); failure != nil {
		if len(conflicts) > 0 || slices.ContainsFunc(want.Templates, func(o render.Output) bool { return o.Err != nil }) {
			return nil, nil
		}
		if strings.Contains(failure.Problem, "caBundle") {
			if random, err := t.isRandom(ctx, values, wantCRDs); random || err != nil {
				return nil, err
			}
		}
		return failure, nil
	}
	gotCRDs, others := t.divide(got.Objects)
	if len(others) > 0 {
		return &MismatchError{Object: describe(others[0]), Problem: "it is not a CRD"}, nil
	}
	return cmp.Or(unprotected(gotCRDs), t.sameTemplates(wantCRDs, gotCRDs), t.fits(t.companion.Chart, got.Values)), nil
}

// isRandom tells whether upstream renders other CRDs from the same input.
func (t *trial) isRandom(ctx context.Context, values map[string]any, crds []render.Object) (bool, error) {
	release := t.Release
	release.Seed++
	again, err := t.upstreamWith(ctx, values, release)
	copies := byName(render.CRDs(again.Objects))
	return slices.ContainsFunc(crds, func(crd render.Object) bool { return t.among(crd, copies[crd.Name()]) != nil }), err
}
