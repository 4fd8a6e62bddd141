package split

import (
	"bytes"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
)

// needs says which parts of the generated templates a chart uses. It gets no others.
type needs struct {
	// Shared is set for a companion that has only some API groups and no parent.
	Shared bool
	// HasStatic is set if upstream has CRDs in crds/, and HasTemplates if its templates make some.
	HasStatic, HasTemplates bool
	// HasSubcharts is set if a subchart's values or conditions decide on some CRD.
	HasSubcharts bool
	// Imitates is set if the companion, on its own, must work out upstream's values.
	Imitates bool
	// ParentTakesPart is set unless the companion, as a subchart, can do everything by itself.
	ParentTakesPart bool
	// ParentReads is set if a template that makes CRDs also runs while the companion is off.
	ParentReads bool
	// HidesValues is set if a template could print values that Helm adds for the generated charts.
	HidesValues bool
	// HidesSubcharts and HidesDependencies are set if one may list .Subcharts or .Chart.Dependencies.
	HidesSubcharts, HidesDependencies bool
	// HasFlips is set if some gate has a flip.
	HasFlips bool

	// HasCarriers is set if the templates check the carriers, and ChecksOnce if they also compare
	// what installOnce=true delivers with what the values ask for.
	HasCarriers, ChecksOnce bool
	// NestsGroups is set if the companion can keep its carriers in the chart of groups.
	NestsGroups bool
	// CarriesByDefault is set if the companion delivers crds/ in the parent with no values given.
	CarriesByDefault bool
	// HasOnlyOnce is set if the companion has carriers that only installOnce=true turns on, and
	// TurnsOffAlone if the parent's values must turn some of those off.
	HasOnlyOnce, TurnsOffAlone bool

	// MayDiffer is set if two copies of one CRD can differ.
	MayDiffer bool
	// SetsCA is set if a CRD can come with a CA for its conversion webhook.
	SetsCA bool
	// Random is set if a template that makes CRDs calls a random function.
	Random bool
	// NamesVary is set if values name some CRD.
	NamesVary bool
	// SkipsItself is set if upstream may leave a CRD out once the cluster has it, and
	// SkippedNamesVary if values name such a CRD.
	SkipsItself, SkippedNamesVary bool
	// Strip is set if the descriptions are removed from the schemas.
	Strip bool
}

func (s *splitter) findNeeds() needs {
	anyTemplate := func(is func(*discover.Template) bool) bool { return slices.ContainsFunc(s.inv.Templates, is) }
	usesRandom := func(t *discover.Template) bool { return t.UsesRandom }
	n := needs{
		Shared:           s.isShared(),
		HasStatic:        len(s.folders) > 0,
		HasTemplates:     len(s.inv.Templates) > 0,
		ParentReads:      anyTemplate(func(t *discover.Template) bool { return t.Stays != "" }),
		NamesVary:        anyTemplate(func(t *discover.Template) bool { return t.DynamicNames }),
		Random:           slices.ContainsFunc(s.imitatedTemplates(), usesRandom),
		SkipsItself:      len(s.skipping) > 0,
		SkippedNamesVary: anyTemplate(func(t *discover.Template) bool { return t.DynamicNames && s.skipping[t.Ref] }),
		Strip:            s.opts.StripDescriptions,
		CarriesByDefault: len(s.companionRuns()) > 0,
		TurnsOffAlone:    len(s.aloneCRDs()) > 0,
	}
	if !n.Shared {
		// To a template above it, the values of a subchart are a table like any other.
		n.HidesValues = s.inv.Exposure.AllValues[s.inv.Chart] || len(s.hosts()) > 1
		n.HidesSubcharts = s.inv.Exposure.Subcharts
		n.HidesDependencies = s.inv.Exposure.Dependencies
	}
	n.HasFlips = len(s.flips) > 0

	hasGates := slices.ContainsFunc(s.folders, func(f *folder) bool { return len(f.instance.Gates()) > 0 })
	n.Imitates = n.HasTemplates || hasGates
	n.HasSubcharts = n.Imitates && len(s.imitatedInstances()) > 1
	n.HasOnlyOnce = n.TurnsOffAlone || len(s.frozen) > 0

	hasOtherHome := slices.ContainsFunc(s.placement.runs, func(r *run) bool {
		return r.group != "" && r.home != homeCompanion
	})
	n.NestsGroups = s.canNestGroups()
	n.HasCarriers = n.Imitates || hasOtherHome || !n.NestsGroups
	n.ParentTakesPart = !n.Shared && n.HasCarriers
	n.ChecksOnce = n.Imitates

	n.MayDiffer = n.Imitates || s.hasDifferingStatic()
	n.SetsCA = n.HasTemplates || slices.ContainsFunc(s.folders, mentionsCA)
	return n
}

// hides tells whether anything that the split adds is hidden from upstream's templates.
func (n needs) hides() bool { return n.HidesValues || n.HidesSubcharts || n.HidesDependencies }

// hasDifferingStatic tells whether two static CRDs have one name and differing text.
func (s *splitter) hasDifferingStatic() bool {
	names := nameSet{}
	for _, crd := range s.static {
		names[crd.Name] = true
	}
	return len(s.copies) > len(names)
}

func mentionsCA(f *folder) bool {
	return slices.ContainsFunc(f.objects, func(o folderObject) bool {
		return bytes.Contains(o.data, []byte("caBundle")) && bytes.Contains(o.data, []byte("conversionReviewVersions"))
	})
}
