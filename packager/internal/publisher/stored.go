package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/oci"
)

var (
	// ErrForeign means that a tag holds something other than what crdsplit published there.
	ErrForeign = errors.New("not crdsplit's own work")
	// ErrDamaged means that a store has lost a part of a version, and that it cannot be made again.
	ErrDamaged = errors.New("damaged beyond repair")
)

// StoredVersion is what a store holds of one version.
type StoredVersion struct {
	store *oci.Store
	// charts has the companion, if there is one, and then the parent.
	charts []*storedChart
}

// storedChart is one chart of a StoredVersion.
type storedChart struct {
	// Manifest has only a name, a version and a digest if manifestLost is set.
	*oci.Manifest
	manifestLost bool
	lostBlobs    []string
	lostTags     []string
	// strays are the other manifests that the chart's tags hold.
	strays []*oci.Manifest
}

// Examine reads a version's manifests, and sees that each of its tags and blobs is there. It
// downloads no blob. The version is found under any of its tags, or else under lastDigest if that
// is given. The error is [oci.ErrNotFound] if there is no trace of it.
func Examine(ctx context.Context, store *oci.Store, name, version, lastDigest string) (*StoredVersion, error) {
	references := oci.Tags(version)
	slices.Reverse(references) // The version's own tag is the likeliest.
	if lastDigest != "" {
		references = append(references, lastDigest)
	}
	var err error
	for _, reference := range references {
		var parent *oci.Manifest
		parent, err = store.Lookup(ctx, name, reference)
		if err == nil {
			parent.Version = cmp.Or(parent.Version, version)
			return examineFrom(ctx, store, parent, reference)
		}
		if !errors.Is(err, oci.ErrNotFound) {
			break
		}
	}
	return nil, err
}

