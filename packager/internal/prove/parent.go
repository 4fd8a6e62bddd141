package prove

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

type lifecycle int

const (
	unset lifecycle = iota
	asTemplates
	once
)

// mode is a setting of the companion's switches.
type mode struct {
	off       bool
	lifecycle lifecycle
	// without is an API group to leave out.
	without string
}

// apply returns values with the switches set, and those as --set would spell them.
func (m mode) apply(values map[string]any, companion string) (map[string]any, string) {
	var words []string
	set := func(value bool, path ...string) {
		path = append([]string{companion}, path...)
		values = discover.With(values, path, value)
		words = append(words, strings.Join(path, ".")+"="+render.JSON(value))
	}
	if m.off {
		set(false, "enabled")
	}
	if m.lifecycle != unset {
		set(m.lifecycle == once, "installOnce")
	}
	if m.without != "" {
		set(false, "groups", format.GroupKey(m.without))
	}
	return values, cmp.Or(strings.Join(words, ","), "the switches unset")
}

func (m mode) leavesOut(crd render.Object) bool {
	return m.off || m.without != "" && format.GroupKey(crd.Group()) == format.GroupKey(m.without)
}

// renderSplit renders one of the split's charts. What goes wrong there is a
// mismatch, since upstream rendered.
func (t *trial) renderSplit(ctx context.Context, c *chartfile.Chart, request render.Request) (got discover.Rendering, m *MismatchError, err error) {
	t.renders.Add(1)
	got, err = discover.Render(ctx, t.engine, c, request, manifest.Heads)
	if err != nil && !errors.Is(err, render.ErrLimit) && ctx.Err() == nil {
		return got, &MismatchError{Object: c.Name(), Problem: err.Error()}, nil
	}
	return got, nil, err
}

// inMode returns the check of the parent in one mode.
func (t *trial) inMode(m mode) func(context.Context) error {
	return func(ctx context.Context) error {
		values, label := m.apply(t.Values, t.companion.Name())
		got, mismatch, err := t.renderSplit(ctx, t.parent, render.Request{Values: values, Release: t.Release})
		if mismatch == nil && err == nil {
			mismatch, err = t.judge(ctx, m, got)
		}
		return cmp.Or(err, t.label(mismatch, label))
	}
}

func (t *trial) judge(ctx context.Context, m mode, got discover.Rendering) (*MismatchError, error) {
	wantCRDs, wantOthers := t.divide(t.Upstream.Objects)
	gotCRDs, gotOthers := t.divide(got.Objects)
	wantCRDs = slices.DeleteFunc(wantCRDs, m.leavesOut)
	if failure := newFailure(t.Upstream.Result, got.Result); failure != nil {
		if excused, err := t.mayRefuse(ctx, m, wantCRDs, failure.Problem); excused || err != nil {
			return nil, err
		}
		return failure, nil
	}
	mismatch := cmp.Or(
		sameObjects(manifest.View{}, wantOthers, gotOthers),
		sameNotes(t.Upstream.Result, got.Result, m == mode{}),
		unprotected(gotCRDs),
		t.admitted(got.Result, m),
	)
	switch {
	case mismatch != nil:
		return mismatch, nil
	case m.lifecycle == asTemplates:
		unique, _ := render.EachOnce(wantCRDs)
		return t.sameTemplates(unique, gotCRDs), nil
	case m.lifecycle == once:
		return t.sameFolder(ctx, m, wantCRDs, gotCRDs)
	}
	return sameObjects(t.view(asUpstream), wantCRDs, gotCRDs), nil
}

// sameFolder holds got to be files in crds/: those that the values ask for,
// and at most the rest of the companion's set.
func (t *trial) sameFolder(ctx context.Context, m mode, asked, got []render.Object) (*MismatchError, error) {
	set, err := t.companionSet(ctx, discover.ProbeRelease)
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
		if mismatch := t.among(crd, delivered[crd.Name()]); mismatch != nil && (delivered[crd.Name()] == nil || !crd.IsDeadHook()) {
			return mismatch, nil
		}
	}
	return nil, nil
}

// among holds a CRD to be in essence one of the copies.
func (t *trial) among(crd render.Object, copies []render.Object) *MismatchError {
	mismatch := &MismatchError{Object: describe(crd), Problem: "it is missing from crds/"}
	for _, other := range copies {
		if mismatch = differ(t.view(manifest.Essence), crd, other); mismatch == nil {
			break
		}
	}
	return mismatch
}

