package mirror

import (
	"context"
	"errors"
	"fmt"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/internal/publisher"
)

// survey sees what the mirror has of a job, and decides what can be decided without a download.
func (r *run) survey(ctx context.Context, j *job) {
	j.each(func(o *output) error { return r.examine(ctx, o) })
	j.do(func() error { return r.checkCommit(j) })
	locked := j.main().locked
	if j.chart.Digest == "" && locked != nil && locked.Commit != "" && locked.Commit == j.chart.Commit && !r.Force {
		j.chart.Digest = locked.Upstream // The same commit needs no checkout.
	}
	if j.chart.Digest != "" {
		r.judge(ctx, j)
	}
}

func (r *run) examine(ctx context.Context, o *output) error {
	defer r.limits.destination.take()()
	stored, err := publisher.Examine(ctx, r.destination, o.Name, o.Version, r.lockedDigest(o.locked))
	switch {
	case errors.Is(err, oci.ErrNotFound):
		return nil
	case errors.Is(err, oci.ErrNotChart):
		return fmt.Errorf("%w: %w, and is never replaced; mirror to another path", oci.ErrOccupied, err)
	}
	o.stored = stored
	o.wasStored = stored != nil
	return err
}

// judge decides what each output needs, once the digest of upstream's archive is known.
func (r *run) judge(ctx context.Context, j *job) {
	for _, o := range j.outputs {
		o.Upstream = j.chart.Digest
	}
	j.each(r.checkDrift)
	j.do(func() error { return r.verify(ctx, j) })
	j.each(func(o *output) error { return r.assess(ctx, o) })
	j.images = r.imagesInLock(j)
}

// verify checks upstream's signatures, unless the lock records that this archive has passed this policy.
func (r *run) verify(ctx context.Context, j *job) error {
	recipe, locked := j.recipe, j.main().locked
	passed := locked != nil && locked.Upstream == j.chart.Digest && locked.Verified == recipe.policyDigest
	if recipe.policyDigest == "" || passed && !r.Recheck {
		return nil
	}
	if j.gone != nil {
		return fmt.Errorf("its signature cannot be checked: %w", j.gone)
	}
	defer r.limits.sourceRequests.takeFor(recipe.publicRepo)()
	if recipe.policy.Cosign != nil {
		defer r.limits.cosign.take()()
	}
	return recipe.policy.Verify(ctx, r.sources, j.chart)
}

// assess decides whether an output's copy in the mirror is kept, and whether a draft is needed.
func (r *run) assess(ctx context.Context, o *output) error {
	o.kept = false
	o.Unconfirmed = false
	o.needsDraft = true
	if o.stored == nil {
		return nil
	}
	fingerprint := r.Signer.Key.Fingerprint()
	strayTag := o.stored.CheckTags(fingerprint)
	// In a locked run, force has nothing to change about a copy that is whole and as the lock says.
	asLocked := r.Locked && r.lockVouches(o) && strayTag == nil && o.stored.IsWhole()
	if r.Force && !asLocked {
		return nil
	}
	if strayTag != nil {
		return strayTag
	}
	trusted := r.trustsUnbuilt(o)
	if !trusted && !r.passesOnSeal(o) {
		return nil
	}
	if err := r.noteCosigned(ctx, o); err != nil {
		return err
	}
	needsSignature := !o.cosigned || o.stored.LacksProvenance(fingerprint)
	if needsSignature && !r.lockVouches(o) {
		return nil
	}
	o.kept = true
	o.Unconfirmed = !trusted
	o.needsDraft = o.repairNeedsDraft()
	return nil
}

// repairNeedsDraft reports whether the mirror's copy has lost something that a rebuild could give.
func (o *output) repairNeedsDraft() bool {
	return o.stored.HasLostContent() && !isOlderFormat(o.stored.Publication().Format) && !o.isCopy()
}

func (r *run) noteCosigned(ctx context.Context, o *output) error {
	if r.cosigner == nil {
		o.cosigned = true
		return nil
	}
	defer r.limits.cosign.take()()
	publication := o.stored.Publication()
	stamp, err := publisher.CosignStamp(ctx, r.cosigner, publication)
	if err != nil {
		return err
	}
	o.cosignStamp = stamp
	if r.lockVouches(o) && o.locked.Cosigned == stamp {
		o.cosigned = true
		return nil
	}
	unsigned, err := publisher.Unsigned(ctx, r.cosigner, publication)
	o.cosigned = len(unsigned) == 0
	return err
}
