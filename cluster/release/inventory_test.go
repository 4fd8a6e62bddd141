package release

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsplit/crdsplit/internal/format"
)

func TestOwnersAndAttribution(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	crd := func(second int, manager, owner string) *metav1.ObjectMeta {
		return &metav1.ObjectMeta{
			CreationTimestamp: metav1.NewTime(start.Add(time.Duration(second) * time.Second)),
			ManagedFields:     []metav1.ManagedFieldsEntry{{Manager: manager}},
			Annotations:       map[string]string{ownerNameAnnotation: owner, ownerNamespaceAnnotation: "ns"},
		}
	}
	installed := func(name string, second int, chart ChartMetadata, crds ...CRD) *Release {
		revision := &Revision{Status: Deployed, Chart: chart, CRDs: crds}
		revision.installed = start.Add(time.Duration(second) * time.Second)
		return &Release{Namespace: "ns", Name: name, Tool: Helm, Revisions: []*Revision{revision}}
	}
	umbrella := ChartMetadata{Dependencies: []Dependency{{Name: "sub"}}}
	companion := ChartMetadata{Annotations: map[string]string{"crdsplit/companion-of": "foo"}}
	split := installed("split", 25, umbrella)
	split.Revisions[0].carriedGroups = format.CarriedGroups([]byte(`{"a-crds":{"groups":{"once_one-io":{"global":{}}}}}`))
	inventory := &Inventory{
		CRDs: map[string]*metav1.ObjectMeta{
			"adopted":        crd(0, "helm", "app-crds"),
			"dropped":        crd(0, "helm", "app"),
			"orphan":         crd(0, "helm", "gone"),
			"before-another": crd(5, "helm", ""),
			"of-subchart":    crd(18, "helm", ""),
			"by-hand":        crd(18, "kubectl", ""),
			"things.one.io":  crd(18, "helm", ""),
		},
		Releases: []*Release{
			installed("app", 10, ChartMetadata{Name: "foo"}, CRD{Name: "absent", Place: InFolder}),
			installed("app-crds", 500, companion, CRD{Name: "adopted", Place: InManifest}),
			installed("platform", 20, umbrella),
			split,
		},
	}
	inventory.attributeCRDs()

	for i, want := range []string{"[adopted dropped]", "[adopted]", "[of-subchart]", "[things.one.io]"} {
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
