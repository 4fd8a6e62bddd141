package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/internal/helmcmd"
)

// The annotations by which Helm marks the objects of a release.
const (
	ownerNameAnnotation      = "meta.helm.sh/release-name"
	ownerNamespaceAnnotation = "meta.helm.sh/release-namespace"
)

// Inventory is the releases and the CRDs of a cluster at one moment.
type Inventory struct {
	// Releases is sorted by namespace and name.
	Releases []*Release
	// CRDs holds the metadata of each CRD that is not being deleted, by name.
	CRDs map[string]*metav1.ObjectMeta

	// namespace is the only one whose revisions were read, or "" if all were.
	namespace string
}

// Survey reads the CRDs and the releases of a cluster. It also returns the release of that name in the
// client's namespace or, without a name, all releases in the client's scope.
//
// Releases in other namespaces may share or own the same CRDs, so their latest revisions are read too if
// the user may.
func Survey(ctx context.Context, client *cluster.Client, name string) (*Inventory, []*Release, error) {
	focus := client.Scope
	if name != "" {
		focus = client.Namespace
	}
	inventory, err := readInventory(ctx, client, query{focus: focus}, focus)
	if err != nil {
		return nil, nil, err
	}
	selected, err := inventory.selectReleases(client, name)
	return inventory, selected, err
}

// SurveyInFull is [Survey] without a name, but it reads every revision of the other namespaces' releases too.
func SurveyInFull(ctx context.Context, client *cluster.Client) (*Inventory, []*Release, error) {
	inventory, err := readInventory(ctx, client, query{}, client.Scope)
	if err != nil {
		return nil, nil, err
	}
	selected, err := inventory.selectReleases(client, "")
	return inventory, selected, err
}

// IsPartial reports whether the user may read Helm's releases in one namespace only.
func (inv *Inventory) IsPartial() bool { return inv.namespace != "" }

// readInventory reads the revisions that a query asks for. If the user may not, it reads those of the
// fallback namespace, if there is one.
func readInventory(ctx context.Context, client *cluster.Client, q query, fallback string) (*Inventory, error) {
	inventory := &Inventory{CRDs: map[string]*metav1.ObjectMeta{}}
	crds, err := client.Metadata.Resource(cluster.CRDResource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, cluster.Explain("listing CRDs", err)
	}
	for _, crd := range crds.Items {
		if crd.DeletionTimestamp == nil {
			inventory.CRDs[crd.Name] = &crd.ObjectMeta
		}
	}

	inventory.Releases, err = readStored(ctx, client, q)
	if errors.Is(err, cluster.ErrDenied) && fallback != "" {
		inventory.namespace = fallback
		inventory.Releases, err = readStored(ctx, client, query{namespace: fallback})
	}
	if err != nil {
		return nil, err
	}
	if err := inventory.markFlux(ctx, client); err != nil {
		return nil, err
	}
	if err := inventory.addArgoCD(ctx, client); err != nil {
		return nil, err
	}
	slices.SortStableFunc(inventory.Releases, compareNames)
	inventory.attributeCRDs()
	return inventory, nil
}

// Names returns the names of the CRDs, in order.
func (inv *Inventory) Names() []string { return slices.Sorted(maps.Keys(inv.CRDs)) }

func (inv *Inventory) selectReleases(client *cluster.Client, name string) ([]*Release, error) {
	var selected []*Release
	if name == "" {
		selected = slices.DeleteFunc(slices.Clone(inv.Releases), func(r *Release) bool {
			return client.Scope != "" && !r.isIn(client.Scope)
		})
	} else {
		named := inv.named(client, name)
		if named == nil {
			return nil, fmt.Errorf("%w: %s in namespace %s of %s", ErrNotFound, name, client.Namespace, client)
		}
		selected = append(selected, named)
	}
	for _, release := range selected {
		if release.Unreadable != nil {
			return nil, release.Unreadable
		}
	}
	return selected, nil
}

// named prefers the name that Helm knows to that of a HelmRelease or an Application.
func (inv *Inventory) named(client *cluster.Client, name string) *Release {
	if release := inv.Find(client.Namespace, name); release != nil {
		return release
	}
	for _, release := range inv.Releases {
		hasName := release.Name == name || release.Declaration != nil && release.Declaration.GetName() == name
		// Argo CD's own commands need no namespace for an Application either.
		isNear := release.isIn(client.Namespace) || release.Tool == ArgoCD && client.Scope == ""
		if hasName && isNear {
			return release
		}
	}
	return nil
}

func (r *Release) isIn(namespace string) bool {
	isDeclaredThere := r.Declaration != nil && r.Declaration.GetNamespace() == namespace
	return r.Namespace == namespace || r.Namespace == "" || r.Target() == namespace || isDeclaredThere
}

