package discover

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// maxInstances bounds what aliases of aliases can multiply to.
const maxInstances = 2000

// Instance is a chart at one place in the tree of dependencies. A subchart
// that is declared under two aliases has two instances.
type Instance struct {
	// ID is the path of its values, as in render.Output.Instance.
	ID string
	// Name is its alias, or else its name; Path is its folder as Helm prints it.
	Name, Path string
	Chart      *chartfile.Chart
	Parent     *Instance
	// Conditions are paths in Parent's values; the first that is set decides
	// whether the chart is enabled. Where none is set, Tags do.
	Conditions, Tags []string
}

// Gates returns the instances from the top down to n that a value can turn off.
func (n *Instance) Gates() []*Instance {
	if n.Parent == nil {
		return nil
	}
	if len(n.Conditions)+len(n.Tags) == 0 {
		return n.Parent.Gates()
	}
	return append(n.Parent.Gates(), n)
}

// ConditionPaths returns Conditions as paths in the top chart's values.
func (n *Instance) ConditionPaths() []string {
	paths := make([]string, len(n.Conditions))
	for i, condition := range n.Conditions {
		paths[i] = render.JoinInstance(n.Parent.ID, condition)
	}
	return paths
}

// Location returns the path of one of its files, counted from the top chart.
func (n *Instance) Location(file string) string {
	_, location, _ := strings.Cut(n.Path+"/"+file, "/")
	return location
}

// valuesPath returns a path in its values as a path in the top chart's.
func (n *Instance) valuesPath(path []string) []string {
	if n.Parent == nil || len(path) > 0 && path[0] == "global" {
		return path
	}
	return n.Parent.valuesPath(slices.Concat([]string{n.Name}, path))
}

// switchOn returns the settings that enable the instance.
func (n *Instance) switchOn() []setting {
	var settings []setting
	for _, gate := range n.Gates() {
		if len(gate.Conditions) > 0 {
			settings = append(settings, setting{strings.Split(gate.ConditionPaths()[0], "."), true})
		} else {
			settings = append(settings, setting{[]string{"tags", gate.Tags[0]}, true})
		}
	}
	return settings
}

// Instances lists every chart that some values could enable, each after its parent.
func Instances(top *chartfile.Chart) ([]*Instance, error) {
	all := []*Instance{{Name: top.Name(), Path: top.Name(), Chart: top}}
	for i := 0; i < len(all); i++ {
		children, err := all[i].children()
		if err != nil {
			return nil, err
		}
		if all = append(all, children...); len(all) > maxInstances {
			return nil, fmt.Errorf("%w: it has more than %d subcharts; divide it into several charts", chartfile.ErrLimit, maxInstances)
		}
	}
	return all, nil
}

func (n *Instance) children() ([]*Instance, error) {
	var children []*Instance
	add := func(name string, chart *chartfile.Chart) *Instance {
		child := &Instance{ID: render.JoinInstance(n.ID, name), Name: name, Path: n.Path + "/charts/" + name, Chart: chart, Parent: n}
		children = append(children, child)
		return child
	}
	for _, dependency := range n.Chart.Helm.Metadata.Dependencies {
		sub := render.Resolve(n.Chart, dependency)
		if sub == nil && dependency.Alias == "" { // Helm goes by the name alone where the version does not match
			sub = subchartNamed(n.Chart, dependency.Name)
		}
		if sub == nil {
			if n.Parent == nil && subchartNamed(n.Chart, dependency.Name) == nil {
				return nil, fmt.Errorf("%w: Chart.yaml depends on %q, which is missing from charts/; run helm dependency build on it first", chartfile.ErrInvalid, dependency.Name)
			}
			continue
		}
		child := add(cmp.Or(dependency.Alias, dependency.Name), sub)
		child.Tags = dependency.Tags
		child.Conditions = strings.FieldsFunc(strings.TrimSpace(dependency.Condition), func(r rune) bool { return r == ',' })
	}
	for _, sub := range n.Chart.Subcharts {
		if !slices.ContainsFunc(children, func(child *Instance) bool { return child.Chart == sub || child.Name == sub.Name() }) {
			add(sub.Name(), sub)
		}
	}
	return children, nil
}

func subchartNamed(c *chartfile.Chart, name string) *chartfile.Chart {
	for _, sub := range c.Subcharts {
		if sub.Name() == name {
			return sub
		}
	}
	return nil
}
