package check

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// Upstream is what upstream's templates see of a release, with which to render the next CRDs.
type Upstream struct {
	ReleaseName, Namespace string
	Values                 map[string]any
}

// UpstreamOf returns that of a release. A companion's is its parent's, which its values describe.
func UpstreamOf(r *release.Release) Upstream {
	revision := r.Current()
	if revision == nil {
		return Upstream{ReleaseName: r.Name, Namespace: r.Namespace}
	}
	if revision.Chart.CompanionOf() == "" {
		return Upstream{ReleaseName: r.Name, Namespace: revision.Namespace, Values: revision.Values}
	}
	parent, _ := revision.Values["parent"].(map[string]any)
	name, _ := parent["releaseName"].(string)
	namespace, _ := parent["namespace"].(string)
	values, _ := parent["values"].(map[string]any)
	return Upstream{
		ReleaseName: cmp.Or(name, strings.TrimSuffix(r.Name, "-crds")),
		Namespace:   cmp.Or(namespace, revision.Namespace),
		Values:      values,
	}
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
		on, set, _ := unstructured.NestedBool(revision.Values, "groups", format.GroupKeyOf(name))
		return set && !on || slices.Contains(excluded, name)
	})
	return chosen
}
