package split

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
)

// admit has a values schema allow the keys that match a pattern, in the table at a path of the
// values, wherever it would forbid them. All its other bytes stay as they are.
func admit(data []byte, table []string, pattern string) ([]byte, error) {
	key := cache.KeyOfBytes(data).Then(cache.KeyOf(fmt.Sprintf("admit %q %q", table, pattern)))
	return editedFiles.Remember(key, len(data), func() ([]byte, error) { return editSchema(data, table, pattern) })
}

func editSchema(data []byte, table []string, pattern string) ([]byte, error) {
	text := bytes.TrimPrefix(data, []byte("\ufeff"))
	if len(bytes.TrimSpace(text)) == 0 {
		return data, nil
	}
	var root any
	if err := json.Unmarshal(text, &root); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
		}
		return nil, err
	}
	quoted, err := json.Marshal(pattern)
	if err != nil {
		return nil, err
	}
	for _, path := range schemasOf(root, nil, table, map[string]bool{}) {
		if slices.Contains(path, "propertyNames") {
			// It is a schema of names, and wrapping it changes the paths inside it.
			continue
		}
		node, _ := nodeAt(root, path).(map[string]any)
		restricts := func(keyword string) bool { return node[keyword] != nil && node[keyword] != true }
		patterns, hasPatterns := node["patternProperties"].(map[string]any)
		if (restricts("additionalProperties") || restricts("unevaluatedProperties")) && patterns[pattern] == nil {
			entry := string(quoted) + ": {" + addedMark + "}"
			if hasPatterns {
				text = insertEntry(text, slices.Concat(path, []string{"patternProperties"}), entry)
			} else {
				text = insertEntry(text, path, `"patternProperties": {`+entry+"}")
			}
			data = text
		}
		if restricts("propertyNames") {
			start, end := span(text, slices.Concat(path, []string{"propertyNames"}))
			either := fmt.Appendf(nil, `{"anyOf": [{%s, "pattern": %s}, %s]}`, addedMark, quoted, text[start:end])
			text = slices.Concat(text[:start], either, text[end:])
			data = text
		}
	}
	return data, nil
}

// addedMark stands in each schema that is added, since JSON has no comments.
const addedMark = `"description": "Added by crdsplit."`

// insertEntry makes entry the first of the JSON object at a path, and indents it as the one that was first.
func insertEntry(text []byte, path []string, entry string) []byte {
	start, _ := span(text, path)
	start += len("{")
	rest := bytes.TrimLeft(text[start:], spaces)
	if rest[0] != '}' {
		entry += ","
	}
	return slices.Concat(text[:len(text)-len(rest)], []byte(entry), text[start:])
}

// schemasOf starts at the schema at path, and returns the paths of those that apply to a table of its values.
func schemasOf(root any, path, table []string, seen map[string]bool) [][]string {
	node, isObject := nodeAt(root, path).(map[string]any)
	key := fmt.Sprintf("%q %q", path, table)
	if !isObject || seen[key] {
		return nil
	}
	seen[key] = true

	paths := [][]string{path}
	if len(table) > 0 {
		paths = schemasOf(root, slices.Concat(path, []string{"properties", table[0]}), table[1:], seen)
	}
	for _, applied := range appliedSchemas(root, node, path) {
		paths = append(paths, schemasOf(root, applied, table, seen)...)
	}
	return paths
}

// appliedSchemas returns the paths of the other schemas that a schema applies to the same value.
func appliedSchemas(root any, node map[string]any, path []string) [][]string {
	var paths [][]string
	for _, keyword := range []string{"$ref", "$dynamicRef"} {
		if ref, isSet := node[keyword].(string); isSet {
			paths = append(paths, targetsOf(root, ref)...)
		}
	}
	for _, keyword := range []string{"dependentSchemas", "dependencies"} {
		byKey, _ := node[keyword].(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(byKey)) {
			paths = append(paths, slices.Concat(path, []string{keyword, key}))
		}
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		list, _ := node[keyword].([]any)
		for i := range list {
			paths = append(paths, slices.Concat(path, []string{keyword, strconv.Itoa(i)}))
		}
	}
	for _, keyword := range []string{"then", "else"} {
		paths = append(paths, slices.Concat(path, []string{keyword}))
	}
	return paths
}

// targetsOf returns the paths of the schemas in the same file that a reference names. One that
// cannot be read leads nowhere, and Helm will say so.
func targetsOf(root any, ref string) [][]string {
	ref, _ = url.PathUnescape(ref)
	id, fragment, _ := strings.Cut(ref, "#")
	if fragment != "" && !strings.HasPrefix(fragment, "/") {
		return findSchemas(root, nil, func(node map[string]any) bool {
			return node["$anchor"] == fragment || node["$dynamicAnchor"] == fragment || node["$id"] == "#"+fragment
		})
	}
	targets := [][]string{nil}
	if id != "" {
		targets = findSchemas(root, nil, func(node map[string]any) bool {
			own, _ := node["$id"].(string)
			return own == id || strings.HasSuffix(own, "/"+id)
		})
	}
	unescape := strings.NewReplacer("~1", "/", "~0", "~")
	for i := range targets {
		for _, step := range strings.Split(fragment, "/")[1:] {
			targets[i] = append(targets[i], unescape.Replace(step))
		}
	}
	return targets
}

// findSchemas returns the paths of the objects that match, in a node that stands at path.
func findSchemas(node any, path []string, matches func(map[string]any) bool) [][]string {
	var found [][]string
	switch node := node.(type) {
	case map[string]any:
		if matches(node) {
			found = append(found, slices.Clone(path))
		}
		for _, key := range slices.Sorted(maps.Keys(node)) {
			found = append(found, findSchemas(node[key], append(path, key), matches)...)
		}
	case []any:
		for i, item := range node {
			found = append(found, findSchemas(item, append(path, strconv.Itoa(i)), matches)...)
		}
	}
	return found
}

// nodeAt returns what lies at a path in decoded JSON, or nil.
func nodeAt(node any, path []string) any {
	for _, step := range path {
		switch value := node.(type) {
		case map[string]any:
			node = value[step]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(value) || strconv.Itoa(i) != step {
				return nil
			}
			node = value[i]
		default:
			return nil
		}
	}
	return node
}

// span returns where the value at a path starts and ends. The JSON has been decoded before, so
// reading it again cannot fail. Of two equal keys it takes the last, as decoders do.
func span(text []byte, path []string) (start, end int) {
	if len(path) == 0 {
		return len(text) - len(bytes.TrimLeft(text, spaces)), len(bytes.TrimRight(text, spaces))
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	opening, _ := decoder.Token()
	for i := 0; decoder.More(); i++ {
		var key json.Token = strconv.Itoa(i)
		if opening == json.Delim('{') {
			key, _ = decoder.Token()
		}
		var value json.RawMessage
		_ = decoder.Decode(&value)
		if key == path[0] {
			end = int(decoder.InputOffset())
			start = end - len(value)
		}
	}
	innerStart, innerEnd := span(text[start:end], path[1:])
	return start + innerStart, start + innerEnd
}
