package analysis

import (
	"bytes"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"text/template/parse"
	"weak"

	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Trait is something that a template may do.
type Trait uint

const (
	// MentionsCRD means that its text, or a file that it may read, has the kind of a CRD.
	MentionsCRD Trait = 1 << iota
	// MentionsJob means that its text has a line which makes a Job, a CronJob or a Pod.
	MentionsJob
	// UsesFiles means that it touches .Files.
	UsesFiles
	// ReadsFiles means that it takes the content of files, and not only their names.
	ReadsFiles
	// UsesRandom means that it calls a function whose result differs from render to render.
	UsesRandom
	// UsesSubcharts means that it looks into .Subcharts.
	UsesSubcharts
	// UsesAllValues means that it prints or walks .Values as a whole.
	UsesAllValues
	// usesTpl means that it runs text as a template.
	usesTpl
	// computesNames means that it includes a template whose name is not a constant.
	computesNames
)

// facts is what the text of one parse tree shows that it may do.
type facts struct {
	traits Trait
	// literals are its string constants, among them the names that it includes.
	literals []string
	// reads and writes are the paths of the terms that it reads and changes.
	reads, writes [][]string
	// apiChecks are the arguments of .Capabilities.APIVersions.Has.
	apiChecks []string
}

func (f *facts) has(trait Trait) bool { return f.traits&trait != 0 }

// knownFacts maps a weak pointer to the root of a tree to its *facts. Templates of the same text
// share their root, across charts too, and an entry lasts just as long as that does.
var knownFacts sync.Map

func factsOf(tree *parse.Tree) *facts {
	key := weak.Make(tree.Root)
	if known, ok := knownFacts.Load(key); ok {
		return known.(*facts)
	}
	f := &facts{}
	f.readList(tree.Root, newScope(term{isContext: true}))
	slices.Sort(f.literals)
	f.literals = slices.Compact(f.literals)
	knownFacts.Store(key, f)
	runtime.AddCleanup(tree.Root, knownFacts.Delete, any(key))
	return f
}

func (f *facts) readList(list *parse.ListNode, s scope) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		switch node := node.(type) {
		case *parse.TextNode:
			f.readText(node.Text)
		case *parse.ActionNode:
			isPrinted := len(node.Pipe.Decl) == 0
			f.read(node.Pipe, s, isPrinted)
			s = s.declare(node.Pipe)
		case *parse.TemplateNode:
			f.literals = append(f.literals, node.Name)
			f.read(node.Pipe, s, false)
		default:
			if branch := render.Branch(node); branch != nil {
				f.readBranch(branch, s)
			}
		}
	}
}

var jobKind = regexp.MustCompile(`\nkind: *["']?(Job|CronJob|Pod)\b`)

func (f *facts) readText(text []byte) {
	if !f.has(MentionsCRD) && bytes.Contains(text, []byte(manifest.CRDKind)) {
		f.traits |= MentionsCRD
	}
	if jobKind.Match(text) || bytes.HasPrefix(text, []byte("kind: Job")) {
		f.traits |= MentionsJob
	}
}

func (f *facts) readBranch(branch *parse.BranchNode, s scope) {
	isRange := branch.NodeType == parse.NodeRange
	variables := branch.Pipe.Decl
	// A loop such as "range $path, $_ := .Files.Glob ..." takes the names alone.
	dropsItems := len(variables) == 2 && variables[1].Ident[0] == "$_"
	if isRange && !dropsItems && s.eval(branch.Pipe).fromFiles {
		f.traits |= ReadsFiles
	}
	f.read(branch.Pipe, s, isRange)
	f.readList(branch.List, s.enter(branch))
	f.readList(branch.ElseList, s.declare(branch.Pipe))
}

// contentMethods are the methods of .Files that give the content of files.
var contentMethods = []string{"Get", "GetBytes", "Lines", "AsConfig", "AsSecrets"}

// read notes what an expression does. The flag whole says that all of its value is used, as when
// it is printed, and not just a key of it or its truth.
func (f *facts) read(node parse.Node, s scope, whole bool) {
	switch node := node.(type) {
	case *parse.StringNode:
		f.literals = append(f.literals, node.Text)
		if strings.Contains(node.Text, manifest.CRDKind) {
			f.traits |= MentionsCRD
		}
		return
	case *parse.PipeNode:
		if node == nil {
			return
		}
		f.readCall(lastCall(node), s, whole)
	case *parse.ChainNode:
		f.read(node.Node, s, false)
	}
	if slices.Contains(fieldNames(node), "Subcharts") {
		f.traits |= UsesSubcharts
	}
	value := s.eval(node)
	if value.fromFiles {
		f.traits |= UsesFiles
		if slices.Contains(contentMethods, lastName(node)) {
			f.traits |= ReadsFiles
		}
	}
	if len(value.path) > 0 {
		f.reads = append(f.reads, value.path)
	} else if value.inValues && whole {
		f.traits |= UsesAllValues
	}
}

func (f *facts) readCall(c call, s scope, whole bool) {
	switch c.function {
	case "":
		if checks, ok := stringArgs(c.args[1:]); ok && lastName(c.args[0]) == "Has" {
			f.apiChecks = append(f.apiChecks, checks...)
		}
	case "set", "unset":
		f.readWrite(c, s)
		whole = false
	case "merge", "mustMerge", "mergeOverwrite", "mustMergeOverwrite":
		f.readWrite(c, s)
		whole = true
	case "index", "get", "dig", "hasKey", "and", "or", "not":
		whole = false
	case "default", "required":
		// These pass their argument on, so it is used as their result is.
	case "include":
		whole = true
		if _, _, isConstant := c.included(); !isConstant {
			f.traits |= computesNames
		}
	case "tpl":
		f.traits |= usesTpl
	default:
		whole = true
		if render.IsRandom(c.function) {
			f.traits |= UsesRandom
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
	if target.isContext {
		f.writes = append(f.writes, []string{contextKey})
	} else if target.inValues || target.path != nil {
		f.writes = append(f.writes, target.path)
	}
}

func fieldNames(node parse.Node) []string {
	switch node := node.(type) {
	case *parse.FieldNode:
		return node.Ident
	case *parse.VariableNode:
		return node.Ident
	case *parse.ChainNode:
		return node.Field
	}
	return nil
}

func lastName(node parse.Node) string {
	names := fieldNames(node)
	if len(names) == 0 {
		return ""
	}
	return names[len(names)-1]
}
