package mirror

import (
	"context"
	"errors"
	"fmt"

	"github.com/crdsplit/crdsplit/packager"
)

// lockedDigest returns the digest that a record, which may be nil, demands of this mirror. Charts
// name their repository, so a mirror at another address has digests of its own, and none is demanded.
func (r *run) lockedDigest(record *lockRecord) string {
	if record == nil || record.Repository != r.config.repository() {
		return ""
	}
	return record.Digest
}

// lockVouches reports whether the mirror has the digest that the lock records.
func (r *run) lockVouches(o *output) bool {
	return o.stored != nil && o.locked != nil && o.locked.Digest == o.stored.Digest()
}

// lockObjects reports whether the mirror has another digest than the lock demands.
func (r *run) lockObjects(o *output) bool {
	return o.stored != nil && r.lockedDigest(o.locked) != "" && !r.lockVouches(o)
}

// trustsUnbuilt reports whether the mirror's copy can be taken for what this run would publish,
// without a rebuild.
func (r *run) trustsUnbuilt(o *output) bool {
	switch {
	case r.Recheck && !o.isCopy():
		return false
	case r.lockVouches(o):
		return o.locked.Upstream == o.job.chart.Digest && o.locked.Options == o.options
	case r.lockObjects(o):
		return false
	case o.isCopy():
		return true
	case r.lock.exists() && !r.Locked && r.Shard.Count == 0:
		// Anyone can compute a seal, so none gets a version into a lock file that is being kept.
		// A dry run checks as much, since it stands for the run that would write the file.
		return false
	}
	return o.stored.IsSealed() && o.stored.Origin() == o.origin()
}

// confirm holds the mirror's copy against the output's draft, and trusts it if it is the same or
// can be proved. A copy that says that it was made in another way stays untrusted, and the push
// then reports the conflict.
func (r *run) confirm(ctx context.Context, o *output) error {
	if o.draft.Digest() == o.stored.Digest() {
		o.trusted = true
		return nil
	}
	if r.lockObjects(o) {
		return fmt.Errorf("%w: the mirror has the digest %s, which is neither the %s in %s nor what a rebuild gives",
			packager.ErrForeign, o.stored.Digest(), o.locked.Digest, r.LockFile)
	}
	if err := o.stored.CheckSeals(); err != nil {
		return err
	}
	if o.draft.HasArchivesOf(o.stored) {
		o.trusted = true
		return nil
	}
	if o.stored.Origin() != o.origin() {
		return nil
	}
	if err := r.prove(ctx, o); err != nil {
		return err
	}
	o.trusted = true
	return nil
}

// prove holds a copy that another release of crdsplit may have made against upstream.
func (r *run) prove(ctx context.Context, o *output) error {
	archive, err := o.stored.Pull(ctx, o.Name)
	if err != nil {
		return err
	}
	split := o.job.recipe.split
	defer r.limits.takeCore(o.job)()
	verification, err := packager.Verify(ctx, o.job.download.Data, archive, packager.VerifyOptions{
		Quick:       true,
		Workers:     r.Workers,
		Values:      split.Values,
		KubeVersion: split.KubeVersion,
		APIVersions: split.APIVersions,
		Companion: func(ctx context.Context, name, _ string) ([]byte, error) {
			return o.stored.Pull(ctx, name)
		},
	})
	if errors.Is(err, packager.ErrProof) || errors.Is(err, packager.ErrInvalid) {
		return fmt.Errorf("%w: the mirror's copy was changed, or an earlier release split it wrongly: %w",
			packager.ErrForeign, err)
	}
	if err != nil {
		return err
	}
	// A companion by itself also passes the proof, and so does a parent beside any chart that it does not name.
	publication := o.stored.Publication()
	hasCompanion := publication.Companion != nil
	isPair := o.From == "" && verification.Companion != ""
	if hasCompanion != isPair || hasCompanion && !verification.PublishedCompanion {
		return fmt.Errorf("%w: no rebuild gives the mirror's copy, and it is not a parent with its own companion",
			packager.ErrForeign)
	}
	return nil
}
