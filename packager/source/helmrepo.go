package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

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
		client, err := transport.NewClient(connection)
		if err != nil {
			return nil, fmt.Errorf("the Helm repository %q: %w", entry.Name, err)
		}
		web.client = client
	}
	return &helmRepository{client: c, web: web, base: base, wanted: map[string]bool{}}, nil
}

// want announces a chart that will be listed.
func (r *helmRepository) want(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wanted[name] = true
}

func (r *helmRepository) list(ctx context.Context, name string) ([]candidate, error) {
	contents, err := r.indexWith(ctx, name)
	if err != nil {
		return nil, err
	}
	entries, ok := contents.Entries[name]
	if !ok {
		return nil, noChart(name, shown(r.base), contents.Names)
	}
	byVersion := map[string][]index.Entry{}
	for _, entry := range entries {
		byVersion[entry.Version] = append(byVersion[entry.Version], entry)
	}
	// The candidates that stand for several entries go first, so that they count.
	var disputed, single []candidate
	for _, entry := range entries {
		single = append(single, candidate{
			version: entry.Version,
			digest:  normalDigest(entry.Digest),
			resolve: func(ctx context.Context) (Listing, error) { return r.chart(ctx, name, entry) },
		})
		rivals := byVersion[entry.Version]
		if normalDigest(entry.Digest) != normalDigest(rivals[0].Digest) {
			disputed = append(disputed, candidate{
				version: entry.Version,
				resolve: func(ctx context.Context) (Listing, error) { return r.servedAmong(ctx, name, rivals) },
			})
		}
	}
	return append(disputed, single...), nil
}

// servedAmong settles which entry is right for a version that the index lists
// with several digests, as one that was merged with a rebuild does. It is the
// first whose address serves an archive with any of them.
func (r *helmRepository) servedAmong(ctx context.Context, name string, entries []index.Entry) (Listing, error) {
	tried := map[string]bool{}
	var unreachable error
	for _, entry := range entries {
		chart, err := r.chart(ctx, name, entry)
		if err != nil || tried[chart.Location] {
			continue
		}
		tried[chart.Location] = true
		data, err := chart.archive(ctx)
		if err != nil {
			// An archive that cannot be reached today may be the right one, so no other stands in.
			if errors.Is(err, ErrNotFound) {
				continue
			}
			unreachable = err
			break
		}
		served := digest.FromBytes(data).String()
		if slices.ContainsFunc(entries, func(e index.Entry) bool { return normalDigest(e.Digest) == served }) {
			chart.Digest = served
			return chart, nil
		}
	}
	// The other versions are still good, so this one fails only when it is fetched.
	chart, err := r.chart(ctx, name, entries[0])
	if unreachable != nil {
		chart.Digest = ""
		chart.archive = func(context.Context) ([]byte, error) { return nil, unreachable }
	}
	return chart, err
}

func (r *helmRepository) indexWith(ctx context.Context, name string) (*index.Index, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.read[name] {
		r.wanted[name] = true
		contents, err := r.fetch(ctx, index.Scan)
		if errors.Is(err, index.ErrIrregular) {
			contents, err = r.fetch(ctx, index.Parse)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		r.read, r.index, r.err = maps.Clone(r.wanted), contents, err
	}
	return r.index, r.err
}

// indexReader is index.Scan or index.Parse.
type indexReader func(r io.Reader, wanted map[string]bool) (*index.Index, error)

func (r *helmRepository) fetch(ctx context.Context, read indexReader) (*index.Index, error) {
	const advice = "check that this is the address of a Helm repository"
	address := r.base.JoinPath("index.yaml")
	var contents *index.Index
	var unreadable error
	_, err := r.web.get(ctx, address, transport.Body{
		Name:    shown(address),
		Limit:   MaxIndexSize,
		Consume: func(body io.Reader) { contents, unreadable = read(body, r.wanted) },
	})
	switch {
	case errors.Is(err, ErrNotFound):
		return nil, fmt.Errorf("%w; %s", err, advice)
	case err == nil && unreadable != nil:
		return nil, fmt.Errorf("%s: %w; %s", shown(address), unreadable, advice)
	}
	return contents, err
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
			return nil, fmt.Errorf("%s lists %s %s without an https://, http:// or oci:// address",
				shown(r.base), name, entry.Version)
		}
	}
	chart.Name, chart.Version, chart.Digest = name, entry.Version, listed
	return chart, nil
}

// resolveURL returns nil for an address that is not on the web.
func (r *helmRepository) resolveURL(address string) *url.URL {
	u, err := r.base.Parse(address)
	if err != nil || address == "" || !isWeb(u.String()) || transport.CheckAddress(u.String()) != nil {
		return nil
	}
	// As in Helm, the repository's query, often a token, goes with a relative address.
	if !strings.Contains(address, "://") && transport.SameOrigin(r.base, u) {
		u.RawQuery = cmp.Or(r.base.RawQuery, u.RawQuery)
	}
	return u
}
