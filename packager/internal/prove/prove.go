// Package prove renders upstream and its split side by side and holds the
// split to its promises. It looks only at the charts, never at how they were
// made, so it can judge a pair that was published long ago.
package prove

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

var (
	// ErrDiffers marks a split that breaks a promise. The error is a *MismatchError.
	ErrDiffers = errors.New("the split differs from upstream")
	// ErrNeedsValues marks values with which upstream itself does not render.
	ErrNeedsValues = errors.New("upstream does not render")
)

// MismatchError is the first difference that a proof found.
type MismatchError struct {
	// Object is "Kind/name", or a template's path.
	Object string `json:"object"`
	// Field is empty where the whole object is at fault.
	Field   string `json:"field,omitempty"`
	Problem string `json:"problem"`
	// Values names upstream's values, and Mode the companion's.
	Values string `json:"values"`
	Mode   string `json:"mode"`
}

func (m *MismatchError) Error() string {
	return fmt.Sprintf("%s: %s: %s (with %s, %s)", ErrDiffers, strings.TrimSpace(m.Object+" "+m.Field), m.Problem, m.Values, m.Mode)
}

func (m *MismatchError) Unwrap() error { return ErrDiffers }

// Case is one set of upstream values.
type Case struct {
	// Name completes "with ...", as in "the default values".
	Name   string
	Values map[string]any
	// Release defaults to discover.ProbeRelease.
	Release render.Release
	// Upstream is upstream's render of this case, if the caller has it.
	Upstream *discover.Rendering
	// Checks are those to make.
	Checks Checks
	// Usual, if set, is a render that was proved in every mode. Where this case
	// gives the same CRDs, only DropIn and Off are checked again.
	Usual *discover.Rendering
}

// Checks is a set of comparisons.
type Checks uint

// The comparisons, by the promise that each holds the split to.
const (
	// DropIn: the parent renders what upstream does.
	DropIn Checks = 1 << iota
	// Off: the switch leaves out the CRDs and nothing else.
	Off
	// Standalone: the companion alone renders the CRDs, each once.
	Standalone
	// Lifecycles: installOnce, true and false, changes only how they arrive.
	Lifecycles
	// Groups: each group can be left out, in every mode.
	Groups
	// Guard: no switch gets past the guard on an upgrade.
	Guard

	All = DropIn | Off | Standalone | Lifecycles | Groups | Guard
)

// Prover compares one split with its upstream. It is safe for concurrent use.
type Prover struct {
	engine           *render.Engine
	upstream, parent *chartfile.Chart
	companion        *format.Companion
	schemas          sync.Map // *chartfile.Chart to its compiled schema
	renders          atomic.Int64
}

// New returns a prover. Without a parent it can check only Standalone.
func New(engine *render.Engine, upstream, parent *chartfile.Chart, companion *format.Companion) *Prover {
	return &Prover{engine: engine, upstream: upstream, parent: parent, companion: companion}
}

// HasParent tells whether there is more to check than Standalone.
func (p *Prover) HasParent() bool { return p.parent != nil }

// Renders returns how many renders of the split have been compared.
func (p *Prover) Renders() int { return int(p.renders.Load()) }

// Check proves one case.
func (p *Prover) Check(ctx context.Context, c Case) error {
	if c.Release == (render.Release{}) {
		c.Release = discover.ProbeRelease
	}
	t := &trial{Prover: p, Case: c, given: render.JSON(c.Values)}
	if err := t.renderUpstream(ctx); err != nil {
		return err
	}
	if p.parent == nil {
		c.Checks &= Standalone
	} else if c.Usual != nil && slices.EqualFunc(render.CRDs(c.Usual.Objects), render.CRDs(t.Upstream.Objects), func(a, b render.Object) bool { return a.Text == b.Text }) {
		c.Checks &= DropIn | Off
	}
	var checks []func(context.Context) error
	add := func(check Checks, run ...func(context.Context) error) {
		if c.Checks&check != 0 {
			checks = append(checks, run...)
		}
	}
	add(DropIn, t.inMode(mode{}))
	add(Off, t.inMode(mode{off: true}))
	add(Standalone, t.standalone)
	add(Lifecycles, t.inMode(mode{lifecycle: asTemplates}), t.inMode(mode{lifecycle: once}))
	add(Guard, t.guard)
	for _, group := range t.groups() {
		add(Groups, t.inMode(mode{without: group}), t.inMode(mode{lifecycle: asTemplates, without: group}), t.inMode(mode{lifecycle: once, without: group}))
	}

	results := make([]error, len(checks))
	var running sync.WaitGroup
	slots := make(chan struct{}, 4) // each render holds every CRD several times over
	for i, check := range checks {
		slots <- struct{}{}
		running.Go(func() { results[i] = check(ctx); <-slots })
	}
	running.Wait()
	if at := slices.IndexFunc(results, func(err error) bool { return err != nil }); at >= 0 {
		return results[at]
	}
	return nil
}

// trial is one case while it is checked.
type trial struct {
	*Prover
	Case
	// given is the case's values as JSON.
	given string
}

func (t *trial) renderUpstream(ctx context.Context) error {
	if t.Upstream == nil {
		rendering, err := t.upstreamWith(ctx, t.Values, t.Release)
		if errors.Is(err, render.ErrLimit) || ctx.Err() != nil {
			return err
		} else if err != nil {
			return fmt.Errorf("%w with %s: %w", ErrNeedsValues, t.Name, err)
		}
		t.Upstream = &rendering
	}
	for _, output := range t.Upstream.Templates {
		if output.Err != nil && output.Refusal == "" {
			return fmt.Errorf("%w with %s: %w", ErrNeedsValues, t.Name, output.Err)
		}
	}
	return nil
}

func (t *trial) upstreamWith(ctx context.Context, values map[string]any, release render.Release) (discover.Rendering, error) {
	return discover.Render(ctx, t.engine, t.upstream, render.Request{Values: values, Release: release}, manifest.Whole)
}

func (t *trial) groups() []string {
	var groups []string
	for _, crd := range render.CRDs(t.Upstream.Objects) {
		if discover.ValidName(crd.Name()) {
			groups = append(groups, crd.Group())
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// label completes a mismatch with where it showed.
func (t *trial) label(m *MismatchError, mode string) error {
	if m == nil {
		return nil
	}
	m.Values, m.Mode = t.Name, mode
	return m
}
