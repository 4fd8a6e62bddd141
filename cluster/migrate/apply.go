package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/internal/spec"
	"github.com/crdsplit/crdsplit/cluster/protect"
	"github.com/crdsplit/crdsplit/cluster/release"
)

// Apply carries out the plan, and then confirms each CRD's UID and spec.
//
// The moves run one after another, because the switch of one release may restart a webhook that the
// next one needs.
func (p *Plan) Apply(ctx context.Context) error {
	if !p.Protection.Empty() {
		p.log("Protecting the CRDs")
	}
	if err := p.Protection.Apply(ctx); err != nil {
		return err
	}
	for _, move := range p.Moves {
		if !move.Writes() {
			continue
		}
		err := p.move(ctx, move)
		if errors.Is(err, release.ErrChanged) {
			return fmt.Errorf("%s: %w; run this again", move.release, err)
		}
		if err != nil {
			return fmt.Errorf("%s: %w; its CRDs are protected, and another run goes on from here", move.release, err)
		}
	}
	return p.confirm(ctx)
}

func (p *Plan) log(format string, args ...any) {
	if p.opts.Log != nil {
		p.opts.Log(fmt.Sprintf(format, args...))
	}
}

func (p *Plan) move(ctx context.Context, move *Move) error {
	// The plan holds the release's version and values, so it would undo an upgrade that came after it.
	if err := move.release.RequireUnchanged(ctx, p.client); err != nil {
		return err
	}
	for _, unfinished := range slices.Backward(move.Unfinished) {
		if err := unfinished.release.Discard(ctx, p.client, unfinished.revision); err != nil {
			return err
		}
	}
	if move.Switch && move.switchOff == nil {
		if err := p.rehearseSwitch(ctx, move); err != nil {
			return err
		}
	}

	if move.adoption != nil {
		p.log("%s: %s adopts the CRDs", move.release, move.Companion)
		if err := p.adopt(ctx, move); err != nil {
			return err
		}
	}
	if move.Switch {
		// The adoption may have taken a while.
		if err := move.release.RequireUnchanged(ctx, p.client); err != nil {
			return err
		}
		p.log("%s: switching to the mirror's chart, with its CRDs off", move.release)
		if err := p.helm.upgrade(ctx, *move.switchOff); err != nil {
			return err
		}
	}

	// This comes last, because until the switch the revisions are how the next run knows the CRDs.
	for _, revision := range move.release.Revisions {
		if !slices.Contains(move.Revisions, revision.Number) {
			continue
		}
		if err := move.release.RemoveCRDs(ctx, p.client, revision); err != nil {
			return err
		}
	}
	return p.requireNoneStored(ctx, move)
}

// requireNoneStored fails if a Helm command that ran meanwhile has stored a revision with CRDs.
func (p *Plan) requireNoneStored(ctx context.Context, move *Move) error {
	now, err := release.GetIn(ctx, p.client, move.release.Namespace, move.Name)
	if err != nil {
		return err
	}
	for _, revision := range now.Revisions {
		if slices.ContainsFunc(revision.CRDs, isStored) {
			return release.ErrChanged
		}
	}
	return nil
}

func (p *Plan) adopt(ctx context.Context, move *Move) error {
	call := *move.adoption
	call.flags = append([]string{"--install", "--reset-values"}, call.flags...)
	if move.installed != nil {
		call.driver = move.installed.Driver
	}
	if err := p.helm.upgrade(ctx, call); err != nil {
		return err
	}
	// When Helm 3 adopts in an upgrade, it only notes the CRD. The next upgrade writes the new owner.
	if move.installed != nil && p.requireOwner(ctx, move) != nil {
		if err := p.helm.upgrade(ctx, call); err != nil {
			return err
		}
	}
	return p.requireOwner(ctx, move)
}

// requireOwner checks that the companion owns what it was to adopt, and that the switch would leave it.
func (p *Plan) requireOwner(ctx context.Context, move *Move) error {
	for _, name := range move.Adopt {
		crd, err := p.client.Metadata.Resource(cluster.CRDResource).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return cluster.Explain("reading the CRD "+name, err)
		}
		if !move.isCompanion(release.HelmOwner(&crd.ObjectMeta)) || !protect.MarksOf(&crd.ObjectMeta).Keep {
			return fmt.Errorf("%w: %s has not adopted %s", ErrUnconfirmed, move.Companion, name)
		}
	}
	return nil
}

// confirm checks that each CRD is the same object as before, with the spec that it had or was planned to get.
func (p *Plan) confirm(ctx context.Context) error {
	expected := map[string]*cluster.CRD{}
	for _, move := range p.Moves {
		maps.Copy(expected, move.expected)
	}
	var faults []string
	for i, name := range p.Protection.CRDs {
		p.client.Progress("Confirming", i, len(p.Protection.CRDs))
		now, err := p.client.CRD(ctx, name)
		if err != nil {
			return err
		}
		before := p.live[name]
		switch {
		case now == nil || now.DeletionTimestamp != nil:
			faults = append(faults, name+" was deleted")
		case now.UID != before.UID:
			faults = append(faults, name+" was deleted and made anew")
		case !spec.Same(now, before) && (expected[name] == nil || !spec.Same(now, expected[name])):
			faults = append(faults, name+" has a spec that the plan did not show")
		}
	}
	if len(faults) > 0 {
		return fmt.Errorf("%w: %s", ErrUnconfirmed, cluster.Some(faults))
	}
	return nil
}
