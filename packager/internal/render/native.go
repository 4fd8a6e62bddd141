package render

import (
	"fmt"
	"strings"

	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// Native returns an engine that hands the values and the templates to Helm's own, with no shortcut.
// Its renders stop at the first fail, ignore Request.Only and Request.Lookup, and have no limits.
// Helm 4's random functions follow the seed, and Helm 3's cannot be made to.
func (e *Engine) Native() *Engine {
	return &Engine{helm: e.helm, native: true, memory: e.memory}
}

// IsNative tells whether the engine came from Native.
func (e *Engine) IsNative() bool { return e.native }

// IsRepeatable tells whether the same request always gives the same outputs.
func (e *Engine) IsRepeatable() bool { return !e.native || e.helm != Helm3 }

func (e *Engine) renderNatively(chart *chartfile.Chart, request Request) (*Outputs, error) {
	in, err := e.inputsOf(chart, request.Values)
	if err != nil {
		return nil, err
	}
	tree, err := e.askHelm(chart, in)
	if err != nil {
		return nil, err
	}
	resolved := resolution{layout: newLayout(instanceOf(chart, tree.top)), values: CopyValues(tree.values)}
	texts, err := tree.render(request.Release)
	if err != nil {
		return nil, fmt.Errorf("%w: %s", ErrTemplate, strings.Join(strings.Fields(err.Error()), " "))
	}
	outputs := resolved.newOutputs()
	for _, file := range resolved.templates {
		output := file.Output
		output.Text = texts[file.Path]
		outputs.Templates = append(outputs.Templates, output)
	}
	return outputs, nil
}

// nativeScope returns what Helm's own engine builds the top chart's scope from.
func (e *Engine) nativeScope(values map[string]any, release Installation) map[string]any {
	scope := map[string]any{"Release": release.fields(), "Capabilities": e.capabilities[e.helm]}
	if e.helm == Helm3 {
		scope["Values"] = chartutil.Values(values)
	} else {
		scope["Values"] = common.Values(values)
	}
	return scope
}
