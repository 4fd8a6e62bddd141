// Package yamledit changes YAML mappings and keeps their comments, their key
// order, the spelling of their scalars and the keys that it does not know.
package yamledit

import (
	"bytes"
	"errors"
	"reflect"
	"regexp"
	"slices"

	yaml "go.yaml.in/yaml/v3"
)

// Rewrite applies edit to the mapping in data and writes it out again.
// Indentation and blank lines may change.
func Rewrite(data []byte, edit func(root *yaml.Node)) ([]byte, error) {
	document, err := parse(data)
	if err != nil {
		return nil, err
	}
	edit(document.Content[0])
	return encode(document, true)
}

// EditEntry applies edit to the value of one top-level key, which it adds if
// need be. Where the layout allows, every other line keeps its bytes.
func EditEntry(data []byte, key string, kind yaml.Kind, edit func(value *yaml.Node)) ([]byte, error) {
	document, err := parse(data)
	if err != nil {
		return nil, err
	}
	root := document.Content[0]
	value := Child(root, key, kind)
	edit(value)
	whole, err := encode(document, true)
	if err != nil {
		return nil, err
	}
	if spliced := splice(data, root, slices.Index(root.Content, value)-1); sameValue(spliced, whole) {
		return spliced, nil
	}
	return whole, nil
}

// splice replaces the lines of the entry whose key is root.Content[at].
func splice(data []byte, root *yaml.Node, at int) []byte {
	lines := bytes.SplitAfter(data, []byte("\n"))
	key, value := *root.Content[at], root.Content[at+1]
	start, end := len(lines), len(lines)
	if key.Line > 0 {
		start = min(key.Line-1, end)
		if at+2 < len(root.Content) {
			end = max(start, min(root.Content[at+2].Line-1, end))
		}
		// Blank lines and comments at the end lead the next entry.
		for end > start && (len(bytes.TrimSpace(lines[end-1])) == 0 || lines[end-1][0] == '#') {
			end--
		}
	}
	key.HeadComment, key.FootComment = "", ""
	alone := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{&key, value}}
	// The caller has encoded these nodes already, so this cannot fail.
	entry, _ := encode(alone, value.Column <= 1)
	return insertLines(bytes.Join(lines[:start], nil), entry, bytes.Join(lines[end:], nil))
}

// Append adds the entries of a block mapping, given as lines, to the mapping in data. Where the
// layout allows, as that of JSON does not, every byte of both stays as it is.
func Append(data, lines []byte) ([]byte, error) {
	if endsInBlockMapping(data) {
		return insertLines(data, lines, nil), nil
	}
	added, err := parse(lines)
	if err != nil {
		return nil, err
	}
	return Rewrite(data, func(root *yaml.Node) {
		root.Style = 0
		root.Content = append(root.Content, added.Content[0].Content...)
	})
}

// endsInBlockMapping tells whether an entry on the next line would join the mapping in data and
// change nothing else. A block scalar that keeps its blank lines, or lacks its last newline, would change.
func endsInBlockMapping(data []byte) bool {
	document, err := parse(data)
	if err != nil {
		return false
	}
	root := document.Content[0]
	if len(root.Content) == 0 {
		return root.Line == 0
	}
	last := root
	for len(last.Content) > 0 {
		last = last.Content[len(last.Content)-1]
	}
	if last.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		return sameValue(data, insertLines(data, []byte("\n"), nil)) && isBlockAtMargin(root)
	}
	return isBlockAtMargin(root)
}

func isBlockAtMargin(mapping *yaml.Node) bool {
	return mapping.Style&yaml.FlowStyle == 0 && mapping.Content[0].Column == 1
}

var documentMarker = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)

// CutFirstDocument cuts a stream of YAML where its first document ends.
func CutFirstDocument(data []byte) (first, rest []byte) {
	started := false
	end := 0
	for line := range bytes.Lines(data) {
		if started && documentMarker.Match(line) {
			break
		}
		content := bytes.TrimLeft(line, "\ufeff \t\r\n")
		started = started || len(content) > 0 && content[0] != '#' && content[0] != '%'
		end += len(line)
	}
	return data[:end], data[end:]
}

// insertLines puts lines between two parts of a file, with the line ending that the file uses.
func insertLines(before, lines, after []byte) []byte {
	if len(before) > 0 && !bytes.HasSuffix(before, []byte("\n")) {
		lines = slices.Concat([]byte("\n"), lines)
	}
	if crlf := []byte("\r\n"); bytes.Contains(before, crlf) || bytes.Contains(after, crlf) {
		lines = bytes.ReplaceAll(lines, []byte("\n"), crlf)
	}
	return slices.Concat(before, lines, after)
}

// Child returns the value of key in a mapping, made empty and of this kind if
// it was missing or of another.
func Child(mapping *yaml.Node, key string, kind yaml.Kind) *yaml.Node {
	at := index(mapping, key)
	if at < 0 {
		at = len(mapping.Content)
		if at == 0 {
			// An empty mapping is written as {}, but should grow as a block.
			mapping.Style = 0
		}
		keyNode := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}
		mapping.Content = append(mapping.Content, keyNode, &yaml.Node{})
	}
	value := mapping.Content[at+1]
	if value.Kind == yaml.AliasNode {
		*value = yaml.Node{Kind: value.Alias.Kind, Content: slices.Clone(value.Alias.Content)}
	}
	if value.Kind != kind || kind != yaml.ScalarNode && len(value.Content) == 0 {
		*value = yaml.Node{Kind: kind, Anchor: value.Anchor}
	}
	return value
}

// Delete removes key from a mapping.
func Delete(mapping *yaml.Node, key string) {
	for at := index(mapping, key); at >= 0; at = index(mapping, key) {
		mapping.Content = slices.Delete(mapping.Content, at, at+2)
	}
}

// index finds the last such key: that is the one which Helm reads.
func index(mapping *yaml.Node, key string) int {
	for at := len(mapping.Content) - 2; at >= 0; at -= 2 {
		if mapping.Content[at].Value == key {
			return at
		}
	}
	return -1
}

func parse(data []byte) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 || document.Content[0].Tag == "!!null" {
		document.Kind, document.Content = yaml.DocumentNode, []*yaml.Node{{Kind: yaml.MappingNode}}
	}
	if document.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("the document is not a mapping")
	}
	return &document, nil
}

func encode(node *yaml.Node, compact bool) ([]byte, error) {
	spellNulls(node, false)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if compact {
		encoder.CompactSeqIndent()
	}
	err := errors.Join(encoder.Encode(node), encoder.Close())
	return out.Bytes(), err
}

// spellNulls writes out the nulls in flow style, which the encoder would turn
// into empty strings.
func spellNulls(node *yaml.Node, inFlow bool) {
	if inFlow && node.Tag == "!!null" && node.Value == "" {
		node.Value = "null"
	}
	for _, child := range node.Content {
		spellNulls(child, inFlow || node.Style&yaml.FlowStyle != 0)
	}
}

func sameValue(a, b []byte) bool {
	var x, y any
	return yaml.Unmarshal(a, &x) == nil && yaml.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
