package mirror

import (
	"context"
	"slices"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/internal/publisher"
)

// deliver ends each open output of a job. The images go first, so that no chart is ever without them.
func (r *run) deliver(ctx context.Context, j *job) {
	j.do(j.awaitLower)
	j.do(ctx.Err)
	if r.images != nil {
		j.do(func() error { return r.copyImages(ctx, j) })
	}
	j.each(func(o *output) error {
		publication, err := r.publish(ctx, o)
		if err != nil {
			return err
		}
		if err := r.cosign(ctx, o, publication); err != nil {
			return err
		}
		if was := r.lockedDigest(o.locked); o.stored == nil && was != "" && was != publication.Parent.Digest {
			o.note(noticeNewDigest, "The mirror had lost it, and it comes back with another digest than %s.", was)
		}
		o.finish(publication, r.DryRun)
		return nil
	})
}

// publish pushes an output's draft, or else repairs and signs the copy that the mirror has.
func (r *run) publish(ctx context.Context, o *output) (*packager.Publication, error) {
	if !o.kept {
		return r.push(ctx, o, o.draft, r.Force)
	}
	lacksProvenance := o.stored.LacksProvenance(r.Signer.Key.Fingerprint())
	if !lacksProvenance {
		if err := r.checkLocked(o, o.stored.Digest()); err != nil {
			return nil, err
		}
	}
	if err := r.repair(ctx, o); err != nil {
		return nil, err
	}
	// A dry run has repaired nothing, so it may have no archive to sign.
	if !lacksProvenance || !o.stored.IsWhole() {
		return o.stored.Publication(), nil
	}
	// The archives stay as they are, so signing reissues nothing in an older chart format.
	signed, err := o.stored.Redraft(ctx, r.Signer.Key)
	if err != nil {
		return nil, err
	}
	return r.push(ctx, o, signed, false)
}

func (r *run) push(ctx context.Context, o *output, draft *publisher.Draft, force bool) (*packager.Publication, error) {
	o.cosigned = false
	check := func(planned *packager.Publication) error { return r.checkLocked(o, planned.Parent.Digest) }
	return draft.Push(ctx, r.destination, publisher.PushOptions{Force: force, DryRun: r.DryRun, Check: check})
}

// repair puts back the tags, manifests and blobs that a trusted copy has lost.
func (r *run) repair(ctx context.Context, o *output) error {
	if o.isCopy() {
		return r.copyAgain(ctx, o)
	}
	if o.stored.IsWhole() {
		return nil
	}
	repair, err := o.stored.PlanRepair(ctx, o.draft, r.Signer.Key)
	if err != nil {
		return err
	}
	if !r.DryRun {
		whole, err := repair.Apply(ctx)
		if err != nil {
			return err
		}
		o.stored = whole
	}
	o.Repaired = true
	return nil
}

// copyAgain repairs a copy from another mirror, and fetches the signatures that it has gained there.
func (r *run) copyAgain(ctx context.Context, o *output) error {
	store, original := o.job.chart.InRegistry()
	outcomes, err := oci.CopyChart(ctx, store, r.destination, original, oci.PushOptions{DryRun: r.DryRun})
	if err != nil {
		return err
	}
	o.Repaired = slices.ContainsFunc(outcomes, func(chart oci.Outcome) bool { return chart.Status != oci.Unchanged })
	if o.stored.IsWhole() || r.DryRun {
		return nil
	}
	whole, err := publisher.Examine(ctx, r.destination, o.Name, o.Version, "")
	if err != nil {
		return err
	}
	o.stored = whole
	return nil
}

func (r *run) cosign(ctx context.Context, o *output, publication *packager.Publication) error {
	if r.cosigner == nil || o.cosigned || r.DryRun {
		return nil
	}
	defer r.limits.cosign.take()()
	if err := publisher.Cosign(ctx, r.cosigner, publication); err != nil {
		return err
	}
	stamp, err := publisher.CosignStamp(ctx, r.cosigner, publication)
	o.cosignStamp = stamp
	return err
}

// finish ends an output that is, or in a dry run would be, in the mirror.
func (o *output) finish(publication *packager.Publication, dryRun bool) {
	var done []oci.Status
	for _, image := range o.Images {
		done = append(done, image.Status)
	}
	for _, placement := range publication.Placements() {
		done = append(done, placement.Status)
	}
	switch {
	case slices.Contains(done, oci.Replaced):
		o.Status = Replaced
	case slices.Contains(done, oci.Pushed), o.Repaired:
		o.Status = Published
	case o.Unconfirmed:
		o.Status = Present
	default:
		o.Status = Unchanged
	}
	if o.stored != nil && o.stored.Digest() != publication.Parent.Digest {
		o.Replaces = o.stored.Digest()
	}
	o.CRDs = publication.CRDs
	if publication.Origin.Upstream == o.Upstream { // A copy from another mirror is reissued there, and not here.
		o.Format = publication.Format
	}
	if dryRun && !o.Status.isIdle() {
		o.Status = Planned
		return
	}
	o.Parent = &publication.Parent
	o.Companion = publication.Companion
}
