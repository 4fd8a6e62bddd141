package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Difference is the first field in which two objects differ.
type Difference struct {
	// Field is a path such as spec.versions[0].served.
	Field string
	// A and B are the two values in brief, or "nothing".
	A, B string
}

// A View is the part of an object that a comparison looks at.
type View struct {
	// Metadata returns what counts of the metadata. Default: all of it.
	Metadata func(Object) map[string]any
	// SpecOnly leaves out the top-level fields other than metadata and spec.
	SpecOnly bool
	// NoDescriptions leaves out the descriptions in a CRD's schemas.
	NoDescriptions bool
}

// Essence is what must not depend on how a CRD is delivered: its spec, and
// where the CA of its webhook comes from.
var Essence = View{SpecOnly: true, Metadata: func(o Object) map[string]any {
	kept := map[string]any{}
	for key, value := range o.Section("annotations") {
		if strings.HasPrefix(key, caAnnotationPrefix) {
			kept[key] = value
		}
	}
	return map[string]any{"annotations": kept}
}}

// Compare returns the first difference between a and b, or nil. It parses them
// only where their bytes differ outside the metadata.
func (v View) Compare(a, b Object) (*Difference, error) {
	if a.Text == b.Text {
		return nil, nil
	}
	metadataA, metadataB := a.Metadata, b.Metadata
	if v.Metadata != nil {
		metadataA, metadataB = v.Metadata(a), v.Metadata(b)
	}
	if d := firstDifference("metadata", metadataA, metadataB); d != nil || SameBody(a, b) {
		return d, nil
	}
	treeA, err := v.body(a)
	if err != nil {
		return nil, err
	}
	treeB, err := v.body(b)
	if err != nil {
		return nil, err
	}
	return firstDifference("", treeA, treeB), nil
}

// SameBody tells whether a and b have the same bytes, but for their metadata
// and the comments that lead them.
func SameBody(a, b Object) bool {
	beforeA, afterA := a.around()
	beforeB, afterB := b.around()
	return a.metadata.end > 0 && b.metadata.end > 0 && afterA == afterB && uncommented(beforeA) == uncommented(beforeB)
}

func uncommented(text string) string {
	for text = strings.TrimLeft(text, "\n"); strings.HasPrefix(text, "#"); text = strings.TrimLeft(text, "\n") {
		_, text, _ = strings.Cut(text, "\n")
	}
	return text
}

func (v View) body(o Object) (map[string]any, error) {
	tree, err := o.Decode()
	if err != nil {
		return nil, syntaxError(err, 0)
	}
	maps.DeleteFunc(tree, func(key string, _ any) bool { return key == "metadata" || v.SpecOnly && key != "spec" })
	if v.NoDescriptions && o.IsCRD() {
		stripCRD(tree)
	}
	return tree, nil
}

func firstDifference(path string, a, b any) *Difference {
	switch x := a.(type) {
	case map[string]any:
		if y, ok := b.(map[string]any); ok {
			return mapDifference(path, x, y)
		}
	case []any:
		if y, ok := b.([]any); ok && len(x) == len(y) {
			for i := range x {
				if d := firstDifference(fmt.Sprintf("%s[%d]", path, i), x[i], y[i]); d != nil {
					return d
				}
			}
			return nil
		}
	default:
		if a == b {
			return nil
		}
	}
	return &Difference{Field: strings.TrimPrefix(path, "."), A: brief(a), B: brief(b)}
}

func mapDifference(path string, a, b map[string]any) *Difference {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		x, inA := a[key]
		y, inB := b[key]
		if d := firstDifference(path+"."+key, x, y); d != nil {
			return d
		}
		if inA != inB {
			return &Difference{Field: strings.TrimPrefix(path+"."+key, "."), A: presence(inA), B: presence(inB)}
		}
	}
	return nil
}

func presence(present bool) string {
	if present {
		return "null"
	}
	return "nothing"
}

func brief(value any) string {
	if value == nil {
		return "nothing"
	}
	text, _ := json.Marshal(value) // it was decoded from JSON
	if len(text) > 80 {
		return strings.ToValidUTF8(string(text[:77]), "") + "..."
	}
	return string(text)
}
