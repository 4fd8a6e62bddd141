package split

import (
	"context"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Options shape a split. The zero value is ready to use.
type Options struct {
	// Name is the companion's. Default: see [Name].
	Name string
	// Repository is where the charts will be published. Default: none.
	Repository string
	// StripDescriptions removes the descriptions from the CRDs' schemas.
	StripDescriptions bool
	// Only restricts the companion to these API groups, and makes no parent.
	Only []string
}

// Charts is a split chart, not yet proved.
type Charts struct {
	// Parent holds Companion as a subchart. It is nil with Options.Only.
	Parent, Companion *chartfile.Chart
	// Kept are the files whose CRD text had to stay in the parent.
	Kept []Kept
	// Tied are the CRDs that installOnce=true cannot deliver.
	Tied []Tied
	// Caveats say, in a sentence or two each, where a switch needs more than its own value.
	Caveats []string
	// SwitchOff holds the settings, as KEY=VALUE, that leave every CRD out of the parent.
	SwitchOff []string
}

// Kept is a file that still holds CRD text in the parent, and why.
type Kept struct{ File, Why string }

// splitter holds the state of Split. Its fields are filled in the order in which they stand.
type splitter struct {
	engine *render.Engine
	inv    *discover.Inventory
	opts   Options
	// name is the companion's.
	name string

	folders   []*folder
	placement placement
	// frozen are the templated CRDs of the set as files for crds/, and tied those that cannot be files.
	frozen []folderObject
	tied   []Tied
	// skipping holds the templates that may leave a CRD out once the cluster has it.
	skipping map[discover.Ref]bool
	// flips holds the gates whose state changes values that a template of CRDs may read.
	flips    map[*discover.Instance]flip
	carriers carriers
	// static is the plan's entry for each static CRD, and copies has a file for each distinct text.
	static []planStatic
	copies []chartfile.File
	needs  needs
	// plan is YAML, and namespace starts the name of each generated named template.
	plan, namespace string
	page            page

	kept  []Kept
	edits []edit
}

// Split builds the two charts.
func Split(ctx context.Context, engine *render.Engine, inv *discover.Inventory, opts Options) (*Charts, error) {
	name, err := Name(inv.Chart, opts.Name)
	if err != nil {
		return nil, err
	}
	s := &splitter{engine: engine, inv: inv, opts: opts, name: name}
	if err := s.readFolders(); err != nil {
		return nil, err
	}
	if !s.isShared() {
		s.placement = place(s.folders, s.templatedInstances())
	}
	if err := s.freeze(ctx); err != nil {
		return nil, err
	}
	s.skipping = s.inv.Skipping()
	s.flips = s.findFlips()
	s.buildCarriers()
	s.static, s.copies = s.staticCopies()
	s.needs = s.findNeeds()
	if s.plan, err = s.writePlan(); err != nil {
		return nil, err
	}
	s.namespace = s.name + "@" + s.digestOfDefines() + "/"
	s.page = s.newPage()

	charts := &Charts{Tied: s.tied, Caveats: s.page.Caveats, SwitchOff: s.page.Commands.Off}
	if s.isShared() {
		charts.Companion, err = s.companion(ctx, nil)
		return charts, err
	}
	// The parent is edited first, since the companion's README lists the edits.
	parent, err := s.editParent()
	if err != nil {
		return nil, err
	}
	if charts.Companion, err = s.companion(ctx, parent); err != nil {
		return nil, err
	}
	charts.Parent, err = parent.build(charts.Companion)
	charts.Kept = s.kept
	return charts, err
}

// isShared tells whether the companion holds only some API groups, and has no parent.
func (s *splitter) isShared() bool { return len(s.opts.Only) > 0 }

// wants tells whether the companion holds the CRDs of an API group.
func (s *splitter) wants(group string) bool {
	return !s.isShared() || slices.Contains(s.opts.Only, group)
}

// version is that of both charts.
func (s *splitter) version() string { return s.inv.Chart.Helm.Metadata.Version }

// hasTemplates tells whether a chart has templates of its own that make CRDs.
func (s *splitter) hasTemplates(c *chartfile.Chart) bool {
	return slices.ContainsFunc(s.inv.Templates, func(t *discover.Template) bool { return t.Chart == c })
}

// holdsCRDs tells whether a chart has CRDs of its own, in either way.
func (s *splitter) holdsCRDs(c *chartfile.Chart) bool {
	hasStatic := slices.ContainsFunc(s.inv.Folders, func(f *discover.Folder) bool { return f.Chart == c })
	return hasStatic || s.hasTemplates(c)
}

// leadsToCRDs tells whether a chart or any chart below it has CRDs.
func (s *splitter) leadsToCRDs(c *chartfile.Chart) bool {
	return s.holdsCRDs(c) || slices.ContainsFunc(c.Subcharts, s.leadsToCRDs)
}

// templatedInstances returns the instances whose templates make CRDs.
func (s *splitter) templatedInstances() []*discover.Instance {
	return filter(s.inv.Instances, func(n *discover.Instance) bool { return s.hasTemplates(n.Chart) })
}

// firstInstance returns the first place at which a chart is used, or nil if there is none.
func (s *splitter) firstInstance(c *chartfile.Chart) *discover.Instance {
	for _, n := range s.inv.Instances {
		if n.Chart == c {
			return n
		}
	}
	return nil
}

// location returns the path of a file, counted from the top chart.
func (s *splitter) location(ref discover.Ref) string {
	return s.firstInstance(ref.Chart).Location(ref.File)
}

// filter returns the items that keep accepts, in a new slice.
func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
