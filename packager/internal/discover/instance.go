package discover

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover/analysis"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// ErrMissingDependency marks a chart that declares a dependency and does not hold it.
var ErrMissingDependency = errors.New("missing from charts/")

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

// IsDormant tells whether Helm ignores the conditions, tags and aliases of its dependencies. It
// does so below a chart that has no list of dependencies.
func (n *Instance) IsDormant() bool {
	return n.Parent != nil && (n.Parent.Chart.Helm.Metadata.Dependencies == nil || n.Parent.IsDormant())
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
func (n *Instance) switchOn() []valuetree.Setting {
	var settings []valuetree.Setting
	for _, gate := range n.Gates() {
		var path []string
		if len(gate.Conditions) > 0 {
			path = strings.Split(gate.ConditionPaths()[0], ".")
		} else {
			path = []string{"tags", gate.Tags[0]}
		}
		settings = append(settings, valuetree.Setting{Path: path, Value: true})
	}
	return settings
}

// waysTo returns the ways to enable the instance and meet a guard in one of its scripts, as
// settings of the top chart's values.
func (n *Instance) waysTo(script *analysis.Script, guard *analysis.Guard) analysis.Ways {
	var all analysis.Ways
	for _, way := range script.WaysTo(guard) {
		settings := n.switchOn()
		for _, setting := range way {
			settings = append(settings, valuetree.Setting{Path: n.valuesPath(setting.Path), Value: setting.Value})
		}
		all = append(all, settings)
	}
	return all
}

// Instances lists every chart that some values could enable, each after its parent.
func Instances(top *chartfile.Chart) ([]*Instance, error) {
	all := []*Instance{{Name: top.Name(), Path: top.Name(), Chart: top}}
	for i := 0; i < len(all); i++ {
		children, err := all[i].children()
		if err != nil {
			return nil, err
		}
		all = append(all, children...)
		if len(all) > maxInstances {
			return nil, fmt.Errorf("%w: it has more than %d subcharts; divide it into several charts",
				chartfile.ErrLimit, maxInstances)
		}
	}
	return all, nil
}

// firstInstances returns the first instance of each chart.
func firstInstances(instances []*Instance) []*Instance {
	var first []*Instance
	seen := map[*chartfile.Chart]bool{}
	for _, instance := range instances {
		if !seen[instance.Chart] {
			seen[instance.Chart] = true
			first = append(first, instance)
		}
	}
	return first
}

func (n *Instance) children() ([]*Instance, error) {
	var children []*Instance
	declared := n.Chart.Helm.Metadata.Dependencies
	if n.IsDormant() {
		declared = nil
	}
	for _, dependency := range declared {
		namesake := subchartNamed(n.Chart, dependency.Name)
		if namesake == nil && n.Parent == nil {
			return nil, fmt.Errorf("%w: Chart.yaml depends on %q, which is %w; run helm dependency build on it first",
				chartfile.ErrInvalid, dependency.Name, ErrMissingDependency)
		}
		sub := render.Resolve(n.Chart, dependency)
		if sub == nil && dependency.Alias == "" {
			sub = namesake // Helm goes by the name alone where the version does not match.
		}
		if sub == nil {
			continue
		}
		child := n.child(cmp.Or(dependency.Alias, dependency.Name), sub)
		child.Tags = dependency.Tags
		isComma := func(r rune) bool { return r == ',' }
		child.Conditions = strings.FieldsFunc(strings.TrimSpace(dependency.Condition), isComma)
		children = append(children, child)
	}
	// A subchart that Chart.yaml does not declare is always enabled.
	for _, sub := range n.Chart.Subcharts {
		isDeclared := func(child *Instance) bool { return child.Chart == sub || child.Name == sub.Name() }
		if !slices.ContainsFunc(children, isDeclared) {
			children = append(children, n.child(sub.Name(), sub))
		}
	}
	return children, nil
}

func (n *Instance) child(name string, chart *chartfile.Chart) *Instance {
	return &Instance{
		ID:     render.JoinInstance(n.ID, name),
		Name:   name,
		Path:   n.Path + "/charts/" + name,
		Chart:  chart,
		Parent: n,
	}
}

func subchartNamed(c *chartfile.Chart, name string) *chartfile.Chart {
	for _, sub := range c.Subcharts {
		if sub.Name() == name {
			return sub
		}
	}
	return nil
}
