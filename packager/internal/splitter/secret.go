package splitter

import (
	"context"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/forecast"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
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

// switches has the companion's values for each mode of the parent that needs any.
var switches = map[Mode]Values{
	ModeOff:         {"enabled": false},
	ModeInstallOnce: {"installOnce": true},
	ModeTemplates:   {"installOnce": false},
}

// SecretLimit is the most that Helm's release Secret may hold.
const SecretLimit = forecast.Limit

// SecretSize is the forecast size of Helm's release Secret in one mode.
type SecretSize struct {
	Mode  Mode `json:"mode"`
	Bytes int  `json:"bytes"`
	Fits  bool `json:"fits"`
}

// A sizer forecasts the Secret of a chart's render.
type sizer func(*chartfile.Chart, discover.Rendering) (bytes int, fits bool)

// quickSize says that a release fits only where the estimate leaves no doubt.
func quickSize(chart *chartfile.Chart, rendering discover.Rendering) (bytes int, fits bool) {
	bytes = forecast.Estimate(chart, rendering)
	return bytes, float64(bytes) < SecretLimit*(1-forecast.Tolerance)
}

// closeSize is exact where the estimate cannot tell whether a release fits, and where that costs little.
func closeSize(chart *chartfile.Chart, rendering discover.Rendering) (bytes int, fits bool) {
	bytes = forecast.Estimate(chart, rendering)
	const small = 32 << 10
	if bytes < small || math.Abs(float64(bytes-SecretLimit)) <= SecretLimit*forecast.Tolerance {
		bytes = forecast.Size(chart, rendering)
	}
	return bytes, bytes <= SecretLimit
}

// sizesAtRisk forecasts the modes of a pair that could overflow the Secret. For most charts the
// sizes of the archives already rule that out.
func (w *work) sizesAtRisk(ctx context.Context, pair *Pair) ([]SecretSize, error) {
	if largestSecret(pair, len(w.split.Tied) == 0) < SecretLimit {
		return nil, nil
	}
	sizes, err := w.secretSizes(ctx, quickSize, ModeTemplates, ModeCompanion)
	// Each step stores no more than the one before it, so it fits if that one does.
	for _, smaller := range [][]Mode{{ModeParent}, {ModeOff, ModeInstallOnce}} {
		if err != nil || sizes[0].Fits {
			break
		}
		var more []SecretSize
		more, err = w.secretSizes(ctx, quickSize, smaller...)
		sizes = slices.Concat(more, sizes)
	}
	return sizes, err
}

// largestSecret returns a generous size for the largest Secret of a pair. The flag twice says that
// the companion holds each CRD both as a template and as a file for crds/.
func largestSecret(pair *Pair, twice bool) int {
	crds := len(pair.Companion.Data)
	if twice {
		crds /= 2
	}
	// The parent's own files are stored in base64, which compresses half as well, and again as output.
	parent := 3 * max(len(pair.Parent.Data)-len(pair.Companion.Data), 0)
	return (crds*11/10 + parent) * 4 / 3
}

// secretSizes forecasts the modes side by side, with the user's values and the CRDs turned on.
func (w *work) secretSizes(ctx context.Context, size sizer, modes ...Mode) ([]SecretSize, error) {
	sizes := make([]SecretSize, len(modes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2)
	for i, mode := range modes {
		group.Go(func() error {
			chart, rendering, err := w.renderMode(ctx, mode)
			if err != nil {
				return err
			}
			bytes, fits := size(chart, rendering)
			sizes[i] = SecretSize{Mode: mode, Bytes: bytes, Fits: fits}
			return nil
		})
	}
	return sizes, group.Wait()
}

// renderMode returns the chart of a mode, and its render.
func (w *work) renderMode(ctx context.Context, mode Mode) (*chartfile.Chart, discover.Rendering, error) {
	if mode == ModeCompanion {
		rendering, err := w.renderStandalone(ctx, w.split.Companion, w.opts.Values)
		return w.split.Companion, rendering, err
	}
	chart := w.chart
	if mode != ModeUpstream {
		chart = w.split.Parent
	}
	values := render.Merge(w.inv.CRDValues, w.opts.Values)
	if switches[mode] != nil {
		values = render.Merge(values, Values{w.split.Companion.Name(): switches[mode]})
	}
	request := render.Request{Values: values, Release: render.Probe}
	rendering, err := discover.Render(ctx, w.engine, chart, request, manifest.Heads)
	return chart, rendering, err
}

// renderStandalone renders a companion on its own, for some values of upstream.
func (w *work) renderStandalone(
	ctx context.Context, companion *chartfile.Chart, upstream Values,
) (discover.Rendering, error) {
	request := render.Request{Release: w.opts.release()}
	if len(upstream) > 0 {
		request.Values = valuetree.With(nil, []string{"parent", "values"}, upstream)
	}
	request.Release.Name += "-crds"
	return discover.Render(ctx, w.engine, companion, request, manifest.Heads)
}
