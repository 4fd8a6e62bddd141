package split

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
)

// A caveat says where Helm cannot keep every promise at once, and which values are concerned.

// otherCaveats are those that are not about the main switch.
func (s *splitter) otherCaveats() []string {
	if s.isShared() {
		return nil
	}
	var caveats []string
	if folders := s.folderKeys(func(r *run) bool { return r.home == homeParent && !r.folder.inSet }); folders != nil {
		caveats = append(caveats, fmt.Sprintf(
			"%[1]s.installOnce=false also needs %[1]s.folders.SUBCHART=false while one of these is on: %[2]s.",
			s.name, brief(folders)))
	}
	top := s.inv.Chart
	globals, _ := top.Helm.Values["global"].(map[string]any)
	if top.Helm.Metadata.Dependencies == nil && len(top.Subcharts) > 0 && len(globals) > 0 {
		caveats = append(caveats, "Upstream lists no dependencies and the parent must, so Helm now copies the "+
			"defaults under global into each subchart. To remove one with null, or to give a table another type, "+
			"also set SUBCHART.global.KEY=null at every depth.")
	}
	if !s.needs.NestsGroups {
		caveats = append(caveats, fmt.Sprintf(
			"Leave each key of %s.groups unset rather than true. Upstream has a value named groups too, "+
				"so Helm would let true override installOnce, and the install then fails.", s.name))
	}
	if len(s.skipping) > 0 {
		caveats = append(caveats, fmt.Sprintf(
			"Upstream can leave out a CRD that the cluster already has, and its upgrade would then delete it. "+
				"To keep it, an upgrade of the parent reads that CRD; someone who may not sets %s.guard=false.",
			s.name))
	}
	return caveats
}

// enabledCaveats are those about the main switch.
func (s *splitter) enabledCaveats() []string {
	var caveats []string
	if staying := s.folderKeys(func(r *run) bool { return r.home == homeUpstream }); staying != nil {
		caveats = append(caveats, fmt.Sprintf(
			"The crds/ of %[2]s stays under upstream's own conditions, which Helm cannot combine with a switch. "+
				"While it is on, an install with %[1]s.enabled=false or installOnce=false also needs tags.%[1]s=false.",
			s.name, brief(staying)))
	}

	var conditions []string
	for _, r := range s.placement.runs {
		gates := r.folder.instance.Gates()
		if r.group != "" && r.home != homeUpstream && len(gates) > 0 {
			conditions = append(conditions, mainValue(gates[0]))
		}
	}
	slices.Sort(conditions)
	if conditions = slices.Compact(conditions); conditions != nil {
		caveats = append(caveats, fmt.Sprintf(
			"Leave %[1]s.enabled unset rather than true: Helm would let true override %[2]s, "+
				"so an install fails while that is false.",
			s.name, brief(conditions)))
	}
	return caveats
}

// switchOff returns the settings that leave every CRD out of an install with the set's values.
func (s *splitter) switchOff() []string {
	settings := []string{s.name + ".enabled=false"}
	if s.folderKeys(func(r *run) bool { return r.home == homeUpstream && r.folder.inSet }) != nil {
		settings = append(settings, "tags."+s.name+"=false")
	}
	return settings
}

// folderKeys returns the keys of the folders that have such a run of CRDs.
func (s *splitter) folderKeys(has func(*run) bool) []string {
	var keys []string
	for _, r := range s.placement.runs {
		if r.group != "" && has(r) {
			keys = append(keys, s.folderKey(r.folder))
		}
	}
	return slices.Compact(keys)
}

// mainValue returns the first value that turns a gate on or off.
func mainValue(gate *discover.Instance) string {
	if paths := gate.ConditionPaths(); len(paths) > 0 {
		return paths[0]
	}
	return "tags." + gate.Tags[0]
}

// brief lists a few names, and counts the rest.
func brief(names []string) string {
	const shown = 3
	if len(names) <= shown+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
