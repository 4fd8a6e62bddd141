package analysis

import (
	"iter"
	"slices"
	"sort"
	"strings"
	"text/template/parse"

	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Hole stands in a sketch for output that only a render can give.
const Hole = "\x00"

// These bound the work on helpers that include each other.
const (
	maxSketchSteps = 200000
	maxSketchBytes = 128 << 20
)

// maxSketchIndent is deeper than any field that a sketch is read for.
const maxSketchIndent = 40

// Sketch is a script's output with every branch taken. It shows which objects the script can make
// under any values, and what guards each.
type Sketch struct {
	script *Script
	text   strings.Builder
	pieces []piece
	// expressions are those that were printed, tested or looped over, in order.
	expressions []expression
	// fileExpressions are those that were taken to print files.
	fileExpressions []*Guard
	// opaque is set where some output could be any object at all.
	opaque bool

	// atJoint is set where a branch or an include has just begun.
	atJoint bool
	// open are the trees that are being drawn, and expanded the files that were.
	open     []*parse.Tree
	expanded map[Ref]bool
	steps    int
}

// piece says which guard holds from an offset of the text onwards.
type piece struct {
	offset int
	guard  *Guard
}

// expression is a pipeline whose output starts at an offset of the text.
type expression struct {
	offset int
	pipe   *parse.PipeNode
	scope  scope
}

// Sketch draws the script's output.
func (s *Script) Sketch() *Sketch { return s.sketchOf(s.body, wholeContext) }

func (s *Script) sketchOf(tree *parse.Tree, dot term) *Sketch {
	k := &Sketch{script: s, expanded: map[Ref]bool{}}
	k.drawTree(&frame{tree: tree}, dot, nil)
	return k
}

// Guards returns the guard of each piece of the output, in order.
func (k *Sketch) Guards() []*Guard {
	var guards []*Guard
	for _, p := range k.pieces {
		guards = append(guards, p.guard)
	}
	return slices.Compact(guards)
}

// guardedTexts yields each piece of the output with its guard.
func (k *Sketch) guardedTexts() iter.Seq2[string, *Guard] {
	return func(yield func(string, *Guard) bool) {
		for i, p := range k.pieces {
			end := k.text.Len()
			if i+1 < len(k.pieces) {
				end = k.pieces[i+1].offset
			}
			if !yield(k.text.String()[p.offset:end], p.guard) {
				return
			}
		}
	}
}

func (k *Sketch) guardAt(offset int) *Guard {
	after := sort.Search(len(k.pieces), func(i int) bool { return k.pieces[i].offset > offset })
	if after == 0 {
		return nil
	}
	return k.pieces[after-1].guard
}

func (k *Sketch) write(text []byte, guard *Guard) {
	if len(text) == 0 {
		return
	}
	// Branches in the middle of a line would run together into a word that no render prints.
	if k.atJoint && text[0] != '\n' && text[0] != '\r' && !k.atLineStart() {
		k.text.WriteString(Hole)
	}
	k.atJoint = false
	k.pieces = append(k.pieces, piece{k.text.Len(), guard})
	k.text.Grow(len(text))
	k.text.Write(text)
}

func (k *Sketch) atLineStart() bool {
	text := k.text.String()
	return text == "" || strings.HasSuffix(text, "\n") || strings.HasSuffix(text, "\n---")
}

func (k *Sketch) drawTree(call *frame, dot term, guard *Guard) {
	if call.tree == nil || slices.Contains(k.open, call.tree) {
		k.drawHole(guard)
		return
	}
	s := newScope(dot)
	s.frame = call
	k.open = append(k.open, call.tree)
	k.drawList(call.tree.Root, s, guard)
	k.open = k.open[:len(k.open)-1]
}

func (k *Sketch) drawList(list *parse.ListNode, s scope, guard *Guard) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		k.steps++
		if k.steps > maxSketchSteps || k.text.Len() > maxSketchBytes {
			k.opaque = true
			return
		}
		switch node := node.(type) {
		case *parse.TextNode:
			k.write(node.Text, guard)
		case *parse.ActionNode:
			if len(node.Pipe.Decl) == 0 {
				k.expressions = append(k.expressions, expression{k.text.Len(), node.Pipe, s})
				k.drawOutput(node.Pipe, s, guard)
			}
			s = s.declare(node.Pipe)
		case *parse.TemplateNode:
			k.drawInclude(node.Name, node.Pipe, s, guard)
		default:
			if branch := render.Branch(node); branch != nil {
				k.expressions = append(k.expressions, expression{k.text.Len(), branch.Pipe, s})
				k.atJoint = true
				k.drawList(branch.List, s.enter(branch), &Guard{branch.Pipe, true, s, guard})
				k.atJoint = true
				k.drawList(branch.ElseList, s.declare(branch.Pipe), &Guard{branch.Pipe, false, s, guard})
			}
		}
	}
}

