package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry"

	"github.com/crdsplit/crdsplit/internal/imagename"
)

// ImageName is the full name of an image. Its Path is where the image goes below a store.
type ImageName = imagename.Name

// ParseImageName reads a name as a container runtime does, so "nginx" is "docker.io/library/nginx:latest".
func ParseImageName(text string) (ImageName, error) { return imagename.Parse(text) }

// Image is a container image that was found, and that [Store.PushImage] can copy.
type Image struct {
	Name ImageName
	// Reference is Name as text.
	Reference string
	// Upstream is the image's digest where it was found.
	Upstream string
	// Digest is that of a copy. It differs from Upstream only if platforms are
	// left out. The platforms that remain then keep their digests and attachments,
	// but the attachments of upstream's index do not apply.
	Digest string

	from      repository
	platforms []platform
	// index is the copy's index, if it was read to choose platforms.
	index *document
	// tagAgrees is set if the name has a digest and a tag, and the tag holds that digest.
	tagAgrees bool
}

// ResolveImage finds an image in its registry, or where [Options.Registries] says.
//
// Platforms, such as "linux/amd64" or "linux/arm/v7", choose what a copy keeps
// of an index. Default: all. A reference with a digest always keeps all, since
// it could not be pulled otherwise.
func (c *Client) ResolveImage(ctx context.Context, reference string, platforms []string) (*Image, error) {
	name, err := imagename.Parse(reference)
	if err != nil {
		return nil, err
	}
	wanted, err := parsePlatforms(platforms)
	if err != nil {
		return nil, err
	}
	from := c.sourceAt(registryPath{host: name.Registry}).repository(name.Repository)
	image, err := findImage(ctx, from, name)
	if err != nil {
		return nil, err
	}
	if name.Digest == "" {
		image.platforms = wanted
		return image, image.choosePlatforms(ctx)
	}
	// With chosen platforms, the tag is left for the index that has only those.
	if name.Tag != "" && len(wanted) == 0 {
		held, err := resolveIfThere(ctx, from, name.Tag)
		if err != nil {
			return nil, err
		}
		image.tagAgrees = held.String() == name.Digest
	}
	return image, nil
}

// LookupImage returns what the store holds for an image's reference, or [ErrNotFound].
func (s *Store) LookupImage(ctx context.Context, reference string) (*Image, error) {
	name, err := imagename.Parse(reference)
	if err != nil {
		return nil, err
	}
	return findImage(ctx, s.storage.repository(name.Path()), name)
}

func findImage(ctx context.Context, repo repository, name ImageName) (*Image, error) {
	reference := cmp.Or(name.Digest, name.Tag)
	held, err := repo.resolve(ctx, reference)
	if errors.Is(err, ErrNotFound) {
		return nil, fmt.Errorf("%s: %w", joinReference(strings.TrimPrefix(repo.String(), Scheme), reference), err)
	}
	if err != nil {
		return nil, err
	}
	return newImage(repo, name, held), nil
}

func newImage(from repository, name ImageName, held digest.Digest) *Image {
	return &Image{Name: name, Reference: name.String(), Upstream: held.String(), Digest: held.String(), from: from}
}

// Images lists the images of a layout. A port in a registry's name stays as
// [ImageName.Path] wrote it, so each image keeps its path in the next store.
func (s *Store) Images(context.Context) ([]*Image, error) {
	entries, err := s.entries()
	if err != nil {
		return nil, err
	}
	var images []*Image
	for _, entry := range entries {
		if !entry.isImage() {
			continue
		}
		host, repository, _ := strings.Cut(entry.repository, "/")
		name := ImageName{Registry: host, Repository: repository, Tag: entry.reference}
		if isDigest(entry.reference) {
			name.Tag, name.Digest = "", entry.reference
		}
		images = append(images, newImage(s.storage.repository(entry.repository), name, entry.digest))
	}
	return images, nil
}

