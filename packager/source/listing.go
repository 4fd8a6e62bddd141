package source

import (
	"context"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// Listing is one version of a chart, found but not yet fetched.
type Listing struct {
	// Name and Version are the chart's own, which a registry's repository and tag need not match.
	Name    string `json:"name"`
	Version string `json:"version"`
	// Listed is the version as its repository lists it, by which Resolve finds it again.
	Listed string `json:"-"`
	// Digest is that of the archive. It is empty for Git, and if an index does not give it.
	Digest string `json:"digest"`
	// Commit is set for a chart in Git.
	Commit string `json:"commit,omitempty"`
	// Location is a path or an address, without login or query.
	Location string `json:"location"`
	// Path is set for a chart on this machine.
	Path string `json:"-"`
	// OutsideLinks names the links in a chart's folder that lead out of it. What they point at is in the archive.
	OutsideLinks []string `json:"outsideLinks,omitempty"`
	// Manifest is HOST/PATH@DIGEST for a chart in a registry, at the host that served it.
	Manifest string `json:"-"`

	pinned     bool
	archive    fetchFunc
	provenance fetchFunc
	store      *oci.Store
	manifest   *oci.Manifest
}

type fetchFunc func(context.Context) ([]byte, error)

// Download is a fetched chart. Its Name, Version and Digest are the archive's own.
type Download struct {
	Listing
	Data []byte `json:"-"`
}

// InRegistry returns what [oci.CopyChart] needs to copy the chart, or nils if it is not in a registry.
func (l Listing) InRegistry() (*oci.Store, *oci.Manifest) { return l.store, l.manifest }

// hasManifest reports whether digest names the chart's manifest in a registry, or
// the index above that. Either pins the archive as well as its own digest does.
func (l Listing) hasManifest(digest string) bool {
	return l.manifest != nil && (l.manifest.Digest == digest || strings.HasSuffix(l.Manifest, "@"+digest))
}

// asCandidate is for a repository whose list tells all there is to know.
func (l Listing) asCandidate() candidate {
	resolve := func(context.Context) (Listing, error) { return l, nil }
	return candidate{version: l.Version, digest: l.Digest, resolve: resolve}
}

// identified returns the listing of an archive that is already at hand.
func identified(location string, data []byte) (Listing, error) {
	metadata, err := chartfile.ReadMetadata(data)
	if err != nil {
		return Listing{}, fmt.Errorf("%s: %w", location, err)
	}
	return Listing{
		Name:     metadata.Name,
		Version:  metadata.Version,
		Listed:   metadata.Version,
		Digest:   digest.FromBytes(data).String(),
		Location: location,
		archive:  func(context.Context) ([]byte, error) { return data, nil },
	}, nil
}

// normalDigest reads "sha256:HEX" or bare HEX, and gives "" for anything else.
func normalDigest(text string) string {
	normal := digest.NewDigestFromEncoded(digest.SHA256, strings.TrimPrefix(strings.ToLower(text), "sha256:"))
	if normal.Validate() != nil {
		return ""
	}
	return normal.String()
}
