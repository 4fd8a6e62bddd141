package splitter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Inspection says what CRDs a chart has, how they arrive, and what a split would do.
type Inspection struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Companion is the name of the chart that a split would make. Where there
	// would be none, Mirrored says why.
	Companion string `json:"companion,omitempty"`
	Mirrored  string `json:"mirrored,omitempty"`
	// CRDs has one entry for each file that can deliver a CRD, on or off.
	CRDs []InspectedCRD `json:"crds"`
	// CRDValues are the upstream values of the companion's own set.
	CRDValues Values `json:"crdValues,omitempty"`
	// Jobs apply or delete CRDs by themselves.
	Jobs []Job `json:"jobs"`
	// Resources are the custom resources that the chart creates of its own CRDs.
	Resources     []Resources  `json:"customResources"`
	ReleaseSecret []SecretSize `json:"releaseSecret"`
	Notices       []Notice     `json:"notices"`
}

// InspectedCRD is a CRD and what its spec says. The spec of a CRD that no known
// values render is unknown, and its Bytes is 0.
type InspectedCRD struct {
	CRD
	manifest.Spec
	// InCompanion tells whether the companion installs it on its own by default.
	InCompanion bool `json:"inCompanion"`
}

// Job is a Job that applies or deletes CRDs by itself, out of the reach of any switch.
type Job = discover.Job

// Resources counts the objects of one kind.
type Resources struct {
	Kind  string `json:"kind"`
	Group string `json:"group"`
	Count int    `json:"count"`
}

func inspectChart(ctx context.Context, in input) (*Inspection, error) {
	w, err := begin(in.Archive, in.Options)
	if err != nil {
		return nil, err
	}
	// The lists start empty, so that JSON has no null in their place.
	report := &Inspection{
		Name:          w.chart.Name(),
		Version:       w.chart.Helm.Metadata.Version,
		CRDs:          []InspectedCRD{},
		Jobs:          []Job{},
		Resources:     []Resources{},
		ReleaseSecret: []SecretSize{},
		Notices:       []Notice{},
	}
	if w.isSplit() {
		return report, w.inspectSplit(ctx, report)
	}
	if err := w.discover(ctx, true); err != nil {
		return nil, err
	}
	report.CRDs = append(report.CRDs, w.allCRDs()...)
	if err := readSpecs(report.CRDs); err != nil {
		return nil, err
	}
	report.Jobs = append(report.Jobs, w.inv.Jobs...)
	report.Resources = append(report.Resources, ownResources(report.CRDs, w.inv.Set.Objects)...)
	return report, w.preview(ctx, report)
}

func (w *work) inspectSplit(ctx context.Context, report *Inspection) error {
	crds, err := w.companionCRDs(ctx)
	if err != nil {
		return err
	}
	for _, crd := range crds {
		report.CRDs = append(report.CRDs, InspectedCRD{CRD: crd, InCompanion: true})
	}
	report.Mirrored = alreadySplit
	return readSpecs(report.CRDs)
}

// preview splits the chart, and adds to the report what came of it.
func (w *work) preview(ctx context.Context, report *Inspection) error {
	var err error
	report.Mirrored = w.whyMirrored()
	if report.Mirrored != "" {
		report.Notices = append(report.Notices, w.mirroredNotices()...)
		report.ReleaseSecret, err = w.secretSizes(ctx, closeSize, ModeUpstream)
		return err
	}
	if _, err := w.splitAndProve(ctx, nil); err != nil {
		return err
	}
	report.Companion = w.split.Companion.Name()
	report.CRDValues = w.inv.CRDValues
	report.ReleaseSecret, err = w.secretSizes(ctx, closeSize,
		ModeUpstream, ModeParent, ModeOff, ModeInstallOnce, ModeTemplates, ModeCompanion)
	if err != nil {
		return err
	}
	report.Notices = append(report.Notices, w.notices(report.ReleaseSecret)...)
	return nil
}

// allCRDs describes every copy of every CRD that the chart can deliver.
func (w *work) allCRDs() []InspectedCRD {
	byDefault := originsIn(w.inv.Default)
	inSet := originsIn(w.inv.Set)
	var crds []InspectedCRD
	for _, known := range w.inv.Known {
		from := originOfKnown(known)
		crd := describe(from, render.IsCRDFile(known.File), known.Object)
		crd.Default = byDefault[from]
		crd.Gates = known.Gates
		crds = append(crds, InspectedCRD{CRD: crd, InCompanion: inSet[from]})
	}
	return crds
}

func originsIn(rendering discover.Rendering) map[origin]bool {
	origins := map[origin]bool{}
	for _, crd := range render.CRDs(rendering.Objects) {
		origins[originOf(crd)] = true
	}
	return origins
}

func readSpecs(crds []InspectedCRD) error {
	for i, crd := range crds {
		spec, err := manifest.ReadSpec(string(crd.YAML))
		if err != nil {
			return fmt.Errorf("%s: the CRD %s: %w", crd.File, crd.Name, err)
		}
		crds[i].Spec = spec
	}
	return nil
}

// ownResources counts the objects that are custom resources of the CRDs.
func ownResources(crds []InspectedCRD, objects []render.Object) []Resources {
	type groupKind struct{ group, kind string }
	counts := map[groupKind]int{}
	for _, object := range objects {
		counts[groupKind{apiGroup(object), object.Kind}]++
	}
	var all []Resources
	for _, crd := range crds {
		if count := counts[groupKind{crd.Group, crd.Kind}]; count > 0 {
			all = append(all, Resources{Kind: crd.Kind, Group: crd.Group, Count: count})
		}
	}
	slices.SortFunc(all, func(a, b Resources) int {
		return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.Group, b.Group))
	})
	return slices.Compact(all)
}

func apiGroup(object render.Object) string {
	group, _, _ := strings.Cut(object.APIVersion, "/")
	return group
}
