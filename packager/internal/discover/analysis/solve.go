package analysis

import (
	"slices"
	"strings"
	"text/template/parse"

	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// These bound the work on one guard, however its conditions are nested.
const (
	maxWays        = 16
	maxSolverSteps = 2000
)

// Guard is the chain of conditions on the way to a piece of output. Nil stands for none.
type Guard struct {
	condition parse.Node
	// want is true inside a branch, and false inside its else.
	want  bool
	scope scope
	outer *Guard
}

// Ways are the alternative lists of settings that should meet a guard. There is always at least
// one, which is empty where no value is known to matter. They are guesses: a render decides.
type Ways [][]valuetree.Setting

// anyWay is for a condition that no value is known to change.
var anyWay = Ways{nil}

func oneWay(path []string, value any) Ways {
	return Ways{{{Path: path, Value: value}}}
}

func (w Ways) and(other Ways) Ways {
	var all Ways
	for _, first := range w {
		for _, second := range other {
			all = append(all, slices.Concat(first, second))
		}
	}
	return all[:min(len(all), maxWays)]
}

func (w Ways) or(other Ways) Ways {
	all := slices.Concat(w, other)
	return all[:min(len(all), maxWays)]
}

// WaysTo returns the ways to meet a guard of the script, as settings of its own chart's values.
func (s *Script) WaysTo(guard *Guard) Ways {
	return (&solver{script: s}).meet(guard)
}

type solver struct {
	script *Script
	steps  int
}

func (v *solver) meet(guard *Guard) Ways {
	if guard == nil {
		return anyWay
	}
	return v.meet(guard.outer).and(v.solve(guard.condition, guard.want, guard.scope))
}

// solve returns the ways to make an expression true or false.
func (v *solver) solve(node parse.Node, want bool, s scope) Ways {
	v.steps++
	if v.steps > maxSolverSteps {
		return anyWay
	}
	if value := s.eval(node); value.isSettable() {
		return oneWay(value.path, want)
	}
	switch node := node.(type) {
	case *parse.VariableNode:
		if bound := s.lookup(node.Ident[0]); len(node.Ident) == 1 && bound.definition != nil {
			return v.solve(bound.definition, want, bound.outer)
		}
	case *parse.PipeNode:
		if c := lastCall(node); len(c.args) > 0 {
			return v.solveCall(c, want, s)
		}
	}
	return anyWay
}

func (v *solver) solveCall(c call, want bool, s scope) Ways {
	first, last := c.args[0], c.args[len(c.args)-1]
	switch c.function {
	case "not", "empty":
		return v.solve(last, !want, s)
	case "", "default", "toString", "trim", "fromYaml":
		return v.solve(last, want, s)
	case "and", "or", "coalesce", "ternary":
		return v.solveEach(c, want, s)
	case "has":
		item, isConstant := stringArgs(c.args[:1])
		if list := s.eval(last); want && isConstant && list.isSettable() {
			return oneWay(list.path, []any{item[0]})
		}
	case "eq", "ne":
		wantEqual := want == (c.function == "eq")
		return v.solveEqual(first, last, wantEqual, s).and(v.solveEqual(last, first, wantEqual, s))
	case "hasKey":
		return v.solve(pipeOf("get", c.args...), want, s)
	case "include":
		if name, dot, isConstant := c.included(); isConstant && want {
			return v.solveInclude(name, s.eval(dot))
		}
	}
	return anyWay
}

// solveEach handles the functions that combine the truth of their arguments.
func (v *solver) solveEach(c call, want bool, s scope) Ways {
	// To make an "and" true or an "or" false, every argument must be so.
	needsAll := (c.function == "and") == want && c.function != "ternary"
	all := v.solve(c.args[0], want, s)
	for _, arg := range c.args[1:] {
		if needsAll {
			all = all.and(v.solve(arg, want, s))
		} else {
			all = all.or(v.solve(arg, want, s))
		}
	}
	return all
}

// solveEqual handles a comparison of subject with a constant.
func (v *solver) solveEqual(subject, constant parse.Node, wantEqual bool, s scope) Ways {
	switch constant := constant.(type) {
	case *parse.BoolNode:
		return v.solve(subject, wantEqual == constant.True, s)
	case *parse.StringNode:
		var all Ways
		if constant.Text == "true" || constant.Text == "false" {
			all = v.solve(subject, wantEqual == (constant.Text == "true"), s)
		}
		value := s.eval(subject)
		switch {
		case !value.isSettable():
			return all.or(anyWay)
		case wantEqual:
			return all.or(oneWay(value.path, constant.Text))
		default:
			return all.or(anyWay).or(oneWay(value.path, ""))
		}
	}
	return anyWay
}

// solveInclude looks for ways to make a helper print something other than "false".
func (v *solver) solveInclude(name string, dot term) Ways {
	var all Ways
	for text, guard := range v.script.sketchOf(v.script.program.defines[name], dot).guardedTexts() {
		text = strings.TrimSpace(text)
		if text != "" && strings.Trim(text, Hole) != "false" {
			all = all.or(v.meet(guard))
		}
	}
	return all.or(anyWay)
}

func pipeOf(function string, args ...parse.Node) *parse.PipeNode {
	command := &parse.CommandNode{Args: append([]parse.Node{parse.NewIdentifier(function)}, args...)}
	return &parse.PipeNode{Cmds: []*parse.CommandNode{command}}
}
