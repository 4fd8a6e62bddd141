// Package compat compares two sets of CustomResourceDefinitions and says what
// an upgrade from one to the other would do to a cluster's stored objects.
//
// A change is breaking, one-way or harmless (see [Severity]). A breaking change is
// severe if it loses data or if the API server rejects the upgrade. The server's own
// validation decides what it rejects. Where the package cannot tell whether a new
// constraint admits all that the old one did, as with a rewritten pattern or CEL rule,
// it calls the change breaking. Descriptions never count.
package compat

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type (
	definition = v1.CustomResourceDefinition
	spec       = v1.CustomResourceDefinitionSpec
	version    = v1.CustomResourceDefinitionVersion
	schema     = v1.JSONSchemaProps
)

// Set holds the CRDs of one chart: each YAML or JSON document, of
// apiextensions.k8s.io/v1 or v1beta1, under its metadata.name. An empty
// document stands for a CRD that is there but whose text is not known.
type Set map[string][]byte

// Report lists the changes from one set of CRDs to another.
type Report struct {
	// Old and New name the two sides in the text and Markdown forms.
	// Compare leaves them for its caller to fill in.
	Old string `json:"old"`
	New string `json:"new"`
	// Changes has the worst first, and is never nil.
	Changes []Change `json:"changes"`
}

// Compare reports what changes from the CRDs before to the CRDs after.
func Compare(before, after Set) (*Report, error) {
	report := &Report{Changes: []Change{}}
	for _, name := range sortedKeys(before, after) {
		found := findings{changes: new([]Change), folds: newFolds(), crd: name}
		oldText, existed := before[name]
		newText, exists := after[name]
		var err error
		switch {
		case !exists:
			found.add(CRDRemoved, "CRD removed")
		case !existed:
			err = found.added(newText)
		default:
			err = found.documents(oldText, newText)
		}
		if err != nil {
			return nil, fmt.Errorf("CRD %s: %w", name, err)
		}
		report.Changes = append(report.Changes, *found.changes...)
	}
	slices.SortStableFunc(report.Changes, func(a, b Change) int { return cmp.Compare(a.grade(), b.grade()) })
	return report, nil
}

// Count returns how many changes have the given severity.
func (r *Report) Count(severity Severity) int {
	return len(r.with(severity))
}

// Broken returns the sorted names of the CRDs that have a breaking change.
func (r *Report) Broken() []string {
	return crdsOf(r.with(Breaking))
}

// Severe returns the part of the report that loses data or that the API server rejects.
// Each of its changes is breaking.
func (r *Report) Severe() *Report {
	return &Report{Old: r.Old, New: r.New, Changes: filter(r.Changes, Change.severe)}
}

func (r *Report) with(severity Severity) []Change {
	return filter(r.Changes, func(change Change) bool { return change.Severity == severity })
}

func crdsOf(changes []Change) []string {
	var names []string
	for _, change := range changes {
		names = append(names, change.CRD)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// findings collects the changes of one CRD. Each copy of it stands at one place in that CRD.
type findings struct {
	changes            *[]Change
	folds              *folds
	crd, version, path string
}

func (f findings) in(version string) findings {
	f.version = version
	return f
}

func (f findings) at(path string) findings {
	f.path = path
	return f
}

func (f findings) add(kind Kind, format string, args ...any) {
	f.addAs(kind, verdictOf(kind), fmt.Sprintf(format, args...))
}

func (f findings) addAs(kind Kind, meaning verdict, detail string) {
	*f.changes = append(*f.changes, Change{
		Severity:  meaning.severity,
		Kind:      kind,
		CRD:       f.crd,
		Version:   f.version,
		Path:      f.path,
		Detail:    detail,
		Effect:    meaning.effect,
		Rejected:  meaning.rejected,
		LosesData: meaning.losesData,
	})
}

// added reports a CRD that only the new set has.
func (f findings) added(text []byte) error {
	f.add(CRDAdded, "CRD added")
	if len(text) == 0 {
		return nil
	}
	crd, err := f.folds.document(text)
	if err != nil {
		return fmt.Errorf("new copy: %w", err)
	}
	return cmp.Or(f.rejections(nil, crd), f.folds.err)
}

// documents compares two texts of one CRD.
func (f findings) documents(oldText, newText []byte) error {
	if len(oldText) == 0 || len(newText) == 0 || bytes.Equal(oldText, newText) || onlyRelabelled(oldText, newText) {
		return nil
	}
	before, err := f.folds.document(oldText)
	if err != nil {
		return fmt.Errorf("old copy: %w", err)
	}
	after, err := f.folds.document(newText)
	if err != nil {
		return fmt.Errorf("new copy: %w", err)
	}
	f.bundle(before.Annotations, after.Annotations)
	f.definition(&before.Spec, &after.Spec)
	return cmp.Or(f.rejections(before, after), f.folds.err)
}

func sortedKeys[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// filter returns the elements that keep accepts, in a new slice that is never nil.
func filter[T any](elements []T, keep func(T) bool) []T {
	kept := []T{}
	for _, element := range elements {
		if keep(element) {
			kept = append(kept, element)
		}
	}
	return kept
}

// missing returns the elements of want that have does not hold.
func missing(want, have []string) []string {
	held := make(map[string]bool, len(have))
	for _, element := range have {
		held[element] = true
	}
	return filter(want, func(element string) bool { return !held[element] })
}

// subset reports whether whole holds every element of part.
func subset(part, whole []string) bool {
	return len(missing(part, whole)) == 0
}
