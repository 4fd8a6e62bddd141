// Package gitops writes the manifests with which Flux or Argo CD moves a release's CRDs to its companion.
// They replace the release's own HelmRelease or Application, and go into Git as one commit.
//
// The manifests of a release are one List, in which a YAML anchor holds the version of both charts. An
// upgrade therefore changes one line, and the two cannot drift apart.
package gitops

import (
	"crypto/rand"
	"fmt"
	"strings"

	"helm.sh/helm/v3/pkg/strvals"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/internal/versions"
	"github.com/crdsplit/crdsplit/oci"
)

// Change is the move of one release.
type Change struct {
	Release *release.Release
	// Mirror is the repository of the split charts, as oci://HOST/PATH.
	Mirror    string
	PlainHTTP bool
	// Chart and Version name the parent.
	Chart, Version string
	// Settings are the parent's values, as KEY=VALUE, that leave its CRDs out.
	Settings []string
	// Companion is nil if all of the release's CRDs belong to others.
	Companion *Companion
}

// Companion is the release that adopts the CRDs.
type Companion struct {
	Chart, Release string
	Values         map[string]any
}

// object is a Kubernetes object, or a part of one.
type object = map[string]any

// versionMark stands in the objects for the charts' tag, until Manifests makes an anchor and its aliases of
// it. It is random so that none of a release's values can be mistaken for it.
var versionMark = "version-" + rand.Text()

// Manifests returns the YAML to commit.
func Manifests(change Change) (string, error) {
	if !strings.HasPrefix(change.Mirror, "oci://") {
		return "", fmt.Errorf("%s needs a mirror of the form oci://HOST/PATH", change.Release.Tool)
	}
	build := fluxObjects
	if change.Release.Tool == release.ArgoCD {
		build = argoCDObjects
	}
	objects, err := build(change)
	if err != nil {
		return "", err
	}
	list, err := yaml.Marshal(object{"apiVersion": "v1", "kind": "List", "items": objects})
	if err != nil {
		return "", err
	}

	// The mirror also tags v1.2 as 1.2.0, which is how Flux reports that version.
	tag := oci.Tag(versions.Strict(change.Version))
	text := strings.Replace(string(list), versionMark, "&version "+tag, 1)
	return "---\n" + strings.ReplaceAll(text, versionMark, "*version"), nil
}

func (c Change) address(chart string) string { return strings.TrimSuffix(c.Mirror, "/") + "/" + chart }

// switchOff applies the change's settings to the values under a key of parent, and makes them if need be.
func (c Change) switchOff(parent object, key string) error {
	for _, setting := range c.Settings {
		if err := strvals.ParseInto(setting, child(parent, key)); err != nil {
			return err
		}
	}
	return nil
}

// child returns the object under a key, which it makes if there is none.
func child(parent object, key string) object {
	found, ok := parent[key].(object)
	if !ok {
		found = object{}
		parent[key] = found
	}
	return found
}

// pick returns a new object with those of the keys that from has.
func pick(from object, keys ...string) object {
	picked := object{}
	for _, key := range keys {
		if value, ok := from[key]; ok {
			picked[key] = value
		}
	}
	return picked
}

// asCommitted returns a copy of a live object without what the cluster and its controllers have added.
func asCommitted(live *unstructured.Unstructured) object {
	source := live.DeepCopy().Object
	metadata := pick(child(source, "metadata"), "name", "namespace")
	for _, key := range []string{"labels", "annotations"} {
		for name, value := range child(child(source, "metadata"), key) {
			if !isAdded(name) {
				child(metadata, key)[name] = value
			}
		}
	}
	for _, finalizer := range live.GetFinalizers() {
		// With this one, a person asks Argo CD to delete an Application's objects along with it.
		if strings.HasPrefix(finalizer, "resources-finalizer.argocd.argoproj.io") {
			metadata["finalizers"] = []string{finalizer}
		}
	}
	committed := pick(source, "apiVersion", "kind", "spec")
	committed["metadata"] = metadata
	return committed
}

// isAdded reports whether a tool, and no person, sets the label or annotation of that name.
func isAdded(name string) bool {
	switch name {
	case "kubectl.kubernetes.io/last-applied-configuration",
		"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/refresh",
		"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace":
		return true
	}
	return strings.HasPrefix(name, "reconcile.fluxcd.io/")
}
