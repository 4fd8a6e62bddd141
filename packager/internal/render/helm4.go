package render

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"text/template"

	chart3 "helm.sh/helm/v3/pkg/chart"
	accessors "helm.sh/helm/v4/pkg/chart"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// loadAsHelm4 reads a chart's own files with Helm 4's loader.
func loadAsHelm4(c *chartfile.Chart) (*chart.Chart, error) {
	var others []*archive.BufferedFile
	var valuesFile []byte
	for _, f := range c.Helm.Raw {
		if f.Name == "values.yaml" {
			valuesFile = f.Data
		} else {
			others = append(others, &archive.BufferedFile{Name: f.Name, Data: f.Data})
		}
	}
	loaded, err := loader.LoadFiles(others)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", chartfile.ErrInvalid, c.Name(), err)
	}
	loaded.Values = c.Helm.Values
	if readsAlike(valuesFile) {
		return loaded, nil
	}
	loaded.Values, err = helm4Values(valuesFile)
	if err != nil {
		return nil, fmt.Errorf("%w: %s/values.yaml: %w", chartfile.ErrInvalid, c.Name(), err)
	}
	return loaded, nil
}

// readsAlike tells whether both Helms hand the same text of a values file to the same parser.
// Helm 4 divides the file at lines of dashes, and ends each line with a newline.
func readsAlike(valuesFile []byte) bool {
	whole := len(valuesFile) == 0 || bytes.HasSuffix(valuesFile, []byte("\n"))
	return whole && !bytes.Contains(valuesFile, []byte("\n---"))
}

var helm4ValuesCache = cache.New[cache.Key, map[string]any](2 << 20)

func helm4Values(valuesFile []byte) (map[string]any, error) {
	return helm4ValuesCache.Remember(cache.KeyOfBytes(valuesFile), 3*len(valuesFile), func() (map[string]any, error) {
		return loader.LoadValues(bytes.NewReader(valuesFile))
	})
}

func (e *Engine) askHelm4(c *chartfile.Chart, in inputs) (*helmTree, error) {
	origins := origins4{}
	top, err := origins.copy(e.memory, c, 0, in)
	if err != nil {
		return nil, err
	}
	if err := chartutil.ProcessDependencies(top, in.given); err != nil {
		return nil, err
	}
	values, err := util.CoalesceValues(top, in.given)
	if err != nil {
		return nil, err
	}
	render := func(release Installation) (map[string]string, error) {
		helm := engine.Engine{CustomTemplateFuncs: repeatableFunctions(release.Seed)}
		scope := e.nativeScope(values, release)
		// Helm 4 uses the context only for lookups, and has no cluster here.
		return helm.RenderWithContext(context.Background(), top, scope)
	}
	return &helmTree{top: origins.verdict(top), values: values, render: render}, nil
}

// aboutAsHelm4 is aboutAsHelm3 for Helm 4, whose .Chart is a map.
func aboutAsHelm4(n *instance, isRoot bool, loaded *chart.Chart) func() any {
	metadata := *loaded.Metadata
	metadata.Name = n.name
	metadata.Dependencies = nil
	for _, dependency := range n.dependencies {
		metadata.Dependencies = append(metadata.Dependencies, (*chart.Dependency)(dependency))
	}
	described := &chart.Chart{Metadata: &metadata}
	accessor, _ := accessors.NewAccessor(described) // It fails only for a type that is no chart.
	about := accessor.MetadataAsMap()
	about["IsRoot"] = isRoot
	return func() any { return CopyValues(about) }
}

// origins4 is origins3 for the types of Helm 4.
type origins4 map[*common.File]int

func (o origins4) copy(m *memory, c *chartfile.Chart, position int, in inputs) (*chart.Chart, error) {
	loaded, err := m.load(c).helm4()
	if err != nil {
		return nil, err
	}
	copied := *loaded
	copied.Metadata = new(*loaded.Metadata)
	copied.Metadata.Dependencies = copyEach(copied.Metadata.Dependencies)
	copied.Values = in.defaults[c]
	copied.Raw = []*common.File{{}}
	o[copied.Raw[0]] = position
	for i, sub := range c.Subcharts {
		dependency, err := o.copy(m, sub, i, in)
		if err != nil {
			return nil, err
		}
		copied.AddDependency(dependency)
	}
	return &copied, nil
}

func (o origins4) verdict(c *chart.Chart) *verdict {
	v := &verdict{position: o[c.Raw[0]], name: c.Name()}
	for _, dependency := range c.Metadata.Dependencies {
		v.dependencies = append(v.dependencies, (*chart3.Dependency)(dependency))
	}
	for _, sub := range c.Dependencies() {
		v.children = append(v.children, o.verdict(sub))
	}
	return v
}

// helm4Functions are the template functions that Helm 3 lacks.
var helm4Functions = []string{
	"mustToYaml", "mustToToml", "mustToDuration", "durationNanoseconds", "durationMicroseconds",
	"durationMilliseconds", "durationSeconds", "durationMinutes", "durationHours", "durationDays",
	"durationWeeks", "durationRoundTo", "durationTruncateTo",
}

// borrowFromHelm4 returns one of Helm 4's template functions. Helm does not export them, so each call
// renders a chart of one line. That is slow, but such calls are rare, and the result is Helm's own.
func borrowFromHelm4(name string) func(args ...any) (any, error) {
	return func(args ...any) (any, error) {
		var call strings.Builder
		for i := range args {
			fmt.Fprintf(&call, " (argument %d)", i)
		}
		var result any
		helm := engine.Engine{CustomTemplateFuncs: template.FuncMap{
			"argument": func(i int) any { return args[i] },
			"keep": func(value any) string {
				result = value
				return ""
			},
		}}
		oneLine := &chart.Chart{
			Metadata:  &chart.Metadata{Name: "helm"},
			Templates: []*common.File{{Name: name, Data: []byte("{{ keep (" + name + call.String() + ") }}")}},
		}
		_, err := helm.RenderWithContext(context.Background(), oneLine, nil)
		return result, err
	}
}
