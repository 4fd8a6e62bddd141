package mirror

import (
	"context"
	"errors"
	"fmt"

	"github.com/crdsplit/crdsplit/packager"
)

var errNoRebuild = fmt.Errorf("%w: the mirror's copy was changed, or another release split it in another way",
	packager.ErrForeign)

// lockedDigest returns the digest that a record, which may be nil, demands of this mirror. Charts
// name their repository, so a mirror at another address has digests of its own, and none is demanded.
func (r *run) lockedDigest(record *lockRecord) string {
	if record == nil || record.Repository != r.config.repository() {
		return ""
	}
	return record.Digest
}

// lockVouches reports whether the mirror has the digest of a confirmed record of the lock.
func (r *run) lockVouches(o *output) bool {
	return o.stored != nil && o.locked != nil && o.locked.Digest == o.stored.Digest() && !o.locked.Unconfirmed
}

// lockObjects reports whether the mirror has another digest than the lock demands.
func (r *run) lockObjects(o *output) bool {
	demanded := r.lockedDigest(o.locked)
	return o.stored != nil && demanded != "" && demanded != o.stored.Digest()
}

// trustsUnbuilt reports whether the mirror's copy is known to be crdsplit's own without a rebuild.
func (r *run) trustsUnbuilt(o *output) bool {
	if r.lockVouches(o) && (!r.Recheck || o.isCopy()) {
		return o.locked.Upstream == o.job.chart.Digest && o.locked.Options == o.options
	}
	return o.isCopy() && !r.lockObjects(o)
}

// passesOnSeal reports whether a run may leave the mirror's copy unconfirmed. Whoever may push can
// compute a seal, so only a run with no lock file does, and only where it has nothing to write.
func (r *run) passesOnSeal(o *output) bool {
	return !r.lock.exists() && !r.Recheck && o.stored.IsWhole() && o.stored.IsSealed() &&
		o.stored.Origin() == o.origin()
}

// confirm holds the mirror's copy against the output's draft, and keeps it if it is the same or
// can be accounted for. A copy that says that it was made in another way is not kept, and the push
// then reports the conflict.
func (r *run) confirm(ctx context.Context, o *output) error {
	if o.draft.Digest() == o.stored.Digest() {
		o.kept = true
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
		o.kept = true
		return nil
	}
	if o.stored.Origin() != o.origin() {
		return nil
	}
	if err := r.accountFor(ctx, o); err != nil {
		return err
	}
	o.kept = true
	return nil
}

// accountFor returns an error unless all that can render in a copy with other archives than the
// draft's is upstream's or crdsplit's.
func (r *run) accountFor(ctx context.Context, o *output) error {
	if !o.draft.HasNamesOf(o.stored) {
		return errNoRebuild
	}
	if isOlderFormat(o.stored.Publication().Format) {
		return r.prove(ctx, o)
	}
	// Another build of this release may have compressed the same files in another way.
	same, err := o.draft.HasFilesOf(ctx, o.stored)
	if err == nil && !same {
		return errNoRebuild
	}
	return err
}

// prove holds a copy in an older chart format against upstream.
func (r *run) prove(ctx context.Context, o *output) error {
	archive, err := o.stored.Pull(ctx, o.Name)
	if err != nil {
		return err
	}
	split := o.job.recipe.split
	// The proof takes a chart's word for its options.
	if !o.draft.HasOptionsOf(archive, split.CRDValues) {
		return errNoRebuild
	}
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
	if mismatch, ok := errors.AsType[*packager.MismatchError](err); ok {
		err = mismatch // The proof's own advice is not for a mirror.
	}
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
		return errNoRebuild
	}
	return nil
}
