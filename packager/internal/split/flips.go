package split

import (
	"reflect"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// Helm adds a subchart's defaults, and what is imported from it, to the values above it only while
// it is on. The companion holds the values of the set, so where a template of CRDs could tell, it
// also needs to know how they change when parent.values turns a gate the other way.

// flip is that change for one gate.
type flip struct {
	// WasOn is the gate's state before the change, and Value is what turns it on or off.
	WasOn bool   `json:"wasOn"`
	Value string `json:"value"`
	// Imports is set if a template of CRDs may read what is imported.
	Imports bool `json:"imports,omitempty"`
	// Changes go over the top chart's values, where a null deletes one.
	Changes map[string]any `json:"changes"`
}

// reading is a path in the top chart's values that a template of CRDs in an instance may read.
type reading struct {
	by   *discover.Instance
	path []string
}

// findFlips returns the gates that need a flip, with only Value and Imports filled in.
func (s *splitter) findFlips() map[*discover.Instance]flip {
	gates := filter(s.inv.Instances, func(n *discover.Instance) bool { return slices.Contains(n.Gates(), n) })
	if len(gates) == 0 {
		return nil
	}
	readings := s.readings()
	flips := map[*discover.Instance]flip{}
	for _, gate := range gates {
		var readsDefaults, readsImports bool
		for _, r := range readings {
			// A template inside a gate that the set has on runs only with the values of the set.
			if isWithin(r.by, gate) && s.inv.Set.Enabled[gate.ID] {
				continue
			}
			readsDefaults = readsDefaults || s.readsDefaults(r, gate)
			readsImports = readsImports || s.readsImports(r, gate)
		}
		if readsDefaults || readsImports {
			flips[gate] = flip{Value: mainValue(gate), Imports: readsImports}
		}
	}
	return flips
}

func (s *splitter) readings() []reading {
	var all []reading
	for _, n := range s.inv.Instances {
		var paths [][]string
		for _, t := range filter(s.imitatedTemplates(), func(t *discover.Template) bool { return t.Chart == n.Chart }) {
			paths = append(paths, t.Reads()...)
		}
		slices.SortFunc(paths, slices.Compare)
		for _, path := range slices.CompactFunc(paths, slices.Equal) {
			all = append(all, reading{by: n, path: slices.Concat(namesDownTo(n), path)})
		}
	}
	return all
}

// readsDefaults tells whether a reading reaches down into the values of a gate, or of a chart within it.
func (s *splitter) readsDefaults(r reading, gate *discover.Instance) bool {
	if slices.Contains(gate.ConditionPaths(), strings.Join(r.path, ".")) {
		return false
	}
	return slices.ContainsFunc(s.inv.Instances, func(n *discover.Instance) bool {
		return n != r.by && isWithin(n, gate) && isWithin(n, r.by) && overlap(r.path, namesDownTo(n))
	})
}

// readsImports tells whether a reading reaches what is imported from a gate, from a chart within
// it, or from one around it, which may pass the gate's values on.
func (s *splitter) readsImports(r reading, gate *discover.Instance) bool {
	return slices.ContainsFunc(s.inv.Instances[1:], func(n *discover.Instance) bool {
		if !isWithin(n, gate) && !isWithin(gate, n) {
			return false
		}
		return slices.ContainsFunc(importTargets(n), func(target []string) bool { return overlap(r.path, target) })
	})
}

// importTargets returns the paths in the top chart's values to which values of an instance are imported.
func importTargets(n *discover.Instance) [][]string {
	var targets [][]string
	for _, entry := range n.Parent.Chart.Helm.Metadata.Dependencies {
		if render.NameOf(entry) != n.Name && entry.Name != n.Name {
			continue
		}
		for _, imported := range entry.ImportValues {
			// An import that is only a name has no target, and goes to the top of the chart above.
			table, _ := imported.(map[string]any)
			target, _ := table["parent"].(string)
			steps := strings.FieldsFunc(target, func(r rune) bool { return r == '.' })
			targets = append(targets, slices.Concat(namesDownTo(n.Parent), steps))
		}
	}
	return targets
}

// isWithin tells whether n is the instance outer, or lies below it.
func isWithin(n, outer *discover.Instance) bool {
	return n != nil && (n == outer || isWithin(n.Parent, outer))
}

// overlap tells whether one of two paths starts with the other.
func overlap(a, b []string) bool {
	shared := min(len(a), len(b))
	return slices.Equal(a[:shared], b[:shared])
}

// measureFlip has Helm merge the values with a gate on and with it off. Set is the outcome for the
// values of the set.
func (s *splitter) measureFlip(engine *render.Engine, gate *discover.Instance, set *render.Outputs) (*flip, error) {
	values, before := s.inv.CRDValues, set
	if !set.Enabled[gate.Parent.ID] && gate.Parent.Parent != nil {
		for _, above := range gate.Parent.Gates() {
			values = valuetree.With(values, strings.Split(mainValue(above), "."), true)
		}
		var err error
		if before, err = engine.Read(s.inv.Chart, values); err != nil {
			return nil, err
		}
	}
	measured := s.flips[gate]
	measured.WasOn = before.Enabled[gate.ID]
	path := strings.Split(measured.Value, ".")
	after, err := engine.Read(s.inv.Chart, valuetree.With(values, path, !measured.WasOn))
	if err != nil {
		return nil, err
	}
	// The value that turned the gate is no part of the change, since a user may take another.
	measured.Changes = changes(before.Values, valuetree.With(after.Values, path, valuetree.At(before.Values, path)))
	return &measured, nil
}

// changes returns the values that turn one table into another when they are laid over it.
func changes(from, to map[string]any) map[string]any {
	changed := map[string]any{}
	for key, old := range from {
		if old != nil && to[key] == nil {
			changed[key] = nil
		}
	}
	for key, value := range to {
		if value == nil || reflect.DeepEqual(from[key], value) {
			continue
		}
		changed[key] = value
		if table, isTable := value.(map[string]any); isTable {
			old, _ := from[key].(map[string]any)
			changed[key] = changes(old, table)
		}
	}
	return changed
}
