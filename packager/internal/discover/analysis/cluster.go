package analysis

import (
	"bytes"
	"slices"
	"strings"
	"text/template/parse"
)

// clusterWords are in any text for tpl that looks at the cluster.
var clusterWords = []string{"lookup", "APIVersions", "IsInstall", "IsUpgrade", "Revision"}

// SeesCluster tells whether the script could find out, other than by its APIChecks, what the
// cluster holds or that an earlier install has run.
func (s *Script) SeesCluster() bool {
	if s.Has(seesCluster) || s.Has(computesNames) && s.program.traitsOfDefines()&seesCluster != 0 {
		return true
	}
	if !s.Has(usesTpl) {
		return false
	}
	texts := s.DefaultStrings()
	for _, f := range s.used {
		texts = append(texts, f.literals...)
	}
	for _, file := range s.Files {
		// A file with CRDs was followed as a template.
		if !bytes.Contains(file.Data(), []byte("openAPIV3Schema")) {
			texts = append(texts, string(file.Data()))
		}
	}
	return slices.ContainsFunc(texts, func(text string) bool {
		has := func(word string) bool { return strings.Contains(text, word) }
		return has("{{") && slices.ContainsFunc(clusterWords, has)
	})
}

// GoesByValues tells whether nothing but the chart's values and files decide about a guard of the script.
func (s *Script) GoesByValues(guard *Guard) bool {
	isInValues := func(path []string) bool { return len(path) == 0 || path[0] != contextKey }
	if s.Has(jumps) || slices.ContainsFunc(s.writes, isInValues) {
		return false
	}
	for ; guard != nil; guard = guard.outer {
		if !s.isOfValues(guard.condition, guard.scope) {
			return false
		}
	}
	return true
}

func (s *Script) isOfValues(node parse.Node, in scope) bool {
	switch node := node.(type) {
	case *parse.StringNode, *parse.BoolNode, *parse.NumberNode, *parse.NilNode:
		return true
	case *parse.VariableNode:
		if node.Ident[0] != "$" && s.Has(assigns) {
			return false
		}
		if bound := in.lookup(node.Ident[0]); bound.definition != nil && !bound.value.isContext {
			return s.isOfValues(bound.definition, bound.outer)
		}
	case *parse.PipeNode:
		c := lastCall(node)
		runsMore := c.function == "include" || c.function == "tpl" || c.function == "lookup"
		return !runsMore && !slices.ContainsFunc(c.args, func(arg parse.Node) bool { return !s.isOfValues(arg, in) })
	}
	value := in.eval(node)
	return value.inValues || value.fromFiles
}
