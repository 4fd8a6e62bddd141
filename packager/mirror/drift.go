package mirror

import (
	"fmt"

	"github.com/crdsplit/crdsplit/packager/internal/publisher"
)

// takesDrift reports whether the run follows upstream where that has changed what the lock records.
func (r *run) takesDrift() bool { return r.Force && !r.Locked }

// checkCommit refuses a git tag that has moved, even if the chart under it is the same.
func (r *run) checkCommit(j *job) error {
	locked := j.main().locked
	if locked == nil || locked.Commit == "" || j.chart.Commit == "" || locked.Commit == j.chart.Commit {
		return nil
	}
	if r.takesDrift() || j.recipe.Digest != "" {
		return nil
	}
	return fmt.Errorf("%w: its tag was at the commit %s, and is now at %s. %s",
		ErrDrift, locked.Commit, j.chart.Commit, adviceOnDrift(locked.Upstream))
}

// checkDrift refuses an upstream archive other than the one that the mirror's copy, or the lock's
// record, was made from.
func (r *run) checkDrift(o *output) error {
	upstream := o.job.chart.Digest
	drift := func(what, was string) error {
		return fmt.Errorf("%w: %s was made from the archive %s, and upstream now has %s. %s",
			ErrDrift, what, was, upstream, adviceOnDrift(was))
	}
	lockDiffers := o.locked != nil && o.locked.Upstream != upstream
	if r.lockObjects(o) && !lockDiffers {
		return nil // Upstream is as it was, so it is the mirror that has changed.
	}
	madeFrom := r.madeFrom(o)
	switch {
	case lockDiffers && r.Locked:
		return drift("the record in "+r.LockFile, o.locked.Upstream)
	case r.Force:
		return nil
	case madeFrom != "" && madeFrom != upstream:
		return drift("the mirror's copy", madeFrom)
	case lockDiffers && madeFrom == "" && o.job.recipe.Digest == "":
		return drift("the record in "+r.LockFile, o.locked.Upstream)
	}
	return nil
}

// madeFrom returns the digest of the archive that the mirror's copy was made from, or "" if that is not known.
func (r *run) madeFrom(o *output) string {
	if o.stored == nil {
		return ""
	}
	if r.lockVouches(o) {
		return o.locked.Upstream
	}
	recorded := o.stored.Origin().Upstream
	if recorded != o.job.chart.Digest && o.From == "" && publisher.InMirror(o.job.chart) {
		// A copy from another mirror records that mirror's upstream.
		return o.stored.ArchiveDigest()
	}
	return recorded
}

func adviceOnDrift(was string) string {
	return fmt.Sprintf("Find out why. To keep what is mirrored, give this version an entry with `digest: %s`", was)
}
