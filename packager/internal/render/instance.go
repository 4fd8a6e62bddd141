package render

import (
	"slices"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// verdict is what Helm made of an enabled chart. It refers to no chart, so it serves any of the same shape.
type verdict struct {
	// position is the chart's index among its parent's subcharts, and name is its name or alias.
	position int
	name     string
	// dependencies are those that Helm kept, as it rewrote them.
	dependencies []*chart.Dependency
	children     []*verdict
}

// instance is an enabled chart under the name that its parent gives it.
type instance struct {
	chart        *chartfile.Chart
	name         string
	dependencies []*chart.Dependency
	children     []*instance
	// about returns the value of .Chart. Only link sets it.
	about func() any
}

// instanceOf applies a verdict to a chart.
func instanceOf(c *chartfile.Chart, v *verdict) *instance {
	n := &instance{chart: c, name: v.name}
	for _, declared := range c.Helm.Metadata.Dependencies {
		at := slices.IndexFunc(v.dependencies, func(d *chart.Dependency) bool { return NameOf(d) == NameOf(declared) })
		if at < 0 {
			continue
		}
		// The verdict may be about another version of the chart.
		kept := *v.dependencies[at]
		kept.Version = declared.Version
		kept.Repository = declared.Repository
		n.dependencies = append(n.dependencies, &kept)
	}
	for _, child := range v.children {
		n.children = append(n.children, instanceOf(c.Subcharts[child.position], child))
	}
	return n
}

func (n *instance) digest() digest {
	sum := digestOf(n.chart).then(digestOf(n.name)).then(digestOf(len(n.children)))
	for _, dependency := range n.dependencies {
		sum = sum.then(digestOf(dependency.Name))
	}
	for _, child := range n.children {
		sum = sum.then(child.digest())
	}
	return sum
}

// describe sets about, in the instance and in those below it.
func (e *Engine) describe(n *instance, isRoot bool) error {
	for _, child := range n.children {
		if err := e.describe(child, false); err != nil {
			return err
		}
	}
	if e.helm == Helm3 {
		n.about = aboutAsHelm3(n, isRoot)
		return nil
	}
	loaded, err := e.load(n.chart).helm4()
	if err != nil {
		return err
	}
	n.about = aboutAsHelm4(n, isRoot, loaded)
	return nil
}
