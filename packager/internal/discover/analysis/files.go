package analysis

import (
	"slices"
	"strings"
	"text/template/parse"
)

// readMethod notes the arguments of a method of .Capabilities or .Files.
func (f *facts) readMethod(c call, s scope) {
	args, areConstant := stringArgs(c.args[1:])
	method := lastName(c.args[0])
	if method == "Has" && areConstant {
		f.apiChecks = append(f.apiChecks, args...)
	} else if method == "Has" {
		f.traits |= seesCluster
	}
	route := s.eval(c.args[0]).route
	if len(route) < 2 || route[len(route)-2] != "Files" {
		return
	}
	if !areConstant && mayBeInFolder(c.args[1], s) {
		f.traits |= MayReadAnyFile
	}
	if method == "AsConfig" || method == "AsSecrets" {
		args = []string{allFiles}
	}
	for _, pattern := range args {
		f.readFiles(route[:len(route)-1], pattern)
	}
}

// allFiles is the pattern that matches every file.
const allFiles = "**"

// readFiles notes that the tree takes the files of a pattern from the .Files at a route.
func (f *facts) readFiles(route []string, pattern string) {
	f.prints = addRoute(f.prints, slices.Concat(route, []string{pattern}))
	if pattern == allFiles {
		f.traits |= MayReadAnyFile
	}
}

// mayBeInFolder tells whether a value can make a computed path lead into crds/.
func mayBeInFolder(path parse.Node, s scope) bool {
	if value := s.eval(path); value.fromFiles {
		return false // It is the name of a file that some pattern has found.
	}
	switch node := path.(type) {
	case *parse.StringNode:
		start, _, _ := strings.Cut(node.Text, "%")
		const folder = "crds/"
		shared := min(len(start), len(folder))
		return start[:shared] == folder[:shared]
	case *parse.VariableNode:
		if bound := s.lookup(node.Ident[0]); len(node.Ident) == 1 && bound.definition != nil {
			return mayBeInFolder(bound.definition, bound.outer)
		}
	case *parse.PipeNode:
		c := lastCall(node)
		startsWithArgument := c.function == "" || c.function == "print" || c.function == "printf"
		if startsWithArgument && len(c.args) > 0 {
			return mayBeInFolder(c.args[0], s)
		}
	}
	return true
}

// filtersByKey tells whether all of a loop's body stands under a condition on its key.
func filtersByKey(loop *parse.BranchNode) bool {
	if loop.NodeType != parse.NodeRange || len(loop.Pipe.Decl) != 2 {
		return false
	}
	actions := slices.DeleteFunc(slices.Clone(loop.List.Nodes), func(node parse.Node) bool {
		return node.Type() == parse.NodeText
	})
	if len(actions) != 1 {
		return false
	}
	filter, isIf := actions[0].(*parse.IfNode)
	return isIf && strings.Contains(filter.Pipe.String(), loop.Pipe.Decl[0].Ident[0])
}
