package check

import (
	"context"
	"iter"
	"slices"

	"github.com/crdsplit/crdsplit/internal/apiserver"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// History gives the earlier versions of a chart with their CRDs, newest first. It is read only if
// a stored version is dropped, and only as far as needed.
type History func(ctx context.Context) iter.Seq2[string, compat.Set]

// stepThrough returns the newest version of the chart that the cluster can be upgraded to as it is,
// provided that objects can then leave a dropped version. It returns "" if none is needed or found.
func stepThrough(ctx context.Context, history History, outcomes []Outcome) string {
	if history == nil || !slices.ContainsFunc(outcomes, Outcome.needsStep) {
		return ""
	}
	for version, crds := range history(ctx) {
		accepted, helps := tryStep(crds, outcomes)
		if accepted && helps {
			return version
		}
		if accepted {
			break // Older versions store objects in nothing newer.
		}
	}
	return ""
}

// tryStep reports whether a set of CRDs keeps every stored version, and whether it also moves
// the storage of a CRD that needs that.
func tryStep(crds compat.Set, outcomes []Outcome) (accepted, helps bool) {
	for _, outcome := range outcomes {
		document, ok := crds[outcome.Name]
		if !ok || len(outcome.stored) == 0 {
			continue
		}
		crd, err := apiserver.Decode(document)
		if err != nil || len(dropped(outcome.stored, crd)) > 0 {
			return false, false
		}
		storage := apiserver.StorageVersion(&crd.Spec)
		if outcome.needsStep() && storage != nil && !slices.Contains(outcome.DroppedVersions, storage.Name) {
			helps = true
		}
	}
	return true, helps
}
