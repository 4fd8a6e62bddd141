package prove

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// trial is a case as one Helm renders it, for an install or for an upgrade.
type trial struct {
	*Prover
	Case
	reader   *render.Engine
	upstream rendering
	// given is the case's values as JSON.
	given string
	// twin is the same install under the other Helm, if upstream's CRDs are the same there.
	twin *trial
	// sameAsUpgrade is set when this Helm also proves an upgrade, for which upstream renders the same.
	sameAsUpgrade bool
	// only picks the templates to render. By default all are rendered.
	only func(chart *chartfile.Chart, name string) bool
	// noise is what differs between two renders of upstream. Only Helm 3's own engine has any.
	noise noise
}

// rendering is a render and its objects.
type rendering struct {
	*render.Outputs
	objects []render.Object
}

func renderObjects(
	ctx context.Context, engine *render.Engine, c *chartfile.Chart, request render.Request, depth manifest.Depth,
) (rendering, error) {
	outputs, err := engine.Render(ctx, c, request)
	if err != nil {
		return rendering{}, err
	}
	objects, err := engine.Objects(outputs, depth)
	return rendering{outputs, objects}, err
}

// isFatal tells whether an error of rendering ends the proof, rather than saying something of a chart.
func isFatal(ctx context.Context, err error) bool {
	return err != nil && (errors.Is(err, render.ErrLimit) || ctx.Err() != nil)
}

func (p *Prover) newTrial(ctx context.Context, reader *render.Engine, c Case) (*trial, error) {
	c.Release = cmp.Or(c.Release, render.Probe)
	// The values that someone deploys may set the switches. The proof sets those by itself, mode by mode.
	c.Values = maps.Clone(c.Values)
	delete(c.Values, p.companion.Name())
	t := &trial{Prover: p, Case: c, reader: reader, given: render.JSON(c.Values)}
	if c.Checks&Briefly != 0 {
		t.only = t.pickBriefly()
	}
	upstream, err := t.renderUpstream(ctx, reader, c.Values, c.Release)
	if isFatal(ctx, err) {
		return nil, err
	}
	if err == nil {
		err = firstBreak(upstream.Outputs)
	}
	if err != nil {
		return nil, fmt.Errorf("%w with %s: %w", ErrNeedsValues, c.Name, err)
	}
	t.upstream = upstream
	return t, nil
}

func firstBreak(outputs *render.Outputs) error {
	for _, output := range outputs.Templates {
		if output.IsBroken() {
			return output.Err
		}
	}
	return nil
}

func (t *trial) asUpgrade(ctx context.Context) (*trial, error) {
	c := t.Case
	c.Release.Upgrade = true
	return t.newTrial(ctx, t.reader, c)
}

func (t *trial) renderUpstream(
	ctx context.Context, engine *render.Engine, values map[string]any, release render.Installation,
) (rendering, error) {
	request := render.Request{Values: values, Release: release, Only: t.only}
	return renderObjects(ctx, engine, t.inv.Chart, request, manifest.Whole)
}

// steps returns the comparisons that the trial's checks ask for.
func (t *trial) steps() []step {
	var steps []step
	for _, m := range t.modes() {
		steps = append(steps, func(ctx context.Context) error { return t.checkMode(ctx, m) })
	}
	for _, m := range t.standaloneModes() {
		steps = append(steps, func(ctx context.Context) error { return t.checkStandalone(ctx, m) })
	}
	if t.Checks&Guard != 0 && t.Release.Upgrade && t.HasParent() {
		steps = append(steps, t.checkGuard)
	}
	return steps
}

// readsLikeTwin tells whether both Helms enable the same charts for these values, and give the companion
// the same values. Upstream's CRDs are already known to be the same, so one render then serves both.
func (t *trial) readsLikeTwin(c *chartfile.Chart, values map[string]any) bool {
	if t.twin == nil {
		return false
	}
	own, ownErr := t.reader.Read(c, values)
	twins, twinsErr := t.twin.reader.Read(c, values)
	if ownErr != nil || twinsErr != nil || !maps.Equal(own.Enabled, twins.Enabled) {
		return false
	}
	ownValues, twinsValues := own.Values, twins.Values
	if c != t.companion.Chart {
		ownValues = t.companionValues(own)
		twinsValues = t.companionValues(twins)
	}
	return render.JSON(ownValues) == render.JSON(twinsValues)
}

