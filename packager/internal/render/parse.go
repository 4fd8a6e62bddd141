package render

import (
	"errors"
	"fmt"
	"strings"
	"text/template/parse"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// ErrTemplate marks a template that does not parse or does not run.
var ErrTemplate = errors.New("broken template")

// Parsed is a template file. Its trees are shared, and must not be modified.
type Parsed struct {
	// Body is the text outside the file's defines.
	Body *parse.Tree
	// Defines are its named templates.
	Defines map[string]*parse.Tree
}

// sliceID identifies a file by its bytes' place in memory, which an edited
// chart shares with its original.
type sliceID struct {
	start *byte
	size  int
}

// Parse parses a template. Errors name path.
func (e *Engine) Parse(path string, source []byte) (*Parsed, error) {
	if len(source) == 0 {
		return parseTemplate(path, "")
	}
	id := sliceID{&source[0], len(source)}
	if known, ok := e.parsed.Load(id); ok {
		return known.(*Parsed), nil
	}
	parsed, err := parseTemplate(path, chartfile.Text(source))
	if err == nil {
		e.parsed.Store(id, parsed)
	}
	return parsed, err
}

// parseInline parses the text given to tpl.
func (e *Engine) parseInline(source string) (*Parsed, error) {
	if known, ok := e.inline.Load(source); ok {
		return known.(*Parsed), nil
	}
	parsed, err := parseTemplate("tpl", source)
	if err == nil {
		e.inline.Store(source, parsed)
	}
	return parsed, err
}

func parseTemplate(path, source string) (*Parsed, error) {
	trees, err := parse.Parse(path, source, "", "", functionNames())
	if err != nil {
		return nil, fmt.Errorf("%w: %s; correct that line", ErrTemplate, strings.TrimPrefix(err.Error(), "template: "))
	}
	for _, tree := range trees {
		addTick(tree.Root)
		tickLoops(tree.Root)
	}
	body := trees[path]
	delete(trees, path)
	return &Parsed{Body: body, Defines: trees}, nil
}

// addTick starts a list with empty text. That gives the writer, which enforces
// the limits, a turn even in a loop or a recursion that prints nothing.
func addTick(list *parse.ListNode) {
	list.Nodes = append([]parse.Node{&parse.TextNode{NodeType: parse.NodeText}}, list.Nodes...)
}

func tickLoops(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		if branch := Branch(node); branch != nil {
			if branch.NodeType == parse.NodeRange {
				addTick(branch.List)
			}
			tickLoops(branch.List)
			tickLoops(branch.ElseList)
		}
	}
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
