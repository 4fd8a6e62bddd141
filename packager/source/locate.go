package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/transport"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/source/internal/git"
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
	if err := cmp.Or(transport.CheckAddress(ref.Repo), transport.CheckAddress(ref.Chart)); err != nil {
		return place{}, err
	}
	switch {
	case ref.Chart == "":
		return place{}, errors.New("no chart is named")
	case ref.Repo != "" && strings.Contains(ref.Chart, "://"):
		return place{}, errors.New("with a repository, give the chart's name and not its address")
	case ref.Repo != "":
		return c.inRepository(alias{URL: ref.Repo}, ref.Chart)
	case git.IsAddress(ref.Chart):
		// Without a name, the chart is taken to have that of its folder.
		return c.inRepository(alias{URL: ref.Chart}, strings.TrimSuffix(path.Base(ref.Chart), ".git"))
	case strings.HasPrefix(ref.Chart, oci.Scheme):
		return c.inRegistry(ref.Chart)
	case isWeb(ref.Chart):
		download := func(ctx context.Context) (Listing, error) { return c.web.chartAt(ctx, ref.Chart) }
		return place{single: download}, nil
	case strings.Contains(ref.Chart, "://"):
		return place{}, unknownScheme(ref.Chart)
	}

	if _, err := os.Stat(ref.Chart); !errors.Is(err, os.ErrNotExist) {
		return place{single: func(context.Context) (Listing, error) { return localChart(ref.Chart) }}, nil
	}
	return c.inAlias(ref.Chart)
}

// inAlias reads ALIAS/NAME, for a chart that is no file or folder.
func (c *Client) inAlias(chart string) (place, error) {
	missing := fmt.Errorf("%s: %w: there is no such file or folder", chart, ErrNotFound)
	prefix, name, hasPrefix := strings.Cut(chart, "/")
	isPath := filepath.IsAbs(chart) || strings.HasPrefix(prefix, ".") || strings.Contains(name, "/")
	if isPath || slices.Contains([]string{".tgz", ".yaml", ".yml", ".json"}, path.Ext(chart)) {
		return place{}, fmt.Errorf("%w; check the path", missing)
	}
	if !hasPrefix {
		return place{}, fmt.Errorf("%w, and %w is named; write ALIAS/%s", missing, ErrNoRepository, chart)
	}
	aliases, err := c.aliases()
	if err != nil {
		return place{}, err
	}
	if entry, ok := aliasNamed(aliases, prefix); ok {
		return c.inRepository(entry, name)
	}
	return place{}, fmt.Errorf("%w, and Helm has %w %q; run `helm repo add %[3]s URL`",
		missing, ErrNoRepository, prefix)
}

func unknownScheme(address string) error {
	scheme, _, _ := strings.Cut(address, "://")
	return fmt.Errorf("%s:// is not supported; use https://, http://, oci://, git+URL//PATH or a path", scheme)
}

func (c *Client) inRepository(entry alias, name string) (place, error) {
	if err := transport.CheckAddress(entry.URL); err != nil {
		return place{}, err
	}
	if strings.HasPrefix(entry.URL, oci.Scheme) {
		return c.inRegistry(strings.TrimRight(entry.URL, "/") + "/" + name)
	}
	found, err := c.repository(entry)
	if err != nil {
		return place{}, err
	}
	return place{repository: found, name: name, where: transport.Scrub(entry.URL)}, nil
}

// repository returns the one value that stands for a repository in this run.
func (c *Client) repository(entry alias) (repository, error) {
	var key string
	var open func() (repository, error)
	dir := strings.TrimPrefix(entry.URL, "file://")
	switch {
	case git.IsAddress(entry.URL):
		key = entry.URL
		open = func() (repository, error) { return c.newGitRepository(entry.URL) }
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
