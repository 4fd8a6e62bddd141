package prove

import (
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// flipChecks are the checks for a condition or a null in the default proof, and sweepChecks those of WideCases.
const (
	flipChecks  = DropIn | Off | Standalone | Briefly
	sweepChecks = DropIn | Off | Standalone | Lifecycles
)

// maxFlipCases is how many subcharts of the top chart have their conditions flipped apart from the others.
const maxFlipCases = 4

// FlipCases returns the cases of the default proof beside the main ones, on top of base. They flip each
// condition and tag on the way to a CRD, and give null for defaults that shape a CRD.
//
// The subcharts of the top chart do not see each other, so an umbrella of many has several flipped in one case.
func FlipCases(inv *discover.Inventory, base map[string]any) []Case {
	var cases []Case
	packed := map[[2]int][]valuetree.Setting{}
	for i, flips := range conditionFlips(inv, base) {
		for round, flip := range flips {
			slot := [2]int{i % maxFlipCases, round}
			if contradict(packed[slot], flip) {
				slot = [2]int{maxFlipCases + i, round}
			}
			packed[slot] = append(packed[slot], flip...)
		}
	}
	inOrder := func(a, b [2]int) int { return slices.Compare(a[:], b[:]) }
	for _, slot := range slices.SortedFunc(maps.Keys(packed), inOrder) {
		cases = append(cases, caseOf(base, packed[slot], flipChecks))
	}
	if nulls := nullsInTables(inv); len(nulls) > 0 {
		cases = append(cases, caseOf(render.Merge(inv.CRDValues, base), nulls, Standalone|Briefly))
	}
	return cases
}

func caseOf(base map[string]any, settings []valuetree.Setting, checks Checks) Case {
	return Case{Name: spell(settings), Values: valuetree.Apply(base, settings), Checks: checks}
}

func contradict(a, b []valuetree.Setting) bool {
	return slices.ContainsFunc(a, func(x valuetree.Setting) bool {
		opposes := func(y valuetree.Setting) bool { return x.Key() == y.Key() && x.Value != y.Value }
		return slices.ContainsFunc(b, opposes)
	})
}

// conditionFlips returns, for each subchart of the top chart, the flips of the conditions and tags on the
// way to its CRDs. A flip comes with the settings that it takes to make a difference.
func conditionFlips(inv *discover.Inventory, base map[string]any) [][][]valuetree.Setting {
	current := render.Merge(inv.Default.Values, base)
	changesNothing := func(s valuetree.Setting) bool { return valuetree.At(current, s.Path) == s.Value }
	// A flip that sets nothing is one of the main cases.
	seen := map[string]bool{"": true}
	var tops []*discover.Instance
	flipsBelow := map[*discover.Instance][][]valuetree.Setting{}
	for _, n := range inv.Instances {
		if !holdsCRDs(inv, n) {
			continue
		}
		top := n
		for top.Parent != nil && top.Parent.Parent != nil {
			top = top.Parent
		}
		for _, flip := range flipsOnTheWay(n.Gates()) {
			flip = slices.DeleteFunc(flip, changesNothing)
			if seen[spell(flip)] {
				continue
			}
			seen[spell(flip)] = true
			if flipsBelow[top] == nil {
				tops = append(tops, top)
			}
			flipsBelow[top] = append(flipsBelow[top], flip)
		}
	}
	flips := make([][][]valuetree.Setting, len(tops))
	for i, top := range tops {
		flips[i] = flipsBelow[top]
	}
	return flips
}

// flipsOnTheWay sets each value of each gate to true and to false, while the other gates are open.
func flipsOnTheWay(gates []*discover.Instance) [][]valuetree.Setting {
	var flips [][]valuetree.Setting
	for i, gate := range gates {
		for _, path := range switchesOf(gate) {
			for _, value := range []bool{true, false} {
				var flip []valuetree.Setting
				for _, other := range slices.Concat(gates[:i], gates[i+1:]) {
					if opening := switchesOf(other)[0]; !slices.Equal(opening, path) {
						flip = append(flip, valuetree.Setting{Path: opening, Value: true})
					}
				}
				flip = append(flip, valuetree.Setting{Path: path, Value: value})
				slices.SortFunc(flip, func(a, b valuetree.Setting) int { return slices.Compare(a.Path, b.Path) })
				flips = append(flips, flip)
			}
		}
	}
	return flips
}

// switchesOf returns the paths of the values that turn a gate on or off, the strongest first.
func switchesOf(gate *discover.Instance) [][]string {
	var paths [][]string
	for _, condition := range gate.ConditionPaths() {
		paths = append(paths, strings.Split(condition, "."))
	}
	for _, tag := range gate.Tags {
		paths = append(paths, []string{"tags", tag})
	}
	return paths
}

func holdsCRDs(inv *discover.Inventory, n *discover.Instance) bool {
	return slices.ContainsFunc(inv.Folders, func(f *discover.Folder) bool { return f.Chart == n.Chart }) ||
		slices.ContainsFunc(inv.Templates, func(t *discover.Template) bool { return t.Chart == n.Chart })
}

// shapingValues returns the paths of the values that the templates of the set could read.
func shapingValues(inv *discover.Inventory) [][]string {
	var paths [][]string
	for _, output := range inv.Set.Templates {
		if !inv.MakesCRDs(output) {
			continue
		}
		for _, path := range output.ValuesRead() {
			if output.Instance != "" {
				path = slices.Concat(strings.Split(output.Instance, "."), path)
			}
			paths = append(paths, path)
		}
	}
	slices.SortFunc(paths, slices.Compare)
	return slices.CompactFunc(paths, slices.Equal)
}

// nullsInTables gives null for one entry of each table that a template of CRDs reads whole. Helm deletes
// such an entry, and the companion has to do that by itself.
func nullsInTables(inv *discover.Inventory) []valuetree.Setting {
	var nulls []valuetree.Setting
	for _, path := range shapingValues(inv) {
		table, _ := valuetree.At(inv.Set.Values, path).(map[string]any)
		for _, key := range slices.Backward(slices.Sorted(maps.Keys(table))) {
			if _, isTable := table[key].(map[string]any); table[key] != nil && !isTable {
				nulls = append(nulls, valuetree.Setting{Path: slices.Concat(path, []string{key}), Value: nil})
				break
			}
		}
	}
	return nulls
}

// WideCases returns a wide range of values on top of base: other names, the chart's ci/*-values.yaml, each
// condition and tag on the way to a CRD, nulls, each boolean flipped, and seeded mixes of those flips.
func WideCases(inv *discover.Inventory, base map[string]any, seed uint64) []Case {
	on := render.Merge(inv.CRDValues, base)
	names := map[string]any{"nameOverride": "renamed", "fullnameOverride": "fully-renamed"}
	another := render.Installation{Name: "another", Namespace: "far-away", Seed: 2}
	cases := []Case{
		{Name: "nameOverride and fullnameOverride", Values: render.Merge(on, names), Checks: Promised},
		{Name: "another release name and namespace", Values: on, Release: another, Checks: Promised},
	}
	for _, f := range inv.Chart.Helm.Files {
		var values map[string]any
		isCI, _ := path.Match("ci/*-values.yaml", f.Name)
		if isCI && yaml.Unmarshal(f.Data, &values) == nil {
			cases = append(cases, Case{Name: f.Name, Values: render.Merge(base, values), Checks: sweepChecks})
		}
	}
	for _, flip := range slices.Concat(conditionFlips(inv, base)...) {
		cases = append(cases, caseOf(base, flip, sweepChecks|OwnValues))
	}
	nulls := nullsInTables(inv)
	for _, path := range shapingValues(inv) {
		if len(path) > 0 && valuetree.At(inv.Set.Values, path) != nil {
			nulls = append(nulls, valuetree.Setting{Path: path, Value: nil})
		}
	}
	for _, null := range nulls {
		cases = append(cases, caseOf(on, []valuetree.Setting{null}, DropIn|Standalone))
	}
	return append(cases, booleanCases(inv, base, seed)...)
}

// Each of the mixes flips up to maxMixed booleans at once.
const (
	mixes    = 8
	maxMixed = 6
)

func booleanCases(inv *discover.Inventory, base map[string]any, seed uint64) []Case {
	var cases []Case
	var flips []valuetree.Setting
	valuetree.Booleans(render.Merge(inv.Default.Values, base), func(path []string, value bool) {
		flip := valuetree.Setting{Path: path, Value: !value}
		flips = append(flips, flip)
		cases = append(cases, caseOf(base, []valuetree.Setting{flip}, sweepChecks|IfCRDsChange))
	})
	random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // It is meant to repeat.
	for range min(mixes, len(flips)) {
		random.Shuffle(len(flips), func(i, j int) { flips[i], flips[j] = flips[j], flips[i] })
		count := min(len(flips), 2+random.IntN(maxMixed-1))
		mix := caseOf(render.Merge(inv.CRDValues, base), flips[:count], sweepChecks)
		if len(inv.CRDValues) > 0 {
			mix.Name = "the CRDs turned on and " + mix.Name
		}
		cases = append(cases, mix)
	}
	return cases
}
