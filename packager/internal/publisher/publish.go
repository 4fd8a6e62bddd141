package publisher

import (
	"context"
	"path/filepath"

	"github.com/crdsplit/crdsplit/oci"
)

// Publish writes a pair to Dir, pushes it and signs it, as far as the pipeline asks. It opens the
// keys and checks every tag first, so a fault in either writes nothing.
func (p *Pipeline) Publish(ctx context.Context, request PublishRequest) (*Publication, error) {
	cosigner, err := p.Signer.Cosigner(ctx, p.Destination)
	if err != nil {
		return nil, err
	}
	draft, err := NewDraft(ctx, request, p.Signer.Key)
	if err != nil {
		return nil, err
	}
	checkAndWrite := func(planned *Publication) error {
		if request.Check != nil {
			if err := request.Check(planned); err != nil {
				return err
			}
		}
		if p.Dir == "" {
			return nil
		}
		return writeFolder(p.Dir, draft)
	}

	publication := draft.unpushed()
	if p.Destination == nil {
		err = checkAndWrite(publication)
	} else {
		publication, err = draft.Push(ctx, p.Destination, PushOptions{Force: p.Force, Check: checkAndWrite})
	}
	if err != nil {
		return nil, err
	}
	if p.Dir != "" {
		for i, placement := range publication.Placements() {
			placement.File = filepath.Join(p.Dir, fileName(draft.charts[i].content.Metadata))
		}
	}
	if err := Cosign(ctx, cosigner, publication); err != nil {
		return nil, err
	}
	return publication, nil
}

// unpushed describes a draft that goes to no store.
func (d *Draft) unpushed() *Publication {
	outcomes := make([]oci.Outcome, len(d.charts))
	for i, chart := range d.charts {
		outcomes[i].Manifest = chart.artifact.Manifest
	}
	return newPublication(nil, outcomes)
}

// PushOptions configures [Draft.Push].
type PushOptions struct {
	// Force replaces a different chart under the same tag.
	Force bool
	// DryRun only says what a push would leave.
	DryRun bool
	// Check, if set, sees what the push would leave, before anything is written. Its error ends the push.
	Check func(*Publication) error
}

// Push publishes a draft. The companion goes ahead of the parent, so that no parent is ever without it.
func (d *Draft) Push(ctx context.Context, store *oci.Store, opts PushOptions) (*Publication, error) {
	push := oci.PushOptions{Force: opts.Force, DryRun: opts.DryRun}
	if opts.Check != nil {
		push.Checked = func(outcomes []oci.Outcome) error { return opts.Check(d.publication(store, outcomes)) }
	}
	outcomes, err := d.send(ctx, store, push)
	if err != nil {
		return nil, explainConflict(err, d)
	}
	return d.publication(store, outcomes), nil
}

func (d *Draft) send(ctx context.Context, store *oci.Store, opts oci.PushOptions) ([]oci.Outcome, error) {
	if d.original != nil {
		return oci.CopyChart(ctx, d.original.store, store, d.original.parent().Manifest, opts)
	}
	artifacts := make([]*oci.Artifact, len(d.charts))
	for i, chart := range d.charts {
		artifacts[i] = chart.artifact
	}
	return store.Push(ctx, opts, artifacts...)
}

func (d *Draft) publication(store *oci.Store, outcomes []oci.Outcome) *Publication {
	publication := newPublication(store, outcomes)
	if d.original != nil {
		for _, placement := range publication.Placements() {
			placement.Signed = false // A provenance that came along is not this run's.
		}
	}
	return publication
}
