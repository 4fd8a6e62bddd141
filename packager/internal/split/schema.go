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

// schema is the part of JSON Schema that the companion's uses.
type schema struct {
	Dialect     string            `json:"$schema,omitempty"`
	Description string            `json:"description,omitempty"`
	Type        []string          `json:"type,omitempty"`
	Pattern     string            `json:"pattern,omitempty"`
	Properties  map[string]schema `json:"properties,omitempty"`
	// Others is false, or the schema of the properties that are not listed.
	Others any `json:"additionalProperties,omitempty"`
}

func typed(kind, description string) schema {
	return schema{Type: []string{kind, "null"}, Description: description}
}

func closed(description string, properties map[string]schema) schema {
	object := typed("object", description)
	object.Properties, object.Others = properties, false
	return object
}

// companionSchema rejects a mistyped switch, which would else be silently
// ignored. Helm adds a key for each nested chart, and global.
func (s *splitter) companionSchema(children []nested) []byte {
	groups := closed("false leaves out one API group.", map[string]schema{"global": {}, "alone": {}})
	for _, key := range s.groupKeys() {
		groups.Properties[key] = typed("boolean", "")
	}
	if s.plan.GuardOwned {
		groups.Others = typed("boolean", "")
	}
	texts := typed("object", "Added to each templated CRD.")
	texts.Others = schema{Type: []string{"string"}}
	top := closed("", map[string]schema{
		"enabled":     typed("boolean", "false leaves out every CRD."),
		"installOnce": typed("boolean", "true delivers the CRDs from crds/, and false as templates."),
		"guard":       typed("boolean", "false skips the check that no switch deletes a CRD."),
		"annotations": texts,
		"labels":      texts,
		"groups":      groups,
		"parent": closed("The release that the CRDs refer to.", map[string]schema{
			"releaseName": typed("string", ""), "namespace": typed("string", ""), "values": typed("object", ""),
		}),
		"global": {}, "internal": {},
	})
	top.Dialect = "http://json-schema.org/draft-07/schema#"
	if s.plan.Random {
		top.Properties["caBundle"] = schema{Type: []string{"string", "null"}, Pattern: "^[A-Za-z0-9+/=]*$", Description: "The webhook's CA certificate in base64."}
	}
	folders := closed("Overrides the conditions of one subchart's crds/.", map[string]schema{})
	for _, folder := range s.plan.Folders {
		if folder.Key != "" {
			folders.Properties[folder.Key], top.Properties["folders"] = typed("boolean", ""), folders
		}
	}
	for _, child := range children {
		if child.Name != "groups" {
			top.Properties[child.Name] = schema{}
		}
		for _, folder := range child.children {
			groups.Properties[folder.Name] = schema{}
		}
	}
	data, _ := json.MarshalIndent(top, "", "  ") // it holds only strings and maps
	return append(data, '\n')
}

// admit adds keys to a values schema wherever it would forbid them. All its
// other bytes stay as they are.
func admit(data []byte, keys []string) ([]byte, error) {
	text := bytes.TrimPrefix(data, []byte("\ufeff"))
	if len(bytes.TrimSpace(text)) == 0 {
		return data, nil
	}
	var root any
	if err := json.Unmarshal(text, &root); err != nil {
		var syntax *json.SyntaxError
		if errors.As(err, &syntax) {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
		}
		return nil, err
	}
	var entries []string
	for _, key := range keys {
		entries = append(entries, strconv.Quote(key)+`: {"type": "object"}`)
	}
	for _, path := range closedSchemas(root, nil, map[string]bool{}) {
		insert := strings.Join(entries, ", ")
		if _, ok := at(root, append(path, "properties")).(map[string]any); ok {
			path = append(path, "properties")
		} else {
			insert = `"properties": {` + insert + "}"
		}
		start := objectStart(text, path)
		rest := bytes.TrimLeft(text[start:], spaces)
		if rest[0] != '}' {
			insert += ","
		}
		text = slices.Concat(text[:len(text)-len(rest)], []byte(insert), text[start:])
		data = text
	}
	return data, nil
}

// closedSchemas returns the paths of the schemas that apply to the top of the
// values and restrict the keys that they do not list.
func closedSchemas(root any, path []string, seen map[string]bool) [][]string {
	node, ok := at(root, path).(map[string]any)
	key := fmt.Sprintf("%q", path)
	if !ok || seen[key] {
		return nil
	}
	seen[key] = true
	var paths [][]string
	restricts := func(keyword string) bool { return node[keyword] != nil && node[keyword] != true }
	if restricts("additionalProperties") || restricts("unevaluatedProperties") {
		paths = append(paths, slices.Clip(path))
	}
	if ref, _ := node["$ref"].(string); strings.HasPrefix(ref, "#/") {
		ref, _ = url.PathUnescape(ref)
		target := strings.Split(ref, "/")[1:]
		for i, step := range target {
			target[i] = strings.NewReplacer("~1", "/", "~0", "~").Replace(step)
		}
		paths = append(paths, closedSchemas(root, target, seen)...)
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		list, _ := node[keyword].([]any)
		for i := range list {
			paths = append(paths, closedSchemas(root, slices.Concat(path, []string{keyword, strconv.Itoa(i)}), seen)...)
		}
	}
	for _, keyword := range []string{"then", "else"} {
		paths = append(paths, closedSchemas(root, slices.Concat(path, []string{keyword}), seen)...)
	}
	return paths
}

func at(node any, path []string) any {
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

// objectStart returns the offset just inside the object at a path of valid
// JSON. Of two equal keys it takes the last, as decoders do.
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
		if _ = decoder.Decode(&value); key == path[0] {
			end = int(decoder.InputOffset())
			start = end - len(value)
		}
	}
	return start + objectStart(text[start:end], path[1:])
}