// At returns the image as it was when its tag held the digest upstream. Pushing
// that keeps a mirror's copy whole after upstream has moved the tag.
func (i *Image) At(ctx context.Context, upstream string) (*Image, error) {
	held, err := digest.Parse(upstream)
	if err != nil {
		return nil, fmt.Errorf("the digest of %s: %w", i.Reference, err)
	}
	earlier := newImage(i.from, i.Name, held)
	earlier.platforms = i.platforms
	return earlier, earlier.choosePlatforms(ctx)
}

func (i *Image) choosePlatforms(ctx context.Context) error {
	if len(i.platforms) == 0 {
		return nil
	}
	doc, err := i.from.manifest(ctx, i.Upstream)
	if err == nil {
		i.index, err = keepPlatforms(doc, i.platforms)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", i.Reference, err)
	}
	i.Digest = i.index.digest.String()
	return nil
}

// ImageReference returns where the store keeps an image: HOST/PATH/quay.io/a/b:1 in a registry.
func (s *Store) ImageReference(name ImageName) string {
	return strings.TrimPrefix(s.location, Scheme) + "/" + name.Path() + name.Suffix()
}

// PushImage copies an image and its attachments to the store, or sees that all
// their parts are still there and puts back those that are not. A tag that holds
// another image is an [ErrConflict].
//
// Blobs are streamed, and those that the store has in another repository are
// mounted from there. The store bounds the transfers, so any number of images
// may be pushed at once.
func (s *Store) PushImage(ctx context.Context, image *Image, opts PushOptions) (Status, error) {
	if image.from == nil {
		return "", fmt.Errorf("%s was not resolved", image.Reference)
	}
	path := image.Name.Path()
	reference := cmp.Or(image.Name.Digest, image.Name.Tag)
	if (registry.Reference{Repository: path}).ValidateRepository() != nil || checkReference(reference) != nil {
		return "", fmt.Errorf("%q cannot name an image in a registry", joinReference(path, reference))
	}
	copying := s.newCopier(image.from, path, opts.DryRun)
	replaced, err := copying.copyImage(ctx, image, reference, opts.Force)
	if err == nil && image.tagAgrees {
		// A registry may clean up what has no tag. Whatever holds the tag already keeps it.
		_, err = copying.copyImage(ctx, image, image.Name.Tag, false)
		if errors.Is(err, ErrConflict) {
			err = nil
		}
	}
	if err == nil {
		err = copying.copyAttachments(ctx)
	}
	switch {
	case err != nil:
		return "", s.adviseCreating(err, path)
	case replaced:
		return Replaced, nil
	case copying.changed.Load():
		return Pushed, nil
	}
	return Unchanged, nil
}

// copyImage puts an image under a reference, after all of its parts.
func (c *copier) copyImage(ctx context.Context, image *Image, reference string, force bool) (replaced bool, err error) {
	release, err := c.store.locks.Take(ctx, joinReference(c.name, reference))
	if err != nil {
		return false, err
	}
	defer release()

	wanted := digest.Digest(image.Digest)
	held, err := resolveIfThere(ctx, c.to, reference)
	if err != nil {
		return false, err
	}
	replaced = held != "" && held != wanted
	if replaced && !force {
		return false, fmt.Errorf("%w: %s already holds %s, and this image is %s",
			ErrConflict, c.store.ImageReference(image.Name), held, wanted)
	}

	doc, there := image.index, false
	if doc == nil || held == wanted {
		doc, there, err = c.load(ctx, wanted, held == wanted)
	}
	if _, lost := errors.AsType[*lostPartError](err); lost && image.index != nil {
		doc, err = image.index, nil // The source never had an index with fewer platforms.
	}
	if err != nil {
		return false, err
	}
	if !slices.Contains(c.subjects, wanted) {
		c.subjects = append(c.subjects, wanted)
	}
	if err := c.copyParts(ctx, doc, held == wanted); err != nil || there {
		return false, err
	}
	return replaced, c.putManifest(ctx, doc, reference)
}
