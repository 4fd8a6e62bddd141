package render

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"text/template/parse"
	"unicode"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// ErrTemplate marks a template that does not parse or does not run.
var ErrTemplate = errors.New("broken template")

// Parsed is a template file. The nodes of its trees are shared with every file of the same content,
// and must not be modified.
type Parsed struct {
	// Body is the text outside the file's defines.
	Body *parse.Tree
	// Defines are its named templates.
	Defines map[string]*parse.Tree

	compiled *compiled
}

// sliceID identifies a file by its bytes' place in memory, which an edited chart shares with its original.
type sliceID struct {
	start *byte
	size  int
}

func idOf(data []byte) sliceID {
	if len(data) == 0 {
		return sliceID{}
	}
	return sliceID{&data[0], len(data)}
}

// Parse parses a template that may use the functions of either Helm. Errors name path.
func (e *Engine) Parse(path string, source []byte) (*Parsed, error) {
	if known, ok := e.parsed.Load(idOf(source)); ok {
		return known.(*Parsed), nil
	}
	c, err := compileOnce(path, chartfile.Text(source))
	if err != nil {
		return nil, err
	}
	// Each file gets trees of its own, so that a caller can tell by a tree which file it is from.
	parsed := &Parsed{Body: new(*c.body.written), Defines: map[string]*parse.Tree{}, compiled: c}
	for name, p := range c.defines {
		parsed.Defines[name] = new(*p.written)
	}
	known, _ := e.parsed.LoadOrStore(idOf(source), parsed)
	return known.(*Parsed), nil
}

// compiled is the text of a template file, or of a call of tpl, ready to run.
type compiled struct {
	// label stands for the file's path in errors, since files of the same content share one compiled.
	label   string
	body    *program
	defines map[string]*program
	// helm4Function is a function that the text calls and Helm 3 lacks, if there is one.
	helm4Function string
}

// program is one named template.
type program struct {
	// written is the tree as it was parsed, and runnable is the tree that runs.
	written, runnable *parse.Tree
	reads             *reads
	// hasEffects is set once a call has left no memo. It saves trying again with a dot that is costly to digest.
	hasEffects atomic.Bool
}

// compiledTexts holds templates by their content. The versions of a chart, and a chart and its
// split, share nearly all of them.
var compiledTexts = cache.New[cache.Key, *compiled](24 << 20)

const labelPrefix = "crdsplit-text-"

var lastLabel atomic.Int64

// compileOnce parses a text, unless compiledTexts has it. Errors name path.
func compileOnce(path, text string) (*compiled, error) {
	key := cache.KeyOfString(text)
	if known, ok := compiledTexts.Get(key); ok {
		return known, nil
	}
	if len(text) < cache.LongText {
		text = strings.Clone(text) // It may be a part of a long one, which the cache must not keep alive.
	}
	c, err := compile(path, text)
	if err == nil {
		const bytesPerAction = 600
		compiledTexts.Put(key, c, 2*len(text)+bytesPerAction*strings.Count(text, "{{"))
	}
	return c, err
}

func compile(path, text string) (*compiled, error) {
	label := labelPrefix + strconv.FormatInt(lastLabel.Add(1), 10)
	trees, err := parse.Parse(label, text, "", "", functionNames())
	if err != nil {
		reason := strings.ReplaceAll(strings.TrimPrefix(err.Error(), "template: "), label, path)
		return nil, fmt.Errorf("%w: %s; correct that line", ErrTemplate, reason)
	}
	c := &compiled{label: label, defines: map[string]*program{}}
	for name, tree := range trees {
		found, functions := analyze(tree)
		p := &program{written: tree, runnable: new(*tree), reads: found}
		p.runnable.Root = makeRunnable(tree.Root)
		if name == label {
			c.body = p
		} else {
			c.defines[name] = p
		}
		for _, function := range helm4Functions {
			if slices.Contains(functions, function) {
				c.helm4Function = max(c.helm4Function, function)
			}
		}
	}
	return c, nil
}

func (c *compiled) checkFunctions(helm Helm) error {
	if helm == Helm3 && c.helm4Function != "" {
		return fmt.Errorf("%s has no function %q", helm, c.helm4Function)
	}
	return nil
}

