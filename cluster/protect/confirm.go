package protect

import (
	"context"
	"fmt"
	"slices"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/release"
)

// Confirm reads the cluster again, and fails unless the named release, or without a name each one, is
// protected. Helm may have stored a revision since the plan was made. It also keeps the revisions in memory
// while it works, and writes them back as they were, so a release that it is at work on may fail too.
func (p *Plan) Confirm(ctx context.Context, name string) error {
	inventory, releases, err := release.Survey(ctx, p.client, name)
	if err != nil {
		return err
	}
	for _, r := range releases {
		if isAtWork(r) && (p.rewrites(r) || r.WasEditedSinceLatest()) {
			return fmt.Errorf("%w: revision %d of %s is %s, and Helm may yet store its CRDs unprotected; "+
				"wait for Helm, or roll back if it was killed, and run this again",
				release.ErrBusy, r.Latest().Number, r, r.Latest().Status)
		}
		if left := newReleasePlan(r).Revisions; len(left) > 0 {
			return fmt.Errorf("%s: %w, and Helm has stored %s unprotected; run this again",
				r, release.ErrChanged, release.NameRevisions(left))
		}
		isMarked := func(name string) bool {
			marks := MarksOf(inventory.CRDs[name])
			return marks.Keep && (marks.Lock || !p.Lock)
		}
		if left := slices.DeleteFunc(slices.Clone(r.CRDs), isMarked); len(left) > 0 {
			return fmt.Errorf("%s: %w, and has %s unprotected; run this again",
				r, release.ErrChanged, cluster.Some(left))
		}
	}
	return nil
}

// isAtWork reports whether Helm may be deploying a release. An uninstall does not count, because one that
// the lock has stopped looks the same, and can be finished only after its revision is protected.
func isAtWork(r *release.Release) bool {
	return r.Tool == release.Helm && r.Latest().Status.Pending() && r.Latest().Status != release.Uninstalling
}

// rewrites reports whether the plan edits a revision of a release.
func (p *Plan) rewrites(r *release.Release) bool {
	return slices.ContainsFunc(p.Releases, func(part ReleasePlan) bool {
		return part.Namespace == r.Namespace && part.Name == r.Name && len(part.Revisions) > 0
	})
}
