package split

import (
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// page fills in the generated README and values files.
type page struct {
	Companion, Parent, Version string
	// Release is the release name in the README's commands.
	Release, ParentRef, CompanionRef string
	GroupKeys                        []string
	CRDs                             []pageCRD
	CRDValues                        string
	Jobs                             []discover.Job
	Shared, Random                   bool
	// Carried and Vendored ask for the values that only the parent sets.
	Carried, Vendored bool
}

type pageCRD struct {
	Name  string
	InSet bool
	Gates []string
}

func (s *splitter) page(inParent bool) page {
	p := page{
		Companion: s.name, Parent: s.inv.Chart.Name(), Version: s.inv.Chart.Helm.Metadata.Version,
		Release: safeName(s.inv.Chart.Name()), ParentRef: s.plan.ParentRef, CompanionRef: s.plan.CompanionRef,
		GroupKeys: s.groupKeys(), Jobs: s.inv.Jobs, Shared: len(s.opts.Only) > 0, Random: s.plan.Random,
		Carried: inParent && len(s.folders.inParent) > 0, Vendored: inParent && s.folders.vendored,
	}
	if len(s.inv.CRDValues) > 0 {
		p.CRDValues = render.JSON(s.inv.CRDValues)
	}
	inSet := discover.Names(s.inv.Set.Objects)
	for _, known := range s.inv.Known {
		if s.wants(manifest.GroupOf(known.Name)) {
			p.CRDs = append(p.CRDs, pageCRD{known.Name, inSet[known.Name], known.Gates})
		}
	}
	p.CRDs = slices.CompactFunc(p.CRDs, func(a, b pageCRD) bool { return a.Name == b.Name })
	return p
}

func (s *splitter) groupKeys() []string {
	var keys []string
	for _, group := range s.plan.Groups {
		keys = append(keys, format.GroupKey(group))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
