// Package discover finds a chart's CRDs: the files and templates that make
// them, the values that turn them on, and what else in the chart relies on
// those files. It reads the templates for what they could do under any values,
// and renders them for what they do.
package discover

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// ProbeRelease is the release that charts are rendered for.
var ProbeRelease = render.Release{Name: "release-name", Namespace: "release-namespace"}

// OtherRelease differs from ProbeRelease in everything, so a render for each
// shows what depends on the release or is random.
var OtherRelease = render.Release{Name: "other", Namespace: "elsewhere", Service: "Other", Seed: 1}

// Inventory is what a chart has to do with CRDs.
type Inventory struct {
	Chart     *chartfile.Chart
	Instances []*Instance
	// Folders are the files in crds/ that hold CRDs.
	Folders []*Folder
	// Templates can make CRDs. They are in the order in which Helm runs them.
	Templates []*Template
	// Preparers change values that one of Templates reads.
	Preparers []*Template
	// Helpers are all the template files, in the order in which Helm parses them.
	Helpers []Ref
	// DataFiles hold the text of CRDs, and templates read them through .Files.
	DataFiles []DataFile
	// FolderReaders are the template files through which those in crds/ are read.
	FolderReaders map[Ref]bool
	// Jobs apply CRDs by themselves.
	Jobs []Job
	// HidesValues: the top chart prints or walks .Values as a whole, so it must
	// not see the companion's.
	HidesValues bool

	// Default is the chart with its default values.
	Default Rendering
	// Set is the chart with CRDValues. Its CRDs are the companion's own set.
	Set Rendering
	// CRDValues are those that the caller gave, and those that turn the CRDs on
	// where there would be none.
	CRDValues map[string]any
	// Known is every CRD that the chart can deliver, by name, then by origin.
	Known []Known
}

// MakesCRDs tells whether an output is that of one of Templates.
func (inv *Inventory) MakesCRDs(output render.Output) bool {
	return slices.ContainsFunc(inv.Templates, func(t *Template) bool { return t.Ref == Ref{output.Chart, output.File} })
}

// Rendering is a render of upstream, parsed and checked.
type Rendering struct {
	*render.Result
	Objects []render.Object
}

// Folder is a file in crds/ that holds at least one CRD.
type Folder struct {
	Ref
	Objects []manifest.Object
}

// Template is a template that can make a CRD, or that prepares values for one.
type Template struct {
	Ref
	// Stays says why the parent must keep its text; it is empty if it can move.
	Stays string
	// Includes are the template files that it includes by path.
	Includes []Ref
	// DynamicNames: the name of one of its CRDs is only known at render time.
	DynamicNames bool
	// UsesFiles, UsesRandom and UsesSubcharts say what it or its helpers use.
	UsesFiles, UsesRandom, UsesSubcharts bool
	// AsksIfPresent: whether it makes a CRD depends on a lookup.
	AsksIfPresent bool
	// APIChecks are the API versions that it asks the cluster about.
	APIChecks []string

	unit  *unit
	sites []site
	// opaqueGuards lead to output that could be a CRD.
	opaqueGuards []*guard
	// mixed: it makes other objects too. opaque: it might.
	mixed, opaque bool
}

// DataFile is a file with CRDs that templates read through .Files.
type DataFile struct {
	Ref
	// ReadBy is a template that needs the content in the parent.
	// ListedBy is one that needs only the name. Both may be empty.
	ReadBy, ListedBy string
}

// Known is one origin of a CRD.
type Known struct {
	Name     string
	Instance *Instance
	File     string
	// Gates are the paths of the values that decide whether it is delivered.
	Gates []string
	// Object is nil if no values are known to render it.
	Object *manifest.Object
}

// finder holds the state of Find.
type finder struct {
	engine     *render.Engine
	chart      *chartfile.Chart
	program    *program
	defaults   map[string]any
	candidates map[Ref]*Template
	preparers  map[Ref]bool
	// seen are the objects of every render so far.
	seen []render.Object
}

// Options adjust Find. The zero value is ready to use.
type Options struct {
	// CRDValues choose and shape the companion's own set.
	CRDValues map[string]any
	// Exhaustive also renders the CRDs that are off by default and outside that
	// set. It only adds to Inventory.Known.
	Exhaustive bool
}

