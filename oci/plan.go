package oci

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
)

// step is what a push will do for one chart.
type step struct {
	Outcome
	uploads []ocispec.Descriptor
	source  blobSource
	tags    []string
}

// occupant is what one of a chart's tags holds before the push.
type occupant struct {
	// Manifest is nil if the tag is free.
	*Manifest
	// lost holds the digests of its missing blobs. They are looked for only if it has the wanted archive.
	lost []string
}

func (s *Store) plan(ctx context.Context, charts []*Artifact, force bool) ([]step, error) {
	occupants := make([][]occupant, len(charts))
	group, ctx := errgroup.WithContext(ctx)
	for i, chart := range charts {
		tags := Tags(chart.Version)
		occupants[i] = make([]occupant, len(tags))
		for j, tag := range tags {
			group.Go(func() (err error) {
				occupants[i][j], err = s.occupantOf(ctx, chart, tag)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	steps := make([]step, len(charts))
	for i, chart := range charts {
		var err error
		if i > 0 {
			chart, err = chart.Requiring(steps[i-1].Manifest)
			if err != nil {
				return nil, err
			}
		}
		steps[i], err = s.decide(chart, occupants[i], force)
		if err != nil {
			return nil, err
		}
	}
	return steps, nil
}

func (s *Store) occupantOf(ctx context.Context, chart *Artifact, tag string) (occupant, error) {
	missed, _ := s.absent.LoadAndDelete(joinReference(chart.Name, tag))
	if when, ok := missed.(time.Time); ok && time.Since(when) < absenceLifetime {
		return occupant{}, nil
	}
	held, err := s.chartUnder(ctx, chart.Name, tag)
	if err != nil || held == nil || !held.hasLayersOf(chart.Manifest) {
		return occupant{Manifest: held}, err
	}
	lost, err := s.MissingBlobs(ctx, held)
	return occupant{held, lost}, err
}

// chartUnder returns the chart under a tag, or nil.
func (s *Store) chartUnder(ctx context.Context, name, tag string) (*Manifest, error) {
	m, err := s.lookup(ctx, name, tag)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil, nil
	case errors.Is(err, ErrNotChart):
		return nil, fmt.Errorf("%w: %w, and is never replaced; push to another path", ErrOccupied, err)
	}
	return m, err
}

// decide works out what to write, given what each of the chart's tags holds.
// All of them end up with one manifest, so that one signature covers them.
func (s *Store) decide(chart *Artifact, occupants []occupant, force bool) (step, error) {
	// A new version's blobs are new, so nobody asks first whether they are there.
	next := step{Outcome: Outcome{chart.Manifest, Unchanged}, uploads: chart.doc.blobs(), source: chart.blobs}
	for _, held := range occupants {
		if held.servesFor(chart, force) {
			held.Version = chart.Version
			next.Manifest = held.Manifest
			next.uploads = slices.DeleteFunc(chart.doc.blobs(), func(d ocispec.Descriptor) bool {
				return !slices.Contains(held.lost, d.Digest.String())
			})
		}
	}
	replaces := false
	for i, tag := range Tags(chart.Version) {
		held := occupants[i].Manifest
		switch {
		case held == nil:
		case held.Digest == next.Digest:
			continue
		case force, held.hasLayersOf(chart.Manifest):
			replaces = true
		default:
			return step{}, s.conflict(tag, held, chart.Manifest)
		}
		next.tags = append(next.tags, tag)
	}
	switch {
	case replaces:
		next.Status = Replaced
	case len(next.tags) > 0, len(next.uploads) > 0:
		next.Status = Pushed
	}
	return next, nil
}

func (s *Store) conflict(tag string, existing, wanted *Manifest) error {
	return &ConflictError{Reference: s.Reference(wanted.Name, tag), Existing: existing, Wanted: wanted}
}

// servesFor reports whether the occupant can stay in place of the wanted chart.
// It must have the same archive and signer, and have lost nothing that the wanted
// chart cannot supply. With force it may differ only by having a provenance.
func (o occupant) servesFor(wanted *Artifact, force bool) bool {
	if o.Manifest == nil {
		return false
	}
	if o.Digest == wanted.Digest {
		return true
	}
	beyondRepair := slices.ContainsFunc(o.lost, func(lost string) bool {
		return !lists(wanted.doc.blobs(), digest.Digest(lost))
	})
	if beyondRepair || !o.hasLayersOf(wanted.Manifest) {
		return false
	}
	if !force {
		return wanted.Signer == "" || o.Signer == wanted.Signer
	}
	unsigned := maps.Clone(o.Annotations)
	delete(unsigned, annotationSigner)
	return !wanted.isCopy && maps.Equal(unsigned, wanted.Annotations) && slices.Equal(o.Content(), wanted.Content())
}

// hasLayersOf reports whether two manifests have the same layers, apart from a provenance.
func (m *Manifest) hasLayersOf(other *Manifest) bool {
	return slices.Equal(m.contentLayers(), other.contentLayers())
}
