package analysis

import (
	"iter"
	"slices"
	"strconv"
	"text/template/parse"
)

// A route is a path from a tree's dot to a part of the context outside .Values. This file notes the
// routes that a tree prints or hands to a helper.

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

// readHandover notes what a helper gets as its dot: a part of the caller's, or a dict or a list of such parts.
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
		for key, member := range membersOf(lastCall(node)) {
			if value := s.eval(member); value.hasRoute {
				f.handovers = append(f.handovers, handover{helper, value.route, []string{key}})
			}
		}
	}
}

// membersOf returns what a call of dict has under constant keys, or the items of a list by their index.
func membersOf(c call) iter.Seq2[string, parse.Node] {
	return func(yield func(string, parse.Node) bool) {
		for i, arg := range c.args {
			key, hasKey := []string{strconv.Itoa(i)}, c.function == "list" || c.function == "tuple"
			if c.function == "dict" && i%2 == 1 {
				key, hasKey = stringArgs(c.args[i-1 : i])
			}
			if hasKey && !yield(key[0], arg) {
				return
			}
		}
	}
}

// routeThrough gives a route to the result of a function that picks from an argument, or copies it.
func (s scope) routeThrough(c call, result term) term {
	first := s.eval(c.args[0])
	switch c.function {
	case "first":
		return result.routed(first, "0")
	case "index", "get":
		if index, isNumber := c.args[len(c.args)-1].(*parse.NumberNode); isNumber && len(c.args) == 2 {
			return result.routed(first, index.Text)
		}
		if len(c.args) == 2 {
			return result.routed(first, AnyItem)
		}
	case "deepCopy", "mustDeepCopy":
		return result.routed(first)
	case "omit", "pick":
		// What is left of a context is as good as all of it, if it still has .Chart.
		keys, _ := stringArgs(c.args[1:])
		if slices.Contains(keys, "Chart") == (c.function == "pick") && len(first.route) == 0 {
			return result.routed(first)
		}
	case "merge", "mustMerge", "mergeOverwrite", "mustMergeOverwrite":
		for _, arg := range c.args {
			if value := s.eval(arg); value.hasRoute && len(value.route) == 0 {
				return result.routed(value)
			}
		}
	}
	return result
}

// readUnprinted reads an expression whose text never reaches the output.
func (f *facts) readUnprinted(node parse.Node, s scope) {
	printed := f.prints
	f.read(node, s, useWhole)
	f.prints = printed
}

// testedForType returns a value that cannot be a part of the context in the one branch of an if, or
// in the other. A helper that takes either a text or a context prints only the text.
func testedForType(branch *parse.BranchNode, s scope) (ifTrue, ifFalse term) {
	kinds, tested := typeTest(lastCall(branch.Pipe))
	if tested == nil {
		return term{}, term{}
	}
	if slices.Contains(kinds, "string") {
		return s.eval(tested), term{}
	}
	return term{}, s.eval(tested)
}

// typeTest reads "kindIs KIND X" and "eq (kindOf X) KIND", and the same for types. Of any other call, tested is nil.
func typeTest(c call) (kinds []string, tested parse.Node) {
	if len(c.args) != 2 {
		return nil, nil
	}
	if c.function == "kindIs" || c.function == "typeIs" {
		kinds, _ = stringArgs(c.args[:1])
		return kinds, c.args[1]
	}
	for i, arg := range c.args {
		pipe, isPipe := arg.(*parse.PipeNode)
		if c.function != "eq" || !isPipe {
			continue
		}
		if of := lastCall(pipe); len(of.args) == 1 && (of.function == "kindOf" || of.function == "typeOf") {
			kinds, _ = stringArgs(c.args[1-i : 2-i])
			return kinds, of.args[0]
		}
	}
	return nil, nil
}

// readListBut is readList, but does not count it as a print where the list prints this value.
func (f *facts) readListBut(value term, list *parse.ListNode, s scope) {
	known := len(f.prints)
	f.readList(list, s)
	isValue := func(route []string) bool { return value.hasRoute && slices.Equal(route, value.route) }
	f.prints = append(f.prints[:known], slices.DeleteFunc(f.prints[known:], isValue)...)
}
