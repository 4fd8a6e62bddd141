// Package analysis reads a chart's templates, without running them, for what they could do under
// any values.
//
// A program is all the template files of a chart and its subcharts. A script is one of them that
// Helm runs by itself, taken together with every helper and file that it can come to use. The
// sketch of a script is its output with every branch taken, and with a hole wherever only a render
// can give the text. A guard is the chain of conditions on the way to a piece of that output, and
// a way is a list of settings that should meet a guard.
//
// The answers err on the side of "it might". Where that matters, the caller renders to be sure.
package analysis

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"text/template/parse"

	helmchart "helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Ref names a file of a chart or of one of its subcharts.
type Ref struct {
	Chart *chartfile.Chart
	File  string
}

// Source returns the text of a template, or nil if the file is not one.
func (r Ref) Source() []byte { return dataOf(r.Chart.Helm.Templates, r.File) }

// Data returns the content of a file as .Files has it, or nil if it is not there.
func (r Ref) Data() []byte { return dataOf(r.Chart.Helm.Files, r.File) }

func dataOf(files []*helmchart.File, name string) []byte {
	for _, file := range files {
		if file.Name == name {
			return file.Data
		}
	}
	return nil
}

// Folder is a chart, and the path under which Helm prints its files.
type Folder struct {
	Chart *chartfile.Chart
	Path  string
}

// Program is all the templates of a chart and its subcharts.
type Program struct {
	// Files are the template files, in the order in which Helm parses them.
	Files []Ref
	// Scripts are the templates that Helm runs, in the order in which it does.
	Scripts []*Script

	engine     *render.Engine
	byBaseName map[string][]*templateFile
	// defines has the named templates that win, and owners the file that each tree is in.
	defines map[string]*parse.Tree
	owners  map[*parse.Tree]Ref
	// traitsOfDefines returns what any of those may do.
	traitsOfDefines func() Trait
}

type templateFile struct {
	Ref
	path   string
	parsed *render.Parsed
}

// Read parses the templates of some charts, each given once.
func Read(engine *render.Engine, folders []Folder) (*Program, error) {
	p := &Program{
		engine:     engine,
		byBaseName: map[string][]*templateFile{},
		defines:    map[string]*parse.Tree{},
		owners:     map[*parse.Tree]Ref{},
	}
	p.traitsOfDefines = sync.OnceValue(func() (traits Trait) {
		for _, tree := range p.defines {
			traits |= factsOf(tree).traits
		}
		return traits
	})
	var files []*templateFile
	for _, folder := range folders {
		for _, template := range folder.Chart.Helm.Templates {
			fullPath := folder.Path + "/" + template.Name
			parsed, err := engine.Parse(fullPath, template.Data)
			if err != nil {
				return nil, err
			}
			file := &templateFile{Ref{folder.Chart, template.Name}, fullPath, parsed}
			files = append(files, file)
			baseName := path.Base(template.Name)
			p.byBaseName[baseName] = append(p.byBaseName[baseName], file)
		}
	}
	slices.SortFunc(files, func(a, b *templateFile) int { return render.RunOrder(a.path, b.path) })

	for _, file := range files {
		p.add(file)
	}
	for _, file := range files {
		isLibrary := strings.EqualFold(file.Chart.Helm.Metadata.Type, "library")
		if !isLibrary && !render.IsPartial(file.File) {
			p.Scripts = append(p.Scripts, p.newScript(file))
		}
	}
	return p, nil
}

func (p *Program) add(file *templateFile) {
	p.Files = append(p.Files, file.Ref)
	for name, tree := range file.parsed.Defines {
		p.owners[tree] = file.Ref
		// As in text/template, a later definition wins unless it is empty.
		if p.defines[name] == nil || !parse.IsEmptyTree(tree.Root) {
			p.defines[name] = tree
		}
	}
}

// formatVerb matches the part of a printf format that a value fills in.
var formatVerb = regexp.MustCompile(`%[a-z]`)

// definesLike returns the named templates whose names have a part that one of the literals could supply.
func (p *Program) definesLike(literals []string) []string {
	var names []string
	for _, literal := range literals {
		longest := slices.MaxFunc(formatVerb.Split(literal, -1), func(a, b string) int { return len(a) - len(b) })
		if len(longest) <= 2 {
			continue
		}
		for name := range p.defines {
			if strings.Contains(name, longest) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}

// fileNamed returns the template file whose path ends as the literal does, or nil.
func (p *Program) fileNamed(literal string, from *chartfile.Chart) *templateFile {
	baseName := literal[strings.LastIndexByte(literal, '/')+1:]
	for _, file := range p.byBaseName[baseName] {
		parts := formatVerb.Split(literal, -1)
		tail := parts[len(parts)-1]
		if (file.Chart == from || strings.Contains(tail, "charts/")) && strings.HasSuffix(file.path, tail) {
			return file
		}
	}
	return nil
}
