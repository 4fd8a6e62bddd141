package check

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/internal/keep"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// Endangered returns a release of the named chart that owns a CRD which the set lacks and which has no keep
// policy, or nil. Only a check with that release's values shows whether its upgrade would delete the CRD.
func Endangered(ctx context.Context, client *cluster.Client, chart string, crds compat.Set) (*release.Release, error) {
	list, err := client.Metadata.Resource(cluster.CRDResource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, cluster.Explain("listing CRDs", err)
	}
	groups := map[string]bool{}
	for name := range crds {
		groups[format.GroupKeyOf(name)] = true
	}

	// Reading a release takes long, so those with nothing in the chart's API groups are passed over.
	var owners []release.Owner
	isRelated := map[release.Owner]bool{}
	for _, crd := range list.Items {
		owner := release.HelmOwner(&crd.ObjectMeta)
		isRelated[owner] = isRelated[owner] || len(groups) == 0 || groups[format.GroupKeyOf(crd.Name)]
		isAtRisk := crds[crd.Name] == nil && crd.Annotations[keep.PolicyAnnotation] != keep.Policy
		if isAtRisk && owner.Name != "" && !slices.Contains(owners, owner) {
			owners = append(owners, owner)
		}
	}
	for _, owner := range owners {
		if !isRelated[owner] {
			continue
		}
		found, err := release.GetIn(ctx, client, owner.Namespace, owner.Name)
		switch {
		case errors.Is(err, release.ErrNotFound):
			continue
		case err != nil:
			return nil, err
		case found.Current().Chart.Name == chart && found.Latest().Status != release.Uninstalled:
			return found, nil
		}
	}
	return nil, nil
}
