package check

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// UpstreamValues returns the values that a revision gives to upstream's templates, with which to
// render the next CRDs. A companion keeps them under parent.values.
func UpstreamValues(revision *release.Revision) map[string]any {
	if revision.Chart.CompanionOf() == "" {
		return revision.Values
	}
	nested, _, _ := unstructured.NestedFieldNoCopy(revision.Values, "parent", "values")
	values, _ := nested.(map[string]any)
	return values
}

// chosenBy returns a set without the CRDs that a companion's release leaves out by name or by group.
func chosenBy(revision *release.Revision, crds compat.Set) compat.Set {
	if revision.Chart.CompanionOf() == "" {
		return crds
	}
	// The companion's schema has checked the types of these values.
	excluded, _, _ := unstructured.NestedStringSlice(revision.Values, "exclude")
	chosen := maps.Clone(crds)
	maps.DeleteFunc(chosen, func(name string, _ []byte) bool {
		_, group, _ := strings.Cut(name, ".")
		on, set, _ := unstructured.NestedBool(revision.Values, "groups", strings.ReplaceAll(group, ".", "-"))
		return set && !on || slices.Contains(excluded, name)
	})
	return chosen
}
