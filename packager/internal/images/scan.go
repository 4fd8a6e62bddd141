package images

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/internal/imagename"
)

// maxEmbedding is how many documents deep a string is read as a document. Deeper ones are read as words.
const maxEmbedding = 4

// labelReach lets the label in images.proxy.repository count for the repository.
const labelReach = 2

// mention is one place where an image is named.
type mention struct {
	// Place has no confidence if the text counts only because it holds a marker.
	Place
	name imagename.Name
	// isStem is set for a repository with no tag under a label such as baseImage, to which a program
	// may well add a tag of its own.
	isStem bool
	// isDoubtful is set for a guess with neither a label nor a registry, such as team/app:v1.0, which
	// could as well be a Git repository or a model.
	isDoubtful bool
	// id finds the same mention in a view under other values.
	id mentionID
}

type mentionID struct {
	file fileID
	// object counts the file's objects, and word counts the words in the field.
	object int
	field  string
	word   int
}

// leaf is a scalar of an object, with the names of images cut out of it.
type leaf struct {
	field, text string
	node        *yaml.Node
}

// reading is an object divided into the images that it names and everything else.
type reading struct {
	// object is KIND/NAME.
	object   string
	mentions []mention
	rest     []leaf
	// partial lists the fields that give a part of an image's name, or a container's invalid name.
	partial []string
}

// position is where a scanner stands in an object.
type position struct {
	field string
	// key is the nearest mapping key, and around is what the labels so far say of the text here.
	key    string
	around evidence
	// reach is how many more keys down the last label that spoke of images still counts.
	reach int
	// embedding counts the strings that were opened as documents on the way here.
	embedding int
	// shared holds the registry and the tag that an enclosing mapping sets for all its images.
	shared nameParts
	// role is that of a scalar which is one word of a command line.
	role role
	// encoded is set below a Secret's data, and ignored below a key that holds no image.
	encoded, ignored bool
}

// below returns the position of a mapping's entry.
func (p position) below(key string) position {
	next := p
	next.key = key
	next.field = p.field + "." + key
	if p.field == "" || strings.HasSuffix(p.field, " ") {
		next.field = p.field + key
	}
	next.ignored = p.ignored || holdsNoImage(key)
	if key == "default" {
		return next // A schema's default is a value of the property above it.
	}
	next.around = evidenceOf(key)
	next.reach = labelReach
	if next.around == unlabelled {
		next.reach = max(p.reach-1, 0)
	}
	if p.reach > 0 {
		next.around = max(next.around, nearLabel)
	}
	return next
}

// item returns the position of a list's item.
func (p position) item(index int) position {
	p.field += "[" + strconv.Itoa(index) + "]"
	return p
}

// scanner reads one object.
type scanner struct {
	reading
	// joined holds the scalars that were read as parts of one name.
	joined map[*yaml.Node]bool
	// labels holds the label of each scalar that a variable's name or a flag before it introduces.
	labels map[*yaml.Node]string
	// roles holds the role of each scalar that is a word of a command line.
	roles map[*yaml.Node]role
	// isSecret is set if the object's data is in base64.
	isSecret bool
}

// scan reads a parsed object. The kind and the name are empty for a document that is no object.
func scan(root *yaml.Node, kind, name string) reading {
	s := scanner{
		joined:   map[*yaml.Node]bool{},
		labels:   map[*yaml.Node]string{},
		roles:    map[*yaml.Node]role{},
		isSecret: kind == "Secret",
	}
	var top position
	if kind == "ConfigMap" && slices.Contains(wordsOf(name), "image") {
		top.reach = labelReach
	}
	s.walk(root, top)
	s.rest = slices.DeleteFunc(s.rest, func(l leaf) bool { return s.joined[l.node] })
	for i := range s.rest {
		s.rest[i].node = nil // A reading is kept for long, and the parsed tree need not be.
	}
	return s.reading
}

func (s *scanner) walk(node *yaml.Node, at position) {
	switch node.Kind {
	case yaml.DocumentNode:
		s.walk(node.Content[0], at)
	case yaml.MappingNode:
		s.mapping(node, at)
	case yaml.SequenceNode:
		s.sequence(node, at)
	case yaml.ScalarNode:
		s.scalar(node, at)
	case yaml.AliasNode:
		// An aliased mapping or list was read where it is anchored. Following it could take forever.
		if node.Alias.Kind == yaml.ScalarNode {
			s.scalar(node.Alias, at)
		}
	}
}

