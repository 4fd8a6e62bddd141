package images

import (
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// entry is a label and the node that it introduces.
type entry struct {
	label string
	node  *yaml.Node
	// text is the node's text, less the flag if the node holds that too.
	text  string
	field string
}

// entriesOf returns a mapping's entries. Of two with one key it keeps the last, as Kubernetes does.
func entriesOf(mapping *yaml.Node) []entry {
	entries := make([]entry, 0, len(mapping.Content)/2)
	index := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		e := entry{label: pair[0].Value, node: pair[1], text: textOf(pair[1])}
		if earlier, repeated := index[e.label]; repeated {
			entries[earlier] = e
			continue
		}
		index[e.label] = len(entries)
		entries = append(entries, e)
	}
	return entries
}

// textOf returns a scalar's text as it is spelled, so that the tag 1.10 stays 1.10.
func textOf(node *yaml.Node) string {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node.Kind != yaml.ScalarNode || node.Tag == "!!null" {
		return ""
	}
	return node.Value
}

func lookup(entries []entry, label string) (entry, bool) {
	index := slices.IndexFunc(entries, func(e entry) bool { return e.label == label })
	if index < 0 {
		return entry{}, false
	}
	return entries[index], true
}

// labelledItem reads a list's item as {name: LABEL, value: TEXT}, as --LABEL=TEXT, or as the TEXT
// after --LABEL.
func labelledItem(items []*yaml.Node, index int, field string) (entry, bool) {
	item := items[index]
	if item.Kind == yaml.MappingNode {
		entries := entriesOf(item)
		name, hasName := lookup(entries, "name")
		value, hasValue := lookup(entries, "value")
		return entry{label: name.text, node: value.node, text: value.text, field: field + ".value"}, hasName && hasValue
	}
	text := textOf(item)
	if strings.HasPrefix(text, "-") {
		flag, value, ok := strings.Cut(text, "=")
		return entry{label: flag, node: item, text: value, field: field}, ok
	}
	if index == 0 {
		return entry{}, false
	}
	flag := textOf(items[index-1])
	isFlag := strings.HasPrefix(flag, "-") && !strings.Contains(flag, "=")
	return entry{label: flag, node: item, text: text, field: field}, isFlag
}

// parseDocuments returns the documents in a text, unless it is not YAML, or is so only by accident.
func parseDocuments(text string) ([]*yaml.Node, bool) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, len(documents) > 0
		}
		if err != nil || !isStructured(document.Content[0]) {
			return nil, false
		}
		documents = append(documents, &document)
	}
}

// isStructured tells a document from a script. A script parses as one long scalar, or as a mapping
// with a command for a key.
func isStructured(root *yaml.Node) bool {
	if root.Kind == yaml.MappingNode {
		return !slices.ContainsFunc(entriesOf(root), func(e entry) bool { return strings.Contains(e.label, " ") })
	}
	return root.Kind == yaml.SequenceNode || root.Tag == "!!null"
}