// hasValuesOfTwin tells whether both Helms merge upstream's values to the same.
func (t *trial) hasValuesOfTwin() bool {
	return t.twin != nil && reflect.DeepEqual(t.upstream.Values, t.twin.upstream.Values)
}

func (t *trial) companionValues(parent *render.Outputs) map[string]any {
	values, _ := parent.Values[t.companion.Name()].(map[string]any)
	return values
}

// failure is a template of the split that fails where upstream does not.
type failure struct {
	path, message string
}

func (f *failure) code() format.Refusal { return format.RefusalIn(f.message) }

func (f *failure) mismatch() *MismatchError {
	return &MismatchError{Object: f.path, Problem: "rendering fails: " + strings.Join(strings.Fields(f.message), " ")}
}

// renderSplit renders one of the split's charts, which may fail only as upstream does.
func (t *trial) renderSplit(
	ctx context.Context, c *chartfile.Chart, request render.Request, upstream rendering,
) (rendering, *failure, error) {
	t.renders.Add(1)
	if t.OnRender != nil {
		t.OnRender()
	}
	got, err := renderObjects(ctx, t.reader, c, request, manifest.Heads)
	if isFatal(ctx, err) {
		return got, nil, err
	}
	return got, newFailure(c, got, err, upstream), nil
}

// newFailure returns the first way in which a render fails and upstream's does not, if there is one.
func newFailure(c *chartfile.Chart, got rendering, err error, upstream rendering) *failure {
	if err != nil {
		return &failure{c.Name(), err.Error()}
	}
	for _, output := range got.Templates {
		if output.IsBroken() {
			return &failure{output.Path, output.Err.Error()}
		}
		isUpstreams := func(o render.Output) bool { return o.Refusal == output.Refusal }
		if output.Refusal != "" && !slices.ContainsFunc(upstream.Templates, isUpstreams) {
			return &failure{output.Path, output.Refusal}
		}
	}
	return nil
}

// divide returns the chart's CRDs and the other objects. A CRD that the values themselves hold, as an
// extra manifest, is the user's and no switch applies to it.
func (t *trial) divide(objects []render.Object) (crds, others []render.Object) {
	valuesHoldCRDs := strings.Contains(t.given, manifest.CRDKind)
	others = make([]render.Object, 0, len(objects))
	for _, o := range objects {
		switch {
		case t.noise.covers(o):
		case !o.IsCRD():
			others = append(others, o)
		case !valuesHoldCRDs || o.InFolder():
			crds = append(crds, o)
		case t.onlyPassesOn(o.From.Path):
			others = append(others, o)
		case !strings.Contains(t.given, o.Name()):
			crds = append(crds, o)
		}
	}
	return crds, others
}

// onlyPassesOn tells whether a path is that of a template of upstream which has no CRD of its own.
func (t *trial) onlyPassesOn(path string) bool {
	return slices.ContainsFunc(t.upstream.Templates, func(o render.Output) bool {
		return o.Path == path && !t.inv.MakesCRDs(o)
	})
}

// verdict completes a mismatch with where it showed, and returns it unless it is an allowed gap.
func (t *trial) verdict(m *MismatchError, mode string) error {
	if m == nil {
		return nil
	}
	if m.gap != "" && t.AllowGaps {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		t.gaps[m.gap] = true
		return nil
	}
	m.Values = t.Name
	m.Mode = mode
	m.Reading = "an install by " + t.reader.Helm().String()
	if t.Release.Upgrade {
		m.Reading = "an upgrade by " + t.reader.Helm().String()
	}
	if t.reader.IsNative() {
		m.Reading += "'s own engine"
	}
	return m
}
