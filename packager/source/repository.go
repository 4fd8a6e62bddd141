package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"strings"
	"sync"

	"github.com/crdsplit/crdsplit/internal/transport"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/source/internal/index"
)

// MaxIndexSize is the largest index.yaml that is read.
const MaxIndexSize = 1 << 30

// helmRepository is an index.yaml on a web server.
type helmRepository struct {
	client *Client
	web    *web
	// base ends in a slash.
	base *url.URL

	mu     sync.Mutex
	wanted map[string]bool
	// index and err are the result of the last pass, which looked for the names in read.
	read  map[string]bool
	index *index.Index
	err   error
}

func (c *Client) newHelmRepository(base *url.URL, entry alias) (repository, error) {
	web := c.web.at(base, oci.Login{Username: entry.Username, Password: entry.Password})
	web.everywhere = entry.PassCredentialsAll
	if entry.CAFile != "" || entry.CertFile != "" || entry.SkipTLSVerify {
		connection := c.opts.Connection
		connection.CAFile = cmp.Or(connection.CAFile, entry.CAFile)
		connection.CertFile = cmp.Or(connection.CertFile, entry.CertFile)
		connection.KeyFile = cmp.Or(connection.KeyFile, entry.KeyFile)
		connection.InsecureSkipTLSVerify = connection.InsecureSkipTLSVerify || entry.SkipTLSVerify
		var err error
		if web.client, err = transport.NewClient(connection); err != nil {
			return nil, fmt.Errorf("the Helm repository %q: %w", entry.Name, err)
		}
	}
	return &helmRepository{client: c, web: web, base: base, wanted: map[string]bool{}}, nil
}

func (r *helmRepository) want(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wanted[name] = true
}

func (r *helmRepository) list(ctx context.Context, name string) ([]release, error) {
	listing, err := r.indexWith(ctx, name)
	if err != nil {
		return nil, err
	}
	entries, ok := listing.Entries[name]
	if !ok {
		return nil, noChart(name, shown(r.base), listing.Names)
	}
	releases := make([]release, len(entries))
	for i, entry := range entries {
		releases[i] = release{
			version: entry.Version,
			digest:  normalDigest(entry.Digest),
			resolve: func(ctx context.Context) (Listing, error) { return r.chart(ctx, name, entry) },
		}
	}
	return releases, nil
}

func (r *helmRepository) indexWith(ctx context.Context, name string) (*index.Index, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.read[name] {
		r.wanted[name] = true
		listing, err := r.fetch(ctx, index.Scan)
		if errors.Is(err, index.ErrIrregular) {
			listing, err = r.fetch(ctx, index.Parse)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		r.read, r.index, r.err = maps.Clone(r.wanted), listing, err
	}
	return r.index, r.err
}

func (r *helmRepository) fetch(ctx context.Context, read func(io.Reader, map[string]bool) (*index.Index, error)) (*index.Index, error) {
	address := r.base.JoinPath("index.yaml")
	var listing *index.Index
	var unreadable error
	_, err := r.web.get(ctx, address, transport.Body{
		Name:    shown(address),
		Limit:   MaxIndexSize,
		Consume: func(body io.Reader) { listing, unreadable = read(body, r.wanted) },
	})
	switch {
	case errors.Is(err, ErrNotFound):
		return nil, fmt.Errorf("%w; check that this is the address of a Helm repository", err)
	case err == nil && unreadable != nil:
		return nil, fmt.Errorf("%s: %w; check that this is the address of a Helm repository", shown(address), unreadable)
	}
	return listing, err
}

func (r *helmRepository) chart(ctx context.Context, name string, entry index.Entry) (Listing, error) {
	var address string
	if len(entry.URLs) > 0 {
		address = entry.URLs[0]
	}
	listed := normalDigest(entry.Digest)
	if strings.HasPrefix(address, oci.Scheme) {
		charts, err := r.client.Resolve(ctx, Ref{Chart: address, Version: entry.Version}, 1)
		if err != nil {
			return Listing{}, err
		}
		if listed != "" && !charts[0].hasManifest(listed) {
			charts[0].Digest = listed
		}
		return charts[0], nil
	}

	var chart Listing
	if u := r.resolveURL(address); u != nil {
		chart = r.web.chart(u, name+" "+entry.Version)
	} else {
		// The other versions are still good, so this one fails only when it is fetched.
		chart.archive = func(context.Context) ([]byte, error) {
			return nil, fmt.Errorf("%s lists %s %s without an https://, http:// or oci:// address", shown(r.base), name, entry.Version)
		}
	}
	chart.Name, chart.Version, chart.Digest = name, entry.Version, listed
	return chart, nil
}

// resolveURL returns nil for an address that is not on the web.
func (r *helmRepository) resolveURL(address string) *url.URL {
	u, err := r.base.Parse(address)
	if err != nil || address == "" || !isWeb(u.String()) {
		return nil
	}
	// As in Helm, the repository's query, often a token, goes with a relative address.
	if !strings.Contains(address, "://") && transport.SameOrigin(r.base, u) {
		u.RawQuery = cmp.Or(r.base.RawQuery, u.RawQuery)
	}
	return u
}
