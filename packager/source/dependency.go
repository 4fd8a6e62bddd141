package source

import (
	"context"
	"fmt"
	"strings"

	"github.com/crdsplit/crdsplit/internal/transport"
)

// FetchDependency downloads the newest version of a chart that version admits, from a repository as Chart.yaml
// names one: a URL, "@NAME" or "alias:NAME". It also returns the repository's URL, without any login.
func (c *Client) FetchDependency(ctx context.Context, name, version, repository string) ([]byte, string, error) {
	entry, err := c.dependencyRepository(repository)
	if err != nil {
		return nil, "", err
	}
	place, err := c.inRepository(entry, name)
	if err != nil {
		return nil, "", err
	}
	listings, err := place.resolve(ctx, Ref{Version: version}, 1)
	if err != nil {
		return nil, "", err
	}
	download, err := c.Fetch(ctx, listings[0])
	if err != nil {
		return nil, "", err
	}
	return download.Data, transport.Scrub(entry.URL), nil
}

// dependencyRepository finds a repository among the user's own by its name or, as Helm does, by its URL, so that
// the stored login is used. It never takes the text for a folder.
func (c *Client) dependencyRepository(repository string) (alias, error) {
	if err := transport.CheckAddress(repository); err != nil {
		return alias{}, err
	}
	if strings.HasPrefix(repository, "file://") {
		return alias{}, fmt.Errorf("%s is a chart's folder and not a repository", repository)
	}
	aliases, err := c.aliases()
	if err != nil {
		return alias{}, err
	}
	name := strings.TrimPrefix(strings.TrimPrefix(repository, "@"), "alias:")
	for _, entry := range aliases {
		if entry.Name == name || strings.TrimRight(entry.URL, "/") == strings.TrimRight(repository, "/") {
			return entry, nil
		}
	}
	if strings.Contains(repository, "://") {
		return alias{URL: repository}, nil
	}
	return alias{}, fmt.Errorf("%w: Helm has no repository %q; run `helm repo add %[2]s URL`, or declare the URL",
		ErrNotFound, name)
}
