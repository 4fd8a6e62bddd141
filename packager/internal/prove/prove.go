// Package prove renders upstream and its split side by side, and holds the split to its promises.
// It looks only at the charts, never at how they were made, so it can judge a pair that was
// published long ago.
//
// A case is one set of upstream's values. A mode is one setting of the values that the split adds.
// A trial is a case as one Helm renders it, for an install or for an upgrade. The set is the CRDs
// that upstream renders with the values that the companion was made with.
package prove

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/format"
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
	// Object is "Kind/name", or a file's path.
	Object string `json:"object"`
	// Field is empty where the whole object is at fault.
	Field   string `json:"field,omitempty"`
	Problem string `json:"problem"`
	// Values names upstream's values, Mode the companion's, and Reading the Helm and its command.
	// They are empty for a difference that shows without rendering.
	Values  string `json:"values"`
	Mode    string `json:"mode"`
	Reading string `json:"reading"`

	// gap is set where the difference is one that every chart of format 1 may have.
	gap Gap
}

func (m *MismatchError) Error() string {
	text := fmt.Sprintf("%s: %s: %s", ErrDiffers, strings.TrimSpace(m.Object+" "+m.Field), m.Problem)
	if m.Values == "" {
		return text
	}
	return fmt.Sprintf("%s (with %s, %s; %s)", text, m.Values, m.Mode, m.Reading)
}

func (m *MismatchError) Unwrap() error { return ErrDiffers }

// Gap is a promise of today's charts that chart format 1 never made.
type Gap string

// The gaps of format 1.
const (
	// GapEmptyKey means that the parent differs from upstream when the companion's key is null.
	GapEmptyKey Gap = "empty-key"
	// GapValuesFile means that it differs when another file takes the place of its values.yaml.
	GapValuesFile Gap = "values-file"
	// GapOrder means that distinct CRDs arrive from crds/ in another order, or that identical copies arrive once.
	GapOrder Gap = "order"
)

// Case is one set of upstream's values.
type Case struct {
	// Name completes "with ...", as in "the default values".
	Name   string
	Values map[string]any
	// Release defaults to render.Probe.
	Release render.Installation
	Checks  Checks
}

// Checks says what to compare for a case, and how widely.
type Checks uint

// These checks each hold the split to one promise.
const (
	// DropIn holds the parent to render what upstream does.
	DropIn Checks = 1 << iota
	// OwnValues holds it to that when the companion's key is null, and when its values.yaml is upstream's.
	OwnValues
	// Off holds the switch to leave out the CRDs and nothing else.
	Off
	// Standalone holds the companion alone to render the CRDs, each once.
	Standalone
	// Lifecycles holds installOnce, true and false, to change only how the CRDs arrive.
	Lifecycles
	// OneGroup leaves out one API group.
	OneGroup
	// EveryGroup leaves out each API group in each lifecycle, sets the switches to true, and excludes a CRD.
	EveryGroup
	// Guard holds an upgrade to be refused where a switch would delete a CRD.
	Guard
)

// These widen or narrow the other checks.
const (
	// Upgrades makes the checks for an upgrade too.
	Upgrades Checks = Guard << (iota + 1)
	// EveryReading makes every check under each Helm, even where the two read the chart alike.
	EveryReading
	// IfCRDsChange checks only DropIn, under one Helm, where the CRDs are those of the default values.
	IfCRDsChange
)

// Promised is what promise 7 says of each main set of values, and Thorough is all that can be checked.
const (
	Promised = DropIn | OwnValues | Off | Standalone | Lifecycles | OneGroup | Guard | Upgrades
	Thorough = Promised&^OneGroup | EveryGroup | EveryReading
)

// Prover compares one split with its upstream. It is safe for concurrent use.
type Prover struct {
	// AllowGaps has Gaps collect the differences of a chart of format 1 that are one of its gaps.
	// By default they are errors like any other.
	AllowGaps bool

	engine    *render.Engine
	inv       *discover.Inventory
	parent    *chartfile.Chart
	companion *format.Companion
	// counterparts gives each of upstream's charts the one in its place in the parent.
	counterparts map[*chartfile.Chart]*chartfile.Chart
	// bareParent returns the parent with upstream's values.yaml.
	bareParent func() (*chartfile.Chart, error)
	// schemasAtRisk returns upstream's instances whose schema could refuse what the split adds.
	schemasAtRisk func() []*discover.Instance

	renders atomic.Int64
	mutex   sync.Mutex
	helms   map[render.Helm]bool
	gaps    map[Gap]bool
}

