// Package render renders charts as helm template does, with what a proof needs and Helm's engines
// lack. Random functions are seeded, a failing template does not stop the others, and a template
// runs again only when something that it reads has changed. Tests hold its output to both Helms'.
//
// An instance is an enabled chart under the name that its parent gives it. Its scope is the dot
// that its templates start with. A program is one named template, ready to run. A memo is what a
// program printed, with a digest of all that it read.
package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// Limits on one render. They name the template at fault in the common cases; only a process that
// can be killed bounds what a single function does.
const (
	// MaxOutput is the most text that a chart may render.
	MaxOutput = 128 << 20
	// A render may take baseTime, and timePerMiB more for each MiB of the chart.
	baseTime   = 10 * time.Second
	timePerMiB = 2 * time.Second
)

// ErrLimit marks a render that went past a limit.
var ErrLimit = errors.New("the chart does not finish rendering")

// DefaultKubeVersion is the Kubernetes version that templates see by default.
const DefaultKubeVersion = "v1.34.0"

// Cluster is what templates see of the cluster. The zero value is ready to use.
type Cluster struct {
	// KubeVersion defaults to DefaultKubeVersion.
	KubeVersion string
	// APIVersions are added to those that are built into Kubernetes.
	APIVersions []string
}

// Installation is the Helm release that a chart is rendered for.
type Installation struct {
	Name, Namespace string
	// Service defaults to "Helm".
	Service string
	Upgrade bool
	// Seed decides what the random functions and the clock return.
	Seed int
}

// Request says what to render.
type Request struct {
	Values  map[string]any
	Release Installation
	// Only picks the templates to run, by chart and name. By default all run.
	Only func(chart *chartfile.Chart, name string) bool
	// Lookup answers the lookup function. By default nothing is found.
	Lookup func(kind, name string) map[string]any
}

// Output is a rendered template, or a file from crds/.
type Output struct {
	// Instance is the path of names from the top chart to the one that holds the file, joined by
	// dots as in values. It is empty for the top chart.
	Instance string
	Chart    *chartfile.Chart
	// File is the name within Chart, and Path is the full name that Helm prints.
	File, Path string
	// Text is a template's output.
	Text string
	// Data is the content of a file from crds/.
	Data []byte
	// Refusal is the message of the template's first fail or unmet required. The template ran on past it.
	Refusal string
	// Err is why the template stopped, if it did.
	Err error

	// memo is the template's memo, if it left one.
	memo *memo
}

// IsManifest tells whether Helm reads the output as objects.
func (o Output) IsManifest() bool { return !strings.HasSuffix(o.File, "NOTES.txt") }

// IsBroken tells whether the template stopped for another reason than its own fail or required.
func (o Output) IsBroken() bool { return o.Err != nil && o.Refusal == "" }

// Outputs is a rendered chart. Renders share its slices and maps, so they must not be modified.
type Outputs struct {
	// Templates are in the order in which they ran.
	Templates []Output
	// CRDFiles are the manifests in the crds/ of the enabled charts, in the order in which Helm applies them.
	CRDFiles []Output
	// Enabled has the Instance of each enabled chart.
	Enabled map[string]bool
	// Values are the merged values, before any template changed them.
	Values map[string]any
}

// Engine renders charts as one Helm reads them. It remembers the charts that it has rendered, so it
// should last no longer than the work on one of them. It is safe for concurrent use.
type Engine struct {
	helm Helm
	// native is set when Helm's own engine runs the templates.
	native bool
	*memory
}

// memory is what an engine shares with those that For and Native derive from it.
type memory struct {
	capabilities map[Helm]*capabilities
	parsed       sync.Map // from sliceID to *Parsed
	loaded       sync.Map // from *chartfile.Chart to *loadedChart
	layouts      *cache.Cache[layoutKey, *layout]
	resolutions  *cache.Cache[resolutionKey, *resolution]
	renders      *cache.Cache[renderKey, *Outputs]
	memos        *cache.Cache[memoKey, []*memo]
	spares       *cache.Cache[uintptr, spare]
}

// NewEngine returns an engine that reads charts as Helm 3 does, and whose templates see this cluster.
func NewEngine(cluster Cluster) (*Engine, error) {
	capabilities, err := newCapabilities(cluster)
	if err != nil {
		return nil, err
	}
	return &Engine{helm: Helm3, memory: &memory{
		capabilities: capabilities,
		layouts:      cache.New[layoutKey, *layout](8 << 20),
		resolutions:  cache.New[resolutionKey, *resolution](16 << 20),
		renders:      cache.New[renderKey, *Outputs](32 << 20),
		memos:        cache.New[memoKey, []*memo](32 << 20),
		spares:       cache.New[uintptr, spare](8 << 20),
	}}, nil
}

// Helm returns the Helm whose reading of charts the engine follows.
func (e *Engine) Helm() Helm { return e.helm }

// For returns an engine that reads charts as that Helm does.
func (e *Engine) For(helm Helm) *Engine {
	return &Engine{helm: helm, native: e.native, memory: e.memory}
}

