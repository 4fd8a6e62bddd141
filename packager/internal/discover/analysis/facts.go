package analysis

import (
	"bytes"
	"cmp"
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
	// MayReadAnyFile means that it walks .Files as a whole, or that a value can name any of them.
	MayReadAnyFile
	// seesCluster means that it calls lookup, asks for an API version that is not a constant, or
	// tells an upgrade from an install.
	seesCluster
	// changesOwn means that it changes a dict that it made, and changesAnything that neither the dict
	// nor the key of a change is known.
	changesOwn
	changesAnything
	// jumps means that it has a break or a continue.
	jumps
	// holdsValues means that it has all of .Values in hand, for more than to take one key of it.
	holdsValues
	// listsSubcharts and listsDependencies mean that it has .Subcharts or .Chart.Dependencies in hand.
	listsSubcharts
	listsDependencies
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
	// looseKeys are the keys that it changes in a dict which could be any, even a part of the values.
	looseKeys []string
	// reassigned are the names of the variables that it gives a second value.
	reassigned []string
	// apiChecks are the arguments of .Capabilities.APIVersions.Has.
	apiChecks []string
	// prints are the routes from its dot to what it prints, and handovers what it passes to helpers.
	prints    [][]string
	handovers []handover
}

// use says how much of a value an expression takes.
type use int

const (
	// usePart takes a key of it, or its truth.
	usePart use = iota
	// useWhole may take all of it.
	useWhole
	// usePrint turns all of it into text.
	usePrint
)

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
	f.readList(tree.Root, newScope(wholeContext))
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
			if len(node.Pipe.Decl) == 0 {
				f.read(node.Pipe, s, usePrint)
			} else {
				f.read(node.Pipe, s, usePart)
			}
			s = s.declare(node.Pipe)
		case *parse.BreakNode, *parse.ContinueNode:
			f.traits |= jumps
		case *parse.TemplateNode:
			f.literals = append(f.literals, node.Name)
			f.read(node.Pipe, s, usePart)
			f.readHandover(node.Name, node.Pipe, s)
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
	printed := f.prints
	if branch.NodeType == parse.NodeRange {
		f.readLoop(branch.Pipe, s)
	} else {
		f.read(branch.Pipe, s, usePart)
	}
	if filtersByKey(branch) {
		f.prints = printed // Its condition, and not the pattern, says which files it takes.
	}
	ifTrue, ifFalse := testedForType(branch, s)
	f.readListBut(ifTrue, branch.List, s.enter(branch))
	f.readListBut(ifFalse, branch.ElseList, s.declare(branch.Pipe))
}

func (f *facts) readLoop(pipe *parse.PipeNode, s scope) {
	items := s.eval(pipe)
	// A loop such as "range $path, $_ := .Files.Glob ..." takes the names alone.
	dropsItems := len(pipe.Decl) == 2 && pipe.Decl[1].Ident[0] == "$_"
	if items.fromFiles && !dropsItems {
		f.traits |= ReadsFiles
	}
	if items.lastStep() == "Files" {
		f.readFiles(items.route, allFiles)
	}
	f.read(pipe, s, useWhole)
}

// contentMethods are the methods of .Files that give the content of files.
var contentMethods = []string{"Get", "GetBytes", "Lines", "AsConfig", "AsSecrets"}

// read notes what an expression does.
func (f *facts) read(node parse.Node, s scope, u use) {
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
		f.readCall(lastCall(node), s, u)
		if node.IsAssign {
			for _, variable := range node.Decl {
				f.reassigned = append(f.reassigned, variable.Ident[0])
			}
		}
	case *parse.ChainNode:
		f.read(node.Node, s, usePart)
	}
	if slices.Contains(fieldNames(node), "Subcharts") {
		f.traits |= UsesSubcharts
	}
	value := s.eval(node)
	f.readField(cmp.Or(lastName(node), value.lastStep()), value)
	if value.fromFiles {
		f.traits |= UsesFiles
		if slices.Contains(contentMethods, lastName(node)) {
			f.traits |= ReadsFiles
		}
	}
	isPrinted := u == usePrint && value.hasRoute && !f.isReplaced(node, s)
	if isPrinted && (!value.fromFiles || value.lastStep() == "Files") {
		f.prints = addRoute(f.prints, value.route)
	}
	if len(value.path) > 0 {
		f.reads = append(f.reads, value.path)
	} else if value.inValues && u != usePart {
		f.traits |= UsesAllValues
	}
}

// isReplaced tells whether a node is a bare variable that a branch or a loop has given another value
// since it was declared. A helper walks down a path in that way, starting from the context.
func (f *facts) isReplaced(node parse.Node, s scope) bool {
	switch node := node.(type) {
	case *parse.PipeNode:
		c := lastCall(node)
		return c.function == "" && f.isReplaced(c.args[0], s)
	case *parse.VariableNode:
		definition := s.lookup(node.Ident[0]).definition
		isAsDeclared := definition != nil && !definition.IsAssign
		return len(node.Ident) == 1 && isAsDeclared && slices.Contains(f.reassigned, node.Ident[0])
	}
	return false
}

// valuesMethods are the methods of .Values that can give all of them.
var valuesMethods = []string{"AsMap", "YAML", "Table", "PathValue", "Encode"}

// readField notes a value that is of interest for its name alone.
func (f *facts) readField(name string, value term) {
	if value.inValues {
		if len(value.path) == 0 || slices.Contains(valuesMethods, value.path[0]) {
			f.traits |= holdsValues
		}
		return
	}
	switch name {
	case "Subcharts":
		f.traits |= listsSubcharts
	case "Dependencies":
		f.traits |= listsDependencies
	}
	if slices.Contains(clusterFields, name) {
		f.traits |= seesCluster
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
