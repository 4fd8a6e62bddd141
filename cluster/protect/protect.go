// Package protect keeps the CRDs of running releases from being deleted.
//
// It has three means. The marks on a live CRD tell Helm's upgrades and Argo CD to leave it. The keep
// policy in each stored revision does the same for Helm's rollbacks and uninstalls. The lock is an
// admission policy that refuses to delete any CRD with the lock's label, whoever asks.
//
// Every write only adds protection, so a run may stop anywhere, and the next one does what is left.
package protect

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/internal/table"
)

// Plan is what protecting some releases will write.
type Plan struct {
	// Releases lists those that brought CRDs.
	Releases []ReleasePlan `json:"releases"`
	// CRDs names all that the releases brought, or may have.
	CRDs []string `json:"crds"`
	// Mark names those of CRDs that still lack a mark.
	Mark []string `json:"mark"`
	// Lock is set if the CRDs are to be locked.
	Lock bool `json:"lock"`
	// InstallPolicy is set if the lock's admission policy is not in the cluster yet.
	InstallPolicy bool `json:"installPolicy"`
	// Rivals names, as NAMESPACE/NAME, the other releases that only the lock keeps from deleting one of CRDs.
	Rivals []string `json:"rivals,omitempty"`

	client   *cluster.Client
	markings map[string]marking
}

// ReleasePlan is the part of a plan that concerns one release.
type ReleasePlan struct {
	Namespace string       `json:"namespace"`
	Name      string       `json:"name"`
	Tool      release.Tool `json:"tool"`
	CRDs      []string     `json:"crds"`
	// Possible names the further CRDs that may have come from a subchart, and so are protected too.
	Possible []string `json:"possible,omitempty"`
	// Revisions holds the numbers of the stored revisions that are made harmless to the CRDs.
	Revisions []int `json:"revisions"`
	// NeedsLock is set if a revision that would delete a CRD must stay as it is. Flux answers an edit of
	// its revisions with an upgrade, which stores the unprotected manifest again.
	NeedsLock bool `json:"needsLock"`

	release   *release.Release
	revisions []*release.Revision
}

// NewPlan works out what protects the CRDs of releases, and checks that the user may write it. With lock
// it includes the lock. It writes nothing.
func NewPlan(
	ctx context.Context, client *cluster.Client, inventory *release.Inventory, releases []*release.Release, lock bool,
) (*Plan, error) {
	plan := &Plan{
		Releases: []ReleasePlan{}, CRDs: []string{}, Mark: []string{}, Lock: lock,
		client: client, markings: map[string]marking{},
	}
	for _, r := range releases {
		part := newReleasePlan(r)
		part.Possible = inventory.Possible(r)
		names := slices.Concat(part.CRDs, part.Possible)
		if len(names)+len(part.Revisions) > 0 {
			plan.Releases = append(plan.Releases, part)
		}
		for _, name := range names {
			marks := plan.markings[name]
			marks.ownOptions = inventory.Owner(name).Tool == release.ArgoCD
			if lock {
				marks.labels = append(marks.labels, LockLabel, holderLabel(r))
			}
			plan.markings[name] = marks
		}
	}
	for _, name := range slices.Sorted(maps.Keys(plan.markings)) {
		plan.CRDs = append(plan.CRDs, name)
		if !plan.markings[name].isDone(inventory.CRDs[name]) {
			plan.Mark = append(plan.Mark, name)
		}
	}
	for _, other := range inventory.Releases {
		if !slices.Contains(releases, other) && plan.isEndangeredBy(other) {
			plan.Rivals = append(plan.Rivals, other.String())
		}
	}
	if lock && len(plan.CRDs) > 0 {
		state, err := ReadLock(ctx, client)
		if err != nil {
			return nil, err
		}
		plan.InstallPolicy = state != LockInstalled
	}
	return plan, plan.requireWritable(ctx)
}

// isEndangeredBy reports whether a revision of a release would delete one of the plan's CRDs.
func (p *Plan) isEndangeredBy(r *release.Release) bool {
	deletes := func(crd release.CRD) bool { return crd.Deletable() && slices.Contains(p.CRDs, crd.Name) }
	return slices.ContainsFunc(r.Revisions, func(revision *release.Revision) bool {
		return slices.ContainsFunc(revision.CRDs, deletes)
	})
}

