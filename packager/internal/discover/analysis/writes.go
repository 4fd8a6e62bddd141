package analysis

import (
	"slices"
	"text/template/parse"
)

func (c call) merges() bool {
	return slices.Contains([]string{"merge", "mustMerge", "mergeOverwrite", "mustMergeOverwrite"}, c.function)
}

// changesDict tells whether a call changes its first argument, which it then returns.
func (c call) changesDict() bool { return c.function == "set" || c.function == "unset" || c.merges() }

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
	if c.merges() {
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

// dictMakers are the functions that return a new dict.
var dictMakers = []string{"dict", "deepCopy", "mustDeepCopy", "fromYaml", "fromJson", "omit", "pick"}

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
		if c.changesDict() && len(c.args) > 0 {
			return isNewDict(c.args[0], s)
		}
		return slices.Contains(dictMakers, c.function)
	}
	return false
}

// mayAffectLoosely is Affects for changes to a dict that the text does not identify, such as a helper's dot.
// One with an unknown key counts only in a tree that looks at the cluster, since many helpers have those.
func (s *Script) mayAffectLoosely(other *Script) bool {
	return s.Chart == other.Chart && slices.ContainsFunc(s.used, func(f *facts) bool {
		looksAtCluster := f.has(seesCluster) || len(f.apiChecks) > 0
		return looksAtCluster && f.has(changesAnything) || slices.ContainsFunc(f.looseKeys, other.readsKey)
	})
}

// readsKey tells whether a key is a step on the way to any value that the script reads.
func (s *Script) readsKey(key string) bool {
	for path := range s.Reads() {
		if slices.Contains(path, key) {
			return true
		}
	}
	return false
}