// New returns a prover. Without a parent it can check only Standalone.
func New(engine *render.Engine, inv *discover.Inventory, parent *chartfile.Chart, companion *format.Companion) *Prover {
	p := &Prover{
		engine: engine, inv: inv, parent: parent, companion: companion,
		counterparts: map[*chartfile.Chart]*chartfile.Chart{},
		helms:        map[render.Helm]bool{},
		gaps:         map[Gap]bool{},
	}
	if parent != nil {
		p.pairUp(inv.Chart, parent)
	}
	p.bareParent = sync.OnceValues(p.withUpstreamsValues)
	p.schemasAtRisk = sync.OnceValue(p.findSchemasAtRisk)
	return p
}

// HasParent tells whether there is more to check than Standalone.
func (p *Prover) HasParent() bool { return p.parent != nil }

// Renders returns how many renders of the split have been compared.
func (p *Prover) Renders() int { return int(p.renders.Load()) }

// Helms returns those under which upstream has rendered in some case.
func (p *Prover) Helms() []render.Helm {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Sorted(maps.Keys(p.helms))
}

// Gaps returns those that AllowGaps has let pass.
func (p *Prover) Gaps() []Gap {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Sorted(maps.Keys(p.gaps))
}

// Check proves one case under each Helm that renders upstream with its values. If neither does, the
// error wraps ErrNeedsValues.
func (p *Prover) Check(ctx context.Context, c Case) error {
	installs, err := p.installs(ctx, c)
	if err != nil {
		return err
	}
	upgrades, err := upgradesOf(ctx, installs)
	if err != nil {
		return err
	}
	if areTwins(installs, upgrades) {
		shareWork(installs, upgrades)
	}
	var steps []step
	for _, t := range slices.Concat(installs, upgrades) {
		steps = append(steps, t.steps()...)
	}
	return runAll(ctx, steps)
}

// upgradesOf returns the trial of an upgrade for each install that asks for one, where upstream renders it.
func upgradesOf(ctx context.Context, installs []*trial) ([]*trial, error) {
	var upgrades []*trial
	for _, install := range installs {
		if install.Checks&Upgrades == 0 {
			continue
		}
		upgrade, err := install.asUpgrade(ctx)
		if err == nil {
			upgrades = append(upgrades, upgrade)
		} else if !errors.Is(err, ErrNeedsValues) {
			return nil, err
		}
	}
	return upgrades, nil
}

// areTwins tells whether upstream gives both Helms the same CRDs, in an install and in an upgrade.
func areTwins(installs, upgrades []*trial) bool {
	if len(installs) != 2 || installs[0].Checks&EveryReading != 0 {
		return false
	}
	if !sameCRDs(installs[0].upstream, installs[1].upstream) {
		return false
	}
	if len(upgrades) != 2 {
		return len(upgrades) == 0
	}
	return sameCRDs(upgrades[0].upstream, upgrades[1].upstream)
}

// shareWork has the first of two twins render each mode for an install, and the second for an upgrade.
// The second installs too wherever it reads the values differently. Where upstream's own templates tell an
// install from an upgrade, each Helm renders the drop-in for both.
func shareWork(installs, upgrades []*trial) {
	installs[1].twin = installs[0]
	if len(upgrades) == 0 {
		return
	}
	upgrades[0].Checks &= DropIn
	if sameTexts(installs[0].upstream.objects, upgrades[0].upstream.objects) {
		upgrades[0].Checks = 0
	}
	installs[1].sameAsUpgrade = sameTexts(installs[1].upstream.objects, upgrades[1].upstream.objects)
}

// installs returns the trial of an install for each Helm that renders upstream, and at least one.
func (p *Prover) installs(ctx context.Context, c Case) ([]*trial, error) {
	helms := slices.Clone(render.Helms)
	if p.engine.Helm() != helms[0] {
		slices.Reverse(helms)
	}
	var trials []*trial
	var refusals []error
	for _, helm := range helms {
		t, err := p.newTrial(ctx, p.engine.For(helm), c)
		if errors.Is(err, ErrNeedsValues) {
			refusals = append(refusals, err)
			continue
		}
		if err != nil {
			return nil, err
		}
		p.mutex.Lock()
		p.helms[helm] = true
		p.mutex.Unlock()
		trials = append(trials, t)
		if c.Checks&IfCRDsChange != 0 && sameCRDs(rendering{objects: p.inv.Default.Objects}, t.upstream) {
			t.Checks &= DropIn
			break
		}
	}
	if len(trials) == 0 {
		return nil, refusals[0]
	}
	return trials, nil
}

// step is one comparison.
type step func(context.Context) error

// maxSteps is how many steps run at once. Each holds every CRD several times over.
const maxSteps = 4

// runAll runs steps side by side. The error is that of the first step in the list that fails, so it
// is the same in every run.
func runAll(ctx context.Context, steps []step) error {
	errs := make([]error, len(steps))
	var failed atomic.Bool
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxSteps))
	for i, run := range steps {
		if failed.Load() {
			break
		}
		group.Go(func() error {
			errs[i] = run(ctx)
			failed.CompareAndSwap(false, errs[i] != nil)
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
