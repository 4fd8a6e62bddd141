package split

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// admit has a values schema allow the keys that match a pattern, in the table at a path of the
// values, wherever it would forbid them. All its other bytes stay as they are.
func admit(data []byte, table []string, pattern string) ([]byte, error) {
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
	for _, path := range closedSchemas(root, nil, table, map[string]bool{}) {
		if nodeAt(root, append(path, "patternProperties", pattern)) != nil {
			continue
		}
		entry := string(quoted) + `: {"description": "Added by crdsplit."}`
		if _, hasPatterns := nodeAt(root, append(path, "patternProperties")).(map[string]any); hasPatterns {
			path = append(path, "patternProperties")
		} else {
			entry = `"patternProperties": {` + entry + "}"
		}
		text = insertEntry(text, objectStart(text, path), entry)
		data = text
	}
	return data, nil
}

// insertEntry makes entry the first of the JSON object whose inside begins at start, and indents
// it as the one that was first.
func insertEntry(text []byte, start int, entry string) []byte {
	rest := bytes.TrimLeft(text[start:], spaces)
	if rest[0] != '}' {
		entry += ","
	}
	return slices.Concat(text[:len(text)-len(rest)], []byte(entry), text[start:])
}

// closedSchemas starts at the schema at path, and returns the paths of those that apply to a table
// of its values and restrict the keys that they do not list.
func closedSchemas(root any, path, table []string, seen map[string]bool) [][]string {
	node, isObject := nodeAt(root, path).(map[string]any)
	key := fmt.Sprintf("%q %q", path, table)
	if !isObject || seen[key] {
		return nil
	}
	seen[key] = true

	var closed [][]string
	restricts := func(keyword string) bool { return node[keyword] != nil && node[keyword] != true }
	if len(table) > 0 {
		closed = closedSchemas(root, slices.Concat(path, []string{"properties", table[0]}), table[1:], seen)
	} else if restricts("additionalProperties") || restricts("unevaluatedProperties") {
		closed = append(closed, slices.Clip(path))
	}
	for _, applied := range appliedSchemas(node, path) {
		closed = append(closed, closedSchemas(root, applied, table, seen)...)
	}
	return closed
}

// appliedSchemas returns the paths of the other schemas that a schema applies to the same value.
func appliedSchemas(node map[string]any, path []string) [][]string {
	var paths [][]string
	if ref, _ := node["$ref"].(string); strings.HasPrefix(ref, "#/") {
		// A reference that cannot be read leads nowhere, and Helm will say so.
		ref, _ = url.PathUnescape(ref)
		target := strings.Split(ref, "/")[1:]
		for i, step := range target {
			target[i] = strings.NewReplacer("~1", "/", "~0", "~").Replace(step)
		}
		paths = append(paths, target)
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

// objectStart returns the offset just inside the object at a path. The JSON has been decoded
// before, so reading it again cannot fail. Of two equal keys it takes the last, as decoders do.
func objectStart(text []byte, path []string) int {
	decoder := json.NewDecoder(bytes.NewReader(text))
	opening, _ := decoder.Token()
	if len(path) == 0 {
		return int(decoder.InputOffset())
	}
	var start, end int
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
	return start + objectStart(text[start:end], path[1:])
}
