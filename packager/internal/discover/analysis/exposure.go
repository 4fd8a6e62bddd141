package analysis

import (
	"bytes"
	"slices"
	"strings"
	"text/template/parse"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// Exposure says how much of their contexts the templates may take as a whole. A split adds to
// those contexts, and no render shows that where the template waits for a value which was not tried.
type Exposure struct {
	// AllValues has the charts whose templates may get at .Values as a whole. With tpl, any value can.
	AllValues map[*chartfile.Chart]bool
	// Subcharts and Dependencies are set if any template may list .Subcharts or .Chart.Dependencies.
	Subcharts, Dependencies bool
	// Prints are the other parts of their contexts that they may print.
	Prints []Print
}

// Print is a part of its context that a file may print.
type Print struct {
	Ref
	// Route leads there from the context, and is empty for the context itself. AnyItem stands for the
	// items of a loop. After "Files" may come a pattern for the files that are read.
	Route []string
}

// AnyItem is the step of a route that leads to any item of a list or a table.
const AnyItem = "*"

// Exposure looks at every script, and at the text in values and files that it may pass to tpl.
func (p *Program) Exposure() Exposure {
	s := &survey{
		Exposure: Exposure{AllValues: map[*chartfile.Chart]bool{}},
		program:  p,
		routes:   map[*facts][][]string{},
	}
	hasValues := map[*chartfile.Chart]bool{}
	for _, script := range p.Scripts {
		s.note(script.Ref, script.traits, s.printedBy(script.body))
		if script.Has(usesTpl) {
			s.addTexts(script, hasValues[script.Chart])
			hasValues[script.Chart] = true
		}
		if script.Has(computesNames) {
			s.addComputed(script)
		}
	}
	return s.Exposure
}

// survey holds the state of Program.Exposure.
type survey struct {
	Exposure
	program *Program
	// routes has the result of printedBy for each tree.
	routes map[*facts][][]string
}

func (s *survey) note(ref Ref, traits Trait, routes [][]string) {
	if traits&(holdsValues|usesTpl) != 0 {
		s.AllValues[ref.Chart] = true
	}
	s.Subcharts = s.Subcharts || traits&listsSubcharts != 0
	s.Dependencies = s.Dependencies || traits&listsDependencies != 0
	for _, route := range routes {
		s.Prints = append(s.Prints, Print{ref, route})
	}
}

// noteUnsure is note for a tree that may well run with another dot, or never. A bare dot then says nothing.
func (s *survey) noteUnsure(ref Ref, traits Trait, tree *parse.Tree) {
	isBareDot := func(route []string) bool { return len(route) == 0 }
	s.note(ref, traits, slices.DeleteFunc(slices.Clone(s.printedBy(tree)), isBareDot))
}

// addTexts adds the files that a script reads and, unless that is done, its chart's default values.
func (s *survey) addTexts(script *Script, hasValues bool) {
	for _, file := range script.Files {
		s.addText(Ref{script.Chart, file.File}, file.Data())
	}
	if hasValues {
		return
	}
	for _, text := range valuetree.Strings(script.Chart.Helm.Values) {
		if strings.Contains(text, "{{") {
			s.addText(Ref{script.Chart, "values.yaml"}, []byte(text))
		}
	}
}

// contextWords tell a text for Helm from one for another program that uses the same braces.
var contextWords = []string{".Values", ".Chart", ".Files", ".Subcharts", "include "}

func (s *survey) addText(ref Ref, text []byte) {
	has := func(word string) bool { return bytes.Contains(text, []byte(word)) }
	if !has("{{") || !slices.ContainsFunc(contextWords, has) {
		return
	}
	parsed, err := s.program.engine.Parse(ref.File, text)
	if err != nil {
		return // Helm cannot run it either.
	}
	s.noteUnsure(ref, s.program.scriptOf(parsed.Body, ref).traits, parsed.Body)
}

// addComputed is for a script that computes the name of what it includes. To hide more does no harm,
// so every named template counts for that. Only one whose name fits counts for what is printed.
func (s *survey) addComputed(script *Script) {
	s.note(script.Ref, s.program.traitsOfDefines(), nil)
	for _, f := range script.used {
		if !f.has(computesNames) {
			continue
		}
		for _, name := range s.program.definesLike(f.literals) {
			s.noteUnsure(script.Ref, 0, s.program.defines[name])
		}
	}
}

// printedBy returns the routes from a tree's dot to what it prints, by itself or through helpers.
func (s *survey) printedBy(tree *parse.Tree) [][]string {
	if tree == nil {
		return nil
	}
	f := factsOf(tree)
	if routes, known := s.routes[f]; known {
		return routes
	}
	s.routes[f] = nil // That ends a helper which includes itself.
	routes := slices.Clone(f.prints)
	for _, h := range f.handovers {
		for _, inner := range s.printedBy(s.program.defines[h.helper]) {
			if len(inner) >= len(h.as) && slices.Equal(inner[:len(h.as)], h.as) {
				routes = addRoute(routes, slices.Concat(h.route, inner[len(h.as):]))
			}
		}
	}
	s.routes[f] = routes
	return routes
}
