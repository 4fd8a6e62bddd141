package split

import (
	"maps"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

const (
	// groupsChart holds carriers. Its name makes their condition KEY the switch groups.KEY.
	groupsChart = "groups"
	// standaloneAlias names a chart whose one value is false. Helm's conditions see the defaults of
	// an aliased chart only if the top chart declares it. So the value turns the default carriers
	// off in a release of the companion, and leaves them on in the parent, whatever becomes of the
	// parent's values.yaml.
	standaloneAlias = "crd-standalone-marker"
	standaloneChart = "crd-standalone"
	// neverValue and neverTag are false in the companion's values. The tag is for an umbrella chart
	// whose nested aliases hide the value from Helm's conditions.
	neverValue = "internal.never"
	neverTag   = "crdsplit-never"
)

// canNestGroups tells whether the companion can have groupsChart. Helm fails if the top chart has a
// value of a nested chart's name that is not a table, so upstream must have no use for such a value.
// Without that chart each carrier lists its conditions, and a group that is set to true hides the others.
func (s *splitter) canNestGroups() bool {
	value := s.inv.Default.Values[groupsChart]
	_, isTable := value.(map[string]any)
	return isTable || value == nil && !s.inv.TopKeys[groupsChart] || s.isShared()
}

func (s *splitter) buildCompanionCarriers() {
	byDefault := []string{"installOnce", "internal.vendored", standaloneAlias + ".delivers"}
	groups := newNested(groupsChart, "holds one chart for each API group, under the switch of that group")
	taken := nameSet{}
	for _, r := range s.companionRuns() {
		name := taken.take(format.CarrierDefault+"_"+format.GroupKey(r.group), "")
		if s.canNestGroups() {
			groups.children = append(groups.children, newCarrier(name, r.objects, format.GroupKey(r.group)))
			s.planCarrier(r, planCarrier{Path: []string{s.name, groupsChart, name}, Obeys: []string{"enabled"}})
			continue
		}
		conditions := append([]string{groupValue(r.group)}, byDefault...)
		s.carriers.inCompanion = append(s.carriers.inCompanion, newCarrier(name, r.objects, conditions...))
		s.planCarrier(r, planCarrier{Path: []string{s.name, name}, Obeys: []string{groupValue(r.group), "installOnce"}})
	}

	if len(s.companionRuns()) > 0 {
		groups.Condition = strings.Join(byDefault, ",")
		marker := newNested(standaloneChart, "turns crds/ off where the companion is a release of its own")
		marker.Alias = standaloneAlias
		marker.files = []chartfile.File{{Name: "values.yaml", Data: []byte("delivers: false\n")}}
		s.carriers.inCompanion = append(s.carriers.inCompanion, marker)
	} else {
		groups.Condition = "installOnce," + neverValue
		groups.Tags = []string{neverTag}
	}
	s.addOnlyOnce(groups, format.CarrierAlone, s.aloneCRDs())
	s.addOnlyOnce(groups, format.CarrierOnce, s.frozen)
	if len(groups.children) > 0 {
		s.carriers.inCompanion = append(s.carriers.inCompanion, groups)
	}
}

// addOnlyOnce adds a carrier for each API group of some CRDs that only installOnce=true delivers.
// Where the chart of groups is on by default or missing, they stand beside it and list their conditions.
func (s *splitter) addOnlyOnce(groups *nested, kind string, crds []folderObject) {
	byGroup := map[string][]folderObject{}
	for _, crd := range crds {
		byGroup[crd.group] = append(byGroup[crd.group], crd)
	}
	taken := nameSet{}
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		key := format.GroupKey(group)
		name := taken.take(kind+"_"+key, "")
		planned := planCarrier{Group: group, InSet: true, OnlyOnce: true}
		inside := []string{key}
		beside := []string{groupValue(group), "installOnce", neverValue}
		if kind == format.CarrierAlone {
			inside = slices.Insert(inside, 0, format.CarrierAlone)
			beside = slices.Insert(beside, 0, groupsChart+"."+format.CarrierAlone)
		}

		if len(s.companionRuns()) == 0 && s.canNestGroups() {
			groups.children = append(groups.children, newCarrier(name, byGroup[group], inside...))
			planned.Path = []string{s.name, groupsChart, name}
		} else {
			carrier := newCarrier(name, byGroup[group], beside...)
			carrier.Tags = []string{neverTag}
			s.carriers.inCompanion = append(s.carriers.inCompanion, carrier)
			planned.Path = []string{s.name, name}
			planned.Obeys = []string{groupValue(group), "installOnce"}
		}
		s.carriers.plan = append(s.carriers.plan, planned)
	}
}

func (s *splitter) companionRuns() []*run {
	return filter(s.placement.runs, func(r *run) bool { return r.home == homeCompanion })
}

// aloneCRDs returns the static CRDs of the set that no default carrier of the companion has, each once.
func (s *splitter) aloneCRDs() []folderObject {
	carried := map[string]bool{}
	for _, r := range s.companionRuns() {
		for _, crd := range r.objects {
			carried[crd.name] = true
		}
	}
	var crds []folderObject
	for _, f := range s.folders {
		for _, object := range f.objects {
			if f.inSet && object.isCRD() && !carried[object.name] {
				carried[object.name] = true
				crds = append(crds, object)
			}
		}
	}
	return crds
}
