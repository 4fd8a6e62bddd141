package splitter

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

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
	for _, output := range w.inv.Set.Templates {
		if output.Err != nil && w.inv.MakesCRDs(output) {
			return nil, fmt.Errorf("%w; correct that line, or give the values that it needs with --crd-values", output.Err)
		}
	}
	return w.set(), nil
}

// companionCRDs renders the companion of a split chart on its own.
func (w *work) companionCRDs(ctx context.Context) ([]CRD, error) {
	rendering, err := w.standalone(ctx, w.companion().Chart, w.opts.CRDValues)
	if err != nil {
		return nil, err
	}
	for _, output := range rendering.Templates {
		if output.Err != nil {
			return nil, output.Err
		}
	}
	return describeSet(rendering.Objects, func(crd *CRD, _ render.Object) { crd.Default = true }), nil
}

// set describes the companion's own set of CRDs.
func (w *work) set() []CRD {
	gates := map[string][]string{}
	for _, known := range w.inv.Known {
		gates[known.Instance.Path+"/"+known.File+" "+known.Name] = known.Gates
	}
	byDefault := discover.Names(w.inv.Default.Objects)
	return describeSet(w.inv.Set.Objects, func(crd *CRD, o render.Object) {
		crd.Default, crd.Gates = byDefault[crd.Name], gates[o.From.Path+" "+crd.Name]
	})
}

func describeSet(objects []render.Object, complete func(*CRD, render.Object)) []CRD {
	var crds []CRD
	unique, _ := render.EachOnce(render.CRDs(objects))
	for _, o := range unique {
		_, file, _ := strings.Cut(o.From.Path, "/")
		crd := describe(o.Name(), file, o.InFolder(), &o.Object)
		complete(&crd, o)
		crds = append(crds, crd)
	}
	slices.SortFunc(crds, func(a, b CRD) int { return strings.Compare(a.Name, b.Name) })
	return crds
}

func describe(name, file string, inFolder bool, object *manifest.Object) CRD {
	crd := CRD{Name: name, Group: manifest.GroupOf(name), File: file, Delivery: FromTemplate}
	if object != nil {
		crd.YAML, crd.Bytes = append([]byte(object.Text), '\n'), len(object.Text)+1
	}
	if inFolder {
		crd.Delivery = FromCRDsFolder
	} else if object != nil && object.Hook() != "" {
		crd.Delivery = FromHook
	}
	return crd
}
