package manifest

import (
	"errors"
	"regexp"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/manifest/blockyaml"
)

// A proof reads the same heads in every mode, and the versions of a chart share most documents.
var (
	// knownHeads holds decoded heads by their text.
	knownHeads = cache.New[string, map[string]any](4 << 20)
	// soundDocuments holds the documents that are well-formed, and are what their heads say.
	soundDocuments = cache.New[cache.Key, bool](1 << 20)
)

// parseDocument returns one object, the items of a List, or nothing for an empty document.
func parseDocument(doc string, depth Depth) ([]Object, error) {
	if doc == "" {
		return nil, nil
	}
	head, hasHead := ParseHead(doc)
	if !hasHead {
		return parseWhole(doc)
	}
	if depth == Heads {
		return []Object{head}, nil
	}

	key := cache.KeyOfString(doc)
	if _, known := soundDocuments.Get(key); !known && !blockyaml.WellFormed(doc) {
		objects, err := parseWhole(doc)
		if err != nil || len(objects) != 1 || !sameHead(head, objects[0]) {
			return objects, err
		}
	}
	soundDocuments.Put(key, true, 0)
	return []Object{head}, nil
}

func sameHead(a, b Object) bool {
	return a.Text == b.Text && a.Kind == b.Kind && firstDifference("", a.Metadata, b.Metadata) == nil
}

// parseWhole is parseDocument with no shortcut.
func parseWhole(doc string) ([]Object, error) {
	tree, err := decode(doc)
	if err != nil || tree == nil {
		return nil, err
	}
	whole := newObject(doc, tree, span{})
	items, hasItems := tree["items"].([]any)
	if !hasItems || !strings.HasSuffix(whole.Kind, "List") {
		return []Object{whole}, nil
	}

	var objects []Object
	for _, item := range items {
		fields, ok := item.(map[string]any)
		if !ok {
			return nil, errors.New("an item of the List is not a mapping")
		}
		object, err := encode(fields)
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

// anchor matches the definition of an anchor, to which the body could refer.
var anchor = regexp.MustCompile(`[\s\[{,]&\S`)

func hasAnchor(text string) bool { return strings.Contains(text, "&") && anchor.MatchString(text) }

// BodyKey identifies all of a document but its metadata, where a chart puts its version. Where the
// metadata cannot be read by itself, it identifies the whole.
func BodyKey(doc string) cache.Key {
	head, hasHead := ParseHead(doc)
	if !hasHead {
		return cache.KeyOf(doc)
	}
	// The document may be a caller's, so it cannot be known by its place in memory.
	return head.bodyKey(cache.KeyOf[string])
}

// bodyKey identifies the text before an object's metadata and the text after it, each by keyOf.
func (o Object) bodyKey(keyOf func(string) cache.Key) cache.Key {
	before, after := o.body()
	return keyOf(before).Then(keyOf(after))
}

// ParseHead reads the head of a block mapping by itself. It fails where only the whole can be read.
func ParseHead(doc string) (Object, bool) {
	kind, metadata := entry(doc, "kind"), entry(doc, "metadata")
	if kind.isEmpty() || metadata.isEmpty() {
		return Object{}, false
	}
	text := entry(doc, "apiVersion").in(doc) + "\n" + kind.in(doc) + "\n" + metadata.in(doc)
	head, known := knownHeads.Get(text)
	if !known {
		var err error
		head, err = decode(text)
		if err != nil || hasAnchor(metadata.in(doc)) {
			return Object{}, false
		}
		const bytesPerByte = 5
		knownHeads.Put(text, head, bytesPerByte*len(text))
	}
	object := newObject(doc, head, metadata)
	return object, !strings.HasSuffix(object.Kind, "List")
}

// span is a part of a document.
type span struct{ start, end int }

func (s span) isEmpty() bool        { return s.end == 0 }
func (s span) in(doc string) string { return doc[s.start:s.end] }

// entry finds a top-level key and the lines that belong to it, without the last newline.
func entry(doc, key string) span {
	start := 0
	if !strings.HasPrefix(doc, key+":") {
		start = strings.Index(doc, "\n"+key+":") + 1
		if start == 0 {
			return span{}
		}
	}
	end := start
	for line := range strings.Lines(doc[start:]) {
		if end > start && !strings.ContainsAny(line[:1], " \t\r\n#") {
			return span{start, end - 1}
		}
		end += len(line)
	}
	return span{start, end}
}
