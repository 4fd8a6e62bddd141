// Package strictyaml reads a YAML file that people write into a struct. Unlike the YAML library,
// its errors speak of keys and not of Go types, and it remembers the line of each key for the
// checks that follow.
//
// A place is a path from the top of the file, such as "charts[0].name".
package strictyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	helmyaml "sigs.k8s.io/yaml"
)

// MaxFileSize is the largest file that is read.
const MaxFileSize = 32 << 20

// Lines holds the line of each place in a file.
type Lines map[string]int

// ReadFile returns a file's text, unless it is larger than MaxFileSize.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if len(text) > MaxFileSize {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, MaxFileSize>>20)
	}
	return text, err
}

// Decode fills in a struct by its yaml tags, and refuses unknown keys. A map of free-form values
// is read as Helm reads values. The path is only for messages.
func Decode[Struct any](path string, text []byte, out *Struct) (Lines, error) {
	d := decoder{NewFaults(path, Lines{})}
	documents := yaml.NewDecoder(bytes.NewReader(text))
	seenContent := false
	for {
		var document yaml.Node
		var content any
		err := documents.Decode(&document)
		if err == nil {
			// This refuses repeated keys, and aliases that loop or multiply without end.
			err = document.Decode(&content)
		}
		switch {
		case errors.Is(err, io.EOF):
			return d.lines, d.Err()
		case err != nil:
			return nil, syntaxError(path, err)
		case content == nil:
			continue
		case seenContent:
			d.addAt(document.Line, "a second YAML document starts here; make the two into one")
		default:
			d.value("", document.Content[0], reflect.ValueOf(out).Elem())
			seenContent = true
		}
	}
}

var libraryPrefix = regexp.MustCompile(`^yaml: (?:unmarshal errors:\s*)?(?:line (\d+): )?`)

// syntaxError restates an error of the YAML library, with advice on the usual mistakes.
func syntaxError(path string, err error) error {
	match := libraryPrefix.FindStringSubmatch(err.Error())
	if match == nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if line := match[1]; line != "" {
		path += ":" + line
	}
	message, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), match[0]), "\n")
	switch {
	case strings.Contains(message, "did not find expected comment or line break"),
		strings.Contains(message, "alphabetic or numeric character"):
		message += `; put a range or a pattern in quotes, as in ">=1.2"`
	case strings.Contains(message, "mapping values are not allowed"),
		strings.Contains(message, "did not find expected key"):
		message += "; check the indentation here and just above, and quote a value that holds a colon and a space"
	case strings.Contains(message, "cannot start any token"):
		message += "; indent with spaces, not tabs, and quote a value that starts with @, % or `"
	}
	return fmt.Errorf("%s: %s", path, message)
}

// decoder fills in Go values from YAML nodes.
type decoder struct{ *Faults }

func (d decoder) value(place string, node *yaml.Node, out reflect.Value) {
	node = target(node)
	if node.ShortTag() == "!!null" {
		return
	}
	switch out.Kind() {
	case reflect.Struct, reflect.Map:
		d.mapping(place, node, out)
	case reflect.Slice:
		d.items(place, node, out)
	case reflect.Int:
		// The library would round a fraction.
		if node.ShortTag() != "!!int" || !scalar(node, out) {
			d.mustBe(place, node, "a whole number")
		}
	case reflect.Bool:
		if !scalar(node, out) {
			d.mustBe(place, node, "true or false")
		}
	default:
		if !scalar(node, out) {
			d.mustBe(place, node, "text")
		}
	}
}

// scalar decodes a scalar node, and reports whether it could.
func scalar(node *yaml.Node, out reflect.Value) bool {
	return node.Kind == yaml.ScalarNode && node.Decode(out.Addr().Interface()) == nil
}

func (d decoder) mustBe(place string, node *yaml.Node, kind string) {
	name := place[strings.LastIndex(place, ".")+1:]
	if name == "" {
		name = "the file"
	}
	d.addAt(node.Line, "%s must be %s", name, kind)
}

func (d decoder) child(place string, line int, node *yaml.Node, out reflect.Value) {
	place = strings.TrimPrefix(place, ".")
	d.lines[place] = line
	d.value(place, node, out)
}

func (d decoder) items(place string, node *yaml.Node, out reflect.Value) {
	if node.Kind != yaml.SequenceNode {
		d.mustBe(place, node, "a list, such as [a, b]")
		return
	}
	out.Set(reflect.MakeSlice(out.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		d.child(fmt.Sprintf("%s[%d]", place, i), item.Line, item, out.Index(i))
	}
}

func (d decoder) mapping(place string, node *yaml.Node, out reflect.Value) {
	switch {
	case node.Kind != yaml.MappingNode:
		d.mustBe(place, node, "a mapping of keys to values")
	case out.Kind() == reflect.Struct:
		d.fields(place, node, out)
	case out.Type().Elem().Kind() == reflect.Interface:
		d.helmValues(node, out)
	default:
		d.entries(place, node, out)
	}
}

func (d decoder) entries(place string, node *yaml.Node, out reflect.Value) {
	out.Set(reflect.MakeMap(out.Type()))
	for _, pair := range pairs(node) {
		element := reflect.New(out.Type().Elem()).Elem()
		d.child(place+"."+pair.key.Value, pair.key.Line, pair.value, element)
		out.SetMapIndex(reflect.ValueOf(pair.key.Value), element)
	}
}

// otherNames maps what other tools call a key to what crdsplit calls it.
var otherNames = map[string]string{"url": "repo", "chart": "name", "registry": "destination", "target": "destination"}

func (d decoder) fields(place string, node *yaml.Node, out reflect.Value) {
	fields := Fields(out.Type())
	for _, pair := range pairs(node) {
		key := pair.key.Value
		if field, known := fields[key]; known {
			d.child(place+"."+key, pair.key.Line, pair.value, out.FieldByIndex(field.Index))
			continue
		}
		meant := key
		if _, known := fields[otherNames[key]]; known {
			meant = otherNames[key]
		}
		d.addAt(pair.key.Line, "unknown key %q; %s", key, Suggest(meant, slices.Sorted(maps.Keys(fields))))
	}
}

// Fields returns a struct's fields by their YAML keys.
func Fields(structType reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for field := range structType.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if key != "" && key != "-" {
			fields[key] = field
		}
	}
	return fields
}

// helmValues reads values as Helm would from a file, where "yes" is true and
// every number is a float, so that they give the same charts.
func (d decoder) helmValues(node *yaml.Node, out reflect.Value) {
	text, err := yaml.Marshal(expanded(node))
	if err == nil {
		err = helmyaml.Unmarshal(text, out.Addr().Interface())
	}
	if err != nil {
		d.addAt(node.Line, "these are not Helm values: %v", err)
	}
}
