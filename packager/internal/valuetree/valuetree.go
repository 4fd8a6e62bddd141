// Package valuetree reads and changes Helm values by path. It never modifies the values that it
// is given, which are often shared.
package valuetree

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// At returns the value at a path, or nil.
func At(values map[string]any, path []string) any {
	var value any = values
	for _, key := range path {
		table, _ := value.(map[string]any)
		value = table[key]
	}
	return value
}

// With returns values with one more value. The result shares what did not change.
func With(values map[string]any, path []string, value any) map[string]any {
	changed := maps.Clone(values)
	if changed == nil {
		changed = map[string]any{}
	}
	if len(path) > 1 {
		below, _ := values[path[0]].(map[string]any)
		value = With(below, path[1:], value)
	}
	changed[path[0]] = value
	return changed
}

// Booleans calls visit with the path and the value of each boolean in values, in a stable order.
// It leaves out those inside lists, which no path can name.
func Booleans(values map[string]any, visit func(path []string, value bool)) {
	BooleansBelow(values, nil, visit)
}

// BooleansBelow is Booleans for a value that stands at a path, and may itself be a boolean.
func BooleansBelow(value any, path []string, visit func(path []string, value bool)) {
	switch value := value.(type) {
	case bool:
		visit(path, value)
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			BooleansBelow(value[key], slices.Concat(path, []string{key}), visit)
		}
	}
}

// Strings returns the strings at any depth of a value, those of a table by key.
func Strings(value any) []string {
	return appendStrings(nil, value)
}

func appendStrings(texts []string, value any) []string {
	switch value := value.(type) {
	case string:
		texts = append(texts, value)
	case []any:
		for _, item := range value {
			texts = appendStrings(texts, item)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			texts = appendStrings(texts, value[key])
		}
	}
	return texts
}

// Setting gives the value at one path.
type Setting struct {
	Path  []string
	Value any
}

// Key returns the path with dots, as Helm's --set takes it.
func (s Setting) Key() string { return strings.Join(s.Path, ".") }

// String returns the setting as key=value, with the value in JSON.
func (s Setting) String() string {
	value, _ := json.Marshal(s.Value) // Values come from YAML, so they always encode.
	return s.Key() + "=" + string(value)
}

// Apply returns values with the settings made, in order.
func Apply(values map[string]any, settings []Setting) map[string]any {
	for _, setting := range settings {
		values = With(values, setting.Path, setting.Value)
	}
	return values
}
