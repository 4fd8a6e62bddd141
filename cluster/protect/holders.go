package protect

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crdsplit/crdsplit/cluster/release"
)

// A holder is a release for which a CRD was locked. The CRD has a label for each, which is like
// "crdsplit.locked-for.web/shop", so that it stays locked until the last of them is undone.
const holderPrefix = "crdsplit.locked-for."

var notInLabel = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// holderLabel returns the label of a release. A companion has that of its parent.
func holderLabel(r *release.Release) string {
	name := r.Name
	if latest := r.Latest(); latest != nil && latest.Chart.CompanionOf() != "" {
		name = strings.TrimSuffix(name, "-crds")
	}
	// Argo CD allows names that no label can hold, and Applications without a namespace to deploy to.
	name = notInLabel.ReplaceAllString(name, "-")
	name = strings.Trim(name[:min(len(name), validation.LabelValueMaxLength)], "._-")
	return holderPrefix + cmp.Or(r.Namespace, metav1.NamespaceDefault) + "/" + name
}

// holderLabels returns those that a CRD has, in order.
func holderLabels(crd *metav1.ObjectMeta) []string {
	isOther := func(label string) bool { return !strings.HasPrefix(label, holderPrefix) }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(crd.Labels)), isOther)
}

// isRunning reports whether the release of a holder's label may still be installed.
func isRunning(inventory *release.Inventory, label string) bool {
	return inventory.IsPartial() || slices.ContainsFunc(inventory.Releases, func(r *release.Release) bool {
		return holderLabel(r) == label && (r.Latest() == nil || r.Latest().Status != release.Uninstalled)
	})
}
