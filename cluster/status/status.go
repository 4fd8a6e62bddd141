// Package status reports who owns each CRD of a cluster and what could delete it. It only reads.
//
// A CRD is exposed while an uninstall or a rollback of a release that brought it could delete it.
package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/protect"
	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/packager/source"
)

// countTimeout is how long one page of objects may take, which a dead conversion webhook would stretch.
const countTimeout = 15 * time.Second

// Options add to what a report says.
type Options struct {
	// Mirror, if set, is the repository whose charts the live CRDs are compared with.
	Mirror string
	// Charts fetches from the mirror.
	Charts *source.Client
}

// Report is the state of a cluster's CRDs.
type Report struct {
	Context string `json:"context"`
	// CRDs is sorted by name. If the client has a scope, it holds only those of that namespace's releases.
	CRDs []*Entry `json:"crds"`
	// Warnings says what could not be read, and so is missing from the report.
	Warnings []string `json:"warnings"`
}

// Entry is the state of one CRD.
type Entry struct {
	Name  string        `json:"name"`
	Owner release.Owner `json:"owner"`
	// Releases names those that brought the CRD, or whose subcharts are likely to have, as NAMESPACE/NAME.
	Releases []string `json:"releases"`
	// Protection has Lock set only if the admission policy is in the cluster too.
	Protection protect.Marks `json:"protection"`
	// Exposures lists what could delete the CRD now.
	Exposures []Exposure `json:"exposures"`
	// Movable is set if a release brought the CRD, and no companion has adopted it.
	Movable bool `json:"movable"`
	// Objects is nil if they could not be counted.
	Objects        *int64   `json:"objects"`
	StoredVersions []string `json:"storedVersions"`
	// Chart is set if a mirror was given and has the chart of a release that brought the CRD.
	Chart *Comparison `json:"chart,omitempty"`
}

// Exposure is one way in which a release could delete a CRD.
type Exposure struct {
	Namespace string `json:"namespace"`
	Release   string `json:"release"`
	// By is "uninstall", "rollback", "test" or, under Argo CD, "prune".
	By string `json:"by"`
}

// Exposed returns the entries of the CRDs that could be deleted.
func (r *Report) Exposed() []*Entry {
	return slices.DeleteFunc(slices.Clone(r.CRDs), func(entry *Entry) bool { return len(entry.Exposures) == 0 })
}

// Read returns the report of a cluster.
func Read(ctx context.Context, client *cluster.Client, opts Options) (*Report, error) {
	inventory, releases, err := release.SurveyInFull(ctx, client)
	if err != nil {
		return nil, err
	}
	report := &Report{Context: client.Context, CRDs: []*Entry{}, Warnings: []string{}}
	report.noteUnread(inventory)
	lock, err := protect.ReadLock(ctx, client)
	if errors.Is(err, cluster.ErrDenied) {
		report.Warnings = append(report.Warnings, "you may not read admission policies, so no CRD counts as locked")
	} else if err != nil {
		return nil, err
	}
	charts, err := report.readCharts(ctx, client, inventory, releases, opts)
	if err != nil {
		return nil, err
	}

	brought := map[string][]*release.Release{}
	for _, r := range releases {
		for _, name := range slices.Concat(r.CRDs, inventory.Likely(r)) {
			brought[name] = append(brought[name], r)
		}
	}

	var counting errgroup.Group
	counting.SetLimit(cluster.Parallel)
	err = client.EachCRD(ctx, func(crd *cluster.CRD) error {
		client.Progress("Reading CRDs", len(report.CRDs), len(inventory.CRDs))
		if inventory.CRDs[crd.Name] == nil {
			return nil
		}
		entry := newEntry(crd, inventory, brought[crd.Name], lock == protect.LockInstalled)
		if client.Scope != "" && len(entry.Releases) == 0 {
			return nil
		}
		report.CRDs = append(report.CRDs, entry)
		resource := cluster.ResourceOf(crd)
		counting.Go(func() error {
			entry.Objects = countObjects(ctx, client, resource)
			return nil
		})
		comparison, err := compare(crd, charts[crd.Name])
		if err != nil {
			report.Warnings = append(report.Warnings, fmt.Sprintf("%s was not compared: %v", crd.Name, err))
		}
		entry.Chart = comparison
		return nil
	})
	if err := errors.Join(err, counting.Wait(), ctx.Err()); err != nil {
		return nil, err
	}
	report.noteUncounted()
	return report, nil
}

