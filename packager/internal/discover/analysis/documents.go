package analysis

import (
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/manifest"
)

// Document is one document of a sketch. With its holes and all its branches it is seldom valid
// YAML, so it is read by its lines.
type Document struct {
	Text string
	// Kinds and Names have each kind and metadata.name, of which branches may have left several.
	Kinds, Names []string
	// Guard is that of the first kind.
	Guard *Guard

	expressions []expression
}

// Reads returns the paths of the values that go into the document, in order and each once.
func (d Document) Reads() [][]string {
	var f facts
	for _, e := range d.expressions {
		f.read(e.pipe, e.scope, usePart)
	}
	var paths [][]string
	for _, path := range f.reads {
		if !slices.ContainsFunc(paths, func(known []string) bool { return slices.Equal(known, path) }) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Documents divides the sketch as Helm would divide the output.
func (k *Sketch) Documents() []Document {
	var documents []Document
	offset := 0
	expressions := k.expressions
	for _, text := range manifest.Documents(k.text.String()) {
		lines := text
		if !strings.HasPrefix(lines, "\n") {
			lines = "\n" + strings.TrimLeft(lines, " ")
		}
		count := 0
		for count < len(expressions) && expressions[count].offset < offset+len(text) {
			count++
		}
		documents = append(documents, Document{
			Text:  text,
			Kinds: kindsIn(lines),
			Names: namesIn(lines),
			Guard: k.guardAt(offset + strings.Index(text, "\nkind:") + 1),

			expressions: expressions[:count],
		})
		expressions = expressions[count:]
		offset += len(text) + len("\n---")
	}
	return documents
}

func kindsIn(text string) []string {
	var kinds []string
	for _, rest := range strings.Split(text, "\nkind:")[1:] {
		kinds = append(kinds, lineValue(rest))
	}
	return kinds
}

func namesIn(text string) []string {
	var names []string
	for _, rest := range strings.Split(text, "\nmetadata:")[1:] {
		_, below, _ := strings.Cut(rest, "\n")
		names = append(names, shallowestNames(below)...)
	}
	return names
}

// shallowestNames returns the values of the name keys at the top of an indented block.
func shallowestNames(block string) []string {
	var names []string
	shallowest := len(block)
	for line := range strings.Lines(block) {
		text := strings.TrimLeft(line, " ")
		indent := len(line) - len(text)
		if strings.TrimSpace(text) == "" || text[0] == '#' {
			continue
		}
		if indent == 0 {
			break
		}
		if indent < shallowest {
			shallowest = indent
			names = nil
		}
		if value, ok := strings.CutPrefix(text, "name:"); ok && indent == shallowest {
			names = append(names, lineValue(value))
		}
	}
	return names
}

// lineValue returns the scalar that text starts with.
func lineValue(text string) string {
	text, _, _ = strings.Cut(text, "\n")
	text, _, _ = strings.Cut(text, " #")
	return strings.Trim(text, " \t\r\"'")
}

// Site is a place in a script that makes a CRD.
type Site struct {
	// Name is empty where only a render can give it.
	Name  string
	Guard *Guard
}

// Products is what a script can make.
type Products struct {
	Sites []Site
	// Others is set where it can make an object that is not a CRD.
	Others bool
	// Opaque is set where some of its output could be any object at all.
	Opaque bool
}

// Products reads the sketch for the CRDs and the other objects in it.
func (k *Sketch) Products() Products {
	products := Products{Opaque: k.opaque}
	for _, document := range k.Documents() {
		products.add(document)
	}
	return products
}

func (p *Products) add(document Document) {
	kinds, names := document.Kinds, document.Names
	if len(kinds) == 0 || strings.HasSuffix(kinds[0], "List") {
		var err error
		kinds, names, err = parseKindsAndNames(document.Text)
		p.Opaque = p.Opaque || err != nil
	}
	for _, kind := range kinds {
		if strings.Contains(kind, Hole) {
			p.Opaque = true
		} else if kind != manifest.CRDKind {
			p.Others = true
		}
	}
	if !slices.Contains(kinds, manifest.CRDKind) {
		return
	}

	// A CRD whose name was not found still has a site. Among other kinds, their number is unknown.
	for len(names) == 0 || len(names) < len(kinds) && !p.Others {
		names = append(names, "")
	}
	for _, name := range names {
		if !manifest.ValidCRDName(name) {
			name = ""
		}
		p.Sites = append(p.Sites, Site{name, document.Guard})
	}
}

// parseKindsAndNames is for what cannot be read by its lines: JSON, flow style and Lists. It
// returns the kinds of all objects, and the names of the CRDs.
func parseKindsAndNames(text string) (kinds, names []string, err error) {
	// YAML does not allow the hole's character, and no CRD has capitals in its name.
	objects, err := manifest.Parse(strings.ReplaceAll(text, Hole, "HOLE"), manifest.Heads)
	for _, object := range objects {
		kinds = append(kinds, object.Kind)
		if object.IsCRD() {
			names = append(names, object.Name())
		}
	}
	return kinds, names, err
}
