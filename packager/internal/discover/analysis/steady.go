package analysis

import (
	"slices"
	"strings"
	"text/template/parse"

	"github.com/crdsplit/crdsplit/packager/internal/manifest"
)

// An expression is steady if an earlier install cannot change its value. A wrong yes could let an
// upgrade delete a CRD, so this file says yes only where it can follow the expression to its sources.

// MaySkipCRDs tells whether the state of the cluster could decide which CRDs the script prints, rather
// than only shape them. Preparers are the other scripts that may change the values that it reads.
func (s *Script) MaySkipCRDs(preparers []*Script, isOwn IsOwnAPI) bool {
	j := &steadiness{script: s, writers: append([]*Script{s}, preparers...), isOwn: isOwn}
	for _, other := range s.program.Scripts {
		if other != s && other.mayAffectLoosely(s) && other.mayFindInstall(isOwn) {
			j.writers = append(j.writers, other)
		}
	}
	if !slices.ContainsFunc(j.writers, func(writer *Script) bool { return writer.mayFindInstall(isOwn) }) {
		return false
	}
	k := s.Sketch()
	if k.opaque || len(k.Products().Sites) == 0 {
		return true
	}
	for text, guard := range k.guardedTexts() {
		if strings.Contains(text, manifest.CRDKind) && !j.ofGuard(guard) {
			return true
		}
	}
	files := *j
	files.printsFiles = true
	return slices.ContainsFunc(k.fileExpressions, func(printed *Guard) bool {
		return !files.of(printed.condition, printed.scope) || !j.ofGuard(printed.outer)
	})
}

// steadiness judges the expressions of one script.
type steadiness struct {
	script *Script
	// writers are the script and those that may change what it reads. All that they change is unsteady.
	writers []*Script
	isOwn   IsOwnAPI
	// printsFiles is set for expressions that print files. The sketch has the guards inside those files.
	printsFiles bool
	steps       int
}

func (j *steadiness) ofGuard(guard *Guard) bool {
	changesUnknown := func(writer *Script) bool { return writer.Has(changesAnything) }
	if guard != nil && (j.script.Has(jumps) || slices.ContainsFunc(j.writers, changesUnknown)) {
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
	if j.steps > maxSketchSteps || slices.ContainsFunc(fieldNames(node), j.isUnsteadyKey) {
		return false
	}
	if value := in.eval(node); value.inValues && j.isWritten(value.path) {
		return false
	}
	switch node := node.(type) {
	case *parse.StringNode:
		return !j.isUnsteadyKey(node.Text)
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

// isUnsteadyKey tells whether a key may be unsteady in whatever dict it stands.
func (j *steadiness) isUnsteadyKey(key string) bool {
	isChanged := slices.ContainsFunc(j.writers, func(writer *Script) bool {
		return slices.ContainsFunc(writer.used, func(f *facts) bool { return slices.Contains(f.looseKeys, key) })
	})
	return isChanged || slices.Contains(clusterFields, key)
}

func (j *steadiness) isWritten(path []string) bool {
	return slices.ContainsFunc(j.writers, func(writer *Script) bool { return writer.mayWrite(path) })
}

func (j *steadiness) ofCall(c call, in scope) bool {
	args := c.args
	switch {
	case c.function == "lookup":
		return false
	case c.function == "tpl":
		return j.printsFiles && len(args) == 2 && j.of(args[0], in)
	case c.function == "replace" && j.printsFiles && len(args) == 3:
		args = []parse.Node{args[0], args[2]} // What takes a placeholder's place only shapes the file.
	case c.function == "include":
		name, _, isConstant := c.included()
		if !isConstant || j.printsFiles || !j.ofHelper(name) {
			return false
		}
	case c.function == "" && lastName(args[0]) == "Has":
		apis, areConstant := stringArgs(args[1:])
		return areConstant && !slices.ContainsFunc(apis, j.isOwn)
	}
	return !slices.ContainsFunc(args, func(arg parse.Node) bool { return !j.of(arg, in) })
}

// ofHelper judges all that a named template reads, apart from what its dot is.
func (j *steadiness) ofHelper(name string) bool {
	s := j.script
	helper := s.program.scriptOf(s.program.defines[name], s.Ref)
	mayRunFiles := helper.Has(usesTpl) && len(s.Files) > 0
	if mayRunFiles || helper.mayFindInstall(j.isOwn) {
		return false
	}
	for path := range helper.Reads() {
		if j.isWritten(path) || slices.ContainsFunc(path, j.isUnsteadyKey) {
			return false
		}
	}
	return true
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
	mayHaveChanged := j.script.Has(changesOwn) && isNewDict(bound.definition, bound.outer)
	return !mayHaveChanged && j.of(bound.definition, bound.outer)
}

// ofPartOfDot judges what comes from the dot that the tree was given. It may do so by way of a with or
// a range, whose own expression is among the guards.
func (j *steadiness) ofPartOfDot(node parse.Node, in scope) bool {
	// The values are the same whatever else the dot holds, unless the script builds a dot with other ones.
	namesValues := func(f *facts) bool { return slices.Contains(f.literals, "Values") }
	if in.eval(node).inValues && !slices.ContainsFunc(j.script.used, namesValues) {
		return true
	}
	return in.frame.argument == nil || j.of(in.frame.argument, in.frame.caller)
}
