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
	top := origins.copy(c, 0, in)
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
	return &helmTree{top: origins.verdict(top), values: values, render: render}, nil
}

// helm3About is the type of .Chart.
type helm3About = struct {
	chart.Metadata
	IsRoot bool
}

// aboutAsHelm3 returns a function that gives .Chart anew each time, since templates can change it.
func aboutAsHelm3(n *instance, isRoot bool) func() any {
	return func() any {
		metadata := *n.chart.Helm.Metadata
		metadata.Name = n.name
		metadata.Dependencies = copyEach(n.dependencies)
		// Sprig's sortAlpha sorts a list of strings in place.
		for _, dependency := range metadata.Dependencies {
			dependency.Tags = slices.Clone(dependency.Tags)
		}
		metadata.Keywords = slices.Clone(metadata.Keywords)
		metadata.Sources = slices.Clone(metadata.Sources)
		return helm3About{metadata, isRoot}
	}
}

// origins3 leads back from the copies that Helm 3 makes of a chart, to its position among its parent's
// subcharts. Each copy keeps the list Raw, so a file there can serve as a token.
type origins3 map[*chart.File]int

// copy returns a copy of all that Helm changes while it resolves dependencies.
func (o origins3) copy(c *chartfile.Chart, position int, in inputs) *chart.Chart {
	copied := *c.Helm
	copied.Metadata = new(*c.Helm.Metadata)
	copied.Metadata.Dependencies = copyEach(copied.Metadata.Dependencies)
	copied.Values = in.defaults[c]
	copied.Raw = []*chart.File{{}}
	o[copied.Raw[0]] = position
	for i, sub := range c.Subcharts {
		copied.AddDependency(o.copy(sub, i, in))
	}
	return &copied
}

func (o origins3) verdict(c *chart.Chart) *verdict {
	v := &verdict{position: o[c.Raw[0]], name: c.Name(), dependencies: c.Metadata.Dependencies}
	for _, sub := range c.Dependencies() {
		v.children = append(v.children, o.verdict(sub))
	}
	return v
}
