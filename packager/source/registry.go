package source

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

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
	switch {
	case digest != "":
		find := func(ctx context.Context) (Listing, error) { return r.pinned(ctx, name, tag, digest) }
		return place{single: find}, nil
	case tag != "":
		return place{single: func(ctx context.Context) (Listing, error) { return r.tagged(ctx, name, tag) }}, nil
	}
	return place{repository: r, name: name, where: store.String()}, nil
}

// tagged finds a chart by the tag in its address.
func (r *registry) tagged(ctx context.Context, name, tag string) (Listing, error) {
	chart, err := r.chart(ctx, name, tag)
	if errors.Is(err, ErrNotFound) {
		return Listing{}, fmt.Errorf("%w; check the tag, or leave it out to get the newest version", err)
	}
	return chart, err
}

// pinned finds a manifest by its digest. A tag that is a version must be the chart's own, or hold that manifest.
func (r *registry) pinned(ctx context.Context, name, tag, digest string) (Listing, error) {
	chart, err := r.chart(ctx, name, digest)
	version := versionOfTag(tag)
	if err != nil || !isVersion(version) || versions.Strict(version) == versions.Strict(chart.Version) {
		return chart, err
	}
	tagged, err := r.store.Lookup(ctx, name, tag)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return Listing{}, err
	}
	if tagged == nil || tagged.Digest != chart.manifest.Digest {
		return Listing{}, fmt.Errorf("%w: %s is version %s, not %s", ErrDigest, chart.Location, chart.Version, tag)
	}
	chart.Listed = version
	return chart, nil
}

func versionOfTag(tag string) string { return strings.ReplaceAll(tag, "_", "+") }

func isVersion(text string) bool {
	_, err := semver.NewVersion(text)
	return err == nil
}

// direct finds a version under its own tag, or a manifest by its digest.
func (r *registry) direct(ctx context.Context, name string, ref Ref) (Listing, error) {
	switch {
	case ref.Version == "" && ref.Digest != "":
		return r.chart(ctx, name, ref.Digest)
	case isVersion(ref.Version):
		return r.chart(ctx, name, ref.Version)
	}
	return Listing{}, ErrNotFound
}

func (r *registry) list(ctx context.Context, name string) ([]candidate, error) {
	listed, err := r.store.Versions(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(listed) == 0 {
		return nil, noChart(name, r.store.String(), nil)
	}
	candidates := make([]candidate, len(listed))
	for i, version := range listed {
		candidates[i] = candidate{
			version: version,
			resolve: func(ctx context.Context) (Listing, error) { return r.chart(ctx, name, version) },
		}
	}
	return candidates, nil
}

// chart returns what a repository holds under a version, a tag or a digest.
func (r *registry) chart(ctx context.Context, name, reference string) (Listing, error) {
	manifest, err := r.store.Lookup(ctx, name, reference)
	if err != nil {
		return Listing{}, err
	}
	chart := Listing{
		Name:       manifest.Annotations[ocispec.AnnotationTitle],
		Version:    manifest.Version,
		Listed:     versionOfTag(reference),
		Digest:     manifest.ChartDigest,
		Location:   r.store.Reference(name, reference),
		Manifest:   manifest.Address,
		archive:    func(ctx context.Context) ([]byte, error) { return r.store.Pull(ctx, manifest) },
		provenance: func(ctx context.Context) ([]byte, error) { return r.store.PullProvenance(ctx, manifest) },
		store:      r.store,
		manifest:   manifest,
	}
	// Tools other than Helm put anything in these annotations, so they count only if the address agrees.
	if chart.Name != name || versions.Strict(chart.Version) != versions.Strict(chart.Listed) {
		chart.Name, chart.Version, err = r.identify(ctx, chart)
	}
	if !isVersion(chart.Listed) {
		chart.Listed = chart.Version
	}
	return chart, err
}

// identify reads a chart's own name and version from its config, or failing that from its archive.
func (r *registry) identify(ctx context.Context, chart Listing) (name, version string, err error) {
	name, version, err = r.store.Identify(ctx, chart.manifest)
	if err != nil || name != "" && version != "" {
		return name, version, err
	}
	data, err := chart.archive(ctx)
	if err != nil {
		return "", "", err
	}
	own, err := identified(chart.Location, data)
	return own.Name, own.Version, err
}
