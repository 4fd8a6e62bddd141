package migrate

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/release"
)

// upgrade is a rehearsed switch, with what it does to the objects of the release that are not CRDs.
type upgrade struct {
	*rehearsal
	created, changed, unchanged, deleted []release.Object
}

func newUpgrade(rehearsed *rehearsal, before []release.Object) (*upgrade, error) {
	after, err := release.ObjectsIn(rehearsed.record.Manifest)
	if err != nil {
		return nil, err
	}
	old := map[string][]byte{}
	for _, object := range before {
		old[object.String()] = object.Document
	}

	result := &upgrade{rehearsal: rehearsed}
	remains := map[string]bool{}
	for _, object := range after {
		remains[object.String()] = true
		switch document, existed := old[object.String()]; {
		case !existed:
			result.created = append(result.created, object)
		case bytes.Equal(document, object.Document):
			result.unchanged = append(result.unchanged, object)
		default:
			result.changed = append(result.changed, object)
		}
	}
	for _, object := range before {
		if !remains[object.String()] {
			result.deleted = append(result.deleted, object)
		}
	}
	return result, nil
}

// describe returns a phrase, such as "changes Secret tls", for each object that does not stay as it is.
func (u *upgrade) describe() []string {
	var phrases []string
	add := func(verb string, objects []release.Object) {
		for _, object := range objects {
			phrases = append(phrases, verb+" "+object.String())
		}
	}
	add("creates", u.created)
	add("changes", u.changed)
	add("deletes", u.deleted)
	return phrases
}

// isTransient reports whether an object is of a kind that charts name anew at each revision.
func isTransient(object release.Object) bool { return object.Kind == "Job" || object.Kind == "Pod" }

// objectKind is the objects of one kind in one namespace.
type objectKind struct {
	resource schema.GroupVersionResource
	// namespace is empty for a kind that has none.
	namespace string
	// example names one of the objects.
	example string
}

// requireWritable checks that the cluster would let the user carry out an upgrade of a release in a namespace.
func (p *Plan) requireWritable(ctx context.Context, namespace string, u *upgrade) error {
	written := u.changed
	if u.record.ApplyMethod == "ssa" {
		written = slices.Concat(u.changed, u.unchanged) // A server-side apply sends every object.
	}

	var (
		rights  []cluster.Right
		patched []objectKind
	)
	for _, need := range []struct {
		verb    string
		objects []release.Object
	}{{"get", slices.Concat(u.changed, u.unchanged)}, {"create", u.created}, {"patch", written}} {
		kinds, err := p.kindsOf(ctx, namespace, need.objects)
		if err != nil {
			return err
		}
		for _, kind := range kinds {
			resource := kind.resource.GroupResource()
			rights = append(rights, cluster.Right{Verb: need.verb, Resource: resource, Namespace: kind.namespace})
		}
		if need.verb == "patch" {
			patched = kinds
		}
	}
	if err := p.client.Require(ctx, rights...); err != nil {
		return err
	}
	for _, kind := range patched {
		if err := p.client.TryWrite(ctx, kind.resource, kind.namespace, kind.example); err != nil {
			return err
		}
	}
	return nil
}

// kindsOf returns each kind of objects once. Those that give no namespace are in the named one.
func (p *Plan) kindsOf(ctx context.Context, namespace string, objects []release.Object) ([]objectKind, error) {
	var kinds []objectKind
	seen := map[[3]string]bool{}
	for _, object := range objects {
		key := [3]string{object.APIVersion, object.Kind, object.Namespace}
		if seen[key] {
			continue
		}
		seen[key] = true

		served, err := p.client.Resources(ctx, object.APIVersion)
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(served, func(resource metav1.APIResource) bool {
			isSubresource := strings.Contains(resource.Name, "/")
			return resource.Kind == object.Kind && !isSubresource
		})
		if at < 0 {
			continue // Helm's own rehearsal refuses a kind that is not served.
		}
		version := schema.FromAPIVersionAndKind(object.APIVersion, object.Kind).GroupVersion()
		kind := objectKind{resource: version.WithResource(served[at].Name), example: object.Name}
		if served[at].Namespaced {
			kind.namespace = cmp.Or(object.Namespace, namespace)
		}
		kinds = append(kinds, kind)
	}
	return kinds, nil
}