func byName(crds []render.Object) map[string][]render.Object {
	named := map[string][]render.Object{}
	for _, crd := range crds {
		named[crd.Name()] = append(named[crd.Name()], crd)
	}
	return named
}

// companionSet returns the CRDs that upstream renders with the companion's own values.
func (t *trial) companionSet(ctx context.Context, release render.Release) ([]render.Object, error) {
	if release == t.Release && t.given == render.JSON(t.companion.CRDValues) {
		return render.CRDs(t.Upstream.Objects), nil
	}
	rendering, err := t.upstreamWith(ctx, t.companion.CRDValues, release)
	return render.CRDs(rendering.Objects), err
}

// mayRefuse tells whether upstream gives the split a reason to refuse a mode.
// The main switch must always render, and so must upstream's values, unless
// a flip parts two conditions that stand above one crds/ folder.
func (t *trial) mayRefuse(ctx context.Context, m mode, asked []render.Object, message string) (bool, error) {
	if m.off || !strings.Contains(message, t.companion.Name()+".") {
		return false, nil
	}
	if strings.Contains(message, "Helm cannot express") {
		instances, err := discover.Instances(t.upstream)
		return slices.ContainsFunc(instances, func(n *discover.Instance) bool {
			gates := n.Gates()
			parted := len(gates) > 1 && !t.Upstream.Enabled[n.ID] && t.Usual != nil
			return len(n.Chart.Helm.CRDObjects()) > 0 && (parted || len(gates) > 0 && m != mode{})
		}), err
	}
	if _, conflicts := render.EachOnce(asked); m.lifecycle != once {
		return len(conflicts) > 0 && m.lifecycle == asTemplates, nil
	}
	set, err := t.companionSet(ctx, discover.ProbeRelease)
	if err != nil {
		return false, err
	}
	elsewhere, err := t.companionSet(ctx, discover.OtherRelease)
	frozen, _ := render.EachOnce(set)
	inSet, forAnyRelease := byName(frozen), byName(elsewhere)
	return slices.ContainsFunc(asked, func(crd render.Object) bool { return t.among(crd, inSet[crd.Name()]) != nil }) ||
		slices.ContainsFunc(set, func(crd render.Object) bool {
			return !m.leavesOut(crd) && (crd.From.Refusal != "" || t.among(crd, forAnyRelease[crd.Name()]) != nil)
		}), err
}

// guard upgrades a release whose cluster has, unprotected, one of the CRDs
// that upstream templates. Each switch that leaves it out must be refused.
func (t *trial) guard(ctx context.Context) error {
	crds, _ := t.divide(t.Upstream.Objects)
	crds = slices.DeleteFunc(crds, func(crd render.Object) bool { return crd.InFolder() || crd.From.Refusal != "" })
	if len(crds) == 0 {
		return nil
	}
	crd, release := crds[len(crds)-1], t.Release
	release.Upgrade = true
	live := map[string]any{"metadata": map[string]any{"name": crd.Name(), "annotations": map[string]any{
		"meta.helm.sh/release-name": release.Name, "meta.helm.sh/release-namespace": release.Namespace,
	}}}
	lookup := func(kind, name string) map[string]any {
		if kind == manifest.CRDKind && name == "" {
			return map[string]any{"items": []any{live}}
		} else if kind == manifest.CRDKind && name == crd.Name() {
			return live
		}
		return map[string]any{}
	}
	for _, m := range []mode{{off: true}, {lifecycle: once}, {without: crd.Group()}} {
		values, label := m.apply(t.Values, t.companion.Name())
		got, mismatch, err := t.renderSplit(ctx, t.parent, render.Request{Values: values, Release: release, Lookup: lookup})
		if mismatch == nil && err == nil && !slices.ContainsFunc(got.Templates, func(o render.Output) bool { return strings.Contains(o.Refusal, "helm.sh/resource-policy") }) {
			mismatch = &MismatchError{Object: describe(crd), Problem: "the guard lets an upgrade delete it"}
		}
		if err := cmp.Or(err, t.label(mismatch, label)); err != nil {
			return err
		}
	}
	return nil
}
