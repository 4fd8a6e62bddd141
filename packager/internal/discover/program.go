package discover

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template/parse"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Ref names a file of a chart or of one of its subcharts.
type Ref struct {
	Chart *chartfile.Chart
	File  string
}

// Source returns the text of a template.
func (r Ref) Source() []byte {
	for _, t := range r.Chart.Helm.Templates {
		if t.Name == r.File {
			return t.Data
		}
	}
	return nil
}

// unit is one template file.
type unit struct {
	Ref
	path   string
	parsed *render.Parsed
	// reach is set for the templates that Helm runs.
	*reach
}

// reach is all that running a template can come to do.
type reach struct {
	facts
	// includes are the template files that it includes by path.
	includes []*unit
	// files are those that it may read, and readers the template files that do so for it.
	files, readers []Ref
}

// program is all the templates of a chart and its subcharts.
type program struct {
	engine *render.Engine
	// units are in the order in which Helm parses and runs them.
	units   []*unit
	byBase  map[string][]*unit
	defines map[string]*parse.Tree
	facts   map[*parse.Tree]*facts
	owners  map[*parse.Tree]Ref
}

func newProgram(engine *render.Engine, instances []*Instance) (*program, error) {
	p := &program{engine: engine, byBase: map[string][]*unit{}, defines: map[string]*parse.Tree{}, facts: map[*parse.Tree]*facts{}, owners: map[*parse.Tree]Ref{}}
	seen := map[*chartfile.Chart]bool{}
	for _, n := range instances {
		if seen[n.Chart] {
			continue
		}
		seen[n.Chart] = true
		for _, t := range n.Chart.Helm.Templates {
			u := &unit{Ref: Ref{n.Chart, t.Name}, path: n.Path + "/" + t.Name}
			var err error
			if u.parsed, err = engine.Parse(u.path, t.Data); err != nil {
				return nil, err
			}
			p.units = append(p.units, u)
			p.byBase[path.Base(t.Name)] = append(p.byBase[path.Base(t.Name)], u)
		}
	}
	slices.SortFunc(p.units, func(a, b *unit) int { return render.RunOrder(a.path, b.path) })
	for _, u := range p.units {
		p.owners[u.parsed.Body] = u.Ref
		for name, tree := range u.parsed.Defines {
			p.owners[tree] = u.Ref
			if p.defines[name] == nil || !parse.IsEmptyTree(tree.Root) {
				p.defines[name] = tree
			}
		}
	}
	for _, u := range p.runnable() {
		u.reach = p.reachOf(u)
	}
	return p, nil
}

// runnable returns the templates that Helm runs by themselves.
func (p *program) runnable() []*unit {
	return slices.DeleteFunc(slices.Clone(p.units), func(u *unit) bool {
		return render.IsPartial(u.File) || strings.EqualFold(u.Chart.Helm.Metadata.Type, "library")
	})
}

func (p *program) factsOf(tree *parse.Tree) *facts {
	if p.facts[tree] == nil {
		f := &facts{}
		f.readList(tree.Root, newScope(term{top: true}))
		slices.Sort(f.literals)
		f.literals = slices.Compact(f.literals)
		p.facts[tree] = f
	}
	return p.facts[tree]
}

// reachOf follows every string constant that could name a template or a file.
func (p *program) reachOf(u *unit) *reach {
	r := &reach{}
	seen := map[*parse.Tree]bool{}
	var visit func(tree *parse.Tree)
	visit = func(tree *parse.Tree) {
		if tree == nil || seen[tree] {
			return
		}
		seen[tree] = true
		f := p.factsOf(tree)
		if r.add(f); f.has(usesFiles) {
			r.readers = append(r.readers, p.owners[tree])
		}
		if f.has(computesNames) {
			for _, name := range p.crdDefinesLike(f.literals) {
				visit(p.defines[name])
			}
		}
		for _, literal := range f.literals {
			visit(p.defines[literal])
			if other := p.unitNamed(literal, u.Chart); other != nil && other != u {
				r.includes = append(r.includes, other)
				visit(other.parsed.Body)
			}
		}
	}
	visit(u.parsed.Body)
	if r.has(usesFiles) {
		r.files = r.filesNamed(u.Chart, slices.Concat(r.literals, r.defaultTexts(u.Chart)))
		for _, file := range r.files {
			if bytes.Contains(file.data(), []byte(manifest.CRDKind)) {
				r.traits |= mentionsCRD
				visit(p.asTemplate(r, file))
			}
		}
	}
	return r
}

