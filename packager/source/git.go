package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/packager/internal/assemble"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/source/internal/git"
)

// gitRepository is a folder in a Git repository, whose tags are the versions.
type gitRepository struct {
	client *Client
	remote *git.Remote

	mu sync.Mutex
	// tags is nil until they have been listed.
	tags []git.Tag
}

func (c *Client) newGitRepository(address string) (repository, error) {
	remote, err := git.Parse(address)
	if err != nil {
		return nil, err
	}
	if login, ok := c.opts.Logins[remote.Host]; ok && remote.Username == "" {
		remote.Username, remote.Password = login.Username, login.Password
	}
	return &gitRepository{client: c, remote: remote}, nil
}

func (r *gitRepository) listTags(ctx context.Context) ([]git.Tag, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var err error
	if r.tags == nil {
		r.tags, err = r.remote.Tags(ctx)
	}
	return r.tags, err
}

// list puts the tags with the chart's name first. Where a repository has both
// kinds for one version, the bare one is the application's.
func (r *gitRepository) list(ctx context.Context, name string) ([]candidate, error) {
	tags, err := r.listTags(ctx)
	if err != nil {
		return nil, err
	}
	var named, bare []candidate
	for _, tag := range tags {
		text, hasName := strings.CutPrefix(tag.Name, name+"-")
		version := exactVersion(text)
		if version == nil {
			continue
		}
		chart := r.chart(name, version.String(), tag)
		found := chart.asCandidate()
		if hasName {
			named = append(named, found)
		} else {
			bare = append(bare, found)
		}
	}
	if len(named)+len(bare) == 0 {
		return nil, fmt.Errorf("%s: %w: %s has no tag such as 1.2.3, v1.2.3 or %[1]s-1.2.3",
			name, ErrNotFound, r.remote)
	}
	return slices.Concat(named, bare), nil
}

func (r *gitRepository) chart(name, version string, tag git.Tag) Listing {
	location := r.remote.String() + "#" + tag.Name
	return Listing{
		Name:     name,
		Version:  version,
		Commit:   tag.Commit,
		Location: location,
		archive: func(ctx context.Context) ([]byte, error) {
			archive, err := r.pack(ctx, name, version, tag)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", location, err)
			}
			return archive, nil
		},
	}
}

// pack returns the chart at a tag with its dependencies, and with the tag's
// version in place of that in Chart.yaml.
func (r *gitRepository) pack(ctx context.Context, name, version string, tag git.Tag) ([]byte, error) {
	checkout, err := r.remote.Checkout(ctx, tag)
	if errors.Is(err, git.ErrMoved) {
		return nil, fmt.Errorf("%w: %w", ErrDigest, err)
	}
	if err != nil {
		return nil, err
	}
	defer checkout.Remove()

	dir, err := r.chartFolder(checkout, name)
	if err != nil {
		return nil, err
	}
	archive, err := assemble.Pack(ctx, dir, assemble.Options{
		Version: version,
		Fetch:   r.client.FetchDependency,
		Root:    checkout.Dir,
		Check:   checkout.Confine,
	})
	if err != nil {
		return nil, checkout.Relative(err)
	}
	packed, err := chartfile.Load(archive)
	if err != nil {
		return nil, err
	}
	if packed.Name() != name {
		return nil, fmt.Errorf("the chart there is %q, not %q; give that name, with the address as its repository",
			packed.Name(), name)
	}
	if file := firstInLFS(packed); file != "" {
		return nil, fmt.Errorf("%s is in Git LFS, which is not fetched; give the chart's folder in a clone", file)
	}
	return archive, nil
}

// lfsPointer starts the text that a commit holds in place of a file in Git LFS.
const lfsPointer = "version https://git-lfs.github.com/spec/v1\n"

// firstInLFS returns the path of a file that a chart holds only as such a text, or "". It passes over
// the dependencies from elsewhere, which are as their authors published them.
func firstInLFS(c *chartfile.Chart) string {
	for _, f := range c.Files {
		if bytes.HasPrefix(f.Data, []byte(lfsPointer)) {
			return f.Name
		}
	}
	for _, sub := range c.Subcharts {
		isFetched := slices.ContainsFunc(c.Helm.Metadata.Dependencies, func(d *chart.Dependency) bool {
			return d.Name == sub.Name() && d.Repository != "" && !strings.HasPrefix(d.Repository, "file://")
		})
		if file := firstInLFS(sub); file != "" && !isFetched {
			return "charts/" + sub.Name() + "/" + file
		}
	}
	return ""
}

// chartFolder takes the address's path for the chart's folder, or else for the folder above it.
func (r *gitRepository) chartFolder(checkout *git.Checkout, name string) (string, error) {
	for _, path := range []string{r.remote.Path, r.remote.Path + "/" + name} {
		dir := filepath.Join(checkout.Dir, filepath.FromSlash(path))
		if _, err := os.Stat(filepath.Join(dir, "Chart.yaml")); err == nil {
			return dir, nil
		}
	}
	const advice = "check the path after //, or choose other versions"
	return "", fmt.Errorf("%w: the folder has no Chart.yaml at this tag; %s", ErrNotFound, advice)
}
