package discover

import (
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover/analysis"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
)

// Skipping returns the templates that may print a CRD only while the cluster lacks it, and those that
// prepare their values. No render can try every cluster, so this goes by their text, and errs towards yes.
func (inv *Inventory) Skipping() map[Ref]bool {
	groups := inv.Groups()
	isOwn := func(api string) bool {
		group, _, _ := strings.Cut(api, "/")
		return slices.Contains(groups, group)
	}
	skipping := map[Ref]bool{}
	others := slices.Concat(inv.Templates, inv.Preparers)
	for _, t := range inv.Templates {
		var preparers []*analysis.Script
		for _, other := range others {
			if other != t && other.script.Affects(t.script) {
				preparers = append(preparers, other.script)
			}
		}
		if !t.script.MaySkipCRDs(preparers, isOwn) {
			continue
		}
		skipping[t.Ref] = true
		for _, preparer := range preparers {
			skipping[preparer.Ref] = true
		}
	}
	return skipping
}

// Groups returns the API groups of all known CRDs, in order.
func (inv *Inventory) Groups() []string {
	var groups []string
	for _, known := range inv.Known {
		groups = append(groups, manifest.GroupOf(known.Name))
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}
