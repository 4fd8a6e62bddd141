package prove

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// standaloneModes returns the modes of the companion on its own that the trial's checks ask for.
func (t *trial) standaloneModes() []mode {
	if t.Checks&Standalone == 0 {
		return nil
	}
	modes := []mode{{}}
	crds, _ := t.companionCRDs(t.upstream)
	if t.Checks&EveryGroup == 0 || t.Release.Upgrade || len(crds) == 0 || !manifest.ValidCRDName(crds[0].Name()) {
		return modes
	}
	modes = append(modes, mode{without: crds[0].Group()})
	if t.companion.Format != "1" {
		modes = append(modes, mode{excluded: crds[0].Name()})
	}
	return modes
}

// checkStandalone checks the companion as a release of its own, with the case's values under parent.values.
func (t *trial) checkStandalone(ctx context.Context, m mode) error {
	settings := m.settings()
	request := render.Request{Values: valuetree.Apply(nil, settings), Release: t.Release}
	request.Release.Name += "-crds"
	if len(t.Values) > 0 {
		request.Values = valuetree.With(request.Values, []string{"parent", "values"}, t.Values)
	}
	// The companion merges such values with upstream's by itself, and the Helms may differ in that.
	mergesAlike := len(t.Values) == 0 || t.only != nil && t.hasValuesOfTwin()
	if mergesAlike && t.readsLikeTwin(t.companion.Chart, request.Values) {
		return nil
	}
	want, err := t.imitated(ctx, t.reader, t.Release.Seed)
	if isFatal(ctx, err) {
		return err
	}
	if err != nil {
		return nil //nolint:nilerr // The case's values may well not fit with the companion's own.
	}
	got, failed, err := t.renderSplit(ctx, t.companion.Chart, request, want)
	if err != nil {
		return err
	}
	var mismatch *MismatchError
	if failed != nil {
		mismatch, err = t.judgeStandaloneRefusal(ctx, want, failed)
	} else {
		mismatch = t.judgeStandalone(m, want, got)
	}
	label := strings.TrimSpace(t.companion.Name() + " on its own " + spell(settings))
	return cmp.Or(err, t.verdict(mismatch, label))
}

// imitated renders what the companion stands for: a first install of upstream, with the companion's
// own values beneath those of the case.
func (t *trial) imitated(ctx context.Context, engine *render.Engine, seed int) (rendering, error) {
	values := render.Merge(t.companion.CRDValues, t.Values)
	release := t.Release
	release.Upgrade = false
	release.Seed = seed
	sameValues := len(values) == 0 || render.JSON(values) == t.given
	if engine == t.reader && release == t.Release && sameValues {
		return t.upstream, nil
	}
	return t.renderUpstream(ctx, engine, values, release)
}

// companionCRDs returns those of a render of upstream that the companion is to have.
func (t *trial) companionCRDs(upstream rendering) (unique []render.Object, conflicts [][2]render.Object) {
	crds, _ := t.divide(upstream.objects)
	if only := t.companion.Only; len(only) > 0 {
		crds = slices.DeleteFunc(crds, func(crd render.Object) bool { return !slices.Contains(only, crd.Group()) })
	}
	return render.EachOnce(crds)
}

func (t *trial) judgeStandalone(m mode, want, got rendering) *MismatchError {
	wantCRDs, _ := t.companionCRDs(want)
	wantCRDs = slices.DeleteFunc(wantCRDs, m.leavesOut)
	gotCRDs, others := t.divide(got.objects)
	if t.Release.Upgrade {
		gotCRDs = slices.DeleteFunc(gotCRDs, render.Object.InFolder)
	}
	if len(others) > 0 {
		return &MismatchError{Object: describe(others[0]), Problem: "it is not a CRD"}
	}
	return cmp.Or(unprotected(gotCRDs), t.sameTemplates(wantCRDs, gotCRDs), t.fits(t.companion.Chart, got.Values))
}

// judgeStandaloneRefusal lets the companion fail only for a reason that upstream's chart gives it.
func (t *trial) judgeStandaloneRefusal(ctx context.Context, want rendering, failed *failure) (*MismatchError, error) {
	var justified bool
	var err error
	switch failed.code() {
	case format.RefusalCopies:
		_, conflicts := t.companionCRDs(want)
		justified = len(conflicts) > 0
	case format.RefusalRandom:
		justified, err = t.isRandom(ctx)
	case format.RefusalImports:
		justified = t.turnsSeveralSubcharts(want)
	case "":
		justified = slices.ContainsFunc(want.Templates, func(o render.Output) bool { return o.Err != nil })
	}
	if justified || err != nil {
		return nil, err
	}
	return failed.mismatch(), nil
}

// turnsSeveralSubcharts tells whether a render has more than one subchart on or off that the set has not.
func (t *trial) turnsSeveralSubcharts(want rendering) bool {
	turned := 0
	for _, n := range t.inv.Instances {
		if want.Enabled[n.ID] != t.inv.Set.Enabled[n.ID] {
			turned++
		}
	}
	return turned > 1
}

// isRandom tells whether upstream renders other CRDs from the same input.
func (t *trial) isRandom(ctx context.Context) (bool, error) {
	seeded := t.engine.For(t.reader.Helm())
	first, err := t.imitated(ctx, seeded, t.Release.Seed)
	if err != nil {
		return false, err
	}
	second, err := t.imitated(ctx, seeded, t.Release.Seed+1)
	return t.anyDiffers(render.CRDs(first.objects), render.CRDs(second.objects)), err
}
