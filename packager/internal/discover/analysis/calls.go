package analysis

import (
	"slices"
	"strings"
	"text/template/parse"

	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// printers are the functions that turn all of an argument into text.
var printers = strings.Fields(`print printf println toString toStrings quote squote cat toYaml mustToYaml toYamlPretty
	toJson mustToJson toPrettyJson mustToPrettyJson toRawJson mustToRawJson toToml mustToToml`)

// readCall notes what a call does, and passes on to its arguments how they are used.
func (f *facts) readCall(c call, s scope, u use) {
	args := c.args
	if slices.Contains(dictChangers, c.function) {
		f.readWrite(c, s)
	}
	switch c.function {
	case "":
		f.readMethod(c, s)
	case "set", "unset":
		u = usePart
	case "merge", "mustMerge", "mergeOverwrite", "mustMergeOverwrite", "dict", "list", "tuple", "coalesce", "ternary":
		u = max(u, useWhole)
	case "index", "get", "dig", "hasKey":
		args = withoutBareValues(c, s)
		u = usePart
	case "and", "or", "not":
		u = usePart
	case "default":
		// It passes its argument on, so that is used as its result is.
	case "required", "fail":
		if len(args) > 0 {
			f.readUnprinted(args[0], s) // The render fails either way, whatever the message says.
			args = args[1:]
		}
	case "fromYaml", "fromJson":
		for _, arg := range args {
			f.readUnprinted(arg, s) // The text is only a step on the way to a copy.
		}
		return
	case "include":
		u = useWhole
		if name, dot, isConstant := c.included(); isConstant {
			f.readHandover(name, dot, s)
		} else {
			f.traits |= computesNames
		}
	case "tpl":
		f.traits |= usesTpl
		u = min(u, useWhole)
	case "lookup":
		f.traits |= seesCluster
		u = useWhole
	case "len":
		for _, arg := range args {
			if files := s.eval(arg); files.lastStep() == "Files" {
				f.readFiles(files.route, allFiles)
			}
		}
		u = useWhole
	default:
		u = useWhole
		if slices.Contains(printers, c.function) {
			u = usePrint
		}
		if render.IsRandom(c.function) {
			f.traits |= UsesRandom
		}
	}
	for _, arg := range args {
		f.read(arg, s, u)
	}
}

// withoutBareValues returns the arguments of a call that picks a key, less .Values where that is the table.
func withoutBareValues(c call, s scope) []parse.Node {
	return slices.DeleteFunc(slices.Clone(c.args), func(arg parse.Node) bool {
		value := s.eval(arg)
		_, isCall := arg.(*parse.PipeNode)
		return len(c.args) > 1 && !isCall && value.inValues && len(value.path) == 0
	})
}

// readWrite notes a call that changes its first argument.
func (f *facts) readWrite(c call, s scope) {
	if len(c.args) < 2 {
		return
	}
	target := s.eval(c.args[0])
	if isNewDict(c.args[0], s) {
		f.traits |= changesOwn
	} else if !target.inValues {
		f.readLooseWrite(c)
	}
	if key, ok := stringArgs(c.args[1:2]); ok {
		target = target.field(key...)
	}
	if target.isContext {
		f.writes = append(f.writes, []string{contextKey})
	} else if target.inValues || target.path != nil {
		f.writes = append(f.writes, target.path)
	}
}

// readLooseWrite notes the keys of a change to a dict that the text does not identify.
func (f *facts) readLooseWrite(c call) {
	keys, areConstant := stringArgs(c.args[1:2])
	if c.function != "set" && c.function != "unset" {
		keys, areConstant = keysOfDict(c.args[1])
		areConstant = areConstant && len(c.args) == 2
	}
	f.looseKeys = append(f.looseKeys, keys...)
	if !areConstant {
		f.traits |= changesAnything
	}
}

// keysOfDict returns the keys in a call of dict, if all of them are constants.
func keysOfDict(node parse.Node) (keys []string, ok bool) {
	pipe, isPipe := node.(*parse.PipeNode)
	if !isPipe {
		return nil, false
	}
	c := lastCall(pipe)
	for key := range membersOf(c) {
		keys = append(keys, key)
	}
	return keys, c.function == "dict" && 2*len(keys) == len(c.args)
}

var (
	// dictMakers are the functions that return a new dict.
	dictMakers = []string{"dict", "deepCopy", "mustDeepCopy", "fromYaml", "fromJson", "omit", "pick"}
	// dictChangers are those that change their first argument, and return it.
	dictChangers = []string{"set", "unset", "merge", "mustMerge", "mergeOverwrite", "mustMergeOverwrite"}
)

// isNewDict tells whether an expression is a dict that the tree itself has made.
func isNewDict(node parse.Node, s scope) bool {
	switch node := node.(type) {
	case *parse.IdentifierNode:
		return node.Ident == "dict"
	case *parse.VariableNode:
		bound := s.lookup(node.Ident[0])
		return len(node.Ident) == 1 && bound.definition != nil && isNewDict(bound.definition, bound.outer)
	case *parse.PipeNode:
		c := lastCall(node)
		if slices.Contains(dictChangers, c.function) && len(c.args) > 0 {
			return isNewDict(c.args[0], s)
		}
		return slices.Contains(dictMakers, c.function)
	}
	return false
}