// Find returns the release of that name that is stored in or deploys to a namespace, or nil.
func (inv *Inventory) Find(namespace, name string) *Release {
	for _, release := range inv.Releases {
		if release.Name == name && (release.Namespace == namespace || release.Target() == namespace) {
			return release
		}
	}
	return nil
}

// CompanionOf returns the release of the companion chart that stands beside a release, or nil.
func (inv *Inventory) CompanionOf(parent *Release) *Release {
	companion := inv.Find(parent.Target(), helmcmd.CompanionRelease(parent.Name))
	switch {
	case companion == nil:
		return nil
	case companion.Latest() == nil || parent.Latest() == nil:
		return companion // Argo CD stores no chart to tell by.
	case companion.Latest().Chart.CompanionOf() != parent.Latest().Chart.Name:
		return nil
	}
	return companion
}

// Owner says whose a CRD is. The zero value stands for nobody.
type Owner struct {
	Tool      Tool   `json:"tool,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Former is set if the CRD still names a release that is gone, or that no longer has it.
	Former bool `json:"former,omitempty"`
	// Release is the owner itself, if it is in the inventory.
	Release *Release `json:"-"`
}

// String is like "Helm web/shop".
func (o Owner) String() string {
	name := strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
	switch {
	case o.Tool == "":
		return "nobody"
	case o.Former:
		return "formerly " + name
	}
	return string(o.Tool) + " " + name
}

// Owner returns the owner of the named CRD, which must be in the inventory.
func (inv *Inventory) Owner(name string) Owner {
	crd := inv.CRDs[name]
	for _, release := range inv.Releases {
		if release.Tool == ArgoCD && slices.Contains(release.CRDs, name) {
			return Owner{Tool: ArgoCD, Namespace: release.Namespace, Name: release.Name, Release: release}
		}
	}

	owner := HelmOwner(crd)
	if owner.Name == "" {
		owner = fluxOwner(crd)
		if at := slices.IndexFunc(inv.Releases, func(r *Release) bool { return r.isNamedBy(crd) }); at >= 0 {
			owner.Release = inv.Releases[at]
		}
		return owner
	}
	release := inv.Find(owner.Namespace, owner.Name)
	owner.Release = release
	switch {
	case release != nil && release.Latest() != nil:
		owner.Tool = release.Tool
		isTemplated := release.Current().Templates(name) || release.Latest().Templates(name)
		owner.Former = !isTemplated || release.Latest().Status == Uninstalled
	case release == nil:
		// A release in a namespace that was not read may well be there.
		owner.Former = inv.namespace == "" || inv.namespace == owner.Namespace
	}
	return owner
}

// HelmOwner returns the release that Helm's annotations on a CRD name, if they name one.
func HelmOwner(crd *metav1.ObjectMeta) Owner {
	name := crd.Annotations[ownerNameAnnotation]
	if name == "" {
		return Owner{}
	}
	return Owner{Tool: Helm, Namespace: crd.Annotations[ownerNamespaceAnnotation], Name: name}
}

// attributeCRDs fills in which CRDs came with each release.
func (inv *Inventory) attributeCRDs() {
	for _, release := range inv.Releases {
		for _, revision := range release.Revisions {
			for _, crd := range revision.CRDs {
				release.CRDs = append(release.CRDs, crd.Name)
			}
		}
		for name, crd := range inv.CRDs {
			if release.isNamedBy(crd) {
				release.CRDs = append(release.CRDs, name)
			}
		}
	}
	for _, release := range inv.Releases {
		var adopted []string
		if companion := inv.CompanionOf(release); companion != nil {
			adopted = companion.CRDs
		}
		inv.attribute(release, adopted...)
	}
}

// LearnChart adds to a release's CRDs those that its chart delivers, which ends the need to guess them.
func (inv *Inventory) LearnChart(release *Release, delivered []CRD) {
	names := make([]string, len(delivered))
	for i, crd := range delivered {
		names[i] = crd.Name
	}
	inv.attribute(release, names...)
	release.isChartKnown = true
}

// attribute adds to a release's CRDs those of names that are in the cluster.
func (inv *Inventory) attribute(release *Release, names ...string) {
	isAbsent := func(name string) bool { return inv.CRDs[name] == nil }
	all := slices.DeleteFunc(slices.Concat(release.CRDs, names), isAbsent)
	slices.Sort(all)
	release.CRDs = slices.Compact(all)
}

// isNamedBy reports whether a CRD's annotations or labels name the release.
func (r *Release) isNamedBy(crd *metav1.ObjectMeta) bool {
	if owner := HelmOwner(crd); owner.Name != "" {
		return owner.Name == r.Name && owner.Namespace == r.Target()
	}
	owner := fluxOwner(crd)
	if r.Tool == Flux && r.Declaration != nil {
		return owner.Name == r.Declaration.GetName() && owner.Namespace == r.Declaration.GetNamespace()
	}
	return r.Tool == Flux && owner.Name == r.Name && owner.Namespace == r.Namespace
}