// Find takes stock of a chart. Broken YAML and templates are errors.
func Find(ctx context.Context, engine *render.Engine, chart *chartfile.Chart, opts Options) (*Inventory, error) {
	inv := &Inventory{Chart: chart, CRDValues: opts.CRDValues}
	f := &finder{engine: engine, chart: chart}
	var err error
	if inv.Instances, err = Instances(chart); err != nil {
		return nil, err
	}
	if f.program, err = newProgram(engine, inv.Instances); err != nil {
		return nil, err
	}
	if inv.Folders, err = f.folders(inv.Instances); err != nil {
		return nil, err
	}
	if inv.Default, err = f.render(ctx, nil); err != nil {
		return nil, err
	}
	f.defaults = inv.Default.Values
	f.findCandidates()
	if err := f.chooseSet(ctx, inv); err != nil {
		return nil, err
	}
	if err := f.explore(ctx, inv, func(t *Template) bool { return len(t.sites) == 0 || t.DynamicNames }); err != nil {
		return nil, err
	}
	f.classify(inv)
	if opts.Exhaustive {
		if err := f.explore(ctx, inv, func(*Template) bool { return true }); err != nil {
			return nil, err
		}
	}
	inv.Known, inv.Jobs = f.known(inv), f.jobs(inv)
	return inv, nil
}

// Render renders a chart and reads its objects to the given depth.
func Render(ctx context.Context, engine *render.Engine, chart *chartfile.Chart, request render.Request, depth manifest.Depth) (Rendering, error) {
	result, err := engine.Render(ctx, chart, request)
	if err != nil {
		return Rendering{}, err
	}
	objects, err := engine.Objects(result, depth)
	return Rendering{result, objects}, err
}

func (f *finder) render(ctx context.Context, values map[string]any) (Rendering, error) {
	rendering, err := Render(ctx, f.engine, f.chart, render.Request{Values: values, Release: ProbeRelease}, manifest.Whole)
	f.seen = append(f.seen, rendering.Objects...)
	return rendering, err
}

var crdName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$`)

// ValidName tells whether Kubernetes could accept a CRD of this name.
func ValidName(name string) bool { return len(name) <= 253 && crdName.MatchString(name) }

func (f *finder) folders(instances []*Instance) ([]*Folder, error) {
	var folders []*Folder
	seen := map[*chartfile.Chart]bool{}
	for _, n := range instances {
		for _, file := range n.Chart.Helm.Files {
			if seen[n.Chart] || !render.IsCRDFile(file.Name) {
				continue
			}
			objects, err := f.engine.FileObjects(n.Path+"/"+file.Name, file.Data, manifest.Whole)
			if err != nil {
				return nil, err
			}
			if at := slices.IndexFunc(objects, func(o manifest.Object) bool { return o.IsCRD() && !ValidName(o.Name()) }); at >= 0 {
				return nil, fmt.Errorf("%w: %s/%s: a CRD is named %q; Kubernetes needs PLURAL.GROUP in lower case", chartfile.ErrInvalid, n.Path, file.Name, objects[at].Name())
			}
			if slices.ContainsFunc(objects, manifest.Object.IsCRD) {
				folders = append(folders, &Folder{Ref{n.Chart, file.Name}, objects})
			}
		}
		seen[n.Chart] = true
	}
	return folders, nil
}

// chooseSet renders the companion's own set, and turns it on if it is empty.
func (f *finder) chooseSet(ctx context.Context, inv *Inventory) (err error) {
	if inv.Set = inv.Default; len(inv.CRDValues) > 0 {
		if inv.Set, err = f.render(ctx, inv.CRDValues); err != nil {
			return err
		}
	}
	if len(render.CRDs(inv.Set.Objects)) > 0 {
		return nil
	}
	s := &search{finder: f, values: inv.CRDValues}
	for _, n := range inv.Instances {
		if slices.ContainsFunc(inv.Folders, func(folder *Folder) bool { return folder.Chart == n.Chart }) {
			if err := s.try(ctx, n, n.switchOn()); err != nil {
				return err
			}
		}
		for _, t := range f.candidatesOf(n) {
			if err := s.turnOn(ctx, n, t); err != nil {
				return err
			}
		}
	}
	if len(s.crds) > 0 {
		inv.CRDValues = s.values
		inv.Set, err = f.render(ctx, s.values)
	}
	return err
}

// explore renders what the picked templates make under other values.
func (f *finder) explore(ctx context.Context, inv *Inventory, picked func(*Template) bool) error {
	for _, n := range inv.Instances {
		for _, t := range f.candidatesOf(n) {
			if s := (&search{finder: f, crds: render.CRDs(f.seen)}); picked(t) && !s.complete(t) {
				s.crds = render.CRDs(inv.Default.Objects)
				if err := s.turnOn(ctx, n, t); err != nil {
					return err
				}
				f.seen = append(f.seen, s.crds...)
			}
		}
	}
	return nil
}

func (f *finder) candidatesOf(n *Instance) []*Template {
	var templates []*Template
	for _, file := range n.Chart.Helm.Templates {
		if t := f.candidates[Ref{n.Chart, file.Name}]; t != nil {
			templates = append(templates, t)
		}
	}
	return templates
}
