package split

import (
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/format"
)

// planCarriers gives the crds/ of each conditional instance its charts in the parent.
func (s *splitter) planCarriers(gated []staticCRD) {
	for _, n := range s.inv.Instances {
		var files []crdFile
		for _, crd := range gated {
			if crd.instance == n {
				files = append(files, crd.crdFile)
			}
		}
		groups := groupsOf(files)
		if len(groups) == 0 {
			continue
		}
		if names := s.shadowNames(n.Gates()); names != nil {
			s.addCarrier(n, groups, n.Gates(), names, files)
			continue
		}
		// One list can follow only one gate: the one that is off, or else the outermost.
		gates := n.Gates()
		gate := gates[max(0, slices.IndexFunc(gates, func(gate *discover.Instance) bool { return !s.inv.Default.Enabled[gate.ID] }))]
		for _, group := range groups {
			name := freeName(safeName(s.name+"-"+n.ID+"-"+group), "", s.carrierExists)
			s.addCarrier(n, []string{group}, []*discover.Instance{gate}, []string{name}, inGroup(files, format.GroupKey(group)))
		}
	}
}

// shadowNames returns names for a nest of carriers, one for each of several
// gates, or nil. Helm looks for a nested chart's condition below the names of
// the charts above it, and reads a dot in a name as a step. So inside a carrier
// named "a.b" the condition "enabled" is upstream's own a.b.enabled.
func (s *splitter) shadowNames(gates []*discover.Instance) []string {
	if len(gates) < 2 {
		return nil
	}
	var names []string
	prefix := ""
	for _, gate := range gates[1:] {
		path := gate.ID + ".enabled"
		if len(gate.Conditions) > 0 {
			path = gate.ConditionPaths()[0]
		}
		table := path[:strings.LastIndexByte(path, '.')+1]
		name, below := strings.CutPrefix(table, prefix)
		if name = strings.TrimSuffix(name, "."); !below || name == "" || !validName.MatchString(format.GroupKey(name)) {
			return nil
		}
		names, prefix = append(names, name), table
	}
	if !strings.Contains(names[0], ".") || s.carrierExists(names[0]) {
		return nil
	}
	return append(names, "crds")
}

func (s *splitter) carrierExists(name string) bool {
	return slices.Contains(s.plan.Added, name) || subchartExists(s.inv.Chart, name)
}

func (s *splitter) addCarrier(n *discover.Instance, groups []string, gates []*discover.Instance, names []string, files []crdFile) {
	folder := planFolder{Path: names, Key: safeName(n.ID), Groups: groups, Chart: n.ID, InSet: s.inv.Set.Enabled[n.ID]}
	for _, gate := range n.Gates() {
		folder.Conditions = append(folder.Conditions, gate.ConditionPaths()...)
	}
	switches := []string{s.name + ".folders." + folder.Key, s.name + ".enabled"}
	for _, group := range groups {
		switches = append(switches, s.name+".groups."+format.GroupKey(group))
	}
	// In the list, installOnce=true would turn on a folder that is not part of the set.
	if folder.InSet {
		switches = append(switches, s.name+".installOnce")
	}
	chart := folderChart("", "", files)
	for i, gate := range slices.Backward(gates) {
		conditions := slices.Concat(switches, gate.ConditionPaths())
		if i > 0 {
			conditions = nil
			for _, path := range gate.ConditionPaths() {
				if rest, ok := strings.CutPrefix(path, strings.Join(names[:i], ".")+"."); ok {
					conditions = append(conditions, rest)
				}
			}
		}
		chart.dependency = dependency{Name: names[i], Condition: strings.Join(conditions, ","), Tags: gate.Tags}
		if i > 0 {
			chart = nested{children: []nested{chart}}
		}
	}
	s.folders.inParent = append(s.folders.inParent, chart)
	s.plan.Folders = append(s.plan.Folders, folder)
	s.plan.Added = append(s.plan.Added, names[0])
}
