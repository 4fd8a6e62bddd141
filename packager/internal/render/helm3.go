package render

import (
	"slices"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

func (e *Engine) askHelm3(c *chartfile.Chart, in inputs) (*helmTree, error) {
	origins := origins3{}
	top := origins.copy(c, in)
	if err := chartutil.ProcessDependenciesWithMerge(top, in.given); err != nil {
		return nil, err
	}
	values, err := chartutil.CoalesceValues(top, in.given)
	if err != nil {
		return nil, err
	}
	render := func(release Installation) (map[string]string, error) {
		return engine.Render(top, e.nativeScope(values, release))
	}
	return &helmTree{top: origins.instance(top), values: values, render: render}, nil
}

// helm3About is the type of .Chart.
type helm3About = struct {
	chart.Metadata
	IsRoot bool
}

// origins3 leads back from the copies that Helm 3 makes of a chart. Each copy keeps the list Raw,
// so a file there can serve as a token.
type origins3 map[*chart.File]*chartfile.Chart

// copy returns a copy of all that Helm changes while it resolves dependencies.
func (o origins3) copy(c *chartfile.Chart, in inputs) *chart.Chart {
	copied := *c.Helm
	copied.Metadata = new(*c.Helm.Metadata)
	copied.Metadata.Dependencies = copyEach(copied.Metadata.Dependencies)
	copied.Values = in.defaults[c]
	copied.Raw = []*chart.File{{}}
	o[copied.Raw[0]] = c
	for _, sub := range c.Subcharts {
		copied.AddDependency(o.copy(sub, in))
	}
	return &copied
}

func (o origins3) instance(c *chart.Chart) *instance {
	about := func() any {
		metadata := *c.Metadata
		// Sprig's sortAlpha sorts a list of strings in place.
		metadata.Keywords = slices.Clone(metadata.Keywords)
		metadata.Sources = slices.Clone(metadata.Sources)
		return helm3About{metadata, c.IsRoot()}
	}
	n := &instance{chart: o[c.Raw[0]], name: c.Name(), about: about}
	for _, sub := range c.Dependencies() {
		n.children = append(n.children, o.instance(sub))
	}
	return n
}
