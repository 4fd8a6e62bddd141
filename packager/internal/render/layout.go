package render

import (
	"fmt"
	"slices"
	"strings"
)

// layout is what follows from the set of enabled charts alone.
type layout struct {
	top     *instance
	enabled map[string]bool
	// sources are all template files, in Helm's order, and templates are those that run by themselves.
	sources, templates []*templateFile
	crdFiles           []Output
	// programs are the named templates and the files' bodies. Only link sets them.
	programs map[string]*program
}

// templateFile is a template of an instance.
type templateFile struct {
	Output
	// folder is the instance's path. Unlike Instance, it is unique even where a chart's name has dots.
	folder string
	source []byte
	// depth counts the folders in Path.
	depth int
}

func newLayout(top *instance) *layout {
	l := &layout{top: top, enabled: map[string]bool{}}
	l.add(top, "", top.name)
	slices.SortFunc(l.sources, func(a, b *templateFile) int { return runOrder(a.depth, b.depth, a.Path, b.Path) })
	for _, file := range l.sources {
		if !IsPartial(file.File) {
			l.templates = append(l.templates, file)
		}
	}
	return l
}

func (l *layout) add(n *instance, id, path string) {
	l.enabled[id] = true
	named := func(file string) Output {
		return Output{Instance: id, Chart: n.chart, File: file, Path: path + "/" + file}
	}
	for _, f := range n.chart.Helm.Files {
		if IsCRDFile(f.Name) {
			output := named(f.Name)
			output.Data = f.Data
			l.crdFiles = append(l.crdFiles, output)
		}
	}
	isLibrary := strings.EqualFold(n.chart.Helm.Metadata.Type, "library")
	for _, f := range n.chart.Helm.Templates {
		if !isLibrary || IsPartial(f.Name) {
			output := named(f.Name)
			l.sources = append(l.sources, &templateFile{output, path, f.Data, strings.Count(output.Path, "/")})
		}
	}
	for _, child := range n.children {
		l.add(child, JoinInstance(id, child.name), path+"/charts/"+child.name)
	}
}

// layoutKey identifies the enabled charts, under their names, as one Helm reads them.
type layoutKey struct {
	helm      Helm
	instances digest
}

// linkedLayout returns a layout with its programs. Most sets of values enable the same charts, and share one.
func (e *Engine) linkedLayout(top *instance) (*layout, error) {
	key := layoutKey{e.helm, top.digest()}
	if known, ok := e.layouts.Get(key); ok {
		return known, nil
	}
	l := newLayout(top)
	if err := l.link(e); err != nil {
		return nil, err
	}
	const bytesPerSource = 600
	e.layouts.Put(key, l, bytesPerSource*len(l.sources))
	return l, nil
}

// link parses the templates, and gives each name its program and each instance its .Chart.
func (l *layout) link(e *Engine) error {
	l.programs = make(map[string]*program, 2*len(l.sources))
	for _, file := range l.sources {
		parsed, err := e.Parse(file.Path, file.source)
		if err != nil {
			return err
		}
		if err := parsed.compiled.checkFunctions(e.helm); err != nil {
			return fmt.Errorf("%w: %s: %w", ErrTemplate, file.Path, err)
		}
		l.programs[file.Path] = parsed.compiled.body
		parsed.compiled.define(l.programs)
	}
	return e.describe(l.top, true)
}
