package split

import (
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// A dependency's condition sees only the values below the chart that declares it, and obeys the
// first of its paths that is set. Helm installs crds/ in the order of the dependencies. From
// these rules come the four homes of a carrier, from the best to the last resort.
type home int

const (
	// homeCompanion is in the companion, where nesting makes a true AND of the switches. The
	// companion has one place in the order and cannot see upstream's conditions, so it takes one
	// stretch of runs that have no gate, or only the gate that it follows.
	homeCompanion home = iota
	// homeParent is in the parent, with one condition that lists the switches and then those of
	// the run's gate, if it has one. A switch that is true hides what comes after it in the list.
	homeParent
	// homeChain is in the parent too, inside a chain of charts with one link for each gate. Helm
	// reads a dot in a chart's name as a step in the values, so inside a link named "a.b" the
	// condition "enabled" is upstream's own a.b.enabled.
	homeChain
	// homeUpstream is in the subchart that had the folder, under all of upstream's conditions. No
	// switch reaches it there, so a tag stands in for them.
	homeUpstream
)

// run is the neighbouring objects of a folder that have one API group, or are no CRDs.
type run struct {
	folder *folder
	// group is empty for objects that are no CRDs.
	group   string
	objects []folderObject
	home    home
}

// placement says where the carrier of each run goes.
type placement struct {
	// runs are in the order in which Helm installs them.
	runs []*run
	// follows is the gate that every CRD lies behind, if there is one. The companion's own
	// condition then includes that gate's.
	follows *discover.Instance
}

// place gives each run a home, such that with no switch set Helm installs the same objects in
// the same order as it does for upstream, under any values. Templated lists the instances whose
// templates make CRDs.
func place(folders []*folder, templated []*discover.Instance) placement {
	staying := stayingCharts(folders)
	p := placement{follows: commonGate(folders, templated, staying)}
	for _, f := range folders {
		home := homeParent
		if staying[f.instance.Chart] {
			home = homeUpstream
		} else if len(f.instance.Gates()) > 1 {
			home = homeChain
		}
		p.runs = append(p.runs, cutIntoRuns(f, home)...)
	}
	for _, r := range p.longestStretch() {
		r.home = homeCompanion
	}
	return p
}

func cutIntoRuns(f *folder, home home) []*run {
	var runs []*run
	for _, object := range f.objects {
		if len(runs) == 0 || runs[len(runs)-1].group != object.group {
			runs = append(runs, &run{folder: f, group: object.group, home: home})
		}
		last := runs[len(runs)-1]
		last.objects = append(last.objects, object)
	}
	return runs
}

// longestStretch returns the most neighbouring runs that the companion can take.
func (p placement) longestStretch() []*run {
	var longest []*run
	start := 0
	for i, r := range p.runs {
		hasOwnGate := len(r.folder.instance.Gates()) > 0 && p.follows == nil
		if r.group == "" || r.home != homeParent || hasOwnGate {
			start = i + 1
		} else if i+1-start > len(longest) {
			longest = p.runs[start : i+1]
		}
	}
	return longest
}

// commonGate returns the gate that is the only one of every folder and the first of every
// template that makes CRDs, or nil.
func commonGate(folders []*folder, templated []*discover.Instance, staying chartSet) *discover.Instance {
	if len(folders) == 0 || len(staying) > 0 || len(folders[0].instance.Gates()) != 1 {
		return nil
	}
	gate := folders[0].instance.Gates()[0]
	for _, f := range folders {
		if !slices.Equal(f.instance.Gates(), []*discover.Instance{gate}) {
			return nil
		}
	}
	for _, n := range templated {
		if slices.Index(n.Gates(), gate) != 0 {
			return nil
		}
	}
	return gate
}

type chartSet map[*chartfile.Chart]bool

// stayingCharts returns the charts whose carriers must stay inside them. One that stays can make
// another stay, so this goes on until no more are found.
func stayingCharts(folders []*folder) chartSet {
	staying := chartSet{}
	for known := -1; len(staying) > known; {
		known = len(staying)
		for i, f := range folders {
			if !canLeave(f) || chainCollides(folders[:i], f, staying) || isEnclosed(folders, i, staying) {
				staying[f.instance.Chart] = true
			}
		}
	}
	return staying
}

// canLeave tells whether charts in the parent can have exactly the gates of a folder.
func canLeave(f *folder) bool {
	gates := f.instance.Gates()
	if slices.ContainsFunc(gates, hasHiddenDefault) {
		return false
	}
	if len(gates) <= 1 {
		return true
	}
	// The switch turns a whole chain off, and must not take other objects with it.
	onlyCRDs := !slices.ContainsFunc(f.objects, func(o folderObject) bool { return !o.isCRD() })
	return onlyCRDs && linkNames(gates) != nil
}

// hasHiddenDefault tells whether a gate takes a default that the parent's dependencies cannot
// see. While Helm works through a subchart, it adds that chart's values to those of the top.
func hasHiddenDefault(gate *discover.Instance) bool {
	paths := gate.ConditionPaths()
	for _, tag := range gate.Tags {
		paths = append(paths, "tags."+tag)
	}
	for above := gate.Parent; above.Parent != nil; above = above.Parent {
		for _, path := range paths {
			if valuetree.At(above.Chart.Helm.Values, strings.Split(path, ".")) != nil {
				return true
			}
		}
	}
	return false
}

// linkNames returns the names of all links of a chain but the last, or nil if there can be no
// chain. Each name leads on to the table of values that holds the next gate's conditions.
func linkNames(gates []*discover.Instance) []string {
	var names []string
	reached := ""
	for _, gate := range gates[1:] {
		table := conditionTable(gate)
		rest, isBelow := strings.CutPrefix(table, reached)
		name := strings.TrimSuffix(rest, ".")
		if !isBelow || !validName.MatchString(format.GroupKey(name)) {
			return nil
		}
		names = append(names, name)
		reached = table
	}
	// Without a dot, the first name would be that of upstream's own subchart.
	if !strings.Contains(names[0], ".") || isTaken(topOf(gates[0]).Parent.Chart, names[0]) {
		return nil
	}
	return names
}

// conditionTable returns the path, with a final dot, of the deepest table that holds every
// condition of a gate.
func conditionTable(gate *discover.Instance) string {
	paths := gate.ConditionPaths()
	if len(paths) == 0 {
		return gate.ID + "."
	}
	table := paths[0]
	for _, path := range paths {
		for table != "" && (!strings.HasSuffix(table, ".") || !strings.HasPrefix(path, table)) {
			table = table[:len(table)-1]
		}
	}
	return table
}

// chainCollides tells whether the chain of a folder needs a name that an earlier chain has.
// Neighbours behind the same first gate share their first link instead.
func chainCollides(earlier []*folder, f *folder, staying chartSet) bool {
	gates := f.instance.Gates()
	if len(gates) <= 1 {
		return false
	}
	names := linkNames(gates)
	adjacent := true
	for _, other := range slices.Backward(earlier) {
		otherGates := other.instance.Gates()
		var otherNames []string
		if len(otherGates) > 1 && !staying[other.instance.Chart] {
			otherNames = linkNames(otherGates)
		}
		if otherNames == nil || otherNames[0] != names[0] {
			adjacent = false
			continue
		}
		sameSecondLink := len(names) > 1 && len(otherNames) > 1 && names[1] == otherNames[1]
		if !adjacent || otherGates[0] != gates[0] || sameSecondLink {
			return true
		}
	}
	return false
}

// isEnclosed tells whether a folder lies between two that stay in the same subchart of the parent.
// A carrier in the parent can come before that subchart or after it, but not in the middle.
func isEnclosed(folders []*folder, at int, staying chartSet) bool {
	top := topOf(folders[at].instance)
	staysThere := func(f *folder) bool { return staying[f.instance.Chart] && topOf(f.instance) == top }
	return slices.ContainsFunc(folders[:at], staysThere) && slices.ContainsFunc(folders[at+1:], staysThere)
}

// topOf returns the subchart of the parent that holds an instance, or the parent for itself.
func topOf(n *discover.Instance) *discover.Instance {
	for n.Parent != nil && n.Parent.Parent != nil {
		n = n.Parent
	}
	return n
}