// crdDefinesLike returns the named templates that mention a CRD, and whose
// names have a part that one of the literals could supply.
func (p *program) crdDefinesLike(literals []string) []string {
	var names []string
	for _, literal := range literals {
		parts := formatVerb.Split(literal, -1)
		part := slices.MaxFunc(parts, func(a, b string) int { return len(a) - len(b) })
		for name, tree := range p.defines {
			if len(part) > 2 && strings.Contains(name, part) && p.factsOf(tree).has(mentionsCRD) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}

// asTemplate parses a file that a template may pass to tpl.
func (p *program) asTemplate(r *reach, file Ref) *parse.Tree {
	if r.has(usesTpl) && bytes.Contains(file.data(), []byte("{{")) {
		if parsed, err := p.engine.Parse(file.File, file.data()); err == nil {
			return parsed.Body
		}
	}
	return nil
}

// defaultTexts returns the strings in the default values that f reads.
func (f *facts) defaultTexts(c *chartfile.Chart) []string {
	var texts []string
	for _, read := range f.reads {
		walkValues(ValueAt(c.Helm.Values, read), nil, func(_ []string, leaf any) {
			if text, ok := leaf.(string); ok {
				texts = append(texts, text)
			}
		})
	}
	return texts
}

var formatVerb = regexp.MustCompile(`%[a-z]`)

// unitNamed returns the template file whose path ends as the literal does.
func (p *program) unitNamed(literal string, from *chartfile.Chart) *unit {
	for _, u := range p.byBase[literal[strings.LastIndexByte(literal, '/')+1:]] {
		parts := formatVerb.Split(literal, -1)
		tail := parts[len(parts)-1]
		if (u.Chart == from || strings.Contains(tail, "charts/")) && strings.HasSuffix(u.path, tail) {
			return u
		}
	}
	return nil
}

// filesNamed returns the files within reach that any of the texts could stand for:
// as a name, a folder, a pattern or a format.
func (f *facts) filesNamed(c *chartfile.Chart, texts []string) []Ref {
	var tests []func(string) bool
	for _, text := range slices.Compact(slices.Sorted(slices.Values(texts))) {
		if text == "" || len(text) > 255 || strings.ContainsAny(text, " \n\\^$") {
			continue
		}
		tests = append(tests, func(name string) bool {
			return name == text || strings.HasPrefix(name, text) && (strings.Contains(text, "/") || name[len(text)] == '/')
		})
		pattern := formatVerb.ReplaceAllString(text, "**")
		if strings.ContainsAny(pattern, "*?{") && (pattern == text || strings.Trim(pattern, "*/-.:_@=") != "") && isGlob(pattern) {
			tests = append(tests, render.Matcher(pattern))
		}
	}
	var refs []Ref
	for charts := []*chartfile.Chart{c}; len(charts) > 0; charts = charts[1:] {
		for _, file := range charts[0].Helm.Files {
			if slices.ContainsFunc(tests, func(test func(string) bool) bool { return test(file.Name) }) {
				refs = append(refs, Ref{charts[0], file.Name})
			}
		}
		if f.has(usesSubcharts) {
			charts = append(charts, charts[0].Subcharts...)
		}
	}
	return refs
}

// isGlob tells a pattern from other text with such characters, which as a
// pattern would be invalid and so match everything.
func isGlob(pattern string) bool {
	return strings.Count(pattern, "{") == strings.Count(pattern, "}") && strings.Count(pattern, "[") == strings.Count(pattern, "]") && !strings.Contains(pattern, "{{")
}

// data returns a file as .Files has it.
func (r Ref) data() []byte {
	for _, f := range r.Chart.Helm.Files {
		if f.Name == r.File {
			return f.Data
		}
	}
	return nil
}
