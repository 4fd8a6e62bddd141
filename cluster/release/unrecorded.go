package release

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsplit/crdsplit/internal/format"
)

// longestInstall bounds the time from Helm's creating the CRDs of crds/ to its storing the revision. It
// waits up to a minute for them, and then renders the chart.
const longestInstall = 5 * time.Minute

// Possible names, in order, the CRDs beyond a release's own that may have come from the crds/ folder of
// one of its subcharts, of which Helm keeps no record. It errs on the side of naming too many, so several
// releases may name the same CRD. It names none after [Inventory.LearnChart].
func (inv *Inventory) Possible(r *Release) []string {
	return inv.unrecorded(r, func(crd *metav1.ObjectMeta) bool {
		switch {
		case inv.isLikely(r, crd):
			return true
		case inv.isExplained(crd.Name):
			return false
		case r.declaresSubcharts():
			// An earlier install of the chart may have left the CRD, at any time.
			return !r.Latest().stored.Before(crd.CreationTimestamp.Time)
		}
		// A chart need not declare the subcharts in its charts/ folder.
		return r.wasInstalledAfter(crd)
	})
}

// Likely names those of [Inventory.Possible] for which there is some evidence.
func (inv *Inventory) Likely(r *Release) []string {
	return inv.unrecorded(r, func(crd *metav1.ObjectMeta) bool { return inv.isLikely(r, crd) })
}

// unrecorded names the CRDs that Helm has made without an owner, that a release is not known to have, and
// that pass a test.
func (inv *Inventory) unrecorded(r *Release, test func(*metav1.ObjectMeta) bool) []string {
	if r.isChartKnown || r.Latest() == nil || r.Latest().Chart.CompanionOf() != "" {
		return nil
	}
	isHelm := func(entry metav1.ManagedFieldsEntry) bool { return strings.Contains(entry.Manager, "helm") }
	var names []string
	for name, crd := range inv.CRDs {
		isOwnerless := HelmOwner(crd).Name == "" && slices.ContainsFunc(crd.ManagedFields, isHelm)
		if isOwnerless && !r.has(name) && test(crd) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (inv *Inventory) isLikely(r *Release, crd *metav1.ObjectMeta) bool {
	return r.carries(crd.Name) || r.declaresSubcharts() && r.wasInstalledAfter(crd) && !inv.isExplained(crd.Name)
}

// isExplained reports whether some release is known to have the named CRD.
func (inv *Inventory) isExplained(name string) bool {
	return slices.ContainsFunc(inv.Releases, func(r *Release) bool { return r.has(name) })
}

func (r *Release) has(name string) bool {
	_, found := slices.BinarySearch(r.CRDs, name)
	return found
}

// carries reports whether the release is of a split chart that delivered the CRD's API group from crds/.
func (r *Release) carries(name string) bool {
	return slices.ContainsFunc(r.Revisions, func(revision *Revision) bool {
		return slices.Contains(revision.carriedGroups, format.GroupKeyOf(name))
	})
}

func (r *Release) declaresSubcharts() bool {
	return slices.ContainsFunc(r.Revisions, func(revision *Revision) bool {
		return len(revision.Chart.Dependencies) > 0
	})
}

// wasInstalledAfter reports whether an install of the release was under way when a CRD was created.
func (r *Release) wasInstalledAfter(crd *metav1.ObjectMeta) bool {
	return slices.ContainsFunc(r.Revisions, func(revision *Revision) bool {
		delay := revision.installed.Sub(crd.CreationTimestamp.Time)
		return delay >= -revision.clockError() && delay <= longestInstall
	})
}

// clockError is how far off the time of the install may be. Only the first revision has it by the API
// server's clock, as CRDs do.
func (r *Revision) clockError() time.Duration {
	if r.Number > 1 {
		return time.Minute
	}
	return 0
}