func (s *scanner) mapping(node *yaml.Node, at position) {
	entries := entriesOf(node)
	if len(entries) == 0 {
		s.rest = append(s.rest, leaf{field: at.field, text: "{}"})
	}
	for i, e := range entries {
		entries[i].field = at.below(e.label).field
	}
	s.noteCommand(entries)
	isContainer := holdsContainers(at.key)
	if !isContainer && !at.ignored {
		at.shared = sharedParts(entries, at.shared)
		s.join(entries, at)
	}
	for _, e := range entries {
		next := at.below(e.label)
		switch {
		case isContainer && e.label == "image", at.key == "image" && e.label == "reference":
			next.around = podField
		case e.label == "image" && at.embedding > 0 && !looksLikeContainer(entries):
			// In an application's own configuration, a lone word under "image" can be anything.
			next.around = labelled
		case at.field == "" && (e.label == "binaryData" || e.label == "data" && s.isSecret):
			next.encoded = true
		}
		s.walk(e.node, next)
	}
}

func looksLikeContainer(entries []entry) bool {
	return slices.ContainsFunc(entries, func(e entry) bool {
		return e.label == "command" || e.label == "args" || e.label == "imagePullPolicy"
	})
}

// sequence reads a list. Variables and flags in it are labelled text, like a mapping's entries.
func (s *scanner) sequence(node *yaml.Node, at position) {
	if len(node.Content) == 0 {
		s.rest = append(s.rest, leaf{field: at.field, text: "[]"})
	}
	var entries []entry
	for i := range node.Content {
		if e, ok := labelledItem(node.Content, i, at.item(i).field); ok {
			entries = append(entries, e)
			if e.text == textOf(e.node) {
				s.labels[e.node] = e.label
			}
		}
	}
	if !at.ignored {
		s.join(entries, at)
	}
	for i, item := range node.Content {
		s.walk(item, at.item(i))
	}
}

func (s *scanner) scalar(node *yaml.Node, at position) {
	if s.joined[node] {
		return
	}
	text := node.Value
	if at.ignored || node.Tag != "!!str" {
		s.rest = append(s.rest, leaf{at.field, text, node})
		return
	}
	if label, ok := s.labels[node]; ok {
		at.around = max(at.around, evidenceOf(label))
	}
	at.role = s.roles[node]
	if at.encoded {
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err == nil && utf8.Valid(decoded) {
			text = string(decoded)
		}
	}
	if !s.embedded(text, at) {
		s.rest = append(s.rest, leaf{at.field, s.words(text, at), node})
	}
}

// embedded reads a string as YAML or JSON documents, and tells whether that is what it holds.
func (s *scanner) embedded(text string, at position) bool {
	trimmed := strings.TrimSpace(text)
	mayBeDocument := strings.Contains(text, "\n") || strings.IndexAny(trimmed, "{[") == 0
	if !mayBeDocument || at.embedding == maxEmbedding {
		return false
	}
	documents, ok := parseDocuments(text)
	if !ok {
		return false
	}
	for i, document := range documents {
		inside := position{field: at.field + " > ", embedding: at.embedding + 1}
		if at.around > unlabelled {
			inside.around, inside.reach = nearLabel, 1
		}
		if len(documents) > 1 {
			inside = inside.item(i)
		}
		s.walk(document, inside)
	}
	return true
}

// mention records a word if it names an image or holds a marker, and tells whether it did.
func (s *scanner) mention(word string, around evidence, id mentionID) bool {
	name, confidence, isImage := judge(word, around)
	if !isImage && !hasMarker(word) {
		return false
	}
	s.mentions = append(s.mentions, mention{
		Place:      Place{Field: id.field, Text: word, Confidence: confidence},
		name:       name,
		isStem:     around == labelled && shapeOf(word).suffix == "",
		isDoubtful: confidence == Guess && around == unlabelled && shapeOf(word).host == "",
		id:         id,
	})
	return true
}
