package discover

import (
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// known lists each CRD once for each instance and file that can deliver it.
func (f *finder) known(inv *Inventory) []Known {
	type origin struct{ name, instance, file string }
	rendered := map[origin]*manifest.Object{}
	byFile := map[origin][]string{}
	for _, crd := range render.CRDs(slices.Concat(inv.Set.Objects, f.seen)) {
		if key := (origin{crd.Name(), crd.From.Instance, crd.From.File}); rendered[key] == nil && ValidName(key.name) {
			rendered[key] = &crd.Object
			byFile[origin{"", key.instance, key.file}] = append(byFile[origin{"", key.instance, key.file}], key.name)
		}
	}
	var all []Known
	for _, n := range inv.Instances {
		for _, folder := range inv.Folders {
			for _, object := range folder.Objects {
				if folder.Chart == n.Chart && object.IsCRD() {
					all = append(all, Known{object.Name(), n, folder.File, gatePaths(ways{n.switchOn()}), &object})
				}
			}
		}
		for _, t := range f.candidatesOf(n) {
			gates := map[string]ways{}
			for _, site := range t.sites {
				gates[site.name] = append(gates[site.name], f.waysTo(n, t.unit, site.guard)...)
			}
			for _, name := range byFile[origin{"", n.ID, t.File}] {
				if gates[name] == nil {
					gates[name] = append(ways{n.switchOn()}, gates[""]...)
				}
			}
			for name, ways := range gates {
				if name != "" {
					all = append(all, Known{name, n, t.File, gatePaths(ways), rendered[origin{name, n.ID, t.File}]})
				}
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Known) int { return strings.Compare(a.Name, b.Name) })
	return all
}

func gatePaths(w ways) []string {
	var paths []string
	for _, s := range slices.Concat(w...) {
		if path := strings.Join(s.path, "."); !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}
