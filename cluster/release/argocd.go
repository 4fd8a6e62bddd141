package release

import (
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsplit/crdsplit/cluster"
)

var applications = schema.GroupResource{Group: "argoproj.io", Resource: "applications"}

// addArgoCD adds a release for each Application that deploys CRDs to this cluster, or has a companion that does.
func (inv *Inventory) addArgoCD(ctx context.Context, client *cluster.Client) error {
	declarations, err := inv.declarations(ctx, client, applications)
	if err != nil {
		return err
	}
	declared := map[string][]string{} // This holds the CRDs of each Application, by its name.
	for _, application := range declarations {
		declared[application.GetName()] = inv.crdsOf(&application, client.Server)
	}
	for _, application := range declarations {
		crds := inv.crdsOf(&application, client.Server)
		if len(crds) == 0 && len(declared[application.GetName()+"-crds"]) == 0 {
			continue
		}
		name := application.GetName()
		if source := ChartSource(&application); source != nil {
			name = cmp.Or(Field(source, "helm", "releaseName"), name)
		}
		namespace := Field(&application, "spec", "destination", "namespace")
		release := inv.addApplication(namespace, name, crds)
		release.Declaration = &application
	}

	// An Application in another cluster shows only by the marks on its CRDs.
	for _, name := range inv.Names() {
		crd := inv.CRDs[name]
		application := trackedBy(crd)
		if _, isDeclared := declared[application]; application != "" && !isDeclared {
			inv.addApplication(HelmOwner(crd).Namespace, application, []string{name})
		}
	}
	return nil
}

// addApplication keeps the revisions of a release that Helm installed before Argo CD took it over.
func (inv *Inventory) addApplication(namespace, name string, crds []string) *Release {
	release := inv.Find(namespace, name)
	if release == nil {
		release = &Release{Namespace: namespace, Name: name}
		inv.Releases = append(inv.Releases, release)
	}
	release.Tool = ArgoCD
	release.CRDs = append(release.CRDs, crds...)
	return release
}

// crdsOf returns the CRDs of this cluster, which is at server, that an Application lists or has marked.
func (inv *Inventory) crdsOf(application *unstructured.Unstructured, server string) []string {
	destination := Field(application, "spec", "destination", "server")
	isLocal := destination == "https://kubernetes.default.svc" || destination == server ||
		Field(application, "spec", "destination", "name") == "in-cluster"

	var listed []string
	resources, _, _ := unstructured.NestedSlice(application.Object, "status", "resources")
	for _, resource := range resources {
		if fields, ok := resource.(map[string]any); ok && fields["kind"] == crdKind {
			name, _ := fields["name"].(string)
			listed = append(listed, name)
		}
	}

	var names []string
	for name, crd := range inv.CRDs {
		isListed := slices.Contains(listed, name) && (isLocal || isAppliedByArgoCD(crd))
		isLabelled := crd.Labels["app.kubernetes.io/instance"] == application.GetName() && HelmOwner(crd).Name == ""
		if isListed || isLabelled && isLocal || trackedBy(crd) == application.GetName() {
			names = append(names, name)
		}
	}
	return names
}

func isAppliedByArgoCD(crd *metav1.ObjectMeta) bool {
	return slices.ContainsFunc(crd.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return strings.HasPrefix(entry.Manager, "argocd")
	})
}

// trackedBy returns the name of the Application that Argo CD's own marks on a CRD give, or "".
func trackedBy(crd *metav1.ObjectMeta) string {
	instance, _, _ := strings.Cut(crd.Annotations["argocd.argoproj.io/tracking-id"], ":")
	instance = cmp.Or(instance, crd.Labels["argocd.argoproj.io/instance"])
	// An Application outside Argo CD's own namespace is written NAMESPACE_NAME.
	return instance[strings.LastIndex(instance, "_")+1:]
}

// ChartSource returns the source of an Application that names a chart in a repository, or nil.
func ChartSource(application *unstructured.Unstructured) *unstructured.Unstructured {
	sources, _, _ := unstructured.NestedSlice(application.Object, "spec", "sources")
	if only, found, _ := unstructured.NestedMap(application.Object, "spec", "source"); found && len(sources) == 0 {
		sources = []any{only}
	}
	for _, entry := range sources {
		fields, _ := entry.(map[string]any)
		source := &unstructured.Unstructured{Object: fields}
		if Field(source, "chart") != "" || strings.HasPrefix(Field(source, "repoURL"), "oci://") {
			return source
		}
	}
	return nil
}
