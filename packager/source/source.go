package source

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/crdsplit/crdsplit/internal/transport"
	"github.com/crdsplit/crdsplit/internal/versions"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// Ref names a chart as a user does.
type Ref struct {
	// Chart is a folder, an archive, a URL, oci://HOST/PATH/NAME (with a tag
	// or a digest if wanted), ALIAS/NAME, or with Repo a name.
	Chart string
	// Repo is a Helm repository's URL, oci://HOST/PATH, git+URL//PATH, or a
	// folder of archives and chart folders.
	Repo string
	// Version is a version or a range. Default: any but a pre-release.
	Version string
	// Devel admits pre-releases when Version is empty.
	Devel bool
	// Digest pins the archive, as "sha256:HEX", and overrides what an index
	// says. Without a Version it also selects the version.
	Digest string
}

// Options configures a [Client]. The zero value uses the user's Helm settings.
type Options struct {
	// Options holds the connection settings and logins, which serve Helm
	// repositories as well as registries.
	oci.Options
	// RepositoryConfig is the file that `helm repo add` writes. Default: where Helm looks.
	RepositoryConfig string
}

// Client resolves and fetches charts. It is safe for concurrent use. It
// remembers the indexes that it has read, so make a new one for each run.
type Client struct {
	opts       Options
	registries *oci.Client
	web        *web
	aliases    func() ([]alias, error)

	mu           sync.Mutex
	repositories map[string]repository
}

// NewClient returns a client. It makes no request.
func NewClient(opts Options) (*Client, error) {
	registries, err := oci.NewClient(opts.Options)
	if err != nil {
		return nil, err
	}
	client, err := transport.NewClient(opts.Connection)
	if err != nil {
		return nil, err
	}
	return &Client{
		opts:         opts,
		registries:   registries,
		web:          &web{client: client, logins: opts.Logins},
		aliases:      sync.OnceValues(func() ([]alias, error) { return readAliases(opts.RepositoryConfig) }),
		repositories: map[string]repository{},
	}, nil
}

// Registries returns the client that reaches registries, for a push to share.
func (c *Client) Registries() *oci.Client { return c.registries }

// Want announces charts that will be resolved, so that one pass over each index
// serves them all. A chart that was not announced costs another pass.
func (c *Client) Want(refs ...Ref) {
	for _, ref := range refs {
		// Resolve reports what is wrong with a Ref.
		place, _ := c.locate(ref)
		if indexed, ok := place.repository.(*helmRepository); ok {
			indexed.want(place.name)
		}
	}
}

// Resolve returns the versions that ref admits, newest first: at least one,
// and at most limit unless that is 0. An exact version gives one. It downloads
// a chart only where nothing else tells its name, its version or which of
// several digests it has.
func (c *Client) Resolve(ctx context.Context, ref Ref, limit int) ([]Listing, error) {
	if ref.Digest != "" {
		ref.Digest = normalDigest(ref.Digest)
		if ref.Digest == "" {
			return nil, errors.New("a digest is sha256: followed by 64 hexadecimal digits")
		}
		limit = 1
	}
	place, err := c.locate(ref)
	if err != nil {
		return nil, err
	}
	charts, err := place.resolve(ctx, ref, limit)
	if err != nil {
		return nil, err
	}
	if ref.Digest != "" && !charts[0].hasManifest(ref.Digest) {
		charts[0].Digest, charts[0].pinned = ref.Digest, true
	}
	return charts, nil
}

// Fetch downloads a chart that Resolve returned, and checks that it is the one promised.
func (c *Client) Fetch(ctx context.Context, chart Listing) (*Download, error) {
	if chart.archive == nil {
		return nil, fmt.Errorf("%s %s was not resolved", chart.Name, chart.Version)
	}
	data, err := chart.archive(ctx)
	if err != nil {
		return nil, err
	}
	got := digest.FromBytes(data).String()
	switch {
	case chart.Digest == "" || chart.Digest == got:
	case chart.pinned:
		return nil, fmt.Errorf("%w: %s is %s, not the pinned %s; check the version and the pin",
			ErrDigest, chart.Location, got, chart.Digest)
	default:
		return nil, fmt.Errorf("%w: %s is %s, but the repository lists %s; if you trust the download, pin its digest",
			ErrDigest, chart.Location, got, chart.Digest)
	}
	metadata, err := chartfile.ReadMetadata(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", chart.Location, err)
	}
	if metadata.Name != chart.Name || versions.Strict(metadata.Version) != versions.Strict(chart.Version) {
		return nil, fmt.Errorf("%s is listed as %q %q but holds %q %q; to use it, give its address as the chart",
			chart.Location, chart.Name, chart.Version, metadata.Name, metadata.Version)
	}
	chart.Version, chart.Digest = metadata.Version, got
	return &Download{Listing: chart, Data: data}, nil
}

// Load fetches the newest version that ref admits.
func (c *Client) Load(ctx context.Context, ref Ref) (*Download, error) {
	charts, err := c.Resolve(ctx, ref, 1)
	if err != nil {
		return nil, err
	}
	return c.Fetch(ctx, charts[0])
}

// Provenance returns the chart's .prov file, or [ErrNotFound].
func (c *Client) Provenance(ctx context.Context, chart Listing) ([]byte, error) {
	if chart.provenance == nil {
		return nil, fmt.Errorf("the provenance of %s: %w", chart.Location, ErrNotFound)
	}
	return chart.provenance(ctx)
}
