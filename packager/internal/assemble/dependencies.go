package assemble

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/internal/versions"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

const (
	fileScheme = "file://"
	// fetchesAtOnce bounds the downloads for one chart.
	fetchesAtOnce = 8
)

// errCycle is reported once, and not by each chart of the cycle in turn.
var errCycle = fmt.Errorf("%w: dependencies nest more than %d deep; check that no chart depends on itself",
	chartfile.ErrLimit, chartfile.MaxDepth)

// resolved is the chart that was chosen for one declared dependency.
type resolved struct {
	subchart *chartfile.Chart
	// pin is its entry in the lock file.
	pin *chart.Dependency
}

// vendor gives c a subchart for each dependency that it declares, and a lock file that pins them.
func vendor(ctx context.Context, c *chartfile.Chart, dir string, opts Options) error {
	declared := c.Helm.Metadata.Dependencies
	if len(declared) == 0 {
		return nil
	}
	if opts.depth > chartfile.MaxDepth {
		return errCycle
	}
	lock, err := readLock(dir, c.Helm.Metadata.APIVersion)
	if err != nil {
		return err
	}

	r := resolver{dir: dir, present: c.Subcharts, lock: lock, opts: opts}
	choices := make([]resolved, len(declared))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fetchesAtOnce)
	for i, dependency := range declared {
		group.Go(func() error {
			var err error
			choices[i], err = r.resolve(ctx, i, dependency)
			if err != nil && !errors.Is(err, errCycle) {
				return fmt.Errorf("the dependency %s of %s: %w", dependency.Name, c.Name(), err)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	c.Subcharts = subchartsOf(c.Subcharts, choices)
	data, err := lock.updated(declared, choices)
	if err != nil {
		return err
	}
	put(c, lock.name, data)
	return nil
}

// subchartsOf returns the chosen charts, each once, and the folders in charts/ that no dependency names.
// As in Helm, any other archive there is left over from an earlier update and is dropped.
func subchartsOf(present []*chartfile.Chart, choices []resolved) []*chartfile.Chart {
	var subcharts []*chartfile.Chart
	declared := map[string]bool{}
	for _, choice := range choices {
		subcharts = append(subcharts, choice.subchart)
		declared[choice.subchart.Name()] = true
	}
	for _, subchart := range present {
		if subchart.Packed == nil && !declared[subchart.Name()] {
			subcharts = append(subcharts, subchart)
		}
	}
	slices.SortStableFunc(subcharts, func(a, b *chartfile.Chart) int { return strings.Compare(a.Entry, b.Entry) })
	return slices.CompactFunc(subcharts, func(a, b *chartfile.Chart) bool { return a.Entry == b.Entry })
}

// resolver chooses the charts for the dependencies of the chart in dir.
type resolver struct {
	dir string
	// present are the subcharts that the folder already has.
	present []*chartfile.Chart
	lock    lockFile
	opts    Options
}

// resolve chooses the chart for the dependency at a position in the list.
func (r resolver) resolve(ctx context.Context, position int, declared *chart.Dependency) (resolved, error) {
	switch {
	case declared.Repository == "":
		return r.fromChartsFolder(declared)
	case strings.HasPrefix(declared.Repository, fileScheme):
		return r.fromPath(ctx, declared)
	}
	wanted, err := r.lock.pinOf(position, declared)
	if err != nil {
		return resolved{}, err
	}
	if r.opts.Root != "" && strings.HasPrefix(wanted.Repository, "git+") {
		return resolved{}, fmt.Errorf("%w: it names a Git repository; publish it, or vendor it", ErrOutsideRoot)
	}
	// Helm never replaces an unpacked subchart, which may hold the author's own changes.
	for _, subchart := range r.present {
		if subchart.Packed == nil && fits(subchart, wanted) {
			return pinned(subchart, wanted.Repository), nil
		}
	}
	archive, url, err := r.opts.Fetch(ctx, wanted.Name, wanted.Version, wanted.Repository)
	if err != nil {
		return resolved{}, err
	}
	subchart, err := loadSubchart(archive)
	if err != nil {
		return resolved{}, err
	}
	if isRepositoryName(wanted.Repository) {
		return pinned(subchart, url), nil
	}
	return pinned(subchart, wanted.Repository), nil
}

func (r resolver) fromChartsFolder(declared *chart.Dependency) (resolved, error) {
	for _, subchart := range r.present {
		if fits(subchart, declared) {
			// Helm's lock repeats the range of such a dependency.
			return resolved{subchart, &chart.Dependency{Name: declared.Name, Version: declared.Version}}, nil
		}
	}
	return resolved{}, fmt.Errorf("it names no repository, and charts/ has no %s; add either",
		strings.TrimSpace(declared.Name+" "+declared.Version))
}

// fromPath packs a file:// dependency with its own dependencies. The lock has no say, since a folder holds one version.
func (r resolver) fromPath(ctx context.Context, declared *chart.Dependency) (resolved, error) {
	dir := filepath.FromSlash(strings.TrimPrefix(declared.Repository, fileScheme))
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(r.dir, dir)
	}
	if r.opts.Root != "" && !within(r.opts.Root, dir) {
		return resolved{}, fmt.Errorf("%w: %s is no folder in it", ErrOutsideRoot, declared.Repository)
	}
	nested := r.opts
	nested.Version, nested.AppVersion, nested.Omit = "", "", nil
	nested.depth++
	archive, err := Pack(ctx, dir, nested)
	if err != nil {
		return resolved{}, err
	}
	subchart, err := loadSubchart(archive)
	if err != nil {
		return resolved{}, err
	}
	if !fits(subchart, declared) {
		return resolved{}, fmt.Errorf("%s holds %s %s, not %s %s; correct one of the two", declared.Repository,
			subchart.Name(), subchart.Helm.Metadata.Version, declared.Name, declared.Version)
	}
	return pinned(subchart, declared.Repository), nil
}

// within reports whether dir exists and, with its links followed, is root or lies below it.
func within(root, dir string) bool {
	root, rootErr := filepath.EvalSymlinks(root)
	dir, dirErr := filepath.EvalSymlinks(dir)
	relative, err := filepath.Rel(root, dir)
	return errors.Join(rootErr, dirErr, err) == nil && filepath.IsLocal(relative)
}

// loadSubchart reads an archive, and gives it the file name that Helm would.
func loadSubchart(archive []byte) (*chartfile.Chart, error) {
	subchart, err := chartfile.Load(archive)
	if err != nil {
		return nil, err
	}
	subchart.Entry = subchart.Name() + "-" + subchart.Helm.Metadata.Version + ".tgz"
	return subchart, nil
}

func pinned(subchart *chartfile.Chart, repository string) resolved {
	pin := &chart.Dependency{Name: subchart.Name(), Version: subchart.Helm.Metadata.Version, Repository: repository}
	return resolved{subchart, pin}
}

// isRepositoryName is true of "@stable" and "alias:stable", which stand for one of the user's Helm repositories.
func isRepositoryName(repository string) bool { return !strings.Contains(repository, "://") }

func fits(subchart *chartfile.Chart, wanted *chart.Dependency) bool {
	return subchart.Name() == wanted.Name && versions.Admits(wanted.Version, subchart.Helm.Metadata.Version)
}
