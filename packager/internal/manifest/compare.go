package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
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
	return v.compareBodies(a, b)
}

// comparison identifies a comparison of two bodies.
type comparison struct {
	a, b                     cache.Key
	specOnly, noDescriptions bool
}

// knownDifferences spares parsing the same two bodies in every mode and version. Nil is for equal ones.
var knownDifferences = cache.New[comparison, *Difference](1 << 20)

func (v View) compareBodies(a, b Object) (*Difference, error) {
	key := comparison{a.bodyKey(cache.KeyOfString), b.bodyKey(cache.KeyOfString), v.SpecOnly, v.NoDescriptions}
	const bytesPerDifference = 400
	return knownDifferences.Remember(key, bytesPerDifference, func() (*Difference, error) {
		treeA, err := v.decodeBody(a)
		if err != nil {
			return nil, err
		}
		treeB, err := v.decodeBody(b)
		if err != nil {
			return nil, err
		}
		return firstDifference("", treeA, treeB), nil
	})
}

// SameBody tells whether a and b have the same bytes, but for their metadata
// and the comments that lead them.
func SameBody(a, b Object) bool {
	if a.metadata.isEmpty() || b.metadata.isEmpty() {
		return false
	}
	beforeA, afterA := a.body()
	beforeB, afterB := b.body()
	return afterA == afterB && withoutLeadingComments(beforeA) == withoutLeadingComments(beforeB)
}

func withoutLeadingComments(text string) string {
	for strings.HasPrefix(text, "#") || strings.HasPrefix(text, "\n") {
		_, text, _ = strings.Cut(text, "\n")
	}
	return text
}

func (v View) decodeBody(o Object) (map[string]any, error) {
	tree, err := o.Decode()
	if err != nil {
		return nil, syntaxError(err, 0)
	}
	delete(tree, "metadata")
	if v.SpecOnly {
		maps.DeleteFunc(tree, func(key string, _ any) bool { return key != "spec" })
	}
	if v.NoDescriptions && o.IsCRD() {
		stripCRD(tree)
	}
	return tree, nil
}

// firstDifference compares two decoded values that stand at path, with the keys of maps in order.
func firstDifference(path string, a, b any) *Difference {
	// Most values are equal, and finding that out needs no sorting and no paths.
	if reflect.DeepEqual(a, b) {
		return nil
	}
	mapA, isMapA := a.(map[string]any)
	mapB, isMapB := b.(map[string]any)
	if isMapA && isMapB {
		return mapDifference(path, mapA, mapB)
	}
	listA, isListA := a.([]any)
	listB, isListB := b.([]any)
	if isListA && isListB && len(listA) == len(listB) {
		return listDifference(path, listA, listB)
	}
	return &Difference{Field: strings.TrimPrefix(path, "."), A: brief(a), B: brief(b)}
}

func listDifference(path string, a, b []any) *Difference {
	for i := range a {
		if d := firstDifference(fmt.Sprintf("%s[%d]", path, i), a[i], b[i]); d != nil {
			return d
		}
	}
	return nil
}

func mapDifference(path string, a, b map[string]any) *Difference {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		valueA, inA := a[key]
		valueB, inB := b[key]
		if d := firstDifference(path+"."+key, valueA, valueB); d != nil {
			return d
		}
		if inA != inB {
			return &Difference{Field: strings.TrimPrefix(path+"."+key, "."), A: presence(inA), B: presence(inB)}
		}
	}
	return nil
}

// presence tells a key whose value is null from one that is not there.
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
	const longest = 80
	text, _ := json.Marshal(value) // It was decoded from JSON.
	if len(text) > longest {
		return strings.ToValidUTF8(string(text[:longest-len("...")]), "") + "..."
	}
	return string(text)
}
