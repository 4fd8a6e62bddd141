package release

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsplit/crdsplit/internal/format"
)

// after returns the time so many seconds into a test's story.
func after(second int) time.Time { return time.Unix(1e9+int64(second), 0) }

func installed(name string, second int, chart ChartMetadata, crds ...CRD) *Release {
	revision := &Revision{Status: Deployed, Chart: chart, CRDs: crds, installed: after(second), stored: after(second)}
	return &Release{Namespace: "ns", Name: name, Tool: Helm, Revisions: []*Revision{revision}}
}

func created(name string, second int, manager, owner string) *metav1.ObjectMeta {
	return &metav1.ObjectMeta{
		Name:              name,
		CreationTimestamp: metav1.NewTime(after(second)),
		ManagedFields:     []metav1.ManagedFieldsEntry{{Manager: manager}},
		Annotations:       map[string]string{ownerNameAnnotation: owner, ownerNamespaceAnnotation: "ns"},
	}
}

func inventoryOf(releases []*Release, crds ...*metav1.ObjectMeta) *Inventory {
	inventory := &Inventory{Releases: releases, CRDs: map[string]*metav1.ObjectMeta{}}
	for _, crd := range crds {
		inventory.CRDs[crd.Name] = crd
	}
	inventory.attributeCRDs()
	return inventory
}

func TestOwners(t *testing.T) {
	companion := ChartMetadata{Annotations: map[string]string{format.ParentAnnotation: "foo"}}
	inventory := inventoryOf(
		[]*Release{
			installed("app", 10, ChartMetadata{Name: "foo"}, CRD{Name: "absent", Place: InFolder}),
			installed("app-crds", 500, companion, CRD{Name: "adopted", Place: InManifest}),
		},
		created("adopted", 0, "helm", "app-crds"), created("dropped", 0, "helm", "app"),
		created("orphan", 0, "helm", "gone"), created("by-hand", 0, "kubectl", ""),
	)

	for i, want := range []string{"[adopted dropped]", "[adopted]"} {
		if release := inventory.Releases[i]; fmt.Sprint(release.CRDs) != want {
			t.Errorf("%s brought %v, want %s", release, release.CRDs, want)
		}
	}
	for name, want := range map[string]string{
		"adopted": "Helm ns/app-crds", "dropped": "formerly ns/app", "orphan": "formerly ns/gone", "by-hand": "nobody",
	} {
		if got := inventory.Owner(name).String(); got != want {
			t.Errorf("the owner of %s is %q, want %q", name, got, want)
		}
	}
}

func TestCRDsOfSubcharts(t *testing.T) {
	umbrella := ChartMetadata{Dependencies: []Dependency{{Name: "sub"}}}
	split := installed("split", 0, umbrella)
	split.Latest().carriedGroups = format.CarriedGroups([]byte(`{"a-crds":{"groups":{"once_one-io":{}}}}`))
	inventory := inventoryOf(
		[]*Release{
			installed("plain", 1001, ChartMetadata{}, CRD{Name: "known.one.io", Place: InFolder}),
			installed("quick", 1002, umbrella),
			installed("slow", 1200, umbrella),
			installed("later", 9000, ChartMetadata{}),
			split,
		},
		created("left-behind", 100, "helm", ""), created("first", 1000, "helm", ""),
		created("second", 1100, "helm", ""), created("known.one.io", 1000, "helm", ""),
		created("by-hand", 1000, "kubectl", ""), created("owned", 1000, "helm", "gone"),
	)
	want := func(name, want string) {
		t.Helper()
		r := inventory.Find("ns", name)
		if got := fmt.Sprint(inventory.Possible(r), inventory.Likely(r)); got != want {
			t.Errorf("possible and likely for %s are %s, want %s", name, got, want)
		}
	}
	want("plain", "[first] []")
	want("quick", "[first left-behind] [first]")
	want("slow", "[first left-behind second] [first second]")
	want("later", "[] []")
	want("split", "[known.one.io] [known.one.io]")

	inventory.LearnChart(inventory.Find("ns", "quick"), []CRD{{Name: "first"}})
	want("quick", "[] []")
	want("slow", "[left-behind second] [second]")
}
