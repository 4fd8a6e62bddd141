package analysis

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"text/template/parse"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// Exposure says how much of their contexts the templates may take as a whole. A split adds to
// those contexts, and no render shows that where the template waits for a value which was not tried.
type Exposure struct {
	// AllValues has the charts whose templates may print or walk .Values as a whole.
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
	usesTplOnValues := map[*chartfile.Chart]bool{}
	mayIncludeAny := map[*chartfile.Chart]bool{}
	for _, script := range p.Scripts {
		s.note(script.Ref, script.traits, s.printedBy(script.body))
		if script.Has(usesTpl) {
			s.addTexts(script, usesTplOnValues[script.Chart])
			usesTplOnValues[script.Chart] = true
		}
		if script.Has(computesNames) && !mayIncludeAny[script.Chart] {
			mayIncludeAny[script.Chart] = true
			s.addEveryDefine(script)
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
	if traits&UsesAllValues != 0 {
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
	asScript := &Script{Ref: ref, program: s.program}
	asScript.follow(parsed.Body, ref, map[*parse.Tree]bool{})
	s.noteUnsure(ref, asScript.traits, parsed.Body)
}

// addEveryDefine is for a script that computes the name of what it includes.
func (s *survey) addEveryDefine(script *Script) {
	for _, name := range slices.Sorted(maps.Keys(s.program.defines)) {
		tree := s.program.defines[name]
		s.noteUnsure(script.Ref, factsOf(tree).traits, tree)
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

// These bound the work on helpers that hand their dot down, level by level.
const (
	maxRoutes      = 256
	maxRouteLength = 12
)

// addRoute adds a route to a list, unless that has it or it leads to something that no split changes.
func addRoute(routes [][]string, route []string) [][]string {
	for i, step := range route {
		isOtherField := i > 0 && route[i-1] == "Chart" && step != "Dependencies"
		if isOtherField || step == "Release" || step == "Capabilities" || step == "Template" {
			return routes
		}
	}
	isKnown := slices.ContainsFunc(routes, func(known []string) bool { return slices.Equal(known, route) })
	if isKnown || len(routes) >= maxRoutes || len(route) > maxRouteLength {
		return routes
	}
	return append(routes, route)
}

// handover is a part of its dot that a tree passes to a named template.
type handover struct {
	helper string
	// route leads to the part from the caller's dot, and as from the helper's.
	route, as []string
}

// readHandover notes what a helper gets as its dot: a part of the caller's, or a dict of such parts.
func (f *facts) readHandover(helper string, dot parse.Node, s scope) {
	if value := s.eval(dot); value.hasRoute {
		f.handovers = append(f.handovers, handover{helper: helper, route: value.route})
		return
	}
	switch node := dot.(type) {
	case *parse.VariableNode:
		if bound := s.lookup(node.Ident[0]); len(node.Ident) == 1 && bound.definition != nil {
			f.readHandover(helper, bound.definition, bound.outer)
		}
	case *parse.PipeNode:
		if node == nil {
			return
		}
		c := lastCall(node)
		for i := 0; c.function == "dict" && i+1 < len(c.args); i += 2 {
			key, isConstant := stringArgs(c.args[i : i+1])
			if value := s.eval(c.args[i+1]); isConstant && value.hasRoute {
				f.handovers = append(f.handovers, handover{helper, value.route, key})
			}
		}
	}
}
