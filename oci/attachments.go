package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
)

// A manifest that has attachments is their subject. They reach it in two ways.
//
// A referrer is a manifest that names its subject. A registry lists a subject's
// referrers on request; where it cannot, they are kept in an index under the tag
// sha256-HEX, after the subject's digest.
//
// Older releases of cosign keep all of a subject's signatures as the layers of
// one manifest under the tag sha256-HEX.sig, and likewise .att and .sbom.
var (
	cosignSuffixes = []string{".sig", ".att", ".sbom"}
	attachmentTag  = regexp.MustCompile(`^sha\d+-[0-9a-f]{64}(\.sig|\.att|\.sbom)?$`)
)

func referrersTag(subject digest.Digest) string {
	return fmt.Sprintf("%s-%.64s", subject.Algorithm(), subject.Encoded())
}

// attachments are those of one subject.
type attachments struct {
	referrers []ocispec.Descriptor
	tagged    []taggedAttachment
}

type taggedAttachment struct {
	tag    string
	digest digest.Digest
}

// findAttachments asks for each tag, and not for the list of tags. That list
// can be very long, and a pull-through cache lists only what it has cached.
func findAttachments(ctx context.Context, repo repository, subject digest.Digest) (attachments, error) {
	found := attachments{tagged: make([]taggedAttachment, len(cosignSuffixes))}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		found.referrers, err = listReferrers(ctx, repo, subject)
		return err
	})
	for i, suffix := range cosignSuffixes {
		group.Go(func() error {
			tag := referrersTag(subject) + suffix
			held, err := resolveIfThere(ctx, repo, tag)
			found.tagged[i] = taggedAttachment{tag, held}
			return err
		})
	}
	err := group.Wait()
	found.tagged = slices.DeleteFunc(found.tagged, func(a taggedAttachment) bool { return a.digest == "" })
	return found, err
}

// resolveIfThere returns an empty digest for a reference that holds nothing.
func resolveIfThere(ctx context.Context, repo repository, reference string) (digest.Digest, error) {
	held, err := repo.resolve(ctx, reference)
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	return held, err
}

func listReferrers(ctx context.Context, repo repository, subject digest.Digest) ([]ocispec.Descriptor, error) {
	referrers, err := repo.referrers(ctx, subject)
	if errors.Is(err, errNoReferrersAPI) {
		return referrersUnderTag(ctx, repo, subject)
	}
	for _, referrer := range referrers {
		if referrer.Digest.Validate() != nil {
			return nil, fmt.Errorf("%s lists a referrer with the digest %q", repo, referrer.Digest)
		}
	}
	return referrers, err
}

func referrersUnderTag(ctx context.Context, repo repository, subject digest.Digest) ([]ocispec.Descriptor, error) {
	index, err := repo.manifest(ctx, referrersTag(subject))
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	// Some publishers keep an image from being cleaned up by giving it this very tag.
	if err != nil || index.digest == subject {
		return nil, err
	}
	return index.children, nil
}

// copyAttachments copies those of every manifest copied so far, and then theirs in turn.
func (c *copier) copyAttachments(ctx context.Context) error {
	for len(c.subjects) > 0 {
		subjects := c.subjects
		c.subjects = nil
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(partsAtOnce)
		for _, subject := range subjects {
			group.Go(func() error { return c.copyAttachmentsOf(ctx, subject) })
		}
		if err := group.Wait(); err != nil {
			return fmt.Errorf("the signatures and attestations of %s: %w", c.name, err)
		}
	}
	return nil
}

func (c *copier) copyAttachmentsOf(ctx context.Context, subject digest.Digest) error {
	found, err := findAttachments(ctx, c.from, subject)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	if len(found.referrers) > 0 {
		group.Go(func() error { return c.copyReferrers(ctx, subject, found.referrers) })
	}
	for _, attachment := range found.tagged {
		group.Go(func() error { return c.copyTagged(ctx, attachment) })
	}
	return group.Wait()
}

