package analysis

import (
	"slices"
	"text/template/parse"
)

// term is what can be known of an expression without running it.
type term struct {
	// isContext is set for the chart's whole context, the dot that a template starts with.
	isContext bool
	// inValues is set for .Values and for anything below it.
	inValues bool
	// path leads down from .Values, or else to a key that a template added to the context.
	path []string
	// fromFiles is set for anything that is made from .Files.
	fromFiles bool
	// route leads from the template's dot to anything outside .Values, where hasRoute is set.
	route    []string
	hasRoute bool
}

// wholeContext is the dot that a template starts with.
var wholeContext = term{isContext: true, hasRoute: true}

// routed returns t with the route of another term, and then more steps.
func (t term) routed(from term, steps ...string) term {
	t.hasRoute = from.hasRoute && !t.inValues
	t.route = nil
	if t.hasRoute {
		t.route = slices.Concat(from.route, steps)
	}
	return t
}

// lastStep returns the end of the route, or "".
func (t term) lastStep() string {
	if len(t.route) == 0 {
		return ""
	}
	return t.route[len(t.route)-1]
}

// isSettable tells whether the term is a value that a setting can change.
func (t term) isSettable() bool { return t.inValues && len(t.path) > 0 }

// contextKey starts the path of a key that a template added to the context.
const contextKey = "$"

var builtInObjects = []string{"Chart", "Release", "Capabilities", "Template", "Subcharts", "Files"}

// field follows names. A helper may get the context under any name, so Values
// and Files are recognised wherever they stand.
func (t term) field(names ...string) term {
	start := t
	for _, name := range names {
		switch {
		case t.inValues || t.path != nil:
			t.path = slices.Concat(t.path, []string{name})
		case name == "Values":
			t = term{inValues: true}
		case t.isContext && !slices.Contains(builtInObjects, name):
			t = term{path: []string{contextKey, name}}
		default:
			t = term{fromFiles: t.fromFiles || name == "Files"}
		}
		if !t.inValues && t.path != nil && (name == "Values" || name == "Files") {
			t = term{}.field(name)
		}
	}
	return t.routed(start, names...)
}

// scope is the dot and the variables at one place in a template.
type scope struct {
	dot       term
	variables *variable
	// frame is set in a sketch.
	frame *frame
}

// frame is one call of a tree.
type frame struct {
	tree *parse.Tree
	// argument is what the caller gave as the dot. It is nil for a script's own body.
	argument parse.Node
	caller   scope
}

// variable is a link in the list of the variables in scope, which starts with the innermost.
type variable struct {
	name  string
	value term
	// definition is what was assigned, and outer the scope in which that was.
	definition *parse.PipeNode
	outer      scope
}

func newScope(dot term) scope {
	return scope{dot: dot, variables: &variable{name: "$", value: dot}}
}

func (s scope) lookup(name string) *variable {
	for v := s.variables; v != nil; v = v.outer.variables {
		if v.name == name {
			return v
		}
	}
	return &variable{}
}

// declare returns the scope that follows a pipeline.
func (s scope) declare(pipe *parse.PipeNode) scope {
	if len(pipe.Decl) == 0 {
		return s
	}
	return s.bind(pipe.Decl, s.eval(pipe), pipe)
}

func (s scope) bind(names []*parse.VariableNode, value term, definition *parse.PipeNode) scope {
	for _, name := range names {
		s.variables = &variable{name: name.Ident[0], value: value, definition: definition, outer: s}
	}
	return s
}

// enter returns the scope inside an if, a with or a range.
func (s scope) enter(branch *parse.BranchNode) scope {
	inner := s.declare(branch.Pipe)
	if branch.NodeType == parse.NodeWith {
		inner.dot = s.eval(branch.Pipe)
	}
	if branch.NodeType == parse.NodeRange {
		items := s.eval(branch.Pipe)
		key := term{fromFiles: items.fromFiles}
		item := key.routed(items, AnyItem)
		// The item goes to the last variable, and the key to any before it.
		variables := branch.Pipe.Decl
		last := max(len(variables)-1, 0)
		inner = s.bind(variables[:last], key, nil).bind(variables[last:], item, nil)
		inner.dot = item
	}
	return inner
}

// eval returns what can be known of an expression in this scope.
func (s scope) eval(node parse.Node) term {
	switch n := node.(type) {
	case *parse.DotNode:
		return s.dot
	case *parse.FieldNode:
		return s.dot.field(n.Ident...)
	case *parse.VariableNode:
		return s.lookup(n.Ident[0]).value.field(n.Ident[1:]...)
	case *parse.ChainNode:
		return s.eval(n.Node).field(n.Field...)
	case *parse.PipeNode:
		if n != nil {
			return s.evalCall(lastCall(n))
		}
	}
	return term{}
}

func (s scope) evalCall(c call) term {
	if len(c.args) == 0 {
		return term{}
	}
	first, last := c.args[0], c.args[len(c.args)-1]
	switch c.function {
	case "":
		if len(c.args) > 1 {
			return s.eval(first).routed(term{}) // It is the result of a method.
		}
		return s.eval(first)
	case "default", "required", "toString":
		return s.eval(last)
	case "index", "get":
		if keys, ok := stringArgs(c.args[1:]); ok {
			return s.eval(first).field(keys...)
		}
	case "dig":
		// The keys come first, then a default, then the dict.
		if keys, ok := stringArgs(c.args[:max(len(c.args)-2, 0)]); ok {
			return s.eval(last).field(keys...)
		}
	}
	isFromFiles := func(arg parse.Node) bool { return s.eval(arg).fromFiles }
	result := term{fromFiles: slices.ContainsFunc(c.args, isFromFiles)}
	return s.routeThrough(c, result)
}

// call is a function and its arguments. Without a function, args[0] is the
// operand or the method.
type call struct {
	function string
	args     []parse.Node
}

// lastCall reads "a | f b" as "f b (a)".
func lastCall(pipe *parse.PipeNode) call {
	last := len(pipe.Cmds) - 1
	c := call{args: pipe.Cmds[last].Args}
	if identifier, ok := c.args[0].(*parse.IdentifierNode); ok {
		c = call{identifier.Ident, c.args[1:]}
	}
	if last > 0 {
		c.args = append(slices.Clip(c.args), &parse.PipeNode{NodeType: parse.NodePipe, Cmds: pipe.Cmds[:last]})
	}
	return c
}

// included returns the name and the dot of an include of a fixed name.
func (c call) included() (name string, dot parse.Node, ok bool) {
	if c.function != "include" || len(c.args) != 2 {
		return "", nil, false
	}
	names, ok := stringArgs(c.args[:1])
	if !ok {
		return "", nil, false
	}
	return names[0], c.args[1], true
}

// stringArgs returns the arguments as text, if all of them are string constants.
func stringArgs(args []parse.Node) ([]string, bool) {
	texts := make([]string, len(args))
	for i, arg := range args {
		literal, ok := arg.(*parse.StringNode)
		if !ok {
			return nil, false
		}
		texts[i] = literal.Text
	}
	return texts, true
}
