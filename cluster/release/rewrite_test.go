package release

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v3/pkg/releaseutil"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const role = `---
# Source: app/templates/role.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:   {name: reader}   # It only mentions CustomResourceDefinition.
`

// crdShapes are the ways in which a chart may template the CRD a.example.com.
var crdShapes = map[string]string{
	"plain": `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: a.example.com
  annotations:
spec: {maximum: 9007199254740993, description: "one\n--- two"}`,
	"JSON": `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
 "metadata": {"name": "a.example.com", "annotations": {"helm.sh/resource-policy": "delete"}},
 "spec": {"maximum": 9007199254740993}}`,
	"CRLF": "apiVersion: apiextensions.k8s.io/v1\r\nkind: \"CustomResourceDefinition\"\r\n" +
		"metadata: {name: a.example.com}\r\nspec: {maximum: 9007199254740993}\r",
	"List whose item has the policy": `apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: beside}}
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: a.example.com, annotations: {helm.sh/resource-policy: keep}}
    spec: {maximum: 9007199254740993}`,
	"list that gives its items their type": `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinitionList
items:
  - {metadata: {name: a.example.com}, spec: {maximum: 9007199254740993}}`,
}

// rewritten stores a record as Helm does, edits it, and reads it back.
func rewritten(t *testing.T, driver Driver, record map[string]any, edit func(fields) error) (*Record, string) {
	t.Helper()
	data, err := json.Marshal(record)
	if err != nil {
		t.Fatal(err)
	}
	stored := storedObject{&unstructured.Unstructured{Object: map[string]any{}}, driver}
	if err := stored.pack(data); err != nil {
		t.Fatal(err)
	}
	if err := stored.edit(edit); err != nil {
		t.Fatal(err)
	}
	result, err := stored.record()
	if err != nil {
		t.Fatal(err)
	}
	data, _ = stored.unpack() // The line above has unpacked it too.
	return result, string(data)
}

// deletedByUninstall lists what Helm's own reading of a manifest would delete.
func deletedByUninstall(t *testing.T, manifest string) []string {
	t.Helper()
	parts := releaseutil.SplitManifests(manifest)
	_, documents, err := releaseutil.SortManifests(parts, nil, releaseutil.UninstallOrder)
	if err != nil {
		t.Fatal(err)
	}
	var kinds []string
	for _, document := range documents {
		if document.Head.Metadata == nil || document.Head.Metadata.Annotations["helm.sh/resource-policy"] != "keep" {
			kinds = append(kinds, document.Head.Kind)
		}
	}
	slices.Sort(kinds)
	return kinds
}

func TestRewrite(t *testing.T) {
	for name, shape := range crdShapes {
		t.Run(name, func(t *testing.T) {
			manifest := role + "---\n# Source: app/templates/crd.yaml\n" + shape + "\n" + role
			crds, err := CRDsIn(manifest, InManifest)
			if err != nil || len(crds) != 1 || !crds[0].Deletable() {
				t.Fatalf("found %v, %v", crds, err)
			}
			want := []string{"ClusterRole", "ClusterRole"}
			if strings.Contains(shape, "ConfigMap") {
				want = append(want, "ConfigMap")
			}

			kept, _ := rewritten(t, Secrets, map[string]any{"manifest": manifest}, keepInRecord)
			removed, _ := rewritten(t, ConfigMaps, map[string]any{"manifest": manifest}, removeFromRecord)
			for _, record := range []*Record{kept, removed} {
				if diff := cmp.Diff(want, deletedByUninstall(t, record.Manifest)); diff != "" {
					t.Errorf("an uninstall would delete (-want +got):\n%s", diff)
				}
				if strings.Count(record.Manifest, role) != 2 {
					t.Errorf("another document has changed:\n%s", record.Manifest)
				}
			}
			if !strings.Contains(kept.Manifest, "maximum: 9007199254740993") {
				t.Errorf("the CRD has changed:\n%s", kept.Manifest)
			}
			if strings.Contains(removed.Manifest, "a.example.com") {
				t.Errorf("the CRD is still there:\n%s", removed.Manifest)
			}
		})
	}
}

func TestThePolicyOfAListGoesToItsCRDs(t *testing.T) {
	manifest := "metadata: {annotations: {helm.sh/resource-policy: keep}}\n" +
		crdShapes["list that gives its items their type"]
	kept, _ := rewritten(t, Secrets, map[string]any{"manifest": manifest}, keepInRecord)
	for text, wantBare := range map[string]bool{manifest: true, kept.Manifest: false} {
		crds, err := CRDsIn(text, InManifest)
		if err != nil || len(crds) != 1 || crds[0].Deletable() || crds[0].Bare != wantBare {
			t.Errorf("want one CRD that an uninstall leaves, with Bare %t, got %v in:\n%s", wantBare, err, text)
		}
	}
}

func TestHooksThatDeleteCRDs(t *testing.T) {
	list := crdShapes["List whose item has the policy"]
	typed := crdShapes["list that gives its items their type"]
	for _, test := range []struct {
		hook Hook
		want Step
	}{
		{Hook{"List", []string{"pre-install", "post-delete"}, list}, Uninstall},
		{Hook{crdKind + "List", []string{"pre-rollback"}, typed}, Rollback},
		{Hook{"List", []string{"test"}, list}, Test},
		{Hook{"List", []string{"pre-install", "pre-upgrade"}, list}, ""},
		{Hook{crdKind, []string{"pre-delete"}, crdShapes["plain"]}, ""},
	} {
		record := map[string]any{"hooks": []Hook{test.hook}}
		before, _ := rewritten(t, Secrets, record, func(fields) error { return nil })
		after, _ := rewritten(t, Secrets, record, keepInRecord)
		for record, want := range map[*Record]Step{before: test.want, after: ""} {
			crds, err := new(crdParser).inRecord(record)
			if err != nil || len(crds) != 1 || crds[0].DeletedBy != want {
				t.Errorf("want one CRD that %q deletes, got %v in %v", want, err, record.Hooks)
			}
		}
		first := after.Hooks[0]
		keepsItsJob := strings.Contains(first.Manifest, "beside") && slices.Equal(first.Events, test.hook.Events)
		if test.hook.Manifest == list && !keepsItsJob {
			t.Errorf("the hook no longer runs its other object: %v", first)
		}
	}
}

func TestRemovalKeepsWhatItDoesNotKnow(t *testing.T) {
	_, got := rewritten(t, Secrets, map[string]any{
		"future": json.RawMessage(`{"id":9007199254740993}`),
		"hooks": []map[string]any{
			{"manifest": crdShapes["plain"]},
			{"manifest": "kind: Job", "future": true},
		},
	}, removeFromRecord)
	if want := `{"future":{"id":9007199254740993},"hooks":[{"future":true,"manifest":"kind: Job"}]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzDocuments(f *testing.F) {
	for _, shape := range crdShapes {
		f.Add(role + "---\n" + shape)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parts := documents(text)
		if strings.Join(parts, "") != text {
			t.Errorf("the parts %q do not add up", parts)
		}
		_, _ = CRDsIn(text, InManifest) // It may refuse the text, but must not panic.
	})
}
