// Package prove renders upstream and its split side by side, and holds the split to its promises.
// It looks only at the charts, never at how they were made, so it can judge a pair that was
// published long ago.
//
// A case is one set of upstream's values. A mode is one setting of the values that the split adds.
// A trial is a case as one Helm renders it, for an install or for an upgrade. The set is the CRDs
// that upstream renders with the values that the companion was made with.
package prove

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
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
	// WholeSwitch has an install with the switch off render every template, bystanders too.
	WholeSwitch
	// EveryReading makes every check under each Helm, even where the two read the chart alike, and
	// has every mode render every template.
	EveryReading
	// IfCRDsChange checks only DropIn, under one Helm, where the CRDs are those of the default values.
	IfCRDsChange
	// Briefly leaves the bystanders out of upstream's render too, where the parent gives them the same input.
	Briefly
)

// Promised is what promise 7 says of each main set of values, and Thorough is all that can be checked.
const (
	Promised = DropIn | OwnValues | Off | Standalone | Lifecycles | OneGroup | Guard | Upgrades | WholeSwitch
	Thorough = Promised&^OneGroup | EveryGroup | EveryReading
)

// Prover compares one split with its upstream. It is safe for concurrent use.
type Prover struct {
	// AllowGaps has Gaps collect the differences of a chart of format 1 that are one of its gaps.
	// By default they are errors like any other.
	AllowGaps bool
	// OnRender, if set, is called before each render of the split, from any goroutine.
	OnRender func()

	engine    *render.Engine
	inv       *discover.Inventory
	parent    *chartfile.Chart
	companion *chartfile.Companion
	// counterparts gives each of upstream's charts the one in its place in the parent.
	counterparts map[*chartfile.Chart]*chartfile.Chart
	// bareParent returns the parent with upstream's values.yaml.
	bareParent func() (*chartfile.Chart, error)
	// bystanders returns the templates that most modes need not render.
	bystanders func() map[discover.Ref]bool
	// schemasAtRisk returns upstream's instances whose schema could refuse what the split adds.
	schemasAtRisk func() []*discover.Instance

	renders atomic.Int64
	mutex   sync.Mutex
	// leftOut has each Helm that did not render upstream in a case where the other did.
	leftOut map[render.Helm]bool
	gaps    map[Gap]bool
}

// New returns a prover. Without a parent it can check only Standalone.
func New(
	engine *render.Engine, inv *discover.Inventory, parent *chartfile.Chart, companion *chartfile.Companion,
) *Prover {
	p := &Prover{
		engine: engine, inv: inv, parent: parent, companion: companion,
		counterparts: map[*chartfile.Chart]*chartfile.Chart{},
		leftOut:      map[render.Helm]bool{},
		gaps:         map[Gap]bool{},
	}
	if parent != nil {
		p.pairUp(inv.Chart, parent)
	}
	p.bareParent = sync.OnceValues(p.withUpstreamsValues)
	p.bystanders = sync.OnceValue(p.findBystanders)
	p.schemasAtRisk = sync.OnceValue(p.findSchemasAtRisk)
	return p
}

// HasParent tells whether there is more to check than Standalone.
func (p *Prover) HasParent() bool { return p.parent != nil }

// Renders returns how many renders of the split have been compared.
func (p *Prover) Renders() int { return int(p.renders.Load()) }

// Helms returns those under which every case so far was proved, but for cases that neither renders.
func (p *Prover) Helms() []render.Helm {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(render.Helms), func(helm render.Helm) bool { return p.leftOut[helm] })
}

// Gaps returns those that AllowGaps has let pass.
func (p *Prover) Gaps() []Gap {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Sorted(maps.Keys(p.gaps))
}
