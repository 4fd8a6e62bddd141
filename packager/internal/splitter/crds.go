package splitter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/compat"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// ErrNeedsCRDValues marks a template that makes CRDs and does not run with the CRD values.
var ErrNeedsCRDValues = errors.New("the CRDs do not render")

// Delivery is the way that a CRD reaches the cluster.
type Delivery string

// The ways that a chart delivers a CRD.
const (
	FromCRDsFolder Delivery = "crds/"
	FromTemplate   Delivery = "template"
	FromHook       Delivery = "hook"
)

// CRD describes one CustomResourceDefinition of a chart.
type CRD struct {
	Name  string `json:"name"`
	Group string `json:"group"`
	// File is the path of its file or template in the chart.
	File     string   `json:"file"`
	Delivery Delivery `json:"delivery"`
	// Default tells whether upstream's default values deliver it.
	Default bool `json:"default"`
	// Gates are the upstream values that decide whether it is delivered.
	Gates []string `json:"gates,omitempty"`
	// Bytes is the size of YAML.
	Bytes int `json:"bytes"`
	// YAML is the document. It is empty for a CRD that no known values render.
	YAML []byte `json:"-" cbor:"yaml"`
}

// Documents returns the text of each CRD by name, for [compat.Compare].
func Documents(crds []CRD) compat.Set {
	set := make(compat.Set, len(crds))
	for _, crd := range crds {
		set[crd.Name] = crd.YAML
	}
	return set
}

func listCRDs(ctx context.Context, in input) ([]CRD, error) {
	w, err := begin(in.Archive, in.Options)
	if err != nil {
		return nil, err
	}
	if w.isSplit() {
		return w.companionCRDs(ctx)
	}
	if err := w.discover(ctx, false); err != nil {
		return nil, err
	}
	if release := w.opts.release(); release != render.Probe {
		request := render.Request{Values: w.inv.CRDValues, Release: release}
		w.inv.Set, err = discover.Render(ctx, w.engine, w.chart, request, manifest.Whole)
		if err != nil {
			return nil, err
		}
	}
	for _, output := range w.inv.Set.Templates {
		if output.Err != nil && w.inv.MakesCRDs(output) {
			return nil, fmt.Errorf("%w: %w; correct that line, or give the values that it needs",
				ErrNeedsCRDValues, output.Err)
		}
	}
	return w.set(), nil
}

// companionCRDs renders the companion of a split chart on its own.
func (w *work) companionCRDs(ctx context.Context) ([]CRD, error) {
	companion := w.companion().Chart
	var err error
	w.engine, err = w.engine.ForChart(ctx, companion, nil)
	if err != nil {
		return nil, err
	}
	rendering, err := w.renderStandalone(ctx, companion, w.opts.CRDValues)
	if err != nil {
		return nil, err
	}
	for _, output := range rendering.Templates {
		if output.Err != nil {
			return nil, output.Err
		}
	}
	var crds []CRD
	for _, object := range distinctCRDs(rendering) {
		crd := describeObject(object)
		crd.Default = true
		crds = append(crds, crd)
	}
	return crds, nil
}

// set describes the CRDs that the companion installs on its own.
func (w *work) set() []CRD {
	gates := map[origin][]string{}
	for _, known := range w.inv.Known {
		gates[originOfKnown(known)] = known.Gates
	}
	byDefault := discover.Names(w.inv.Default.Objects)

	var crds []CRD
	for _, object := range distinctCRDs(w.inv.Set) {
		crd := describeObject(object)
		crd.Default = byDefault[crd.Name]
		crd.Gates = gates[originOf(object)]
		crds = append(crds, crd)
	}
	return crds
}

// origin identifies one copy of a CRD by its name and the full path of its file.
type origin struct{ name, path string }

func originOf(crd render.Object) origin { return origin{crd.Name(), crd.From.Path} }

func originOfKnown(crd discover.Known) origin {
	return origin{crd.Name, crd.Instance.Path + "/" + crd.File}
}

// distinctCRDs returns one copy of each CRD, by name.
func distinctCRDs(rendering discover.Rendering) []render.Object {
	crds, _ := render.EachOnce(render.CRDs(rendering.Objects))
	slices.SortFunc(crds, func(a, b render.Object) int { return strings.Compare(a.Name(), b.Name()) })
	return crds
}

func describeObject(crd render.Object) CRD {
	return describe(originOf(crd), crd.InFolder(), &crd.Object)
}

// describe takes a nil object for a CRD that was never rendered.
func describe(from origin, inFolder bool, object *manifest.Object) CRD {
	_, file, _ := strings.Cut(from.path, "/")
	crd := CRD{Name: from.name, Group: manifest.GroupOf(from.name), File: file, Delivery: FromTemplate}
	if object != nil {
		crd.YAML = append(append(make([]byte, 0, len(object.Text)+1), object.Text...), '\n')
		crd.Bytes = len(crd.YAML)
	}
	if inFolder {
		crd.Delivery = FromCRDsFolder
	} else if object != nil && object.Hook() != "" {
		crd.Delivery = FromHook
	}
	return crd
}
