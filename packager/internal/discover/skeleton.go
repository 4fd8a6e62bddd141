package discover

import (
	"bytes"
	"iter"
	"slices"
	"sort"
	"strings"
	"text/template/parse"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// hole stands in a skeleton for output that only a render can give.
const hole = "\x00"

// maxSkeletonSteps bounds the work on helpers that include each other.
const maxSkeletonSteps = 200000

// guard is a condition on the way to a piece of output.
type guard struct {
	condition parse.Node
	want      bool
	scope     scope
	outer     *guard
}

// skeleton is a template's output with every branch taken. It shows which
// objects the template can make under any values, and what guards each.
type skeleton struct {
	program *program
	unit    *unit
	text    []byte
	// pieces say which guard holds from an offset of text onwards.
	pieces []piece
	// opaque: some output could be any object at all.
	opaque bool
	// joint: a branch or an include began in the middle of a line.
	joint    bool
	open     []*parse.Tree
	expanded map[Ref]bool
	steps    int
}

type piece struct {
	offset int
	guard  *guard
}

func (p *program) skeletonOf(u *unit, tree *parse.Tree, dot term) *skeleton {
	k := &skeleton{program: p, unit: u, expanded: map[Ref]bool{}}
	k.tree(tree, dot, nil)
	return k
}

func (k *skeleton) write(text []byte, g *guard) {
	if len(text) == 0 {
		return
	}
	if k.joint && text[0] != '\n' && text[0] != '\r' && !k.atLineStart() {
		k.text = append(k.text, hole...)
	}
	k.joint = false
	k.pieces = append(k.pieces, piece{len(k.text), g})
	k.text = append(k.text, text...)
}

func (k *skeleton) atLineStart() bool {
	return len(k.text) == 0 || k.text[len(k.text)-1] == '\n' || bytes.HasSuffix(k.text, []byte("\n---"))
}

func (k *skeleton) tree(tree *parse.Tree, dot term, g *guard) {
	if tree == nil || slices.Contains(k.open, tree) {
		k.unknown(term{}, nil, g)
		return
	}
	k.open = append(k.open, tree)
	k.list(tree.Root, newScope(dot), g)
	k.open = k.open[:len(k.open)-1]
}

func (k *skeleton) list(list *parse.ListNode, s scope, g *guard) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		if k.steps++; k.steps > maxSkeletonSteps || len(k.text) > render.MaxOutput {
			k.opaque = true
			return
		}
		switch n := node.(type) {
		case *parse.TextNode:
			k.write(n.Text, g)
		case *parse.ActionNode:
			if len(n.Pipe.Decl) == 0 {
				k.output(n.Pipe, s, g)
			}
			s = s.declare(n.Pipe)
		case *parse.TemplateNode:
			k.joint = true
			k.tree(k.program.defines[n.Name], s.eval(n.Pipe), g)
		default:
			if branch := render.Branch(node); branch != nil {
				k.joint = true
				k.list(branch.List, s.enter(branch), &guard{branch.Pipe, true, s, g})
				k.joint = true
				k.list(branch.ElseList, s.declare(branch.Pipe), &guard{branch.Pipe, false, s, g})
			}
		}
	}
}

// output writes what an expression prints.
func (k *skeleton) output(node parse.Node, s scope, g *guard) {
	if literal, ok := node.(*parse.StringNode); ok {
		k.write([]byte(literal.Text), g)
		return
	}
	pipe, ok := node.(*parse.PipeNode)
	if !ok {
		k.unknown(s.eval(node), node, &guard{node, true, s, g})
		return
	}
	c := lastCall(pipe)
	name, dot, isInclude := c.included()
	switch {
	case isInclude:
		k.joint = true
		k.tree(k.program.defines[name], s.eval(dot), g)
	case c.function == "fail":
	case (c.function == "" || c.function == "trim") && len(c.args) == 1:
		k.output(c.args[0], s, g)
	case (c.function == "indent" || c.function == "nindent") && len(c.args) == 2:
		if c.function == "nindent" {
			k.write([]byte("\n"), g)
		}
		if width, ok := c.args[0].(*parse.NumberNode); ok && width.Int64 > 0 {
			k.write([]byte(strings.Repeat(" ", int(min(width.Int64, 40)))+hole), g)
		} else {
			k.output(c.args[1], s, g)
		}
	default:
		k.unknown(s.eval(pipe), pipe, &guard{pipe, true, s, g})
	}
}

