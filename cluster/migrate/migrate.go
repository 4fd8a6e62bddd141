// Package migrate moves the CRDs of running releases into releases of their companion charts.
//
// A move is that work for one release, and has four steps. The CRDs are protected. The companion adopts
// them. The release is switched, which means upgraded to the mirror's parent with its CRDs off. Last, the
// CRDs are taken out of its stored revisions. No step leaves a CRD less safe, and a plan is worked out
// from the cluster alone, so a run that was killed is finished by the next.
//
// A rehearsal is a dry run of Helm against the cluster. A plan rehearses both of a move's Helm commands.
// A release of Flux or Argo CD is only protected, and its move yields the manifests to commit.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/internal/pair"
	"github.com/crdsplit/crdsplit/cluster/protect"
	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/packager/source"
)

// The reasons for which a migration is refused before it writes anything.
var (
	// ErrHelm means that the Helm program is missing or too old.
	ErrHelm = errors.New("no usable Helm")
	// ErrNotMirrored means that the mirror lacks the split of a release's chart in that version.
	ErrNotMirrored = pair.ErrMissing
	// ErrBusy means that something else is at work on a release, or has left it half upgraded.
	ErrBusy = release.ErrBusy
	// ErrUnfit means that the companion cannot take a CRD over as it is.
	ErrUnfit = errors.New("the companion cannot adopt the CRDs")
	// ErrDestructive means that the mirror's chart lacks an object that the release has.
	ErrDestructive = errors.New("the upgrade to the mirror's chart would delete")
	// ErrAffected means that an adoption would change a CRD in a way that harms objects in the cluster.
	ErrAffected = errors.New("the adoption would affect this cluster")
)

// ErrUnconfirmed means that a migration ran, and a CRD is not as its plan said.
var ErrUnconfirmed = errors.New("the migration is not confirmed")

// parallelReleases is how many releases are planned at once. Each runs a Helm of a few hundred megabytes.
const parallelReleases = 3

// Options say what to migrate, and with what.
type Options struct {
	// Release names one release in the client's namespace. The default is all in the client's scope.
	Release string
	// Mirror is the repository that holds the split charts, such as oci://HOST/PATH.
	Mirror string
	// PlainHTTP is set if the mirror is reached without TLS, which the manifests to commit must say too.
	PlainHTTP bool
	// Charts fetches from the mirror.
	Charts *source.Client
	// Helm is the program to run. The default is "helm".
	Helm string
	// NoLock leaves the lock out of the protection.
	NoLock bool
	// Log, if set, is told of each step as it begins.
	Log func(step string)
}

// Plan is what a migration will do.
type Plan struct {
	Protection *protect.Plan `json:"protection"`
	Moves      []*Move       `json:"moves"`

	opts      Options
	client    *cluster.Client
	helm      *helmProgram
	inventory *release.Inventory
	// live holds each CRD of the moves as it was when the plan was made.
	live map[string]*cluster.CRD
}

// NewPlan works out a migration, rehearses it, and checks that the user may write it. It writes nothing.
// With an error that wraps [ErrAffected] it also returns the plan, which says what is affected.
func NewPlan(ctx context.Context, client *cluster.Client, opts Options) (*Plan, error) {
	inventory, releases, err := release.Survey(ctx, client, opts.Release)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Moves: []*Move{}, opts: opts, client: client, inventory: inventory}
	plan.helm, err = findHelm(ctx, client, cmp.Or(opts.Helm, "helm"))
	if err != nil {
		return nil, err
	}

	if err := plan.findMoves(ctx, releases); err != nil {
		return nil, err
	}
	plan.Protection, err = protect.NewPlan(ctx, client, plan.inventory, releases, !opts.NoLock)
	if err != nil {
		return nil, err
	}
	if err := plan.readLive(ctx); err != nil {
		return nil, err
	}
	plan.assign()
	if err := plan.eachMove(ctx, "Rehearsing", plan.rehearse); err != nil {
		return nil, err
	}
	return plan, plan.affected()
}

// findMoves makes a move for each release that brought CRDs. One error names all that the mirror lacks.
func (p *Plan) findMoves(ctx context.Context, releases []*release.Release) error {
	for _, r := range releases {
		move, err := newMove(r)
		if err != nil {
			return fmt.Errorf("%s: %w", r, err)
		}
		if move != nil {
			p.Moves = append(p.Moves, move)
		}
	}

	err := p.eachMove(ctx, "Fetching charts", func(ctx context.Context, move *Move) error {
		err := p.fetchCharts(ctx, move)
		if errors.Is(err, ErrNotMirrored) || pair.IsNeedless(move.release, err) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, move := range p.Moves {
		if move.parent == nil {
			continue
		}
		if err := p.readState(move); err != nil {
			return fmt.Errorf("%s: %w", move.release, err)
		}
	}

	// This comes after the charts are read, because those explain CRDs that seemed to be another release's.
	var lacking []string
	for _, move := range p.Moves {
		if move.parent == nil && len(move.release.CRDs)+len(p.inventory.Likely(move.release)) > 0 {
			lacking = append(lacking, fmt.Sprintf("%s %s (release %s)", move.Chart, move.Version, move.release))
		}
	}
	if len(lacking) > 0 {
		return fmt.Errorf("%w the split of %s", ErrNotMirrored, cluster.Some(lacking))
	}
	p.Moves = slices.DeleteFunc(p.Moves, func(move *Move) bool { return len(move.release.CRDs) == 0 })
	return nil
}

// eachMove does work for a few moves at a time, and puts the release's name before an error.
func (p *Plan) eachMove(ctx context.Context, what string, work func(context.Context, *Move) error) error {
	var done atomic.Int32
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReleases)
	for _, move := range p.Moves {
		group.Go(func() error {
			p.client.Progress(what, int(done.Load()), len(p.Moves))
			defer done.Add(1)
			if err := work(ctx, move); err != nil {
				return fmt.Errorf("%s: %w", move.release, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (p *Plan) readLive(ctx context.Context) error {
	p.live = map[string]*cluster.CRD{}
	for _, name := range p.Protection.CRDs {
		crd, err := p.client.CRD(ctx, name)
		if err != nil {
			return err
		}
		if crd == nil {
			return fmt.Errorf("%w: the CRD %s was deleted a moment ago", ErrBusy, name)
		}
		p.live[name] = crd
	}
	return nil
}

func (p *Plan) rehearse(ctx context.Context, move *Move) error {
	if err := p.client.Require(ctx, move.rights()...); err != nil {
		return err
	}
	if err := p.rehearseAdoption(ctx, move); err != nil {
		return err
	}
	if move.Tool != release.Helm {
		return p.writeManifests(ctx, move)
	}
	// Helm refuses even a dry run over a pending revision, so that rehearsal waits until it is discarded.
	if !move.Switch || move.release.Latest().Status.Pending() {
		return nil
	}
	return p.rehearseSwitch(ctx, move)
}

// Empty reports whether there is nothing to write to the cluster.
func (p *Plan) Empty() bool {
	return p.Protection.Empty() && !slices.ContainsFunc(p.Moves, (*Move).Writes)
}

// Moved reports whether the plan has a move for the release of that name.
func (p *Plan) Moved(namespace, name string) bool {
	return slices.ContainsFunc(p.Moves, func(move *Move) bool {
		return move.release.Namespace == namespace && move.Name == name
	})
}
