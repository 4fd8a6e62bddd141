package discover

import (
	"bytes"
	"slices"
	"strings"
	"text/template/parse"

	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// trait is a set of things that a template does.
type trait uint

const (
	mentionsCRD   trait = 1 << iota
	usesFiles           // it touches .Files
	readsFiles          // it takes their content, not only their names
	usesTpl             // it runs text as a template
	usesRandom          // it calls a random function
	usesSubcharts       // it looks into .Subcharts
	computesNames       // it includes a template whose name is not a constant
	usesAllValues       // it prints or walks .Values as a whole
)

// facts is what a template's text shows that it may do, under any values.
type facts struct {
	traits trait
	// literals are its string constants, the names that it includes among them.
	literals []string
	// reads and writes are paths of terms.
	reads, writes [][]string
	// apiChecks are the arguments of .Capabilities.APIVersions.Has.
	apiChecks []string
}

func (f *facts) has(t trait) bool { return f.traits&t != 0 }

func (f *facts) add(other *facts) {
	f.traits |= other.traits
	f.literals = append(f.literals, other.literals...)
	f.reads = append(f.reads, other.reads...)
	f.writes = append(f.writes, other.writes...)
	f.apiChecks = append(f.apiChecks, other.apiChecks...)
}

// affects tells whether f changes a value that other reads.
func (f *facts) affects(other *facts) bool {
	for _, written := range f.writes {
		for _, read := range other.reads {
			if n := min(len(written), len(read)); slices.Equal(written[:n], read[:n]) {
				return true
			}
		}
	}
	return false
}

func (f *facts) readList(list *parse.ListNode, s scope) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		switch n := node.(type) {
		case *parse.TextNode:
			if !f.has(mentionsCRD) && bytes.Contains(n.Text, []byte(manifest.CRDKind)) {
				f.traits |= mentionsCRD
			}
		case *parse.ActionNode:
			f.read(n.Pipe, s, len(n.Pipe.Decl) == 0)
			s = s.declare(n.Pipe)
		case *parse.TemplateNode:
			f.literals = append(f.literals, n.Name)
			f.read(n.Pipe, s, false)
		default:
			if branch := render.Branch(node); branch != nil {
				f.readBranch(branch, s)
			}
		}
	}
}

func (f *facts) readBranch(branch *parse.BranchNode, s scope) {
	isRange, variables := branch.NodeType == parse.NodeRange, branch.Pipe.Decl
	if isRange && s.eval(branch.Pipe).fromFiles && (len(variables) < 2 || variables[1].Ident[0] != "$_") {
		f.traits |= readsFiles
	}
	f.read(branch.Pipe, s, isRange)
	f.readList(branch.List, s.enter(branch))
	f.readList(branch.ElseList, s.declare(branch.Pipe))
}

// read notes what an expression does. whole says that all of its value is used.
func (f *facts) read(node parse.Node, s scope, whole bool) {
	switch n := node.(type) {
	case *parse.StringNode:
		f.literals = append(f.literals, n.Text)
		if strings.Contains(n.Text, manifest.CRDKind) {
			f.traits |= mentionsCRD
		}
		return
	case *parse.PipeNode:
		if n == nil {
			return
		}
		f.readCall(lastCall(n), s, whole)
	case *parse.ChainNode:
		f.read(n.Node, s, false)
	}
	if slices.Contains(fieldNames(node), "Subcharts") {
		f.traits |= usesSubcharts
	}
	t := s.eval(node)
	if t.fromFiles {
		f.traits |= usesFiles
		if slices.Contains([]string{"Get", "GetBytes", "Lines", "AsConfig", "AsSecrets"}, lastName(node)) {
			f.traits |= readsFiles
		}
	}
	if len(t.path) > 0 {
		f.reads = append(f.reads, t.path)
	} else if t.inValues && whole {
		f.traits |= usesAllValues
	}
}

func (f *facts) readCall(c call, s scope, whole bool) {
	switch c.function {
	case "":
		if checks, ok := stringArgs(c.args[1:]); ok && lastName(c.args[0]) == "Has" {
			f.apiChecks = append(f.apiChecks, checks...)
		}
	case "set", "unset", "merge", "mustMerge", "mergeOverwrite", "mustMergeOverwrite":
		f.readWrite(c, s)
		whole = strings.Contains(c.function, "erge")
	case "index", "get", "dig", "hasKey", "and", "or", "not":
		whole = false
	case "default", "required":
	case "include":
		_, _, constant := c.included()
		if whole = true; !constant {
			f.traits |= computesNames
		}
	case "tpl":
		f.traits |= usesTpl
	default:
		if whole = true; render.IsRandom(c.function) {
			f.traits |= usesRandom
		}
	}
	for _, arg := range c.args {
		f.read(arg, s, whole)
	}
}

// readWrite notes a call that changes its first argument.
func (f *facts) readWrite(c call, s scope) {
	if len(c.args) < 2 {
		return
	}
	target := s.eval(c.args[0])
	if key, ok := stringArgs(c.args[1:2]); ok {
		target = target.field(key...)
	}
	if target.top {
		f.writes = append(f.writes, []string{contextKey})
	} else if target.inValues || target.path != nil {
		f.writes = append(f.writes, target.path)
	}
}

func fieldNames(node parse.Node) []string {
	switch n := node.(type) {
	case *parse.FieldNode:
		return n.Ident
	case *parse.VariableNode:
		return n.Ident
	case *parse.ChainNode:
		return n.Field
	}
	return nil
}

func lastName(node parse.Node) string {
	if names := fieldNames(node); len(names) > 0 {
		return names[len(names)-1]
	}
	return ""
}
