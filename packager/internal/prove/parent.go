package prove

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// checkMode holds the parent to its promises in one mode.
func (t *trial) checkMode(ctx context.Context, m mode) error {
	parent := t.parent
	if m.bare {
		bare, err := t.bareParent()
		if err != nil {
			return err
		}
		parent = bare
	}
	settings := m.settings(t.companion.Name())
	values := valuetree.Apply(t.Values, settings)
	if t.only != nil && !t.readsLikeUpstream(parent, values) {
		return errBystandersNeeded
	}
	if t.isCovered(parent, m, values) {
		return nil
	}
	if t.only == nil && !t.needsBystanders(parent, m, values) {
		// A difference may come from a value that a bystander would have set, so only the whole can condemn.
		mismatch, _, err := t.withoutBystanders().compareMode(ctx, parent, m, settings)
		if mismatch == nil {
			return err
		}
	}
	mismatch, advice, err := t.compareMode(ctx, parent, m, settings)
	if err != nil {
		return err
	}
	if mismatch != nil && mismatch.gap == "" {
		mismatch.gap = m.gap()
	}
	return t.verdict(mismatch, m.label(append(settings, advice...)))
}

// compareMode renders the parent in a mode and compares it. It also returns any settings that a refusal asked for.
func (t *trial) compareMode(
	ctx context.Context, parent *chartfile.Chart, m mode, settings []valuetree.Setting,
) (mismatch *MismatchError, advice []valuetree.Setting, err error) {
	got, failed, advice, err := t.followAdvice(ctx, parent, m, settings)
	switch {
	case err != nil:
	case failed != nil:
		mismatch, err = t.judgeRefusal(ctx, m, failed)
	default:
		mismatch, err = t.judge(ctx, m, got)
	}
	return mismatch, advice, err
}

// isCovered tells whether another step of the case renders what this mode would.
func (t *trial) isCovered(parent *chartfile.Chart, m mode, values map[string]any) bool {
	if m == (mode{}) {
		return (t.sameAsUpgrade || t.only != nil) && t.readsLikeTwin(parent, values)
	}
	if t.readsLikeTwin(parent, values) {
		return true
	}
	if !m.setsNoSwitch() {
		return false
	}
	// The same templates, with the same merged values, give the same output.
	own, ownErr := t.reader.Read(parent, values)
	plain, plainErr := t.reader.Read(t.parent, t.Values)
	if ownErr != nil || plainErr != nil {
		return false
	}
	return maps.Equal(own.Enabled, plain.Enabled) && reflect.DeepEqual(own.Values, plain.Values)
}

// followAdvice renders the parent as a user would: where it refuses for its conditions, with the values
// that the refusal names. It returns those too.
func (t *trial) followAdvice(
	ctx context.Context, parent *chartfile.Chart, m mode, settings []valuetree.Setting,
) (got rendering, failed *failure, advice []valuetree.Setting, err error) {
	for {
		values := valuetree.Apply(t.Values, slices.Concat(settings, advice))
		request := render.Request{Values: values, Release: t.Release, Only: t.only}
		got, failed, err = t.renderSplit(ctx, parent, request, t.upstream)
		if err != nil || failed == nil || failed.code() != format.RefusalConditions || !t.mayNeedAdvice(m) {
			return got, failed, advice, err
		}
		more := slices.DeleteFunc(adviceIn(failed.message), func(s valuetree.Setting) bool {
			return slices.ContainsFunc(advice, func(known valuetree.Setting) bool { return known.Key() == s.Key() })
		})
		// A refusal may name one value for each chart, and one for each switch.
		const switches = 8
		if len(more) == 0 || len(advice) > len(t.inv.Instances)+switches {
			return got, failed, advice, nil
		}
		advice = append(advice, more...)
	}
}