// unknown writes the output of an expression that only a render can give. At
// the start of a line, what is made from .Files is taken to be those files.
func (k *skeleton) unknown(value term, node parse.Node, g *guard) {
	if !k.atLineStart() || !value.fromFiles || len(k.unit.files) == 0 {
		k.opaque = k.opaque || k.atLineStart()
		k.write([]byte(hole), g)
		return
	}
	var own facts
	own.read(node, newScope(term{top: true}), false)
	files := k.unit.filesNamed(k.unit.Chart, own.literals)
	if len(files) == 0 {
		files = k.unit.files
	}
	for _, file := range files {
		if k.expanded[file] {
			continue
		}
		k.expanded[file] = true
		k.write([]byte("\n---\n"), g.outer)
		if tree := k.program.asTemplate(k.unit.reach, file); tree != nil {
			k.tree(tree, term{top: true}, g.outer)
		} else {
			k.write(file.data(), g.outer)
		}
		k.write([]byte("\n---\n"), g.outer)
	}
}

// site is a place in a template that makes a CRD.
type site struct {
	// name is empty where only a render can give it.
	name  string
	guard *guard
}

// read returns the CRDs that the template can make, and whether it can make
// anything else that its text shows.
func (k *skeleton) read() (sites []site, others bool) {
	for doc, head := range k.documents() {
		kinds, names := head.kinds, head.names
		if len(kinds) == 0 || strings.HasSuffix(kinds[0], "List") {
			objects, err := manifest.Parse(strings.ReplaceAll(doc, hole, "HOLE"), manifest.Heads)
			kinds, names = nil, nil
			for _, object := range objects {
				if kinds = append(kinds, object.Kind); object.IsCRD() {
					names = append(names, strings.ReplaceAll(object.Name(), "HOLE", hole))
				}
			}
			k.opaque = k.opaque || err != nil
		}
		others = others || slices.ContainsFunc(kinds, func(kind string) bool { return kind != manifest.CRDKind && !strings.Contains(kind, hole) })
		k.opaque = k.opaque || slices.ContainsFunc(kinds, func(kind string) bool { return strings.Contains(kind, hole) })
		if !slices.Contains(kinds, manifest.CRDKind) {
			continue
		}
		for len(names) < len(kinds) && (len(names) == 0 || !others) {
			names = append(names, "")
		}
		for _, name := range names {
			if !ValidName(name) {
				name = ""
			}
			sites = append(sites, site{name, head.guard})
		}
	}
	return sites, others
}

// head is every kind and metadata.name in one document, where branches may
// have left several, and the guard of the first kind.
type head struct {
	kinds, names []string
	guard        *guard
}

func (k *skeleton) documents() iter.Seq2[string, head] {
	return func(yield func(string, head) bool) {
		offset := 0
		for _, doc := range manifest.Documents(chartfile.Text(k.text)) {
			h := head{guard: k.guardAt(offset + strings.Index(doc, "\nkind:") + 1)}
			h.kinds, h.names = documentHead(doc)
			if offset += len(doc) + len("\n---"); !yield(doc, h) {
				return
			}
		}
	}
}

func (k *skeleton) guardAt(offset int) *guard {
	after := sort.Search(len(k.pieces), func(i int) bool { return k.pieces[i].offset > offset })
	if after == 0 {
		return nil
	}
	return k.pieces[after-1].guard
}

func documentHead(doc string) (kinds, names []string) {
	if !strings.HasPrefix(doc, "\n") {
		doc = "\n" + strings.TrimLeft(doc, " ")
	}
	for _, rest := range strings.Split(doc, "\nkind:")[1:] {
		kinds = append(kinds, lineValue(rest))
	}
	for _, rest := range strings.Split(doc, "\nmetadata:")[1:] {
		_, rest, _ = strings.Cut(rest, "\n")
		shallowest, found := len(rest), []string(nil)
		for line := range strings.Lines(rest) {
			text := strings.TrimLeft(line, " ")
			indent := len(line) - len(text)
			if strings.TrimSpace(text) == "" || text[0] == '#' {
				continue
			}
			if indent == 0 {
				break
			}
			if indent < shallowest {
				shallowest, found = indent, nil
			}
			if value, ok := strings.CutPrefix(text, "name:"); ok && indent == shallowest {
				found = append(found, lineValue(value))
			}
		}
		names = append(names, found...)
	}
	return kinds, names
}

func lineValue(text string) string {
	text, _, _ = strings.Cut(text, "\n")
	text, _, _ = strings.Cut(text, " #")
	return strings.Trim(text, " \t\r\"'")
}
