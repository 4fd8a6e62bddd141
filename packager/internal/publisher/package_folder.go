package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/crdsplit/crdsplit/packager/internal/assemble"
	"github.com/crdsplit/crdsplit/packager/internal/repoindex"
	"github.com/crdsplit/crdsplit/packager/source"
)

// ErrNotFolder means that [FolderOptions] were given for a chart that is not read from its folder.
var ErrNotFolder = errors.New("only a chart's folder can be given other versions or have its dependencies fetched")

// FolderOptions are the changes that `helm package` makes to a chart. The folder itself stays as it is.
type FolderOptions struct {
	// Version and AppVersion, if set, replace those in Chart.yaml.
	Version, AppVersion string
	// FetchDependencies adds the dependencies that Chart.yaml declares, at the versions in Chart.lock if there is one.
	FetchDependencies bool
}

// FromFolder reports whether Chart is the path of a folder, as [FolderOptions] need.
func (o Options) FromFolder() bool {
	info, err := os.Stat(o.Chart.Chart)
	return o.Chart.Repo == "" && err == nil && info.IsDir()
}

// loadUpstream fetches and verifies the chart, and makes the changes that the options ask of a folder.
func loadUpstream(ctx context.Context, pipeline *Pipeline, opts Options) (*source.Download, error) {
	listings, err := pipeline.Sources.Resolve(ctx, opts.Chart, 1)
	if err != nil {
		return nil, err
	}
	upstream, err := pipeline.Fetch(ctx, listings[0], opts.Verify)
	if err != nil {
		return nil, err
	}
	changes := assemble.Options{Version: opts.Folder.Version, AppVersion: opts.Folder.AppVersion}
	if opts.Folder.FetchDependencies {
		var mu sync.Mutex
		changes.Fetch = pipeline.Sources.FetchDependency
		changes.OutsideLink = func(path string) {
			mu.Lock()
			defer mu.Unlock()
			upstream.OutsideLinks = append(upstream.OutsideLinks, path)
		}
	}
	if opts.Index && opts.FromFolder() {
		changes.Omit = indexFiles(opts.Chart.Chart, opts.Dir)
	}
	if opts.Folder == (FolderOptions{}) && changes.Omit == nil {
		return upstream, nil
	}

	upstream.Data, err = assemble.Complete(ctx, upstream.Data, opts.Chart.Chart, changes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", upstream.Location, err)
	}
	slices.Sort(upstream.OutsideLinks)
	upstream.Version = cmp.Or(changes.Version, upstream.Version)
	upstream.Digest = digest.FromBytes(upstream.Data).String()
	return upstream, nil
}

// indexFiles returns the paths in a chart of the index's files, if dir lies in the chart's folder. Packing them would
// make each run's chart differ from the last.
func indexFiles(chartDir, dir string) []string {
	chartDir, chartErr := filepath.Abs(chartDir)
	dir, dirErr := filepath.Abs(dir)
	relative, err := filepath.Rel(chartDir, dir)
	if errors.Join(chartErr, dirErr, err) != nil || !filepath.IsLocal(relative) {
		return nil
	}
	relative = filepath.ToSlash(relative)
	return []string{path.Join(relative, repoindex.FileName), path.Join(relative, repoindex.LockName)}
}
