package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/crdsplit/crdsplit/internal/atomicfile"
)

// maxRehashed is the size up to which a blob in a layout counts as there only if
// its content is right. Of a larger one, each run checks just the size.
const maxRehashed = 4 << 20

// layoutRepository is the entries of one name in a layout. All names share the layout's blobs.
type layoutRepository struct {
	*layout
	name string
}

func (r *layoutRepository) String() string { return r.dir + "/" + r.name }

func (r *layoutRepository) resolve(_ context.Context, reference string) (digest.Digest, error) {
	index, err := r.currentIndex()
	if err != nil {
		return "", err
	}
	entry, ok := index.named[joinReference(r.name, reference)]
	if !ok {
		return "", ErrNotFound
	}
	return entry.Digest, nil
}

func (r *layoutRepository) manifest(ctx context.Context, reference string) (*document, error) {
	wanted, err := digest.Parse(reference)
	if err != nil {
		wanted, err = r.resolve(ctx, reference)
	}
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(r.blobPath(wanted))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	if info.Size() > maxManifestSize {
		return nil, r.damaged(wanted)
	}
	raw, err := readBlob(ctx, r, blob{Descriptor: ocispec.Descriptor{Digest: wanted, Size: info.Size()}})
	if err != nil {
		return nil, err
	}
	doc, err := parseDocument(raw, "")
	if err != nil {
		return nil, fmt.Errorf("%s: %w", joinReference(r.String(), reference), err)
	}
	return doc, nil
}

func (r *layoutRepository) putManifest(ctx context.Context, doc *document, reference string) error {
	err := r.putBlob(ctx, blob{Descriptor: doc.descriptor()}, memoryBlobs{doc.digest: doc.raw})
	if err != nil || reference == "" {
		return err
	}
	return r.setEntry(joinReference(r.name, reference), doc.descriptor())
}

func (r *layoutRepository) tags(context.Context) ([]string, error) {
	index, err := r.currentIndex()
	if err != nil {
		return nil, err
	}
	var tags []string
	for name := range index.named {
		if tag, ok := strings.CutPrefix(name, r.name+":"); ok {
			tags = append(tags, tag)
		}
	}
	slices.Sort(tags)
	return tags, nil
}

// referrers answers as an older registry does, so a layout keeps them under a tag.
func (r *layoutRepository) referrers(context.Context, digest.Digest) ([]ocispec.Descriptor, error) {
	return nil, errNoReferrersAPI
}

func (r *layoutRepository) hasBlob(ctx context.Context, b blob) (bool, error) {
	info, err := os.Stat(r.blobPath(b.Digest))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	case info.Size() != b.Size, b.Size > maxRehashed:
		return info.Size() == b.Size, nil
	}
	content, err := r.openBlob(ctx, b)
	if err != nil {
		return false, err
	}
	defer content.Close()
	_, err = io.Copy(io.Discard, content)
	if errors.Is(err, ErrDigest) {
		return false, nil
	}
	return err == nil, err
}

func (r *layoutRepository) openBlob(_ context.Context, b blob) (io.ReadCloser, error) {
	file, err := os.Open(r.blobPath(b.Digest))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	return verifying(file, b, r.damaged(b.Digest)), nil
}

func (r *layoutRepository) damaged(d digest.Digest) error {
	return fmt.Errorf("%w: %s is damaged; copy the folder again, or delete that file and fill the layout again",
		ErrDigest, r.blobPath(d))
}

func (r *layoutRepository) putBlob(ctx context.Context, b blob, from blobSource) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if sibling, ok := from.(*layoutRepository); ok && sibling.layout == r.layout {
		if there, err := r.hasBlob(ctx, b); there || err != nil {
			return err
		}
	}
	content, err := from.openBlob(ctx, b)
	if err != nil {
		return err
	}
	defer content.Close()
	// Closing the source is what ends a long copy from another folder.
	stop := context.AfterFunc(ctx, func() { _ = content.Close() })
	defer stop()

	path := r.blobPath(b.Digest)
	err = atomicfile.Copy(path, content, r.dir)
	if errors.Is(err, fs.ErrNotExist) {
		// Another writer may have finished first, and taken this one's file for a leftover.
		if there, _ := r.hasBlob(ctx, b); there {
			return nil
		}
	}
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	atomicfile.RemoveLeftovers(path, r.dir)
	return nil
}
