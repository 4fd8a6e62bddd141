package release

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsplit/crdsplit/cluster"
)

// fluxNameLabel names the HelmRelease on each object that Flux deploys for it.
const fluxNameLabel = "helm.toolkit.fluxcd.io/name"

var helmReleases = schema.GroupResource{Group: "helm.toolkit.fluxcd.io", Resource: "helmreleases"}

// fluxOwner returns the HelmRelease or the Kustomization that a CRD's labels name, if they name one.
func fluxOwner(crd *metav1.ObjectMeta) Owner {
	for _, prefix := range []string{"helm.toolkit.fluxcd.io/", "kustomize.toolkit.fluxcd.io/"} {
		if name := crd.Labels[prefix+"name"]; name != "" {
			return Owner{Tool: Flux, Namespace: crd.Labels[prefix+"namespace"], Name: name}
		}
	}
	return Owner{}
}

// markFlux finds the releases that Flux manages. Its labels are enough, because the HelmRelease may be
// in another cluster, or one that the user may not read.
func (inv *Inventory) markFlux(ctx context.Context, client *cluster.Client) error {
	declarations, err := inv.declarations(ctx, client, helmReleases)
	if err != nil {
		return err
	}
	for _, release := range inv.Releases {
		if at := slices.IndexFunc(declarations, release.isDeclaredBy); at >= 0 {
			release.Declaration = &declarations[at]
		}
		if release.Declaration != nil || inv.hasFluxLabels(release) {
			release.Tool = Flux
		}
	}
	return nil
}

func (inv *Inventory) hasFluxLabels(release *Release) bool {
	if latest := release.Latest(); latest != nil && latest.fromFlux {
		return true
	}
	for _, crd := range inv.CRDs {
		if crd.Labels[fluxNameLabel] != "" && release.isNamedBy(crd) {
			return true
		}
	}
	return false
}

// isDeclaredBy reports whether the release is the one that Flux makes of a HelmRelease.
func (r *Release) isDeclaredBy(helmRelease unstructured.Unstructured) bool {
	if _, isRemote, _ := unstructured.NestedMap(helmRelease.Object, "spec", "kubeConfig"); isRemote {
		return false
	}
	name := helmRelease.GetName()
	if target := Field(&helmRelease, "spec", "targetNamespace"); target != "" {
		name = target + "-" + name
	}
	name = cmp.Or(Field(&helmRelease, "spec", "releaseName"), name)
	storage := cmp.Or(Field(&helmRelease, "spec", "storageNamespace"), helmRelease.GetNamespace())

	// Flux shortens a name that is too long for Helm to its start, a dash and a hash.
	const longest, start = 53, 40
	isShortened := len(name) > longest && len(r.Name) == longest && name[:start] == r.Name[:start]
	return storage == r.Namespace && (name == r.Name || isShortened)
}

// Field returns the string at a path of an object, or "" if there is none.
func Field(object *unstructured.Unstructured, path ...string) string {
	text, _, _ := unstructured.NestedString(object.Object, path...)
	return text
}

// declarations lists the objects of one of Flux's or Argo CD's resources in all namespaces. It returns none
// if the tool is not installed or the user may not list them.
func (inv *Inventory) declarations(
	ctx context.Context, client *cluster.Client, resource schema.GroupResource,
) ([]unstructured.Unstructured, error) {
	if inv.CRDs[resource.String()] == nil {
		return nil, nil
	}
	crd, err := client.CRD(ctx, resource.String())
	if err != nil || crd == nil {
		return nil, err
	}
	list, err := client.Dynamic.Resource(cluster.ResourceOf(crd)).List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, cluster.Explain("listing "+resource.String(), err)
	}
	return list.Items, nil
}
