package splitter

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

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
	Jobs      []Job  `json:"jobs"`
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

// Job is a Job that applies CRDs by itself, out of the reach of any switch.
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
	report := &Inspection{
		Name: w.chart.Name(), Version: w.chart.Helm.Metadata.Version,
		CRDs: []InspectedCRD{}, Jobs: []Job{}, Resources: []Resources{}, ReleaseSecret: []SecretSize{}, Notices: []Notice{},
	}
	if w.isSplit() {
		crds, err := w.companionCRDs(ctx)
		for _, crd := range crds {
			report.CRDs = append(report.CRDs, InspectedCRD{CRD: crd, InCompanion: true})
		}
		report.Mirrored = alreadySplit
		return report, cmp.Or(err, readSpecs(report.CRDs))
	}
	if err := w.discover(ctx, true); err != nil {
		return nil, err
	}
	report.CRDs, report.Jobs = w.allCRDs(), append(report.Jobs, w.inv.Jobs...)
	var group errgroup.Group
	group.Go(func() error { return readSpecs(report.CRDs) })
	group.Go(func() error { return w.preview(ctx, report) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	report.Resources = append(report.Resources, ownResources(report.CRDs, w.inv.Set.Objects)...)
	return report, nil
}

// preview splits the chart and adds to the report what came of it.
func (w *work) preview(ctx context.Context, report *Inspection) (err error) {
	if report.Mirrored = w.whyMirrored(); report.Mirrored != "" {
		report.ReleaseSecret, err = w.secretSizes(ctx, []Mode{ModeUpstream})
		return err
	}
	if _, err := w.splitAndProve(ctx, nil); err != nil {
		return err
	}
	report.Companion, report.CRDValues = w.split.Companion.Name(), w.inv.CRDValues
	modes := []Mode{ModeUpstream, ModeParent, ModeOff, ModeInstallOnce, ModeTemplates, ModeCompanion}
	report.ReleaseSecret, err = w.secretSizes(ctx, modes)
	report.Notices = append(report.Notices, w.notices(report.ReleaseSecret)...)
	return err
}

func (w *work) allCRDs() []InspectedCRD {
	origins := func(objects []render.Object) map[string]bool {
		set := map[string]bool{}
		for _, crd := range render.CRDs(objects) {
			set[crd.From.Path+" "+crd.Name()] = true
		}
		return set
	}
	byDefault, inSet := origins(w.inv.Default.Objects), origins(w.inv.Set.Objects)
	crds := []InspectedCRD{}
	for _, known := range w.inv.Known {
		origin := known.Instance.Path + "/" + known.File + " " + known.Name
		crd := describe(known.Name, known.Instance.Location(known.File), render.IsCRDFile(known.File), known.Object)
		crd.Default, crd.Gates = byDefault[origin], known.Gates
		crds = append(crds, InspectedCRD{CRD: crd, InCompanion: inSet[origin]})
	}
	return crds
}

func readSpecs(crds []InspectedCRD) error {
	for i := range crds {
		var err error
		if crds[i].Spec, err = manifest.ReadSpec(string(crds[i].YAML)); err != nil {
			return err
		}
	}
	return nil
}

func ownResources(crds []InspectedCRD, objects []render.Object) []Resources {
	defined, counts := map[Resources]bool{}, map[Resources]int{}
	for _, crd := range crds {
		defined[Resources{Kind: crd.Kind, Group: crd.Group}] = true
	}
	for _, o := range objects {
		if group, _, _ := strings.Cut(o.APIVersion, "/"); defined[Resources{Kind: o.Kind, Group: group}] {
			counts[Resources{Kind: o.Kind, Group: group}]++
		}
	}
	all := slices.SortedFunc(maps.Keys(counts), func(a, b Resources) int {
		return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.Group, b.Group))
	})
	for i := range all {
		all[i].Count = counts[all[i]]
	}
	return all
}
