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
	// CRDs names all that the releases brought.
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
	// Revisions holds the numbers of the stored revisions that get the keep policy.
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
		if len(r.CRDs) > 0 {
			plan.Releases = append(plan.Releases, newReleasePlan(r))
		}
		for _, name := range r.CRDs {
			plan.markings[name] = marking{lock: lock, ownOptions: inventory.Owner(name).Tool == release.ArgoCD}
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

// isEndangeredBy reports whether uninstalling a revision of a release would delete one of the plan's CRDs.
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
		Namespace: r.Namespace, Name: r.Name, Tool: r.Tool, CRDs: r.CRDs, Revisions: []int{}, release: r,
	}
	for _, revision := range r.Revisions {
		switch {
		case !slices.ContainsFunc(revision.CRDs, release.CRD.Deletable):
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
		if err := awaitLock(ctx, p.client, p.CRDs[0]); err != nil {
			return err
		}
	}
	return p.requireUnchanged(ctx)
}

// requireUnchanged fails if Helm has stored a revision that the plan does not cover, as it may while the
// user reads the plan.
func (p *Plan) requireUnchanged(ctx context.Context) error {
	for _, part := range p.Releases {
		if part.Tool != release.Helm {
			continue
		}
		if err := part.release.RequireUnchanged(ctx, p.client); err != nil {
			return fmt.Errorf("%s: %w; run this again", part.release, err)
		}
	}
	return nil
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

	var rows [][]string
	for _, part := range p.Releases {
		if len(part.Revisions) > 0 {
			rows = append(rows, []string{part.release.String(), release.NameRevisions(part.Revisions)})
		}
	}
	if len(rows) > 0 {
		fmt.Fprintln(w, "\nPut the keep policy on the CRDs in what Helm has stored of:")
		table.Write(w, "  ", rows)
	}
}