// requireWritable checks that the cluster would let the user carry out the plan.
func (p *Plan) requireWritable(ctx context.Context) error {
	rights := cluster.CRDRights(p.Mark, "get", "patch")
	for _, part := range p.Releases {
		if len(part.Revisions) > 0 {
			rights = append(rights, part.release.Rights("update")...)
		}
	}
	if p.InstallPolicy {
		if err := requirePolicies(ctx, p.client); err != nil {
			return err
		}
		rights = append(rights, lockRights("create", "patch")...)
	}
	if err := p.client.Require(ctx, rights...); err != nil || len(p.Mark) == 0 {
		return err
	}
	return p.client.TryWrite(ctx, cluster.CRDResource, "", p.Mark[0])
}

func newReleasePlan(r *release.Release) ReleasePlan {
	part := ReleasePlan{
		Namespace: r.Namespace, Name: r.Name, Tool: r.Tool, release: r,
		CRDs: append([]string{}, r.CRDs...), Revisions: []int{},
	}
	isUnsafe := func(crd release.CRD) bool { return crd.Deletable() || crd.Bare }
	for _, revision := range r.Revisions {
		switch {
		case !slices.ContainsFunc(revision.CRDs, isUnsafe):
			continue
		case r.Tool == release.Flux:
			part.NeedsLock = true
		default:
			part.revisions = append(part.revisions, revision)
			part.Revisions = append(part.Revisions, revision.Number)
		}
	}
	return part
}

// Empty reports whether everything is protected already.
func (p *Plan) Empty() bool {
	hasRevisions := func(part ReleasePlan) bool { return len(part.Revisions) > 0 }
	return len(p.Mark) == 0 && !p.InstallPolicy && !slices.ContainsFunc(p.Releases, hasRevisions)
}

// Apply carries out the plan. With the lock, it returns only once the API server enforces it.
// Only [Plan.Confirm] shows that no Helm command has undone some of it meanwhile.
func (p *Plan) Apply(ctx context.Context) error {
	if p.InstallPolicy {
		if err := installLock(ctx, p.client); err != nil {
			return err
		}
	}

	var writes []func(context.Context) error
	for _, name := range p.Mark {
		writes = append(writes, func(ctx context.Context) error { return p.markings[name].apply(ctx, p.client, name) })
	}
	for _, part := range p.Releases {
		for _, revision := range part.revisions {
			writes = append(writes, func(ctx context.Context) error {
				return part.release.KeepCRDs(ctx, p.client, revision)
			})
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(cluster.Parallel)
	for i, write := range writes {
		p.client.Progress("Protecting", i, len(writes))
		group.Go(func() error { return write(groupCtx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}

	if p.Lock && len(p.CRDs) > 0 {
		return awaitLock(ctx, p.client, p.CRDs[0])
	}
	return nil
}

// onlyPossible names the CRDs to mark that none of the releases is known to have brought.
func (p *Plan) onlyPossible() []string {
	return slices.DeleteFunc(slices.Clone(p.Mark), func(name string) bool {
		return slices.ContainsFunc(p.Releases, func(part ReleasePlan) bool { return slices.Contains(part.CRDs, name) })
	})
}

// WriteText describes the plan for a person.
func (p *Plan) WriteText(w io.Writer) {
	if p.InstallPolicy {
		fmt.Fprintf(w, "\nInstall the admission policy %s, which refuses to delete a locked CRD.\n", PolicyName)
	}
	if len(p.Mark) > 0 {
		marks := "the keep policy and Argo CD's Prune=false,Delete=false"
		if p.Lock {
			marks = "the keep policy, Argo CD's Prune=false,Delete=false and the lock"
		}
		fmt.Fprintf(w, "\nPut %s on:\n  %s\n", marks, strings.Join(p.Mark, "\n  "))
	}

	if possible := p.onlyPossible(); len(possible) > 0 {
		fmt.Fprintf(w, "\nThat includes %s, which a subchart's crds/ may have brought.\n", cluster.Some(possible))
	}

	var rows [][]string
	for _, part := range p.Releases {
		if len(part.Revisions) > 0 {
			rows = append(rows, []string{part.release.String(), release.NameRevisions(part.Revisions)})
		}
	}
	if len(rows) > 0 {
		fmt.Fprintln(w, "\nKeep a rollback or an uninstall from deleting the CRDs, in what Helm has stored of:")
		table.Write(w, "  ", rows)
	}
}