// judge compares a render of the parent with upstream's.
func (t *trial) judge(ctx context.Context, m mode, got rendering) (*MismatchError, error) {
	wantCRDs, wantOthers := t.divide(t.upstream.objects)
	wantCRDs = slices.DeleteFunc(wantCRDs, m.leavesOut)
	gotCRDs, gotOthers := t.divide(got.objects)
	if t.Release.Upgrade {
		// Helm applies crds/ on an install only.
		wantOthers = slices.DeleteFunc(wantOthers, render.Object.InFolder)
		gotOthers = slices.DeleteFunc(gotOthers, render.Object.InFolder)
		gotCRDs = slices.DeleteFunc(gotCRDs, render.Object.InFolder)
		if m.lifecycle != asTemplates {
			wantCRDs = slices.DeleteFunc(wantCRDs, render.Object.InFolder)
		}
	}
	mismatch := cmp.Or(
		sameObjects(manifest.View{}, wantOthers, gotOthers),
		t.sameNotes(got.Outputs, m.setsNoSwitch()),
		unprotected(gotCRDs),
		t.admitted(got.Outputs),
	)
	switch {
	case mismatch != nil:
		return mismatch, nil
	case m.lifecycle == asTemplates:
		unique, _ := render.EachOnce(wantCRDs)
		return t.sameTemplates(unique, gotCRDs), nil
	case m.lifecycle == once && t.Release.Upgrade:
		return sameObjects(manifest.View{}, nil, gotCRDs), nil
	case m.lifecycle == once:
		return t.sameSet(ctx, m, wantCRDs, gotCRDs)
	}
	mismatch = sameObjects(t.view(butForProtection), wantCRDs, gotCRDs)
	if mismatch == nil && !t.Release.Upgrade {
		mismatch = t.sameOrder(m, got)
	}
	return mismatch, nil
}

// sameOrder holds the objects of crds/, which are already known to match, to arrive as upstream's do.
// Of two copies of a CRD Helm 3 keeps the first and Helm 4 the last, and a custom resource needs its CRD first.
func (t *trial) sameOrder(m mode, got rendering) *MismatchError {
	isLeftOut := func(o render.Object) bool { return o.IsCRD() && m.leavesOut(o) }
	want := slices.DeleteFunc(fromFolders(t.upstream), isLeftOut)
	arrived := fromFolders(got)
	_, conflicts := render.EachOnce(render.CRDs(want))
	isSame := func(a, b render.Object) bool {
		if describe(a) != describe(b) {
			return false
		}
		return len(conflicts) == 0 || differ(t.view(manifest.Essence), a, b) == nil
	}
	if slices.EqualFunc(want, arrived, isSame) {
		return nil
	}
	at := 0
	for at < min(len(want), len(arrived)) && isSame(want[at], arrived[at]) {
		at++
	}
	mismatch := &MismatchError{Problem: "crds/ delivers it at another place in the order than upstream does"}
	if at < len(want) {
		mismatch.Object = describe(want[at])
	} else {
		mismatch.Object = describe(arrived[at])
	}
	if len(conflicts) == 0 && len(render.CRDs(want)) == len(want) {
		mismatch.gap = GapOrder
	}
	return mismatch
}

func fromFolders(r rendering) []render.Object {
	// Those of crds/ come first.
	count := 0
	for count < len(r.objects) && r.objects[count].InFolder() {
		count++
	}
	return slices.Clone(r.objects[:count])
}

// sameSet holds got to be files in crds/: those that the values ask for, and at most the rest of the set.
func (t *trial) sameSet(ctx context.Context, m mode, asked, got []render.Object) (*MismatchError, error) {
	set, err := t.set(ctx, render.Probe)
	if err != nil {
		return nil, err
	}
	allowed := byName(slices.DeleteFunc(slices.Concat(asked, set), m.leavesOut))
	for _, crd := range got {
		if !crd.InFolder() || allowed[crd.Name()] == nil {
			return &MismatchError{Object: describe(crd), Problem: "it should not be in " + route(crd)}, nil
		}
		if mismatch := t.among(crd, allowed[crd.Name()]); mismatch != nil {
			return mismatch, nil
		}
	}
	delivered := byName(got)
	for _, crd := range asked {
		// Helm skips a crd-install hook, so any other copy may stand for it.
		if crd.IsDeadHook() && delivered[crd.Name()] != nil {
			continue
		}
		if mismatch := t.among(crd, delivered[crd.Name()]); mismatch != nil {
			return mismatch, nil
		}
	}
	return nil, nil
}

// set returns the CRDs that upstream renders for a release with the companion's own values.
func (t *trial) set(ctx context.Context, release render.Installation) ([]render.Object, error) {
	rendered, err := t.renderUpstream(ctx, t.engine, t.companion.CRDValues, release)
	return render.CRDs(rendered.objects), err
}
