// Package discover finds a chart's CRDs: the files and templates that make them, the values that
// turn them on, and what else in the chart relies on those files or acts on CRDs. It has package
// analysis read the templates for what they could do under any values, and renders them for what
// they do.
//
// An instance is a chart at one place in the tree of dependencies. A gate is a value that decides
// whether an instance is enabled or a CRD is delivered. The set is the CRDs that the companion
// installs on its own: upstream's default CRDs or, where there are none, those of the values that
// a search finds. A candidate is a template that might make a CRD, until renders have settled that.
package discover

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover/analysis"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Options adjust Find. The zero value is ready to use.
type Options struct {
	// CRDValues choose and shape the set.
	CRDValues map[string]any
	// Exhaustive also renders the CRDs that are off by default and outside the set. It only adds
	// to Inventory.Known.
	Exhaustive bool
}

// finder holds the state of Find.
type finder struct {
	engine  *render.Engine
	inv     *Inventory
	program *analysis.Program
	// candidates might make a CRD, and preparers might change a value that a candidate reads.
	candidates map[Ref]*Template
	preparers  map[Ref]bool
	// seen are the objects of every render so far.
	seen []render.Object
}

// Find takes stock of a chart. Broken YAML and templates are errors.
func Find(ctx context.Context, engine *render.Engine, chart *chartfile.Chart, opts Options) (*Inventory, error) {
	inv := &Inventory{Chart: chart, CRDValues: opts.CRDValues}
	f := &finder{engine: engine, inv: inv}
	if err := f.read(ctx); err != nil {
		return nil, err
	}
	f.findCandidates()
	if err := f.chooseSet(ctx); err != nil {
		return nil, err
	}
	onlyRenderCanTell := func(t *Template) bool { return len(t.sites) == 0 || t.DynamicNames || t.hasWebhook }
	if err := f.explore(ctx, onlyRenderCanTell); err != nil {
		return nil, err
	}
	f.classify()
	if opts.Exhaustive {
		if err := f.explore(ctx, func(*Template) bool { return true }); err != nil {
			return nil, err
		}
	}

	inv.Known = f.known()
	inv.Jobs = f.jobs()
	inv.FixedWebhooks = fixedWebhooks(inv.Known)
	inv.RemoteSchemas = remoteSchemas(inv.Instances)
	if len(inv.Folders)+len(inv.Templates) == 0 {
		inv.LooseFiles = looseFiles(inv.Instances)
	}
	return inv, nil
}

// read parses the chart's templates and crds/, and renders it with its default values.
func (f *finder) read(ctx context.Context) error {
	var err error
	f.inv.Instances, err = Instances(f.inv.Chart)
	if err != nil {
		return err
	}
	var folders []analysis.Folder
	for _, instance := range firstInstances(f.inv.Instances) {
		folders = append(folders, analysis.Folder{Chart: instance.Chart, Path: instance.Path})
	}
	f.program, err = analysis.Read(f.engine, folders)
	if err != nil {
		return err
	}
	for _, instance := range firstInstances(f.inv.Instances) {
		if err := f.readCRDFolder(instance); err != nil {
			return err
		}
	}
	f.inv.Default, err = f.render(ctx, nil)
	return err
}

func (f *finder) readCRDFolder(instance *Instance) error {
	for _, file := range instance.Chart.Helm.Files {
		if !render.IsCRDFile(file.Name) {
			continue
		}
		path := instance.Path + "/" + file.Name
		objects, err := f.engine.FileObjects(path, file.Data, manifest.Whole)
		if err != nil {
			return err
		}
		for _, object := range objects {
			if object.IsCRD() && !manifest.ValidCRDName(object.Name()) {
				return fmt.Errorf("%w: %s: a CRD is named %q; Kubernetes needs PLURAL.GROUP in lower case",
					chartfile.ErrInvalid, path, object.Name())
			}
		}
		if slices.ContainsFunc(objects, manifest.Object.IsCRD) {
			f.inv.Folders = append(f.inv.Folders, &Folder{Ref{Chart: instance.Chart, File: file.Name}, objects})
		}
	}
	return nil
}

// render renders the whole chart, checks its output, and adds it to what was seen.
func (f *finder) render(ctx context.Context, values map[string]any) (Rendering, error) {
	request := render.Request{Values: values, Release: render.Probe}
	rendering, err := Render(ctx, f.engine, f.inv.Chart, request, manifest.Whole)
	f.seen = append(f.seen, rendering.Objects...)
	return rendering, err
}

// candidatesOf returns the candidates of an instance, in the order of its chart's files.
func (f *finder) candidatesOf(instance *Instance) []*Template {
	var templates []*Template
	for _, file := range instance.Chart.Helm.Templates {
		if t := f.candidates[Ref{Chart: instance.Chart, File: file.Name}]; t != nil {
			templates = append(templates, t)
		}
	}
	return templates
}

func mentionsCRD(data []byte) bool { return bytes.Contains(data, []byte(manifest.CRDKind)) }
