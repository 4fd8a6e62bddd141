package images

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// valuePath leads to one value. A step into a list is the item's index in decimal.
type valuePath []string

func (p valuePath) String() string { return strings.Join(p, ".") }

func (p valuePath) with(steps ...string) valuePath { return slices.Concat(p, steps) }

// in returns the value at the path, or nil.
func (p valuePath) in(values any) any {
	for _, step := range p {
		switch container := values.(type) {
		case map[string]any:
			values = container[step]
		case []any:
			index, err := strconv.Atoi(step)
			if err != nil || index < 0 || index >= len(container) {
				return nil
			}
			values = container[index]
		default:
			return nil
		}
	}
	return values
}

// walkValues visits every value below root in a stable order, mappings and lists before what they hold.
func walkValues(root any, at valuePath, visit func(path valuePath, value any)) {
	visit(at, root)
	switch container := root.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(container)) {
			walkValues(container[key], at.with(key), visit)
		}
	case []any:
		for index, item := range container {
			walkValues(item, at.with(strconv.Itoa(index)), visit)
		}
	}
}

// overlay is a values file in the making.
type overlay struct {
	values map[string]any
	// merged holds the values that the file is laid over.
	merged map[string]any
}

// get returns the value that a chart would see at a path.
func (o overlay) get(path valuePath) any {
	if own := path.in(o.values); own != nil {
		return own
	}
	return path.in(o.merged)
}

// set changes one value. Helm replaces a list and never merges it, so a value inside a list brings
// the whole list into the file.
func (o overlay) set(path valuePath, value any) {
	var container any = o.values
	for depth, step := range path {
		next := value
		if depth < len(path)-1 {
			next = valuePath{step}.in(container)
			if next == nil {
				next = startOf(path[:depth+1].in(o.merged))
			}
		}
		switch container := container.(type) {
		case map[string]any:
			container[step] = next
		case []any:
			index, _ := strconv.Atoi(step) // The path was found by walking this list.
			container[index] = next
		}
		container = next
	}
}

// startOf returns what a values file must hold in order to change something inside a value.
func startOf(value any) any {
	if list, isList := value.([]any); isList {
		return render.CopyValues(map[string]any{"": list})[""]
	}
	return map[string]any{}
}
