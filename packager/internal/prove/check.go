package prove

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Check proves one case under each Helm that renders upstream with its values. If neither does, the
// error wraps ErrNeedsValues.
func (p *Prover) Check(ctx context.Context, c Case) error {
	if c.Checks&Briefly != 0 {
		// A difference may come from a value that a bystander would have set, so only the whole can condemn.
		if err := p.check(ctx, c); err == nil || isFatal(ctx, err) {
			return err
		}
		c.Checks &^= Briefly
	}
	return p.check(ctx, c)
}

func (p *Prover) check(ctx context.Context, c Case) error {
	installs, err := p.installs(ctx, c)
	if err != nil {
		return err
	}
	upgrades, err := upgradesOf(ctx, installs)
	if err != nil {
		return err
	}
	if areTwins(installs, upgrades) {
		shareWork(installs, upgrades)
	}
	var steps []step
	for _, t := range slices.Concat(installs, upgrades) {
		steps = append(steps, t.steps()...)
	}
	return runAll(ctx, steps)
}

// upgradesOf returns the trial of an upgrade for each install that asks for one, where upstream renders it.
func upgradesOf(ctx context.Context, installs []*trial) ([]*trial, error) {
	var upgrades []*trial
	for _, install := range installs {
		if install.Checks&Upgrades == 0 {
			continue
		}
		upgrade, err := install.asUpgrade(ctx)
		if err == nil {
			upgrades = append(upgrades, upgrade)
		} else if !errors.Is(err, ErrNeedsValues) {
			return nil, err
		}
	}
	return upgrades, nil
}

// areTwins tells whether upstream gives both Helms the same CRDs, in an install and in an upgrade.
func areTwins(installs, upgrades []*trial) bool {
	if len(installs) != 2 || installs[0].Checks&EveryReading != 0 {
		return false
	}
	if !sameCRDs(installs[0].upstream, installs[1].upstream) {
		return false
	}
	if len(upgrades) != 2 {
		return len(upgrades) == 0
	}
	return sameCRDs(upgrades[0].upstream, upgrades[1].upstream)
}

// shareWork has the first of two twins render each mode for an install, and the second for an upgrade.
// The second installs too wherever it reads the values differently. Where upstream's own templates tell an
// install from an upgrade, each Helm renders the drop-in for both.
func shareWork(installs, upgrades []*trial) {
	installs[1].twin = installs[0]
	if len(upgrades) == 0 {
		return
	}
	upgrades[0].Checks &= DropIn
	if sameTexts(installs[0].upstream.objects, upgrades[0].upstream.objects) {
		upgrades[0].Checks = 0
	}
	installs[1].sameAsUpgrade = sameTexts(installs[1].upstream.objects, upgrades[1].upstream.objects)
}

// installs returns the trial of an install for each Helm that renders upstream, and at least one.
func (p *Prover) installs(ctx context.Context, c Case) ([]*trial, error) {
	helms := slices.Clone(render.Helms)
	if p.engine.Helm() != helms[0] {
		slices.Reverse(helms)
	}
	var trials []*trial
	refusals := map[render.Helm]error{}
	for _, helm := range helms {
		t, err := p.newTrial(ctx, p.engine.For(helm), c)
		if errors.Is(err, ErrNeedsValues) {
			refusals[helm] = err
			continue
		}
		if err != nil {
			return nil, err
		}
		trials = append(trials, t)
		if c.Checks&IfCRDsChange != 0 && sameCRDs(rendering{objects: p.inv.Default.Objects}, t.upstream) {
			t.Checks &= DropIn
			break
		}
	}
	if len(trials) == 0 {
		return nil, refusals[helms[0]]
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for helm := range refusals {
		p.leftOut[helm] = true
	}
	return trials, nil
}

// step is one comparison.
type step func(context.Context) error

// maxSteps is how many steps run at once. Each holds every CRD several times over.
const maxSteps = 4

// runAll runs steps side by side. The error is that of the first step in the list that fails, so it
// is the same in every run.
func runAll(ctx context.Context, steps []step) error {
	atOnce := min(runtime.GOMAXPROCS(0), maxSteps)
	if atOnce == 1 {
		// A new goroutine would have to grow its stack again for the templates.
		for _, run := range steps {
			if err := run(ctx); err != nil {
				return err
			}
		}
		return nil
	}
	errs := make([]error, len(steps))
	var failed atomic.Bool
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, run := range steps {
		if failed.Load() {
			break
		}
		group.Go(func() error {
			errs[i] = run(ctx)
			failed.CompareAndSwap(false, errs[i] != nil)
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
