package oci

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"
)

// MissingBlobs returns the digests of a chart's blobs that the store lacks. It
// asks for all of them at once, and downloads none.
func (s *Store) MissingBlobs(ctx context.Context, m *Manifest) ([]string, error) {
	repo := s.storage.repository(m.Name)
	blobs := m.doc.blobs()
	missing := make([]string, len(blobs))
	group, ctx := errgroup.WithContext(ctx)
	for i, descriptor := range blobs {
		group.Go(func() error {
			there, err := repo.hasBlob(ctx, m.blob(descriptor))
			if !there {
				missing[i] = descriptor.Digest.String()
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(missing, func(digest string) bool { return digest == "" }), nil
}

// PutBlob puts back one of the blobs that a chart's manifest lists.
func (s *Store) PutBlob(ctx context.Context, m *Manifest, data []byte) error {
	given := digest.FromBytes(data)
	for _, descriptor := range m.doc.blobs() {
		if descriptor.Digest == given {
			return s.storage.repository(m.Name).putBlob(ctx, m.blob(descriptor), memoryBlobs{given: data})
		}
	}
	return fmt.Errorf("%w: %s has no blob %s", ErrDigest, s.Reference(m.Name, m.Digest), given)
}

// Tag points a tag at a chart whose blobs the store has, whatever the tag held before.
func (s *Store) Tag(ctx context.Context, m *Manifest, tag string) error {
	if err := checkReference(tag); err != nil {
		return err
	}
	defer s.absent.Delete(joinReference(m.Name, tag))
	return s.storage.repository(m.Name).putManifest(ctx, m.doc, tag)
}
