// Package compat compares two sets of CustomResourceDefinitions and says what
// an upgrade from one to the other would do to a cluster's stored objects.
//
// It is pure: documents in, findings out. Where it cannot tell whether a new
// constraint admits all that the old one did (a rewritten pattern or CEL
// rule), it calls the change breaking. Descriptions never count.
package compat

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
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
		found := findings{report: new(Report), crd: name}
		oldText, existed := before[name]
		newText, exists := after[name]
		switch {
		case !exists:
			found.add(CRDRemoved, "CRD removed")
		case !existed:
			found.add(CRDAdded, "CRD added")
		default:
			if err := found.documents(oldText, newText); err != nil {
				return nil, fmt.Errorf("CRD %s: %w", name, err)
			}
		}
		report.Changes = append(report.Changes, found.report.Changes...)
	}
	slices.SortStableFunc(report.Changes, func(a, b Change) int { return cmp.Compare(a.rank(), b.rank()) })
	return report, nil
}

// Count returns how many changes have the given severity.
func (r *Report) Count(severity Severity) int {
	return len(r.with(severity))
}

// Broken returns the sorted names of the CRDs that have a breaking change.
func (r *Report) Broken() []string {
	var names []string
	for _, change := range r.with(Breaking) {
		names = append(names, change.CRD)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Severe returns the part of the report that loses data or that the API server rejects.
// Each of its changes is breaking.
func (r *Report) Severe() *Report {
	severe := &Report{Old: r.Old, New: r.New, Changes: []Change{}}
	for _, change := range r.Changes {
		if change.Rejected || change.LosesData {
			severe.Changes = append(severe.Changes, change)
		}
	}
	return severe
}

func (r *Report) with(severity Severity) []Change {
	return slices.DeleteFunc(slices.Clone(r.Changes), func(c Change) bool { return c.Severity != severity })
}

// findings adds changes to a report, at one place in one CRD.
type findings struct {
	report             *Report
	folds              *folds
	crd, version, path string
}

func (f findings) add(kind Kind, format string, args ...any) {
	meaning := meanings[kind]
	f.report.Changes = append(f.report.Changes, Change{
		Severity: meaning.severity, Kind: kind, Rejected: meaning.rejected, LosesData: meaning.losesData, Effect: meaning.effect,
		CRD: f.crd, Version: f.version, Path: f.path, Detail: fmt.Sprintf(format, args...),
	})
}

// documents compares two texts of one CRD.
func (f findings) documents(oldText, newText []byte) error {
	if len(oldText) == 0 || len(newText) == 0 || bytes.Equal(oldText, newText) {
		return nil
	}
	f.folds = newFolds()
	before, err := f.folds.document(oldText)
	if err != nil {
		return fmt.Errorf("old copy: %w", err)
	}
	after, err := f.folds.document(newText)
	if err != nil {
		return fmt.Errorf("new copy: %w", err)
	}
	f.definition(before, after)
	return f.folds.err
}

func sortedKeys[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// missing returns the elements of want that have does not hold.
func missing(want, have []string) []string {
	held := make(map[string]bool, len(have))
	for _, element := range have {
		held[element] = true
	}
	return slices.DeleteFunc(slices.Clone(want), func(element string) bool { return held[element] })
}