func (k *Sketch) drawInclude(name string, dot parse.Node, s scope, guard *Guard) {
	k.atJoint = true
	k.drawTree(&frame{k.script.program.defines[name], dot, s}, s.eval(dot), guard)
}

// drawOutput draws what an expression prints.
func (k *Sketch) drawOutput(node parse.Node, s scope, guard *Guard) {
	if literal, ok := node.(*parse.StringNode); ok {
		k.write([]byte(literal.Text), guard)
		return
	}
	pipe, ok := node.(*parse.PipeNode)
	if !ok {
		k.drawUnknown(node, s, guard)
		return
	}
	c := lastCall(pipe)
	name, dot, isInclude := c.included()
	switch {
	case isInclude:
		k.drawInclude(name, dot, s, guard)
	case c.function == "fail":
		// It prints nothing.
	case (c.function == "" || c.function == "trim") && len(c.args) == 1:
		k.drawOutput(c.args[0], s, guard)
	case (c.function == "indent" || c.function == "nindent") && len(c.args) == 2:
		k.drawIndented(c, s, guard)
	default:
		k.drawUnknown(pipe, s, guard)
	}
}

// drawIndented leaves a hole for indented text, which cannot start an object.
func (k *Sketch) drawIndented(c call, s scope, guard *Guard) {
	if c.function == "nindent" {
		k.write([]byte("\n"), guard)
	}
	width, isConstant := c.args[0].(*parse.NumberNode)
	if !isConstant || width.Int64 <= 0 {
		k.drawOutput(c.args[1], s, guard)
		return
	}
	indent := strings.Repeat(" ", int(min(width.Int64, maxSketchIndent)))
	k.write([]byte(indent+Hole), guard)
}

// drawUnknown draws the output of an expression that only a render can give. At the start of a
// line, what is made from .Files is taken to be those files.
func (k *Sketch) drawUnknown(node parse.Node, s scope, guard *Guard) {
	if !k.atLineStart() || !s.eval(node).fromFiles || len(k.script.Files) == 0 {
		// An expression prints something only where it is true.
		k.drawHole(&Guard{node, true, s, guard})
		return
	}
	var own facts
	own.read(node, newScope(wholeContext), usePart)
	files := k.script.filesNamed(own.literals)
	if len(files) == 0 {
		files = k.script.Files
	}
	k.fileExpressions = append(k.fileExpressions, &Guard{node, true, s, guard})
	for _, file := range files {
		k.drawFile(file, node, s, guard)
	}
}

func (k *Sketch) drawHole(guard *Guard) {
	if k.atLineStart() {
		k.opaque = true
	}
	k.write([]byte(Hole), guard)
}

// drawFile draws a file that an expression prints.
func (k *Sketch) drawFile(file Ref, by parse.Node, s scope, guard *Guard) {
	if k.expanded[file] {
		return
	}
	k.expanded[file] = true
	k.write([]byte("\n---\n"), guard)
	if tree := k.script.asTemplate(file); tree != nil {
		k.drawTree(&frame{tree, by, s}, wholeContext, guard)
	} else {
		k.write(file.Data(), guard)
	}
	k.write([]byte("\n---\n"), guard)
}
