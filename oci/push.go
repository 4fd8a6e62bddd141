package oci

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Status says what a push did with a chart or an image.
type Status string

const (
	// Pushed means that it was new, or that parts of it were missing.
	Pushed Status = "pushed"
	// Unchanged means that the store already had all of it.
	Unchanged Status = "unchanged"
	// Replaced means that the tag was moved: by force, or to add a provenance.
	Replaced Status = "replaced"
)

// Outcome is the state of one chart after a push.
type Outcome struct {
	// Manifest is the one in the store, which an unchanged chart keeps.
	*Manifest
	Status Status
}

// PushOptions configures a push.
type PushOptions struct {
	// Force replaces a different chart or image under the same tag. A chart
	// never replaces what is not a chart.
	Force bool
	// DryRun writes nothing, and reports what the push would do.
	DryRun bool
	// Checked, if set, runs when the charts' tags have been checked and before
	// anything is uploaded, with what the push will leave. Its error ends the push.
	Checked func([]Outcome) error
}

// Push publishes charts of one version, each of which requires the one before
// it: its manifest says so, and it is tagged only after that one.
//
// Every tag is checked before anything is uploaded. One that holds the same
// archive is left alone, but gets back the blobs that it has lost. One that
// holds another archive is a [ConflictError], as is one that another writer
// moves during the push.
func (s *Store) Push(ctx context.Context, opts PushOptions, charts ...*Artifact) ([]Outcome, error) {
	unlock, err := s.lockVersions(ctx, charts)
	if err != nil {
		return nil, err
	}
	defer unlock()

	steps, err := s.plan(ctx, charts, opts.Force)
	if err != nil {
		return nil, err
	}
	outcomes := make([]Outcome, len(steps))
	for i, step := range steps {
		outcomes[i] = step.Outcome
	}
	if opts.Checked != nil {
		if err := opts.Checked(outcomes); err != nil {
			return nil, err
		}
	}
	if opts.DryRun {
		return outcomes, nil
	}
	if err := s.apply(ctx, steps); err != nil {
		names := make([]string, len(charts))
		for i, chart := range charts {
			names[i] = chart.Name
		}
		return nil, s.adviseCreating(err, names...)
	}
	return outcomes, nil
}

// adviseCreating names all the repositories that a push needs, if the registry lacks one.
func (s *Store) adviseCreating(err error, names ...string) error {
	if !errors.Is(err, errNoRepository) {
		return err
	}
	repositories := make([]string, len(names))
	for i, name := range names {
		repositories[i] = strings.TrimPrefix(s.location, Scheme) + "/" + name
	}
	return fmt.Errorf("%w; create %s, then run again", err, strings.Join(repositories, " and "))
}

// lockVersions takes the locks in the order of their names, so that two pushes never wait for each other.
func (s *Store) lockVersions(ctx context.Context, charts []*Artifact) (unlock func(), err error) {
	var keys []string
	for _, chart := range charts {
		keys = append(keys, joinReference(chart.Name, Tags(chart.Version)[0]))
	}
	slices.Sort(keys)
	var releases []func()
	unlock = func() {
		for _, release := range releases {
			release()
		}
	}
	for _, key := range slices.Compact(keys) {
		release, err := s.locks.Take(ctx, key)
		if err != nil {
			unlock()
			return nil, err
		}
		releases = append(releases, release)
	}
	return unlock, nil
}

// apply uploads all blobs side by side, since no one sees a blob before its
// manifest, and then writes the tags in order.
func (s *Store) apply(ctx context.Context, steps []step) error {
	group, uploading := errgroup.WithContext(ctx)
	for _, step := range steps {
		repo := s.storage.repository(step.Name)
		for _, descriptor := range step.uploads {
			group.Go(func() error {
				err := repo.putBlob(uploading, step.blob(descriptor), step.source)
				return explainLoss(err, step.source, descriptor.Digest)
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var lastWritten string
	for _, step := range steps {
		for _, tag := range step.tags {
			if err := s.Tag(ctx, step.Manifest, tag); err != nil {
				return err
			}
			lastWritten = joinReference(step.Name, tag)
		}
	}
	if lastWritten == "" {
		return nil
	}
	return s.checkForRivals(ctx, steps, lastWritten)
}

// checkForRivals reads back every tag but the last one written. A registry cannot
// write a tag on a condition, so two processes may leave a chart of each. The one
// that wrote last sees that here.
func (s *Store) checkForRivals(ctx context.Context, steps []step, lastWritten string) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, step := range steps {
		for _, tag := range Tags(step.Version) {
			if joinReference(step.Name, tag) == lastWritten {
				continue
			}
			group.Go(func() error {
				// A registry may take a moment to show a new tag, so a miss proves nothing.
				held, err := s.chartUnder(ctx, step.Name, tag)
				if err != nil || held == nil || held.Digest == step.Digest {
					return err
				}
				conflict := s.conflict(tag, held, step.Manifest)
				return fmt.Errorf("%w, which another writer put there during this push", conflict)
			})
		}
	}
	return group.Wait()
}
