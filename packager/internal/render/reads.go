package render

import (
	"slices"
	"text/template/parse"
)

// reads says what a program could read of a value, in any of its branches. It leaves out what the
// programs that it calls read: which those are, and with which dot, only shows when it runs.
type reads struct {
	// key leads here from the value above.
	key string
	// held is set when the program has the value itself in hand, to test it or to pass it on.
	held bool
	// whole is set when the program may look at all of the value, or change it.
	whole bool
	// asked is set when the program can tell null from a missing key here. A field shows nil for both.
	asked  bool
	fields []*reads
}

func (r *reads) field(key string) *reads {
	for _, field := range r.fields {
		if field.key == key {
			return field
		}
	}
	field := &reads{key: key}
	r.fields = append(r.fields, field)
	return field
}

// origin says where in the program's dot the value of an expression may come from. It is empty for a
// constant, and for anything computed from values that are already marked as read whole.
type origin struct {
	places []*reads
	// wrapped is set when the value may be a new dict with those places in it.
	wrapped bool
}

// maxPlaces keeps a chain of alternatives from multiplying.
const maxPlaces = 8

func (o origin) readWhole() {
	for _, place := range o.places {
		place.whole = true
	}
}

// at returns the origin of a path below o.
func (o origin) at(path ...string) origin {
	if len(path) > 0 && o.wrapped {
		o.readWhole()
		return origin{}
	}
	below := origin{wrapped: o.wrapped}
	for _, place := range o.places {
		for _, key := range path {
			place = place.field(key)
		}
		place.held = true
		below.places = append(below.places, place)
	}
	return below
}

// anyOf returns the origin of a value that is one of several.
func anyOf(origins []origin) origin {
	var union origin
	for _, o := range origins {
		union.places = append(union.places, o.places...)
		union.wrapped = union.wrapped || o.wrapped
	}
	if len(union.places) > maxPlaces && !union.wrapped || len(union.places) > maxPlaces*maxPlaces {
		union.readWhole()
		return origin{}
	}
	return union
}

// analysis walks one program.
type analysis struct {
	variables []variable
	functions []string
}

type variable struct {
	name string
	origin
}

// analyze returns what a program reads of its dot, and the functions that it calls.
func analyze(tree *parse.Tree) (*reads, []string) {
	root := &reads{}
	dot := origin{places: []*reads{root}}
	a := &analysis{variables: []variable{{"$", dot}}}
	a.list(tree.Root, dot)
	return root, a.functions
}

func (a *analysis) list(list *parse.ListNode, dot origin) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		switch n := node.(type) {
		case *parse.ActionNode:
			if value := a.pipe(n.Pipe, dot); len(n.Pipe.Decl) == 0 {
				value.readWhole()
			}
		case *parse.TemplateNode:
			if n.Pipe != nil {
				a.pipe(n.Pipe, dot)
			}
		case *parse.IfNode, *parse.WithNode, *parse.RangeNode:
			a.branch(Branch(node), dot)
		}
	}
}

func (a *analysis) branch(branch *parse.BranchNode, dot origin) {
	outside := len(a.variables)
	value := a.pipe(branch.Pipe, dot)
	inside := len(a.variables)
	switch branch.NodeType {
	case parse.NodeWith:
		a.list(branch.List, value)
	case parse.NodeRange:
		value.readWhole()
		a.list(branch.List, origin{})
	default:
		a.list(branch.List, dot)
	}
	a.variables = a.variables[:inside]
	a.list(branch.ElseList, dot)
	a.variables = a.variables[:outside]
}

func (a *analysis) pipe(pipe *parse.PipeNode, dot origin) origin {
	var piped []origin
	for _, command := range pipe.Cmds {
		piped = []origin{a.command(command, dot, piped)}
	}
	value := anyOf(piped)
	if pipe.IsAssign {
		// The variable's later uses are counted against its first value only.
		value.readWhole()
		return value
	}
	for _, declared := range pipe.Decl {
		a.variables = append(a.variables, variable{declared.Ident[0], value})
	}
	return value
}

func (a *analysis) command(command *parse.CommandNode, dot origin, piped []origin) origin {
	var args []origin
	for _, arg := range command.Args[1:] {
		args = append(args, a.operand(arg, dot))
	}
	args = append(args, piped...)
	value := a.operand(command.Args[0], dot)
	if function, ok := command.Args[0].(*parse.IdentifierNode); ok {
		return resultOf(function.Ident, args, command.Args[1:])
	}
	anyOf(args).readWhole() // They are the arguments of a method.
	return value
}

func (a *analysis) operand(node parse.Node, dot origin) origin {
	switch n := node.(type) {
	case *parse.DotNode:
		return dot.at()
	case *parse.FieldNode:
		return dot.at(n.Ident...)
	case *parse.ChainNode:
		return a.operand(n.Node, dot).at(n.Field...)
	case *parse.PipeNode:
		return a.pipe(n, dot)
	case *parse.IdentifierNode:
		if !slices.Contains(a.functions, n.Ident) {
			a.functions = append(a.functions, n.Ident)
		}
	case *parse.VariableNode:
		// "and" and "or" may skip a declaration in their arguments, so an earlier one could still be in force.
		var candidates []origin
		for _, v := range a.variables {
			if v.name == n.Ident[0] {
				candidates = append(candidates, v.origin)
			}
		}
		return anyOf(candidates).at(n.Ident[1:]...)
	}
	return origin{}
}

// resultOf marks what a function reads of its arguments, and returns the origin of its result.
// Written holds the arguments as they were written, without one that was piped in.
func resultOf(function string, args []origin, written []parse.Node) origin {
	switch function {
	case "not", "empty", "kindIs", "include", "tpl":
		return origin{}
	case "merge", "mergeOverwrite", "mustMerge", "mustMergeOverwrite":
		// These note their arguments when they run. Common helpers merge the scope in a branch that is seldom taken.
		return origin{}
	case "and", "or", "default", "coalesce", "ternary", "required":
		return anyOf(args)
	case "dict":
		for i := 0; i < len(args); i += 2 {
			args[i].readWhole()
		}
		return anyOf(append(args, origin{wrapped: true}))
	case "index", "get", "hasKey":
		if keys := constantKeys(written); len(args) > 1 && len(keys) == len(args)-1 {
			return indexed(function, args[0], keys)
		}
	}
	anyOf(args).readWhole()
	return origin{}
}

// indexed follows keys one at a time, since index needs each value on the way to be a map.
func indexed(function string, table origin, keys []string) origin {
	for _, key := range keys {
		table = table.at(key)
	}
	for _, place := range table.places {
		place.asked = true
	}
	if function == "hasKey" {
		return origin{}
	}
	return table
}

// constantKeys returns the strings that follow the first argument.
func constantKeys(written []parse.Node) []string {
	var keys []string
	for i, node := range written {
		if key, ok := node.(*parse.StringNode); ok && i > 0 {
			keys = append(keys, key.Text)
		}
	}
	return keys
}
