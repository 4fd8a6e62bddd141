package discover

import (
	"slices"
	"strings"
	"text/template/parse"
)

// maxWays bounds how many ways to meet a condition are kept.
const maxWays = 16

// setting gives one of upstream's values another value.
type setting struct {
	path  []string
	value any
}

// ways are the alternative sets of settings that should meet a condition. They
// are guesses: a render decides.
type ways [][]setting

// anyWay is for a condition that no value is known to change.
var anyWay = ways{nil}

func (w ways) and(other ways) ways {
	var all ways
	for _, a := range w {
		for _, b := range other {
			all = append(all, slices.Concat(a, b))
		}
	}
	return all[:min(len(all), maxWays)]
}

func (w ways) or(other ways) ways {
	all := slices.Concat(w, other)
	return all[:min(len(all), maxWays)]
}

// solver finds the settings that lead a template to a piece of its output.
type solver struct {
	program *program
	unit    *unit
	steps   int
	// metLookup: a condition on the way asks the cluster.
	metLookup bool
}

func (v *solver) reach(g *guard) ways {
	if g == nil {
		return anyWay
	}
	return v.reach(g.outer).and(v.solve(g.condition, g.want, g.scope))
}

func (v *solver) solve(node parse.Node, want bool, s scope) ways {
	if v.steps++; v.steps > 2000 {
		return anyWay
	}
	if t := s.eval(node); t.inValues && len(t.path) > 0 {
		return ways{{{t.path, want}}}
	}
	switch n := node.(type) {
	case *parse.VariableNode:
		if bound := s.lookup(n.Ident[0]); len(n.Ident) == 1 && bound.definition != nil {
			return v.solve(bound.definition, want, bound.outer)
		}
	case *parse.PipeNode:
		if c := lastCall(n); len(c.args) > 0 {
			return v.solveCall(c, want, s)
		}
	}
	return anyWay
}

func (v *solver) solveCall(c call, want bool, s scope) ways {
	last := c.args[len(c.args)-1]
	switch c.function {
	case "not", "empty":
		return v.solve(last, !want, s)
	case "", "default", "toString", "trim", "fromYaml":
		return v.solve(last, want, s)
	case "and", "or", "coalesce", "ternary":
		all := v.solve(c.args[0], want, s)
		for _, arg := range c.args[1:] {
			if (c.function == "and") == want && c.function != "ternary" {
				all = all.and(v.solve(arg, want, s))
			} else {
				all = all.or(v.solve(arg, want, s))
			}
		}
		return all
	case "has":
		if item, ok := stringArgs(c.args[:1]); ok && want {
			if list := s.eval(last); list.inValues && len(list.path) > 0 {
				return ways{{{list.path, []any{item[0]}}}}
			}
		}
	case "eq", "ne":
		want = want == (c.function != "ne")
		return v.solveEqual(c.args[0], last, want, s).and(v.solveEqual(last, c.args[0], want, s))
	case "lookup":
		v.metLookup = true
	case "hasKey":
		return v.solveCall(call{"", []parse.Node{pipeOf("get", c.args...)}}, want, s)
	}
	if name, dot, ok := c.included(); ok && want {
		return v.solveInclude(name, s.eval(dot))
	}
	return anyWay
}

// solveEqual handles a comparison of subject with a constant.
func (v *solver) solveEqual(subject, constant parse.Node, want bool, s scope) ways {
	switch n := constant.(type) {
	case *parse.BoolNode:
		return v.solve(subject, want == n.True, s)
	case *parse.StringNode:
		var all ways
		if n.Text == "true" || n.Text == "false" {
			all = v.solve(subject, want == (n.Text == "true"), s)
		}
		if t := s.eval(subject); t.inValues && len(t.path) > 0 {
			if want {
				return all.or(ways{{{t.path, n.Text}}})
			}
			return all.or(anyWay).or(ways{{{t.path, ""}}})
		}
		return all.or(anyWay)
	}
	return anyWay
}

// solveInclude looks for ways to make a helper print something.
func (v *solver) solveInclude(name string, dot term) ways {
	k := v.program.skeletonOf(v.unit, v.program.defines[name], dot)
	var all ways
	for i, piece := range k.pieces {
		end := len(k.text)
		if i+1 < len(k.pieces) {
			end = k.pieces[i+1].offset
		}
		if text := strings.TrimSpace(string(k.text[piece.offset:end])); text != "" && strings.Trim(text, hole) != "false" {
			all = all.or(v.reach(piece.guard))
		}
	}
	return all.or(anyWay)
}

func pipeOf(function string, args ...parse.Node) *parse.PipeNode {
	return &parse.PipeNode{Cmds: []*parse.CommandNode{{Args: append([]parse.Node{parse.NewIdentifier(function)}, args...)}}}
}
