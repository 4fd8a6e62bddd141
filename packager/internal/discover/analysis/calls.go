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
	if c.changesDict() {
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
