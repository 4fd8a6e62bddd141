//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

const (
	crdsPath   = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	keepPolicy = "helm.sh/resource-policy"
	ownerName  = "meta.helm.sh/release-name"
)

type liveCRD = apiextensions.CustomResourceDefinition

// A liveObject is the part of any object in the cluster that the tests look at.
type liveObject struct {
	Metadata struct{ UID, DeletionTimestamp string }
	Spec     map[string]any
}

// liveCRDs lists the CRDs that the stage's charts have put in the cluster.
func (st *stage) liveCRDs() []liveCRD {
	st.t.Helper()
	var list apiextensions.CustomResourceDefinitionList
	st.cluster.get(st.t, crdsPath, &list)
	return slices.DeleteFunc(list.Items, func(crd liveCRD) bool {
		return strings.HasSuffix(crd.Name, ".example.com") && !strings.HasSuffix(crd.Name, "."+st.domain)
	})
}

func (st *stage) liveCRD(plural string) liveCRD {
	st.t.Helper()
	for _, crd := range st.liveCRDs() {
		if crd.Spec.Names.Plural == plural {
			return crd
		}
	}
	st.t.Fatalf("the cluster has no CRD of %s", plural)
	return liveCRD{}
}

// wantCRDs checks that the cluster has these CRDs and no others.
func (st *stage) wantCRDs(plurals ...string) {
	st.t.Helper()
	var got []string
	for _, crd := range st.liveCRDs() {
		got = append(got, crd.Spec.Names.Plural)
	}
	if !slices.Equal(got, plurals) {
		st.t.Fatalf("the cluster has the CRDs %v, want %v", got, plurals)
	}
}

// wantAnnotation checks an annotation of every CRD. An empty value means that it is absent.
func (st *stage) wantAnnotation(key, value string) {
	st.t.Helper()
	crds := st.liveCRDs()
	if len(crds) == 0 {
		st.t.Fatal("the cluster has no CRD")
	}
	for _, crd := range crds {
		if got := crd.Annotations[key]; got != value {
			st.t.Fatalf("%s has %s: %q, want %q", crd.Name, key, got, value)
		}
	}
}

func storageVersion(crd liveCRD) apiextensions.CustomResourceDefinitionVersion {
	at := slices.IndexFunc(crd.Spec.Versions, func(version apiextensions.CustomResourceDefinitionVersion) bool {
		return version.Storage
	})
	return crd.Spec.Versions[at]
}

// hasAddedField reports whether the cluster's copy of a CRD has what addField adds.
func (st *stage) hasAddedField(plural string) bool {
	st.t.Helper()
	_, ok := storageVersion(st.liveCRD(plural)).Schema.OpenAPIV3Schema.Properties["spec"].Properties[addedField]
	return ok
}

// awaitCRDs returns once clients can discover every CRD, which Helm does not wait for when they are templates.
func (st *stage) awaitCRDs() {
	st.t.Helper()
	for _, crd := range st.liveCRDs() {
		api := path.Join("/apis", crd.Spec.Group, storageVersion(crd).Name)
		discovered := func() bool {
			_, body := st.cluster.call(st.t, http.MethodGet, api, nil, nil)
			return strings.Contains(body, `"name":"`+crd.Spec.Names.Plural+`"`)
		}
		if !eventually(discovered) {
			st.t.Fatalf("%s is not served", crd.Name)
		}
	}
}

// witness makes a custom resource of each CRD that accepts the subject's spec.
// From then on, those resources and all the CRDs must keep their UIDs.
func (s *subject) witness() {
	s.t.Helper()
	s.awaitCRDs()
	var refusals []string
	for _, crd := range s.liveCRDs() {
		if _, known := s.uids[path.Join(crdsPath, crd.Name)]; known {
			continue
		}
		s.uids[path.Join(crdsPath, crd.Name)] = string(crd.UID)
		if code, body := s.createResource(crd, cmp.Or(s.spec, "{}")); code != http.StatusCreated {
			refusals = append(refusals, body)
		}
	}
	isWitness := func(at string) bool { return path.Base(at) == "witness" }
	if !slices.ContainsFunc(slices.Collect(maps.Keys(s.uids)), isWitness) {
		s.t.Fatalf("no custom resource could be made: %v", refusals)
	}
}

func (st *stage) resourcePath(crd liveCRD, version string) string {
	scope := ""
	if crd.Spec.Scope == apiextensions.NamespaceScoped {
		scope = "namespaces/" + st.namespace
	}
	return path.Join("/apis", crd.Spec.Group, version, scope, crd.Spec.Names.Plural, "witness")
}

// createResource makes the witness of a CRD, and returns the API server's answer.
func (st *stage) createResource(crd liveCRD, spec string) (code int, body string) {
	st.t.Helper()
	version := storageVersion(crd).Name
	at := st.resourcePath(crd, version)
	resource := map[string]any{
		"apiVersion": crd.Spec.Group + "/" + version,
		"kind":       crd.Spec.Names.Kind,
		"metadata":   map[string]string{"name": "witness"},
		"spec":       json.RawMessage(spec),
	}
	var made liveObject
	// The server holds a POST to a new CRD for two seconds, but not an apply.
	code, body = st.cluster.call(st.t, http.MethodPatch, at+"?fieldManager=e2e", resource, &made)
	if code == http.StatusCreated {
		st.uids[at] = made.Metadata.UID
	}
	return code, body
}

// lost lists what was witnessed and is now gone, being deleted, or a new object of the same name.
func (st *stage) lost() []string {
	st.t.Helper()
	var lost []string
	for _, at := range slices.Sorted(maps.Keys(st.uids)) {
		var now liveObject
		exists := st.cluster.get(st.t, at, &now)
		if !exists || now.Metadata.UID != st.uids[at] || now.Metadata.DeletionTimestamp != "" {
			lost = append(lost, at)
		}
	}
	return lost
}

// wantNothingLost ends the test if anything that was witnessed is gone.
func (st *stage) wantNothingLost() {
	st.t.Helper()
	if lost := st.lost(); len(lost) > 0 {
		st.t.Fatalf("these were deleted:\n  %s", strings.Join(lost, "\n  "))
	}
}

// crdSpecs returns the spec of each CRD, by name.
func (st *stage) crdSpecs() map[string]apiextensions.CustomResourceDefinitionSpec {
	st.t.Helper()
	specs := map[string]apiextensions.CustomResourceDefinitionSpec{}
	for _, crd := range st.liveCRDs() {
		specs[crd.Name] = crd.Spec
	}
	return specs
}

// crdResourceVersions returns, by name, a mark of each CRD that any write to it changes.
func (st *stage) crdResourceVersions() map[string]string {
	st.t.Helper()
	versions := map[string]string{}
	for _, crd := range st.liveCRDs() {
		versions[crd.Name] = crd.ResourceVersion
	}
	return versions
}

// eventually reports whether done became true in good time.
func eventually(done func() bool) bool {
	deadline := time.Now().Add(30 * time.Second)
	for !done() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(50 * time.Millisecond)
	}
	return true
}