// define adds the named templates to programs. As in Go, an empty one does not replace an earlier one.
func (c *compiled) define(programs map[string]*program) {
	for name, p := range c.defines {
		if programs[name] == nil || !parse.IsEmptyTree(p.written.Root) {
			programs[name] = p
		}
	}
}

// Charts cannot call these functions. One runs in place of each template action, and the other prints
// a value, without a copy if that is a long string.
const (
	templateFunction = "crdsplitTemplate"
	printFunction    = "crdsplitPrint"
)

// makeRunnable returns a list in which the run sees each call of a template, each turn of a loop, and
// most long strings that are printed. It shares all other nodes.
func makeRunnable(list *parse.ListNode) *parse.ListNode {
	if list == nil {
		return nil
	}
	runnable := new(*list)
	runnable.Nodes = make([]parse.Node, len(list.Nodes))
	for i, node := range list.Nodes {
		switch n := node.(type) {
		case *parse.TemplateNode:
			node = callOf(n)
		case *parse.TextNode:
			if len(n.Text) >= cache.LongText {
				text := &parse.StringNode{NodeType: parse.NodeString, Pos: n.Pos, Text: chartfile.Text(n.Text)}
				node = actionOf(printFunction, n.Pos, text)
			}
		case *parse.ActionNode:
			if isBareValue(n.Pipe) {
				node = actionOf(printFunction, n.Pos, n.Pipe)
			}
		case *parse.IfNode:
			node = &parse.IfNode{BranchNode: runnableBranch(n.BranchNode)}
		case *parse.WithNode:
			node = &parse.WithNode{BranchNode: runnableBranch(n.BranchNode)}
		case *parse.RangeNode:
			loop := runnableBranch(n.BranchNode)
			// Empty text gives the writer a turn, so it can stop a loop that prints nothing.
			loop.List.Nodes = slices.Insert(loop.List.Nodes, 0, parse.Node(&parse.TextNode{}))
			node = &parse.RangeNode{BranchNode: loop}
		}
		runnable.Nodes[i] = node
	}
	return runnable
}

func runnableBranch(branch parse.BranchNode) parse.BranchNode {
	branch.List = makeRunnable(branch.List)
	branch.ElseList = makeRunnable(branch.ElseList)
	return branch
}

func callOf(n *parse.TemplateNode) *parse.ActionNode {
	var dot parse.Node = &parse.NilNode{NodeType: parse.NodeNil, Pos: n.Pos}
	if n.Pipe != nil {
		dot = n.Pipe
	}
	name := &parse.StringNode{NodeType: parse.NodeString, Pos: n.Pos, Quoted: strconv.Quote(n.Name), Text: n.Name}
	return actionOf(templateFunction, n.Pos, name, dot)
}

// actionOf returns an action that calls a function.
func actionOf(function string, at parse.Pos, args ...parse.Node) *parse.ActionNode {
	args = slices.Insert(args, 0, parse.Node(parse.NewIdentifier(function).SetPos(at)))
	command := &parse.CommandNode{NodeType: parse.NodeCommand, Pos: at, Args: args}
	pipe := &parse.PipeNode{NodeType: parse.NodePipe, Pos: at, Cmds: []*parse.CommandNode{command}}
	return &parse.ActionNode{NodeType: parse.NodeAction, Pos: at, Pipe: pipe}
}

// isBareValue tells whether an action prints a field or a variable as it is. Helm's own fields,
// which start with a capital, are seldom long.
func isBareValue(pipe *parse.PipeNode) bool {
	if len(pipe.Decl) > 0 || len(pipe.Cmds) > 1 || len(pipe.Cmds[0].Args) > 1 {
		return false
	}
	switch n := pipe.Cmds[0].Args[0].(type) {
	case *parse.FieldNode:
		return unicode.IsLower(rune(n.Ident[0][0]))
	case *parse.VariableNode:
		return len(n.Ident) == 1
	}
	return false
}

// Branch returns the common part of an if, a with or a range, or else nil.
func Branch(node parse.Node) *parse.BranchNode {
	switch n := node.(type) {
	case *parse.IfNode:
		return &n.BranchNode
	case *parse.WithNode:
		return &n.BranchNode
	case *parse.RangeNode:
		return &n.BranchNode
	}
	return nil
}
