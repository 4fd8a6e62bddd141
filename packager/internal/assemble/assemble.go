// Package assemble turns a chart's folder into the archive that its author would release, as `helm package` does:
// it sets the versions and adds the dependencies. It works in memory and never writes to the folder.
//
// A dependency is declared in Chart.yaml with a range of versions, and may be pinned to one version in Chart.lock.
// It is vendored once a copy of it is in the archive's charts/ folder.
package assemble

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

var (
	// ErrStaleLock means that Chart.lock does not pin a dependency as Chart.yaml declares it.
	ErrStaleLock = errors.New("the lock file is out of date")
	// ErrOutsideRoot means that a dependency leaves [Options.Root].
	ErrOutsideRoot = errors.New("the dependency lies outside the chart's source")
)

// Fetch downloads the newest version of a chart that version, which may be a range, admits. The repository is a URL
// or the name of one of the user's Helm repositories. Fetch also returns the repository's URL, without any login.
// It is called concurrently.
type Fetch func(ctx context.Context, name, version, repository string) (archive []byte, url string, err error)

// Options say how the archive differs from the folder. With the zero value it does not.
type Options struct {
	// Version and AppVersion, if set, replace those in Chart.yaml.
	Version, AppVersion string
	// Fetch, if set, has the dependencies vendored.
	Fetch Fetch
	// Root, if set, is the folder that file:// dependencies must stay in, and rules out dependencies from Git.
	// Set it for a chart that someone else wrote.
	Root string
	// Check, if set, may refuse the chart's folder, or that of a file:// dependency, before it is read.
	Check func(dir string) error
	// OutsideLink, if set, is told the path of each packed link that leads out of its chart's folder.
	// It is called concurrently.
	OutsideLink func(path string)
	// Omit lists files to leave out, by their slash-separated paths in the chart.
	Omit []string

	// depth counts the file:// dependencies that led to this chart.
	depth int
}

// Pack returns the archive of the chart in dir. The same files and dependencies give the same bytes.
func Pack(ctx context.Context, dir string, opts Options) ([]byte, error) {
	if opts.Check != nil {
		if err := opts.Check(dir); err != nil {
			return nil, err
		}
	}
	archive, links, err := chartfile.PackFolder(dir)
	if err != nil {
		return nil, err
	}
	if opts.OutsideLink != nil {
		for _, link := range links {
			opts.OutsideLink(filepath.Join(dir, link))
		}
	}
	return Complete(ctx, archive, dir, opts)
}

// Complete is [Pack] for a caller that has already packed dir as it is.
// If the options change nothing, it returns that archive.
func Complete(ctx context.Context, archive []byte, dir string, opts Options) ([]byte, error) {
	original, err := chartfile.Load(archive)
	if err != nil {
		return nil, err
	}
	edited := &chartfile.Chart{Files: slices.Clone(original.Files), Subcharts: original.Subcharts, Helm: original.Helm}
	edited.Files = slices.DeleteFunc(edited.Files, func(f chartfile.File) bool {
		return slices.Contains(opts.Omit, f.Name)
	})
	if err := setVersions(edited, opts.Version, opts.AppVersion); err != nil {
		return nil, err
	}
	if opts.Fetch != nil {
		if err := vendor(ctx, edited, dir, opts); err != nil {
			return nil, err
		}
	}
	files := edited.Flatten()
	if slices.EqualFunc(files, original.Flatten(), sameFile) {
		return archive, nil
	}
	return chartfile.Pack(original.Name(), files)
}

func sameFile(a, b chartfile.File) bool { return a.Name == b.Name && slices.Equal(a.Data, b.Data) }

// put adds a file to a chart, or replaces the one of that name.
func put(c *chartfile.Chart, name string, data []byte) {
	at := slices.IndexFunc(c.Files, func(f chartfile.File) bool { return f.Name == name })
	if at < 0 {
		c.Files = append(c.Files, chartfile.File{Name: name, Data: data})
		return
	}
	c.Files[at].Data = data
}
