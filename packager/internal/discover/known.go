package discover

import (
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover/analysis"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// origin is a file of an instance.
type origin struct{ instance, file string }

// known lists each CRD once for each instance and file that can deliver it.
func (f *finder) known() []Known {
	rendered := f.renderedCRDs()
	var all []Known
	for _, instance := range f.inv.Instances {
		all = append(all, f.knownInFolder(instance)...)
		for _, t := range f.candidatesOf(instance) {
			all = append(all, knownInTemplate(instance, t, rendered[origin{instance.ID, t.File}])...)
		}
	}
	slices.SortStableFunc(all, func(a, b Known) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// renderedCRDs returns a render of each CRD by origin and name. That of the set comes first.
func (f *finder) renderedCRDs() map[origin]map[string]*manifest.Object {
	rendered := map[origin]map[string]*manifest.Object{}
	for _, crd := range render.CRDs(slices.Concat(f.inv.Set.Objects, f.seen)) {
		from := origin{crd.From.Instance, crd.From.File}
		if rendered[from] == nil {
			rendered[from] = map[string]*manifest.Object{}
		}
		if rendered[from][crd.Name()] == nil && manifest.ValidCRDName(crd.Name()) {
			rendered[from][crd.Name()] = &crd.Object
		}
	}
	return rendered
}

func (f *finder) knownInFolder(instance *Instance) []Known {
	var all []Known
	gates := gatesOf(analysis.Ways{instance.switchOn()})
	for _, folder := range f.inv.Folders {
		for _, object := range folder.Objects {
			if folder.Chart == instance.Chart && object.IsCRD() {
				all = append(all, Known{object.Name(), instance, folder.File, gates, &object})
			}
		}
	}
	return all
}

func knownInTemplate(instance *Instance, t *Template, rendered map[string]*manifest.Object) []Known {
	waysByName := map[string]analysis.Ways{}
	for _, site := range t.sites {
		waysByName[site.Name] = append(waysByName[site.Name], instance.waysTo(t.script, site.Guard)...)
	}
	// A name that only a render gave comes from one of the sites that have no name.
	toUnnamed := append(analysis.Ways{instance.switchOn()}, waysByName[""]...)
	delete(waysByName, "")
	for name := range rendered {
		if waysByName[name] == nil {
			waysByName[name] = toUnnamed
		}
	}

	var all []Known
	for name, ways := range waysByName {
		all = append(all, Known{name, instance, t.File, gatesOf(ways), rendered[name]})
	}
	return all
}

// gatesOf returns the key of each value that any of the ways sets.
func gatesOf(ways analysis.Ways) []string {
	var keys []string
	for _, setting := range slices.Concat(ways...) {
		if !slices.Contains(keys, setting.Key()) {
			keys = append(keys, setting.Key())
		}
	}
	return keys
}
