package compat

import (
	"bytes"
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/internal/apiserver"
)

// folds spares a comparison from parsing what two copies of a CRD have in common, which is
// nearly all of them. To fold a schema is to set its text aside and put a $ref in its place, a
// keyword that CRDs may not use. Equal texts get equal references, and a schema is parsed, one
// level at a time, only when the comparison must look inside it.
//
// Without it, a diff of two major versions of kube-prometheus-stack takes a third more time.
type folds struct {
	refByText map[string]string
	textByRef map[string][]byte
	opened    map[string]*schema
	// err is the first failure to parse a text.
	err error
}

func newFolds() *folds {
	return &folds{refByText: map[string]string{}, textByRef: map[string][]byte{}, opened: map[string]*schema{}}
}

// document parses a CRD, with its schemas folded if it is plain block YAML.
func (f *folds) document(text []byte) (*definition, error) {
	if trimmed, ok := trim(text); ok {
		text = f.fold(trimmed, func(e entry) bool { return string(e.key) == "openAPIV3Schema" })
	}
	return apiserver.Decode(text)
}

// open returns s itself, or what it refers to with the schemas below that folded.
func (f *folds) open(s *schema) *schema {
	text := f.textOf(s)
	if text == nil {
		return s
	}
	if opened := f.opened[*s.Ref]; opened != nil {
		return opened
	}
	top := indentOf(text)
	keyword := ""
	opened := f.parse(f.fold(text, func(e entry) bool {
		if e.indent > top {
			return keyword == "properties"
		}
		keyword = string(e.key)
		return keyword == "items" || keyword == "additionalProperties"
	}))
	f.opened[*s.Ref] = opened
	return opened
}

// expand returns a copy of s in which nothing is folded.
func (f *folds) expand(s *schema) *schema {
	whole := s.DeepCopy()
	apiserver.Visit(whole, func(inner *schema) {
		if text := f.textOf(inner); text != nil {
			*inner = *f.parse(text)
		}
	})
	return whole
}

// mayHaveRules reports whether a schema may hold a CEL rule at any depth. It parses nothing.
func (f *folds) mayHaveRules(s *schema) bool {
	found := false
	apiserver.Visit(s, func(inner *schema) {
		if len(inner.XValidations) > 0 || bytes.Contains(f.textOf(inner), []byte("x-kubernetes-validations")) {
			found = true
		}
	})
	return found
}

// textOf returns the text that s stands for, or nil if it is not folded.
func (f *folds) textOf(s *schema) []byte {
	if s.Ref == nil {
		return nil
	}
	return f.textByRef[*s.Ref]
}

func (f *folds) parse(text []byte) *schema {
	parsed := new(schema)
	text, err := yaml.YAMLToJSON(text)
	if err == nil {
		err = json.Unmarshal(text, parsed)
	}
	f.err = cmp.Or(f.err, err)
	return parsed
}

// fold replaces the mapping under each key that isSchema accepts with a reference.
// The text must have come from trim.
func (f *folds) fold(text []byte, isSchema func(entry) bool) (folded []byte) {
	for len(text) > 0 {
		e, _ := nextEntry(text)
		rest := text[len(e.text):]
		opensMapping := e.value == nil && indentOf(rest) > e.indent && startsWithKey(rest)
		if e.dashes > 0 || !isSchema(e) || !opensMapping {
			folded = append(folded, e.text...)
			text = rest
			continue
		}
		size := blockSize(rest, e.indent)
		folded = fmt.Appendf(folded, "%s {$ref: %s}\n", bytes.TrimRight(e.text, " \r\n"), f.refer(rest[:size]))
		text = rest[size:]
	}
	return folded
}

func (f *folds) refer(text []byte) string {
	ref, known := f.refByText[string(text)]
	if !known {
		ref = fmt.Sprint("folded-", len(f.refByText))
		f.refByText[string(text)] = ref
		f.textByRef[ref] = text
	}
	return ref
}

// sameFold reports whether two schemas, either of which may be nil, were folded from the same text.
func sameFold(a, b *schema) bool {
	return a != nil && b != nil && a.Ref != nil && b.Ref != nil && *a.Ref == *b.Ref
}