// examineFrom examines the version of a parent that was found under the given tag or digest.
func examineFrom(
	ctx context.Context, store *oci.Store, parent *oci.Manifest, foundUnder string,
) (*StoredVersion, error) {
	stored := &StoredVersion{store: store}
	group, ctx := errgroup.WithContext(ctx)
	if name, digest := parent.Requires(); name != "" {
		companion := &storedChart{
			Manifest:     &oci.Manifest{Name: name, Version: parent.Version, Digest: digest},
			manifestLost: true,
		}
		stored.charts = append(stored.charts, companion)
		group.Go(func() error { return companion.examineCompanion(ctx, store) })
	}
	chart := &storedChart{Manifest: parent}
	stored.charts = append(stored.charts, chart)
	group.Go(func() error { return chart.examineTags(ctx, store, foundUnder) })
	group.Go(func() error { return chart.examineBlobs(ctx, store) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return stored, nil
}

// examineCompanion finds the manifest that a parent requires, even if no tag holds it any more.
func (c *storedChart) examineCompanion(ctx context.Context, store *oci.Store) error {
	if err := c.examineTags(ctx, store, ""); err != nil {
		return err
	}
	if c.manifestLost {
		manifest, err := store.Lookup(ctx, c.Name, c.Digest)
		if errors.Is(err, oci.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		c.found(manifest)
	}
	return c.examineBlobs(ctx, store)
}

func (c *storedChart) found(manifest *oci.Manifest) {
	manifest.Version = c.Version
	c.Manifest = manifest
	c.manifestLost = false
}

// examineTags looks at each of the chart's tags but the one that is known to hold it.
func (c *storedChart) examineTags(ctx context.Context, store *oci.Store, known string) error {
	for _, tag := range oci.Tags(c.Version) {
		if tag == known {
			continue
		}
		manifest, err := store.Lookup(ctx, c.Name, tag)
		switch {
		case errors.Is(err, oci.ErrNotFound):
			c.lostTags = append(c.lostTags, tag)
		case err != nil:
			return err
		case manifest.Digest != c.Digest:
			c.strays = append(c.strays, manifest)
		case c.manifestLost:
			c.found(manifest)
		}
	}
	return nil
}

func (c *storedChart) examineBlobs(ctx context.Context, store *oci.Store) (err error) {
	c.lostBlobs, err = store.MissingBlobs(ctx, c.Manifest)
	return err
}

func (s *StoredVersion) parent() *storedChart { return s.charts[len(s.charts)-1] }

// Digest is that of the parent's manifest, which names the companion's and so covers both charts.
func (s *StoredVersion) Digest() string { return s.parent().Digest }

// ArchiveDigest is that of the parent's archive.
func (s *StoredVersion) ArchiveDigest() string { return s.parent().ChartDigest }

// Origin is what the parent's manifest says that it was made from.
func (s *StoredVersion) Origin() Origin { return recordedOrigin(s.parent().Manifest) }

// Publication describes the version, with every chart unchanged.
func (s *StoredVersion) Publication() *Publication {
	outcomes := make([]oci.Outcome, len(s.charts))
	for i, chart := range s.charts {
		outcomes[i] = oci.Outcome{Manifest: chart.Manifest, Status: oci.Unchanged}
	}
	return newPublication(s.store, outcomes)
}

// HasLostContent reports whether a manifest or a blob is gone.
func (s *StoredVersion) HasLostContent() bool {
	return slices.ContainsFunc(s.charts, func(c *storedChart) bool { return c.manifestLost || len(c.lostBlobs) > 0 })
}

// IsWhole reports whether every tag, manifest and blob is there.
func (s *StoredVersion) IsWhole() bool {
	lostTag := slices.ContainsFunc(s.charts, func(c *storedChart) bool { return len(c.lostTags) > 0 })
	return !lostTag && !s.HasLostContent()
}

// LacksProvenance reports whether a chart has no provenance by the key with this fingerprint, if one is given.
func (s *StoredVersion) LacksProvenance(fingerprint string) bool {
	return fingerprint != "" && s.parent().Signer != fingerprint
}

// IsSealed reports whether each manifest has a seal that fits its origin and its blobs.
func (s *StoredVersion) IsSealed() bool {
	origin := s.Origin()
	if len(s.charts) == 1 && s.ArchiveDigest() == origin.Upstream {
		return s.CheckSeals() == nil // Upstream's digest is as good as a seal.
	}
	// The first format had no seals, and this release cannot tell what those of a later one mean.
	if s.parent().Annotations[annotationFormat] != format.Current {
		return false
	}
	for _, chart := range s.charts {
		if recordedOrigin(chart.Manifest) != origin || chart.Annotations[annotationSeal] != sealOf(chart.Manifest) {
			return false
		}
	}
	return true
}

// holdsOneArchive reports whether a manifest has no layer that Helm could take for the chart in place of ours.
func holdsOneArchive(manifest *oci.Manifest) bool {
	const configAndArchive = 2
	return len(manifest.Content()) == configAndArchive
}

// CheckSeals returns an [ErrForeign] if a manifest names other blobs than crdsplit put under it.
func (s *StoredVersion) CheckSeals() error {
	for _, chart := range s.charts {
		if chart.manifestLost {
			continue
		}
		if err := checkSeal(s.store, chart.Manifest); err != nil {
			return err
		}
	}
	return nil
}

func checkSeal(store *oci.Store, manifest *oci.Manifest) error {
	if sealBroken(manifest) || !holdsOneArchive(manifest) {
		return fmt.Errorf("%w: the content of %s was replaced after it was published",
			ErrForeign, store.Reference(manifest.Name, manifest.Version))
	}
	return nil
}

// CheckTags returns an [ErrForeign] if a tag holds another chart than the version's own, as when
// two runs with different options raced. It allows for a run that was stopped while it added a
// provenance by the key with this fingerprint.
func (s *StoredVersion) CheckTags(fingerprint string) error {
	for _, chart := range s.charts {
		for _, stray := range chart.strays {
			halfSigned := s.LacksProvenance(fingerprint) && stray.Signer == fingerprint &&
				slices.Equal(stray.Content(), chart.Content())
			if !halfSigned {
				return fmt.Errorf("%w: a tag of %s holds %s, but %s %s was published with %s", ErrForeign,
					s.store.Reference(chart.Name, chart.Version), stray.Digest,
					s.parent().Name, chart.Version, chart.Digest)
			}
		}
	}
	return nil
}

// Pull returns the archive of one of the version's charts, or nil if it has none of that name.
func (s *StoredVersion) Pull(ctx context.Context, name string) ([]byte, error) {
	for _, chart := range s.charts {
		if chart.Name != name {
			continue
		}
		if chart.manifestLost || slices.Contains(chart.lostBlobs, chart.ChartDigest) {
			return nil, s.damaged(chart, "its archive")
		}
		return s.store.Pull(ctx, chart.Manifest)
	}
	return nil, nil
}

func (s *StoredVersion) damaged(chart *storedChart, lost string) error {
	return fmt.Errorf("%w: %s has lost %s, which this run cannot make again with the same digest",
		ErrDamaged, s.store.Reference(chart.Name, chart.Version), lost)
}
