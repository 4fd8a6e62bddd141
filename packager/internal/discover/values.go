package discover

import (
	"maps"
	"slices"
)

// ValueAt returns the value at a path, or nil.
func ValueAt(values map[string]any, path []string) any {
	var value any = values
	for _, key := range path {
		table, _ := value.(map[string]any)
		value = table[key]
	}
	return value
}

// walkValues visits each scalar below value, in a stable order. The path of a
// scalar inside a list is nil.
func walkValues(value any, path []string, visit func(path []string, leaf any)) {
	switch v := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			walkValues(v[key], slices.Concat(path, []string{key}), visit)
		}
	case []any:
		for _, item := range v {
			walkValues(item, nil, func(_ []string, leaf any) { visit(nil, leaf) })
		}
	default:
		visit(path, value)
	}
}

// Booleans calls visit with the path and the value of each boolean in values.
func Booleans(values map[string]any, visit func(path []string, value bool)) {
	walkValues(values, nil, func(path []string, leaf any) {
		if value, ok := leaf.(bool); ok && path != nil {
			visit(path, value)
		}
	})
}

// With returns values with one more value; it shares what it does not change.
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
