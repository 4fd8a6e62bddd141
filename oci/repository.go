package oci

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// maxManifestSize is the size up to which registries must accept a manifest.
const maxManifestSize = 4 << 20

// storage is a path in a registry, or a layout.
type storage interface {
	repository(name string) repository
}

// repository holds the tags, manifests and blobs of one chart or image. A
// reference is a tag or a digest, and what is absent is ErrNotFound.
type repository interface {
	blobSource
	fmt.Stringer

	// resolve returns the digest of the manifest that was put under a reference.
	resolve(ctx context.Context, reference string) (digest.Digest, error)
	manifest(ctx context.Context, reference string) (*document, error)
	// putManifest stores a manifest. Without a reference, it is only a part of something else.
	putManifest(ctx context.Context, doc *document, reference string) error
	tags(ctx context.Context) ([]string, error)
	// referrers lists the manifests that name a subject, or returns errNoReferrersAPI.
	referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error)

	hasBlob(ctx context.Context, b blob) (bool, error)
	// putBlob reads from the source only if it cannot link to the blob there.
	putBlob(ctx context.Context, b blob, from blobSource) error
}

var errNoReferrersAPI = errors.New("the registry cannot list referrers")

func isDigest(reference string) bool { return strings.Contains(reference, ":") }

// joinReference returns NAME:TAG or NAME@DIGEST.
func joinReference(name, reference string) string {
	if isDigest(reference) {
		return name + "@" + reference
	}
	return name + ":" + reference
}

// blob is a blob's descriptor, with the name under which its transfer is reported, if any.
type blob struct {
	ocispec.Descriptor
	label string
}

// blobSource is a repository, or memory.
type blobSource interface {
	// openBlob returns a reader that fails with ErrDigest before it gives the last byte of wrong content.
	openBlob(ctx context.Context, b blob) (io.ReadCloser, error)
}

// memoryBlobs holds blobs that were made in this process.
type memoryBlobs map[digest.Digest][]byte

func (m memoryBlobs) openBlob(_ context.Context, b blob) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(m[b.Digest])), nil
}

// add keeps data, and returns its descriptor.
func (m memoryBlobs) add(mediaType string, data []byte) ocispec.Descriptor {
	descriptor := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	m[descriptor.Digest] = data
	return descriptor
}

func readBlob(ctx context.Context, from blobSource, b blob) ([]byte, error) {
	content, err := from.openBlob(ctx, b)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	buffer := bytes.NewBuffer(make([]byte, 0, b.Size+bytes.MinRead))
	_, err = buffer.ReadFrom(content)
	return buffer.Bytes(), err
}

// verifyingReader withholds the end of a blob that does not match its digest,
// so that whoever receives it never has a whole wrong blob.
type verifyingReader struct {
	io.ReadCloser
	verifier digest.Verifier
	left     int64
	mismatch error
}

func verifying(content io.ReadCloser, b blob, mismatch error) io.ReadCloser {
	return &verifyingReader{ReadCloser: content, verifier: b.Digest.Verifier(), left: b.Size, mismatch: mismatch}
}

func (r *verifyingReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	_, _ = r.verifier.Write(p[:n]) // A hash never fails.
	r.left -= int64(n)
	ended := r.left <= 0 || errors.Is(err, io.EOF)
	switch {
	case !ended:
		return n, err
	case r.left != 0 || !r.verifier.Verified():
		return 0, r.mismatch
	}
	return n, io.EOF
}

// document is a manifest or an index of any kind. Its bytes are kept, since they make its digest.
type document struct {
	digest digest.Digest
	raw    []byte
	// Manifest has the fields of both kinds, except for an index's children.
	ocispec.Manifest
	children []ocispec.Descriptor
}

var errBadManifest = errors.New("its manifest is damaged, or older than Docker's schema 2")

// parseDocument reads a manifest. The media type that it was served with stands in for a missing one.
func parseDocument(raw []byte, mediaType string) (*document, error) {
	var fields struct {
		ocispec.Manifest
		Manifests []ocispec.Descriptor `json:"manifests"`
	}
	if json.Unmarshal(raw, &fields) != nil || fields.SchemaVersion != 2 {
		return nil, errBadManifest
	}
	doc := &document{digest: digest.FromBytes(raw), raw: raw, Manifest: fields.Manifest, children: fields.Manifests}
	switch {
	case doc.MediaType != "":
	case mediaType != "":
		doc.MediaType = mediaType
	case doc.isIndex():
		doc.MediaType = ocispec.MediaTypeImageIndex
	default:
		doc.MediaType = ocispec.MediaTypeImageManifest
	}
	// Digests become paths and URLs, so none may be taken on trust.
	for _, part := range slices.Concat(doc.blobs(), doc.children) {
		if part.Digest.Validate() != nil || part.Size < 0 {
			return nil, errBadManifest
		}
	}
	return doc, nil
}

func encodeDocument[T ocispec.Manifest | ocispec.Index](value T) (*document, error) {
	raw, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return parseDocument(raw, "")
}

func (d *document) isIndex() bool { return d.Config.Digest == "" && d.Layers == nil }

func (d *document) blobs() []ocispec.Descriptor {
	if d.isIndex() {
		return nil
	}
	return append(slices.Clone(d.Layers), d.Config)
}

func (d *document) descriptor() ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: d.MediaType, Digest: d.digest, Size: int64(len(d.raw))}
}

// lists reports whether one of descriptors has a digest.
func lists(descriptors []ocispec.Descriptor, wanted digest.Digest) bool {
	return slices.ContainsFunc(descriptors, func(d ocispec.Descriptor) bool { return d.Digest == wanted })
}
