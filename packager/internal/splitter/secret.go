package splitter

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/forecast"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Mode is a way to install a chart or its split.
type Mode string

// The modes.
const (
	ModeUpstream    Mode = "upstream"
	ModeParent      Mode = "parent"
	ModeOff         Mode = "parent-off"
	ModeInstallOnce Mode = "parent-install-once"
	ModeTemplates   Mode = "parent-templates"
	ModeCompanion   Mode = "companion"
)

// SecretLimit is the most that Helm's release Secret may hold.
const SecretLimit = forecast.Limit

// SecretSize is the forecast size of Helm's release Secret in one mode.
type SecretSize struct {
	Mode  Mode `json:"mode"`
	Bytes int  `json:"bytes"`
	Fits  bool `json:"fits"`
}

// renderMode renders the chart of a mode, with the CRDs turned on.
func (w *work) renderMode(ctx context.Context, mode Mode, values Values) (*chartfile.Chart, discover.Rendering, error) {
	chart := w.chart
	switch mode {
	case ModeUpstream:
	case ModeCompanion:
		rendering, err := w.standalone(ctx, w.split.Companion, values)
		return w.split.Companion, rendering, err
	default:
		chart = w.split.Parent
		switches := map[Mode]Values{ModeOff: {"enabled": false}, ModeInstallOnce: {"installOnce": true}, ModeTemplates: {"installOnce": false}}
		values = render.Merge(values, Values{w.split.Companion.Name(): render.Merge(switches[mode], nil)})
	}
	rendering, err := w.render(ctx, chart, render.Merge(w.inv.CRDValues, values), "")
	return chart, rendering, err
}

// standalone renders a companion on its own.
func (w *work) standalone(ctx context.Context, companion *chartfile.Chart, upstream Values) (discover.Rendering, error) {
	return w.render(ctx, companion, discover.With(nil, []string{"parent", "values"}, upstream), "-crds")
}

func (w *work) render(ctx context.Context, c *chartfile.Chart, values Values, releaseSuffix string) (discover.Rendering, error) {
	release := discover.ProbeRelease
	release.Name += releaseSuffix
	return discover.Render(ctx, w.engine, c, render.Request{Values: values, Release: release}, manifest.Heads)
}

// secretSizes forecasts the modes side by side.
func (w *work) secretSizes(ctx context.Context, modes []Mode) ([]SecretSize, error) {
	sizes := make([]SecretSize, len(modes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(3)
	for i, mode := range modes {
		group.Go(func() error {
			chart, rendering, err := w.renderMode(ctx, mode, w.opts.Values)
			if err == nil {
				sizes[i] = secretSize(mode, forecast.Size(chart, rendering))
			}
			return err
		})
	}
	return sizes, group.Wait()
}

// estimateSizes returns rough sizes of the modes that could overflow. Most
// charts are so far below the limit that their archives' sizes rule it out.
func (w *work) estimateSizes(ctx context.Context, pair *Pair) ([]SecretSize, error) {
	crds := len(pair.Companion.Data)
	if len(w.split.Tied) == 0 {
		crds /= 2 // it holds each as a template, and again for crds/
	}
	// The parent's files are stored in base64, which compresses about half as well, and again as their output.
	if rest := max(len(pair.Parent.Data)-len(pair.Companion.Data), 0); (crds*11/10+rest*3)*4/3 < SecretLimit {
		return nil, nil
	}
	objects := w.inv.Set.Objects
	if w.opts.StripDescriptions {
		_, stripped, err := w.renderMode(ctx, ModeParent, nil)
		if objects = stripped.Objects; err != nil {
			return nil, err
		}
	}
	var others, templated, static []render.Object
	for _, o := range objects {
		if !o.IsCRD() && !o.InFolder() {
			others = append(others, o)
		}
	}
	unique, _ := render.EachOnce(render.CRDs(objects))
	for _, crd := range unique {
		if crd.InFolder() {
			static = append(static, crd)
		} else {
			templated = append(templated, crd)
		}
	}
	off := forecast.EstimateChart(w.split.Parent) + forecast.EstimateObjects(others)
	parent := off + forecast.EstimateObjects(templated)
	all := parent + forecast.EstimateObjects(static)
	return []SecretSize{
		secretSize(ModeParent, parent), secretSize(ModeOff, off), secretSize(ModeTemplates, all),
		secretSize(ModeCompanion, all-off+forecast.EstimateChart(w.split.Companion)),
	}, nil
}

func secretSize(mode Mode, bytes int) SecretSize {
	return SecretSize{mode, bytes, bytes <= SecretLimit}
}