// ForChart returns the engine of the first Helm that renders a chart with these values. Failing
// that, it takes the first under which the chart only asks for more values, and else Helm 3's.
// The only errors are ErrLimit and the context's.
func (e *Engine) ForChart(ctx context.Context, chart *chartfile.Chart, values map[string]any) (*Engine, error) {
	var unbroken []Helm
	for _, helm := range Helms {
		outputs, err := e.For(helm).Render(ctx, chart, Request{Values: values, Release: Probe})
		if errors.Is(err, ErrLimit) || err != nil && ctx.Err() != nil {
			return nil, err
		}
		if err != nil || slices.ContainsFunc(outputs.Templates, Output.IsBroken) {
			continue
		}
		if !slices.ContainsFunc(outputs.Templates, func(o Output) bool { return o.Refusal != "" }) {
			return e.For(helm), nil
		}
		unbroken = append(unbroken, helm)
	}
	if len(unbroken) > 0 {
		return e.For(unbroken[0]), nil
	}
	return e.For(Helm3), nil
}

// Probe is the release that charts are rendered for where any release will do.
var Probe = Installation{Name: "release-name", Namespace: "release-namespace"}

// Render renders a chart. It fails only where no template can run: for one that does not parse,
// for values of the wrong shape, or at a limit.
func (e *Engine) Render(ctx context.Context, chart *chartfile.Chart, request Request) (*Outputs, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if e.native {
		return e.renderNatively(chart, request)
	}
	// Discovery, the proof and the forecast of sizes each ask for some of the same renders.
	var d digester
	key := renderKey{resolutionKey{chart, e.helm, d.given(request.Values)}, request.Release}
	if request.Only != nil || request.Lookup != nil || d.gaveUp {
		return e.runTemplates(ctx, chart, request)
	}
	if known, ok := e.renders.Get(key); ok {
		return known, nil
	}
	outputs, err := e.runTemplates(ctx, chart, request)
	if err != nil {
		return nil, err
	}
	size := 0
	for _, output := range outputs.Templates {
		const bytesPerOutput = 200
		size += bytesPerOutput + len(output.Text)/sharing
	}
	e.renders.Put(key, outputs, size)
	return outputs, nil
}

// sharing is about how many renders or memos hold each text, for the sizes of their caches.
const sharing = 4

type renderKey struct {
	resolutionKey
	release Installation
}

// Read is Render without running any template: it tells which charts are enabled, and their values.
func (e *Engine) Read(chart *chartfile.Chart, values map[string]any) (*Outputs, error) {
	resolved, err := e.resolve(chart, values)
	if err != nil {
		return nil, err
	}
	return resolved.newOutputs(), nil
}

func (e *Engine) runTemplates(ctx context.Context, chart *chartfile.Chart, request Request) (*Outputs, error) {
	resolved, err := e.resolve(chart, request.Values)
	if err != nil {
		return nil, err
	}
	allowed := baseTime + timePerMiB*time.Duration(sizeOf(chart)>>20)
	ctx, cancel := context.WithTimeoutCause(ctx, allowed, fmt.Errorf("%w within %s", ErrLimit, allowed))
	defer cancel()
	run := newRun(ctx, e, resolved, request)
	defer run.close()

	outputs := resolved.newOutputs()
	outputs.Templates = make([]Output, 0, len(resolved.templates))
	for _, file := range resolved.templates {
		if request.Only != nil && !request.Only(file.Chart, file.File) {
			continue
		}
		output := run.render(file)
		if errors.Is(output.Err, ErrLimit) {
			return nil, fmt.Errorf("%s: %w; look for a loop or a call that never ends", file.Path, output.Err)
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		outputs.Templates = append(outputs.Templates, output)
	}
	return outputs, nil
}

func sizeOf(top *chartfile.Chart) int {
	size := 0
	walkCharts(top, func(c *chartfile.Chart) {
		for _, f := range c.Files {
			size += len(f.Data)
		}
	})
	return size
}

func walkCharts(c *chartfile.Chart, visit func(*chartfile.Chart)) {
	visit(c)
	for _, sub := range c.Subcharts {
		walkCharts(sub, visit)
	}
}

// IsPartial tells whether a template only runs when another includes it.
func IsPartial(name string) bool { return strings.HasPrefix(path.Base(name), "_") }

// IsCRDFile tells whether Helm installs the file as part of crds/.
func IsCRDFile(name string) bool {
	if !strings.HasPrefix(name, "crds/") {
		return false
	}
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}

// RunOrder compares template paths by the order in which Helm parses and runs them: the deepest
// first, then backwards through the alphabet.
func RunOrder(a, b string) int {
	return runOrder(strings.Count(a, "/"), strings.Count(b, "/"), a, b)
}

func runOrder(depthA, depthB int, a, b string) int {
	if depthA != depthB {
		return depthB - depthA
	}
	return strings.Compare(b, a)
}

// fields returns the value of .Release.
func (i Installation) fields() map[string]any {
	revision := 1
	if i.Upgrade {
		revision = 2
	}
	return map[string]any{
		"Name": i.Name, "Namespace": i.Namespace, "Service": cmp.Or(i.Service, "Helm"),
		"IsUpgrade": i.Upgrade, "IsInstall": !i.Upgrade, "Revision": revision,
	}
}