// copyReferrers adds to the referrers that the destination has.
func (c *copier) copyReferrers(ctx context.Context, subject digest.Digest, referrers []ocispec.Descriptor) error {
	copied := make([]*document, len(referrers))
	group, copying := errgroup.WithContext(ctx)
	group.SetLimit(partsAtOnce)
	for i, referrer := range referrers {
		group.Go(func() (err error) {
			copied[i], err = c.copyManifest(copying, referrer.Digest, true)
			// A list under a tag is not updated when one of its referrers is deleted.
			if lost, ok := errors.AsType[*lostPartError](err); ok && lost.part == referrer.Digest {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	tag := referrersTag(subject)
	release, err := c.store.locks.Take(ctx, joinReference(c.name, tag))
	if err != nil {
		return err
	}
	defer release()
	listed, err := listReferrers(ctx, c.to, subject)
	if err != nil {
		return err
	}
	all := slices.Clone(listed)
	for _, doc := range copied {
		if doc != nil && !lists(all, doc.digest) {
			all = append(all, asReferrer(doc))
		}
	}
	if len(all) == len(listed) {
		return nil
	}
	index, err := encodeDocument(newIndex(all))
	if err != nil {
		return err
	}
	return c.putManifest(ctx, index, tag)
}

// asReferrer describes a manifest as a registry's list of referrers would.
func asReferrer(doc *document) ocispec.Descriptor {
	descriptor := doc.descriptor()
	descriptor.ArtifactType = cmp.Or(doc.ArtifactType, doc.Config.MediaType)
	descriptor.Annotations = doc.Annotations
	return descriptor
}

// copyTagged copies one of cosign's tags, and keeps the signatures that only the destination has under it.
func (c *copier) copyTagged(ctx context.Context, attachment taggedAttachment) error {
	release, err := c.store.locks.Take(ctx, joinReference(c.name, attachment.tag))
	if err != nil {
		return err
	}
	defer release()
	held, err := c.to.manifest(ctx, attachment.tag)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	incoming, err := c.copyManifest(ctx, attachment.digest, held != nil)
	switch {
	case err != nil:
		return err
	case held == nil:
		return c.putManifest(ctx, incoming, attachment.tag)
	case len(layersBeyond(incoming, held)) == 0:
		return nil
	case len(layersBeyond(held, incoming)) == 0:
		return c.putManifest(ctx, incoming, attachment.tag)
	}
	return c.putUnion(ctx, held, incoming, attachment.tag)
}

// layersBeyond returns the layers of doc that other lacks. Two signatures of one
// subject have the same digest, and differ in their annotations.
func layersBeyond(doc, other *document) []ocispec.Descriptor {
	return slices.DeleteFunc(slices.Clone(doc.Layers), func(layer ocispec.Descriptor) bool {
		return slices.ContainsFunc(other.Layers, func(known ocispec.Descriptor) bool {
			return known.Digest == layer.Digest && maps.Equal(known.Annotations, layer.Annotations)
		})
	})
}

// putUnion tags a manifest with the layers of both, as cosign writes one when it signs again.
func (c *copier) putUnion(ctx context.Context, held, incoming *document, tag string) error {
	union := held.Manifest
	union.Layers = slices.Concat(held.Layers, layersBeyond(incoming, held))
	config := ocispec.Image{RootFS: ocispec.RootFS{Type: "layers"}}
	for _, layer := range union.Layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.Digest)
		config.History = append(config.History, ocispec.History{})
	}
	data, err := json.Marshal(config)
	if err != nil {
		return err
	}
	blobs := memoryBlobs{}
	union.Config = blobs.add(held.Config.MediaType, data)
	doc, err := encodeDocument(union)
	if err != nil {
		return err
	}
	if !c.dryRun {
		if err := c.to.putBlob(ctx, blob{Descriptor: union.Config}, blobs); err != nil {
			return err
		}
	}
	return c.putManifest(ctx, doc, tag)
}
