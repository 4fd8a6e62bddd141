package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/internal/publisher"
)

// neighbours returns the next lower and the next higher version of a sorted list. Either may be "".
func neighbours(sorted []string, version string) (below, above string) {
	i, found := slices.BinarySearchFunc(sorted, version, compareVersions)
	if i > 0 {
		below = sorted[i-1]
	}
	if found {
		i++
	}
	if i < len(sorted) {
		above = sorted[i]
	}
	return below, above
}

// listMirrored returns the versions in the mirror, oldest first. It does not rely on the tag list
// alone, which some registries serve from a cache or answer with 404.
func (s *series) listMirrored(ctx context.Context) ([]string, error) {
	mirrored, err := s.destination.Versions(ctx, s.name)
	if err != nil {
		return nil, err
	}
	settled := map[versionKey]bool{}
	for _, version := range mirrored {
		settled[keyOf(s.name, version)] = true
	}
	for _, j := range s.jobs {
		if j.main().wasStored && !settled[j.key()] {
			mirrored = append(mirrored, j.chart.Version)
		}
		settled[j.key()] = true
	}
	for key, record := range s.lock.records {
		if key.name != s.name || settled[key] {
			continue
		}
		_, err := s.destination.Lookup(ctx, s.name, record.Version)
		if err == nil {
			mirrored = append(mirrored, record.Version)
		} else if !errors.Is(err, oci.ErrNotFound) {
			return nil, err
		}
	}
	slices.SortFunc(mirrored, compareVersions)
	return mirrored, nil
}

// mirroredCRDs downloads a version of the job's chart from the mirror.
func (s *series) mirroredCRDs(ctx context.Context, j *job, version string) (*crdSet, error) {
	lockedDigest := s.lockedDigest(s.lock.find(s.name, version))
	stored, err := publisher.Examine(ctx, s.destination, s.name, version, lockedDigest)
	if err != nil {
		return nil, err
	}
	return s.storedCRDs(ctx, j, stored, version)
}

// storedCRDs refuses a copy that is known not to be crdsplit's, which could hide any change.
func (s *series) storedCRDs(
	ctx context.Context, j *job, stored *publisher.StoredVersion, version string,
) (*crdSet, error) {
	lockedDigest := s.lockedDigest(s.lock.find(s.name, version))
	if lockedDigest != "" && lockedDigest != stored.Digest() {
		return nil, fmt.Errorf("%w: %s %s does not have the digest that %s records",
			packager.ErrForeign, s.name, version, s.LockFile)
	}
	if err := stored.CheckSeals(); err != nil {
		return nil, err
	}
	crds, err := s.crdsOf(ctx, stored, j)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", s.name, version, err)
	}
	return &crdSet{version: version, documents: packager.Documents(crds)}, nil
}

func (r *run) crdsOf(ctx context.Context, stored *publisher.StoredVersion, j *job) ([]packager.CRD, error) {
	archive, err := stored.Pull(ctx, stored.Publication().Parent.Name)
	if err != nil {
		return nil, err
	}
	defer r.limits.takeCore(j)()
	return packager.CRDs(ctx, archive, j.recipe.split)
}

// checkNewcomers compares what this series has published under a gate with any neighbour that
// another run has published meanwhile. Of two such runs, the one that ends later sees both.
func (s *series) checkNewcomers(ctx context.Context) {
	known := map[versionKey]bool{}
	var published []*job
	for _, j := range s.jobs {
		o := j.main()
		known[j.key()] = o.Err == nil
		if j.isGated() && o.stored == nil && o.Status == Published {
			published = append(published, j)
		}
	}
	if len(published) == 0 {
		return
	}
	before, _ := s.mirrored() // No gated version is published without it.
	for _, version := range before {
		known[keyOf(s.name, version)] = true
	}
	now, listErr := s.listMirrored(ctx)
	for _, j := range published {
		err := listErr
		below, above := neighbours(now, j.chart.Version)
		if err == nil && below != "" && !known[keyOf(s.name, below)] {
			err = s.compareMirrored(ctx, j, below, j.chart.Version)
		}
		if err == nil && above != "" && !known[keyOf(s.name, above)] && !j.recipe.accepts(above) {
			err = s.compareMirrored(ctx, j, j.chart.Version, above)
		}
		if err != nil {
			j.main().fail(fmt.Errorf("it is published, but the last look at its neighbours failed: %w", err))
			j.main().Status = Failed // It is too late to hold it back.
		}
	}
}

// compareMirrored returns an error if the job's gate would have held back the changes between two mirrored versions.
func (s *series) compareMirrored(ctx context.Context, j *job, lower, higher string) error {
	before, err := s.mirroredCRDs(ctx, j, lower)
	if err != nil {
		return err
	}
	after, err := s.mirroredCRDs(ctx, j, higher)
	if err != nil {
		return err
	}
	changes, err := compareSets(s.name, before, after)
	if err != nil {
		return err
	}
	if broken := j.recipe.gate.stops(changes); len(broken) > 0 {
		return fmt.Errorf("%w: another run published at the same time, and %s breaks CRDs of %s (%s)",
			ErrBreaking, changes.New, changes.Old, firstFew(broken))
	}
	return nil
}
