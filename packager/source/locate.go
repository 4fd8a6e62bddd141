package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/crdsplit/crdsplit/internal/transport"
	"github.com/crdsplit/crdsplit/oci"
)

// place is where a Ref points: at one chart, or at a name in a repository.
type place struct {
	single func(context.Context) (Listing, error)

	repository repository
	name       string
	// where names the repository in messages.
	where string
}

func isWeb(address string) bool {
	address = strings.ToLower(address)
	return strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://")
}

// locate reads a Ref as Helm reads its CHART argument. It makes no request.
func (c *Client) locate(ref Ref) (place, error) {
	if err := cmp.Or(transport.CheckScheme(ref.Repo), transport.CheckScheme(ref.Chart)); err != nil {
		return place{}, err
	}
	switch {
	case ref.Chart == "":
		return place{}, errors.New("no chart is named")
	case ref.Repo != "" && strings.Contains(ref.Chart, "://"):
		return place{}, errors.New("with a repository, give the chart's name and not its address")
	case ref.Repo != "":
		return c.inRepository(alias{URL: ref.Repo}, ref.Chart)
	case strings.HasPrefix(ref.Chart, oci.Scheme):
		return c.inRegistry(ref.Chart)
	case isWeb(ref.Chart):
		return place{single: func(ctx context.Context) (Listing, error) { return c.web.chartAt(ctx, ref.Chart) }}, nil
	case strings.Contains(ref.Chart, "://"):
		return place{}, unknownScheme(ref.Chart)
	}

	if _, err := os.Stat(ref.Chart); !errors.Is(err, os.ErrNotExist) {
		return place{single: func(context.Context) (Listing, error) { return localChart(ref.Chart) }}, nil
	}
	prefix, name, ok := strings.Cut(ref.Chart, "/")
	if filepath.IsAbs(ref.Chart) || strings.HasPrefix(prefix, ".") || strings.HasSuffix(ref.Chart, ".tgz") || strings.Contains(name, "/") {
		return place{}, fmt.Errorf("%s: %w: there is no such file or folder", ref.Chart, ErrNotFound)
	}
	if !ok {
		return place{}, fmt.Errorf("%s: %w: there is no such file or folder; for a chart in a repository, add --repo URL or write ALIAS/%[1]s", ref.Chart, ErrNotFound)
	}
	aliases, err := c.aliases()
	if err != nil {
		return place{}, err
	}
	for _, alias := range aliases {
		if alias.Name == prefix {
			return c.inRepository(alias, name)
		}
	}
	return place{}, fmt.Errorf("%s: %w: there is no such file or folder, and Helm has no repository %q; run `helm repo add %[3]s URL` or use --repo",
		ref.Chart, ErrNotFound, prefix)
}

func unknownScheme(address string) error {
	scheme, _, _ := strings.Cut(address, "://")
	return fmt.Errorf("%s:// is not supported; use https://, http://, oci:// or a path", scheme)
}

func (c *Client) inRepository(entry alias, name string) (place, error) {
	if strings.HasPrefix(entry.URL, oci.Scheme) {
		return c.inRegistry(strings.TrimRight(entry.URL, "/") + "/" + name)
	}
	found, err := c.repository(entry)
	return place{repository: found, name: name, where: transport.Scrub(entry.URL)}, err
}

// repository returns the one value that stands for a repository in this run.
func (c *Client) repository(entry alias) (repository, error) {
	var key string
	var open func() (repository, error)
	switch dir := strings.TrimPrefix(entry.URL, "file://"); {
	case isWeb(entry.URL):
		base, err := parseURL(entry.URL)
		if err != nil {
			return nil, err
		}
		base = base.JoinPath("/")
		key = entry.Name + " " + base.String()
		open = func() (repository, error) { return c.newHelmRepository(base, entry) }
	case strings.Contains(dir, "://"):
		return nil, unknownScheme(dir)
	default:
		key = filepath.Clean(dir)
		open = func() (repository, error) { return newFolder(key), nil }
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if known, ok := c.repositories[key]; ok {
		return known, nil
	}
	opened, err := open()
	if err == nil {
		c.repositories[key] = opened
	}
	return opened, err
}
