package oci

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
)

const (
	// transfersPerSource bounds the blobs that are on their way from one host, and so the memory of a run.
	transfersPerSource = 24
	// The manifests of one image and of its attachments are held in memory, so they have limits.
	maxManifests     = 2000
	maxManifestBytes = 64 << 20
	// partsAtOnce bounds the goroutines for the parts of one manifest.
	partsAtOnce = 32
)

var errTooManyManifests = fmt.Errorf("its manifests are over the limit of %d files or %d MiB",
	maxManifests, maxManifestBytes>>20)

// copier copies manifests, with all that they list, from one repository to
// another. It writes nothing that the destination has.
type copier struct {
	store    *Store
	from, to repository
	// name is that of the destination's repository.
	name   string
	dryRun bool
	// changed is set once something was written, or would have been.
	changed atomic.Bool
	// loaded counts the bytes of the manifests in copies.
	loaded atomic.Int64

	mu sync.Mutex
	// copies lets a manifest that is listed twice be copied once.
	copies map[digest.Digest]func() (*document, error)
	// subjects are the manifests whose attachments are still to be copied.
	subjects []digest.Digest
}

func (s *Store) newCopier(from repository, name string, dryRun bool) *copier {
	return &copier{
		store:  s,
		from:   from,
		to:     s.storage.repository(name),
		name:   name,
		dryRun: dryRun,
		copies: map[digest.Digest]func() (*document, error){},
	}
}

// load reads a manifest. Where it is expected in the destination it is looked for
// there first, since registries such as Docker Hub ration the reading of manifests.
func (c *copier) load(ctx context.Context, d digest.Digest, expected bool) (doc *document, there bool, err error) {
	if expected {
		doc, err = c.to.manifest(ctx, d.String())
		if !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrDigest) {
			return doc, err == nil, err
		}
	}
	doc, err = c.from.manifest(ctx, d.String())
	return doc, false, explainLoss(err, c.from, d)
}

// copyManifest copies a manifest that gets no tag, after its parts.
func (c *copier) copyManifest(ctx context.Context, d digest.Digest, expected bool) (*document, error) {
	c.mu.Lock()
	once, started := c.copies[d]
	if !started {
		once = sync.OnceValues(func() (*document, error) {
			doc, there, err := c.load(ctx, d, expected)
			if err != nil {
				return nil, err
			}
			if c.loaded.Add(int64(len(doc.raw))) > maxManifestBytes {
				return nil, fmt.Errorf("%s: %w", c.from, errTooManyManifests)
			}
			if err := c.copyParts(ctx, doc, expected); err != nil || there {
				return doc, err
			}
			return doc, c.putManifest(ctx, doc, "")
		})
		c.copies[d] = once
		c.subjects = append(c.subjects, d)
	}
	count := len(c.copies)
	c.mu.Unlock()

	if count > maxManifests {
		return nil, fmt.Errorf("%s: %w", c.from, errTooManyManifests)
	}
	return once()
}

// copyParts copies the manifests and blobs that a manifest lists, side by side.
func (c *copier) copyParts(ctx context.Context, doc *document, expected bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partsAtOnce)
	for _, child := range doc.children {
		group.Go(func() error {
			_, err := c.copyManifest(ctx, child.Digest, expected)
			return err
		})
	}
	for _, descriptor := range doc.blobs() {
		if !isForeign(descriptor) {
			group.Go(func() error { return c.copyBlob(ctx, descriptor) })
		}
	}
	return group.Wait()
}

// isForeign reports whether a layer may not be handed on, and is fetched from its own URL instead.
func isForeign(layer ocispec.Descriptor) bool {
	kind := layer.MediaType
	restricted := strings.Contains(kind, ".foreign.") || strings.Contains(kind, ".nondistributable.")
	return restricted && len(layer.URLs) > 0
}

func (c *copier) putManifest(ctx context.Context, doc *document, reference string) error {
	c.changed.Store(true)
	if c.dryRun {
		return nil
	}
	return c.to.putManifest(ctx, doc, reference)
}

// copyBlob fetches a blob from the source only if no repository of the store has it.
func (c *copier) copyBlob(ctx context.Context, descriptor ocispec.Descriptor) error {
	b := blob{Descriptor: descriptor, label: fmt.Sprintf("%s %.12s", c.name, descriptor.Digest.Encoded())}
	there, err := c.to.hasBlob(ctx, b)
	if err != nil {
		return err
	}
	if there {
		c.store.holders.LoadOrStore(b.Digest, c.to)
		return nil
	}
	c.changed.Store(true)
	if c.dryRun {
		return nil
	}

	holder, err := c.fetchOnce(ctx, b)
	if err != nil || holder == c.to {
		return err
	}
	if holder.String() == c.to.String() {
		// Another image of this repository has just brought it, or the repository has lost it since.
		there, err = c.to.hasBlob(ctx, b)
		if err != nil || there {
			return err
		}
	} else if c.transfer(ctx, b, holder) == nil {
		return nil
	}
	return c.transfer(ctx, b, c.from)
}

// fetchOnce returns a repository of the store that has a blob, and makes this
// copy's destination the first if there is none.
func (c *copier) fetchOnce(ctx context.Context, b blob) (repository, error) {
	release, err := c.store.locks.Take(ctx, b.Digest.String())
	if err != nil {
		return nil, err
	}
	defer release()
	known, _ := c.store.holders.Load(b.Digest)
	if holder, ok := known.(repository); ok {
		return holder, nil
	}
	if err := c.transfer(ctx, b, c.from); err != nil {
		return nil, err
	}
	c.store.holders.Store(b.Digest, c.to)
	return c.to, nil
}

// transfer counts the transfers of each host apart, so that a slow one holds back only its own images.
func (c *copier) transfer(ctx context.Context, b blob, from repository) error {
	var host string
	if remote, ok := from.(*remoteRepository); ok {
		host = remote.address.host
	}
	release, err := c.store.transfers.Take(ctx, host)
	if err != nil {
		return err
	}
	defer release()
	return explainLoss(c.to.putBlob(ctx, b, from), from, b.Digest)
}
