// Package check says what upgrading to a set of CRDs would do to a cluster. It changes nothing.
//
// The live copy of a CRD is the one in the cluster, and the next copy is the one in the set. A CRD
// is affected if the API server would reject the next copy, or if one of its objects would be
// deleted, lose a field or fail a check that it passes now.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/internal/objects"
	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/internal/apiserver"
	"github.com/crdsplit/crdsplit/internal/keep"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// crdsAtOnce bounds the memory that large CRDs and their compiled schemas take.
const crdsAtOnce = 3

// Options tell a check more about the upgrade. The zero value is ready to use.
type Options struct {
	// Current is the revision that is upgraded. With it, the report also says what becomes of its
	// CRDs that the set lacks, and passes over those that a companion's values leave out.
	Current *release.Revision
	// History gives the chart's earlier versions, among which Report.Through is looked for.
	History History
	// Progress, if set, is told now and then how many of a CRD's objects have been read.
	// Calls for different CRDs may come at the same time.
	Progress func(crd string, done, total int)
}

// Run checks an upgrade to a set of CRDs. It needs the rights to get those CRDs and to list the
// objects of the ones that change. If the user may also update CRDs, it asks the API server for
// a dry run of each, so that the cluster's admission policies have their say.
func Run(ctx context.Context, client *cluster.Client, crds compat.Set, opts Options) (*Report, error) {
	c := checker{client: client, progress: opts.Progress}
	err := client.Require(ctx, crdRight("update"), crdRight("create"))
	if err != nil && !errors.Is(err, cluster.ErrDenied) {
		return nil, err
	}
	c.mayDryRun = err == nil

	current := cmp.Or(opts.Current, new(release.Revision))
	crds = chosenBy(current, crds)
	names := slices.Collect(maps.Keys(crds))
	templated := map[string]bool{}
	for _, crd := range current.CRDs {
		names = append(names, crd.Name)
		templated[crd.Name] = templated[crd.Name] || crd.Place == release.InManifest
	}
	slices.Sort(names)
	names = slices.Compact(names)

	outcomes := make([]Outcome, len(names))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(crdsAtOnce)
	for i, name := range names {
		group.Go(func() (err error) {
			if document, ok := crds[name]; ok {
				outcomes[i], err = c.upgraded(groupCtx, name, document)
			} else {
				outcomes[i], err = c.leftOut(groupCtx, name, templated[name])
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	report := &Report{CRDs: outcomes}
	report.planSteps(ctx, opts.History)
	return report, ctx.Err()
}

func crdRight(verb string) cluster.Right {
	return cluster.Right{Verb: verb, Resource: cluster.CRDResource.GroupResource()}
}

type checker struct {
	client    *cluster.Client
	mayDryRun bool
	progress  objects.Progress
}

// upgrade is what is known of one CRD of the set.
type upgrade struct {
	// live is nil if the cluster has no such CRD.
	live, next *cluster.CRD
	changes    []compat.Change
}

// upgraded checks a CRD of the set.
func (c checker) upgraded(ctx context.Context, name string, document []byte) (Outcome, error) {
	outcome := Outcome{Name: name, Action: Created}
	live, err := c.client.CRD(ctx, name)
	if err != nil {
		return outcome, err
	}
	u, err := compare(name, live, document)
	if err != nil {
		return outcome, err
	}
	if live != nil {
		outcome.Action = Unchanged
		outcome.storage = apiserver.StorageVersion(&live.Spec).Name
		outcome.stored = live.Status.StoredVersions
		if len(u.changes) == 0 && reflect.DeepEqual(live.Spec, u.next.Spec) {
			return outcome, nil
		}
		outcome.Action = Updated
		outcome.DroppedVersions = dropped(outcome.stored, u.next)
	}
	if err := c.rejections(ctx, u, &outcome); err != nil {
		return outcome, err
	}
	// The objects cannot be judged by a schema that the API server would never use.
	if live == nil || len(u.changes) == 0 || u.has(compat.CRDInvalid) {
		return outcome, nil
	}
	if err := c.objects(ctx, u, &outcome); err != nil {
		return outcome, err
	}
	if outcome.needsStep() {
		outcome.Bridge = u.bridge(outcome.Objects)
	}
	return outcome, nil
}

func compare(name string, live *cluster.CRD, document []byte) (upgrade, error) {
	next, err := apiserver.Decode(document)
	if err != nil {
		return upgrade{}, fmt.Errorf("CRD %s: %w", name, err)
	}
	u := upgrade{live: live, next: next}
	before, after := compat.Set{}, compat.Set{name: document}
	if live != nil {
		keepInjectedCA(live, next)
		before[name] = apiserver.Encode(live)
		after[name] = apiserver.Encode(next)
	}
	report, err := compat.Compare(before, after)
	if err != nil {
		return u, err
	}
	u.changes = report.Changes
	return u, nil
}

func (u upgrade) has(kind compat.Kind) bool {
	return slices.ContainsFunc(u.changes, func(change compat.Change) bool { return change.Kind == kind })
}

// leftOut checks a CRD that the release has and the set lacks.
func (c checker) leftOut(ctx context.Context, name string, templated bool) (Outcome, error) {
	outcome := Outcome{Name: name, Action: Abandoned}
	live, err := c.client.CRD(ctx, name)
	if err != nil || live == nil {
		return outcome, err
	}
	// An upgrade reads the keep policy from the live object, and takes no other spelling of it.
	if !templated || live.Annotations[keep.PolicyAnnotation] == keep.Policy {
		outcome.Notes = []string{"The chart no longer has this CRD. It stays in the cluster, as it is."}
		return outcome, nil
	}
	outcome.Action = Deleted
	if version := readableVersion(live); version != "" {
		all := objects.Collection{Client: c.client, CRD: live, Version: version, Progress: c.progress}
		outcome.Objects, err = all.EachRef(ctx, func(context.Context, objects.Ref) error { return nil })
	}
	return outcome, err
}
