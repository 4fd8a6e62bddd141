package prove

import (
	"context"
	"errors"
	"maps"

	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// CheckNatively has one Helm's own engine render a case: an install in the main modes, and an upgrade.
// The error wraps ErrNeedsValues if that Helm does not render upstream.
func (p *Prover) CheckNatively(ctx context.Context, helm render.Helm, c Case) error {
	c.Checks &= DropIn | Off | Standalone | Lifecycles
	install, err := p.newTrial(ctx, p.engine.For(helm).Native(), c)
	if err != nil {
		return err
	}
	for i := range install.steps() {
		if err := install.despiteNoise(ctx, i); err != nil {
			return err
		}
	}
	if !p.HasParent() {
		return nil
	}
	upgrade, err := install.asUpgrade(ctx)
	if errors.Is(err, ErrNeedsValues) {
		return nil
	}
	if err != nil {
		return err
	}
	upgrade.Checks = DropIn
	upgrade.noise = install.noise
	return upgrade.despiteNoise(ctx, 0)
}

// noise holds the objects that differ between two renders of upstream.
type noise map[noiseKey]bool

// noiseKey identifies a CRD by its name, since a mode can move it. Any other object may have a random
// name, so it goes by its template and its kind. The notes have no kind.
type noiseKey struct {
	place, kind string
}

func noiseKeyOf(o render.Object) noiseKey {
	if o.IsCRD() {
		return noiseKey{o.Name(), o.Kind}
	}
	return noiseKey{o.From.Path, o.Kind}
}

func (n noise) covers(o render.Object) bool { return len(n) > 0 && n[noiseKeyOf(o)] }

// add notes what is in either render and not in the other.
func (n noise) add(a, b rendering) {
	surplus := map[string]int{}
	for _, o := range a.objects {
		surplus[o.Text]++
	}
	for _, o := range b.objects {
		surplus[o.Text]--
	}
	for _, r := range []rendering{a, b} {
		for _, o := range r.objects {
			if surplus[o.Text] != 0 {
				n[noiseKeyOf(o)] = true
			}
		}
	}
	for i, output := range a.Templates {
		if !output.IsManifest() && output.Text != b.Templates[i].Text {
			n[noiseKey{place: output.Path}] = true
		}
	}
}

// maxAttempts is how often a difference must show on an engine that cannot be seeded. A random field
// can come out the same a few times in a row, as the order of two keys does.
const maxAttempts = 12

// despiteNoise runs one of the trial's steps. Where the engine cannot be seeded, a difference counts only
// if it stays once all is left out that differs between renders of upstream.
func (t *trial) despiteNoise(ctx context.Context, step int) error {
	for attempt := 1; ; attempt++ {
		err := t.steps()[step](ctx)
		if !errors.Is(err, ErrDiffers) || t.reader.IsRepeatable() || attempt == maxAttempts {
			return err
		}
		if err := t.findNoise(ctx); err != nil {
			return err
		}
	}
}

func (t *trial) findNoise(ctx context.Context) error {
	again, err := t.newTrial(ctx, t.reader, t.Case)
	if err != nil {
		return err
	}
	found := noise{}
	maps.Copy(found, t.noise)
	found.add(t.upstream, again.upstream)
	// The companion is compared with a render of its own, where it has values of its own.
	first, firstErr := t.imitated(ctx, t.reader, t.Release.Seed)
	second, secondErr := again.imitated(ctx, t.reader, t.Release.Seed)
	if firstErr == nil && secondErr == nil {
		found.add(first, second)
	}
	t.upstream = again.upstream
	t.noise = found
	return nil
}
