package analysis

import (
	"slices"
	"strings"
	"text/template/parse"

	"github.com/crdsplit/crdsplit/packager/internal/manifest"
)

// An expression is steady if the state of the cluster cannot change its value. A wrong yes could let an
// upgrade delete a CRD, so this file says yes only where it can follow the expression to its sources.

// HasSteadyCRDs tells whether the cluster has no say in which CRDs the script prints, though it may shape them.
func (k *Sketch) HasSteadyCRDs() bool {
	if k.opaque {
		return false
	}
	conditions := &steadiness{script: k.script}
	for text, guard := range k.guardedTexts() {
		if strings.Contains(text, manifest.CRDKind) && !conditions.ofGuard(guard) {
			return false
		}
	}
	files := &steadiness{script: k.script, printsFiles: true}
	for _, printed := range k.fileExpressions {
		if !files.of(printed.condition, printed.scope) || !conditions.ofGuard(printed.outer) {
			return false
		}
	}
	return true
}

// steadiness judges the expressions of one script.
type steadiness struct {
	script *Script
	// printsFiles is set for expressions that print files. The sketch has the guards inside those files.
	printsFiles bool
	steps       int
}

func (j *steadiness) ofGuard(guard *Guard) bool {
	if guard != nil && j.script.hasHiddenFlow() {
		return false
	}
	j.steps = 0
	for ; guard != nil; guard = guard.outer {
		if !j.of(guard.condition, guard.scope) {
			return false
		}
	}
	return true
}

func (j *steadiness) of(node parse.Node, in scope) bool {
	j.steps++
	isClusterField := func(name string) bool { return slices.Contains(clusterFields, name) }
	if j.steps > maxSketchSteps || slices.ContainsFunc(fieldNames(node), isClusterField) {
		return false
	}
	switch node := node.(type) {
	case *parse.StringNode:
		return !isClusterField(node.Text)
	case *parse.ChainNode:
		return j.of(node.Node, in)
	case *parse.PipeNode:
		return node == nil || j.ofCall(lastCall(node), in)
	case *parse.VariableNode:
		return j.ofVariable(node, in)
	case *parse.DotNode, *parse.FieldNode:
		return j.ofPartOfDot(node, in)
	}
	return true // It is a constant, or a function without arguments.
}

func (j *steadiness) ofCall(c call, in scope) bool {
	switch c.function {
	case "lookup":
		return false
	case "tpl":
		return j.printsFiles && len(c.args) == 2 && j.of(c.args[0], in)
	case "include":
		name, _, isConstant := c.included()
		if !isConstant || j.printsFiles || j.script.helperSeesCluster(name) {
			return false
		}
	}
	return !slices.ContainsFunc(c.args, func(arg parse.Node) bool { return !j.of(arg, in) })
}

func (j *steadiness) ofVariable(node *parse.VariableNode, in scope) bool {
	name := node.Ident[0]
	if slices.Contains(factsOf(in.frame.tree).reassigned, name) {
		return false
	}
	bound := in.lookup(name)
	if bound.definition == nil {
		return j.ofPartOfDot(node, in)
	}
	mayHaveChanged := j.script.Has(changesOwn) && isNewDict(bound.definition, bound.outer) ||
		j.script.Has(changesDot) && in.eval(node).isAddedKey()
	return !mayHaveChanged && j.of(bound.definition, bound.outer)
}

// ofPartOfDot judges what comes from the dot that the tree was given. It may do so by way of a with or
// a range, whose own expression is among the guards.
func (j *steadiness) ofPartOfDot(node parse.Node, in scope) bool {
	value := in.eval(node)
	if value.inValues {
		return true
	}
	if j.script.Has(changesDot) && (value.isContext || value.isAddedKey()) {
		return false
	}
	return in.frame.argument == nil || j.of(in.frame.argument, in.frame.caller)
}

// hasHiddenFlow tells whether the script may leave a loop early or change a value. The text of a guard
// then does not show all that decides it.
func (s *Script) hasHiddenFlow() bool {
	// A helper's dot can be anything, so what it changes there may be a value.
	helperChangesDot := slices.ContainsFunc(s.used[1:], func(f *facts) bool { return f.has(changesDot) })
	return s.Has(jumps|changesOther) || helperChangesDot
}

// helperSeesCluster is SeesCluster for one named template.
func (s *Script) helperSeesCluster(name string) bool {
	helper := &Script{Ref: s.Ref, program: s.program}
	helper.follow(s.program.defines[name], s.Ref, map[*parse.Tree]bool{})
	// It may run any of the script's files as a template.
	return helper.SeesCluster() || helper.Has(usesTpl) && len(s.Files) > 0
}