func newEntry(crd *cluster.CRD, inventory *release.Inventory, bringers []*release.Release, hasLock bool) *Entry {
	entry := &Entry{
		Name:           crd.Name,
		Owner:          inventory.Owner(crd.Name),
		Releases:       []string{},
		Protection:     protect.MarksOf(&crd.ObjectMeta),
		Exposures:      []Exposure{},
		StoredVersions: crd.Status.StoredVersions,
	}
	entry.Protection.Lock = entry.Protection.Lock && hasLock
	for _, r := range bringers {
		entry.Releases = append(entry.Releases, r.String())
		entry.Movable = entry.Movable || isMovable(r) && !isAdopted(entry.Owner)
	}
	// A CRD belongs to the whole cluster, so a release outside the scope can delete it just as well.
	for _, r := range inventory.Releases {
		if !slices.Contains(r.CRDs, crd.Name) {
			continue
		}
		if by := threat(r, crd.Name, entry.Protection); by != "" {
			entry.Exposures = append(entry.Exposures, Exposure{r.Namespace, r.Name, by})
		}
	}
	return entry
}

func isMovable(r *release.Release) bool {
	latest := r.Latest()
	return latest == nil || latest.Status != release.Uninstalled && latest.Chart.CompanionOf() == ""
}

// isAdopted reports whether an owner is the release of a companion. Argo CD stores no chart to tell by.
func isAdopted(owner release.Owner) bool {
	if owner.Release == nil || owner.Release.Latest() == nil {
		return !owner.Former && strings.HasSuffix(owner.Name, "-crds")
	}
	return !owner.Former && owner.Release.Latest().Chart.CompanionOf() != ""
}

// threat returns the step by which a release could delete a CRD with these marks, or "".
func threat(r *release.Release, name string, marks protect.Marks) string {
	deletes := func(revision *release.Revision, steps ...release.Step) bool {
		return slices.ContainsFunc(revision.CRDs, func(crd release.CRD) bool {
			return crd.Name == name && slices.Contains(steps, crd.DeletedBy)
		})
	}
	isHarmful := func(revision *release.Revision) bool { return deletes(revision, release.Uninstall, release.Rollback) }
	isTested := func(revision *release.Revision) bool { return deletes(revision, release.Test) }
	has := func(revision *release.Revision) bool { return revision.Templates(name) }
	lacks := func(revision *release.Revision) bool { return !has(revision) }
	latest := r.Latest()
	switch {
	case marks.Lock:
		return ""
	case latest != nil && latest.Status != release.Uninstalled && deletes(latest, release.Uninstall):
		return "uninstall" // That reads the stored manifest, whatever the live CRD says.
	case slices.ContainsFunc(r.Revisions, isHarmful):
		return "rollback" // That runs the revision's hooks, and makes it the one that an uninstall reads.
	case slices.ContainsFunc(r.Revisions, isTested):
		return "test"
	case !marks.Keep && slices.ContainsFunc(r.Revisions, has) && slices.ContainsFunc(r.Revisions, lacks):
		return "rollback" // One from a revision with the CRD to one without reads the live CRD.
	case r.Tool == release.ArgoCD && !marks.NoPrune:
		return "prune"
	}
	return ""
}

// countObjects returns nil if the objects cannot be listed.
func countObjects(ctx context.Context, client *cluster.Client, resource schema.GroupVersionResource) *int64 {
	var total int64
	// The first page most often says how many objects remain.
	options := metav1.ListOptions{Limit: 1}
	for {
		pageCtx, cancel := context.WithTimeout(ctx, countTimeout)
		page, err := client.Metadata.Resource(resource).List(pageCtx, options)
		cancel()
		if err != nil {
			return nil
		}
		total += int64(len(page.Items))
		if page.RemainingItemCount != nil {
			total += *page.RemainingItemCount
			return &total
		}
		if page.Continue == "" {
			return &total
		}
		options = metav1.ListOptions{Limit: 500, Continue: page.Continue}
	}
}

func (r *Report) noteUncounted() {
	var names []string
	for _, entry := range r.CRDs {
		if entry.Objects == nil {
			names = append(names, entry.Name)
		}
	}
	if len(names) > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf(
			"the objects of %s could not be listed, for want of a right or a conversion webhook", cluster.Some(names)))
	}
}

// noteUnread warns of the releases outside the scope that may endanger a CRD unseen.
func (r *Report) noteUnread(inventory *release.Inventory) {
	if inventory.IsPartial() {
		r.Warnings = append(r.Warnings, "you may not read the releases of other namespaces, so those were not checked")
	}
	for _, other := range inventory.Releases {
		if other.Unreadable != nil {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s was not checked: %v", other, other.Unreadable))
		}
	}
}
