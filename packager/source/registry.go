package source

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/crdsplit/crdsplit/internal/versions"
	"github.com/crdsplit/crdsplit/oci"
)

// registry is a repository of charts under one path of an OCI registry.
type registry struct{ store *oci.Store }

// inRegistry reads oci://HOST/PATH/NAME[:TAG][@DIGEST].
func (c *Client) inRegistry(address string) (place, error) {
	address = strings.TrimRight(address, "/")
	slash := strings.LastIndex(address, "/")
	if slash < len(oci.Scheme) {
		return place{}, errors.New("the address names no chart; write oci://HOST/PATH/NAME")
	}
	store, err := c.registries.Source(address[:slash])
	if err != nil {
		return place{}, err
	}
	r := &registry{store}
	tagged, digest, _ := strings.Cut(address[slash+1:], "@")
	name, tag, _ := strings.Cut(tagged, ":")
	if tag == "" && digest == "" {
		return place{repository: r, name: name, where: store.String()}, nil
	}
	return place{single: func(ctx context.Context) (Listing, error) {
		if digest == "" {
			return r.chart(ctx, name, tag)
		}
		chart, err := r.chart(ctx, name, digest)
		if _, notVersion := semver.NewVersion(tag); err == nil && notVersion == nil && versions.Strict(chart.Version) != versions.Strict(tag) {
			err = fmt.Errorf("%w: %s is version %s, not %s", ErrDigest, chart.Location, chart.Version, tag)
		}
		return chart, err
	}}, nil
}

func (r *registry) want(string) {}

// direct finds a version under its own tag, or a manifest by its digest.
func (r *registry) direct(ctx context.Context, name string, ref Ref) (Listing, error) {
	if ref.Version == "" && ref.Digest != "" {
		return r.chart(ctx, name, ref.Digest)
	}
	if _, err := semver.NewVersion(ref.Version); err != nil {
		return Listing{}, ErrNotFound
	}
	return r.chart(ctx, name, ref.Version)
}

func (r *registry) list(ctx context.Context, name string) ([]release, error) {
	listed, err := r.store.Versions(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(listed) == 0 {
		return nil, noChart(name, r.store.String(), nil)
	}
	releases := make([]release, len(listed))
	for i, version := range listed {
		releases[i] = release{version: version, resolve: func(ctx context.Context) (Listing, error) { return r.chart(ctx, name, version) }}
	}
	return releases, nil
}

func (r *registry) chart(ctx context.Context, name, reference string) (Listing, error) {
	manifest, err := r.store.Lookup(ctx, name, reference)
	if err != nil {
		return Listing{}, err
	}
	chart := Listing{
		Digest:     manifest.ChartDigest,
		Location:   r.store.Reference(name, reference),
		Manifest:   strings.TrimPrefix(r.store.Reference(name, manifest.Digest), oci.Scheme),
		archive:    func(ctx context.Context) ([]byte, error) { return r.store.Pull(ctx, manifest) },
		provenance: func(ctx context.Context) ([]byte, error) { return r.store.PullProvenance(ctx, manifest) },
	}
	chart.Name, chart.Version, err = r.store.Identify(ctx, manifest)
	return chart, err
}

// hasManifest reports whether digest names the chart's manifest in a registry,
// which pins the archive as well as its own digest does.
func (c Listing) hasManifest(digest string) bool { return strings.HasSuffix(c.Manifest, "@"+digest) }
