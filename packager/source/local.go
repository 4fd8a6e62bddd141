package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// localChart reads an archive, or packs a chart's folder.
func localChart(path string) (Listing, error) {
	data, outsideLinks, err := readChart(path)
	if err != nil {
		return Listing{}, err
	}
	chart, err := identified(path, data)
	chart.OutsideLinks = outsideLinks
	chart.Path = path
	chart.provenance = func(context.Context) ([]byte, error) {
		provenance, err := os.ReadFile(path + ".prov")
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s.prov: %w", path, ErrNotFound)
		}
		return provenance, err
	}
	return chart, err
}

func readChart(path string) (archive []byte, outsideLinks []string, err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, nil, err
	case info.IsDir():
		return chartfile.PackFolder(path)
	case !info.Mode().IsRegular():
		return nil, nil, fmt.Errorf("%s is neither a chart's archive nor its folder", path)
	case info.Size() > chartfile.MaxArchiveSize:
		return nil, nil, fmt.Errorf("%s is over the limit of %d MiB", path, chartfile.MaxArchiveSize>>20)
	}
	archive, err = os.ReadFile(path)
	return archive, nil, err
}

// folder is a repository of archives and chart folders on this machine. The
// charts themselves say what it holds, so it needs no index.
type folder struct {
	dir  string
	scan func() (*folderContents, error)
}

type folderContents struct {
	charts map[string][]candidate
	// broken has the error of each file that looks like a chart and cannot be read.
	broken map[string]error
}

func newFolder(dir string) *folder {
	return &folder{dir: dir, scan: sync.OnceValues(func() (*folderContents, error) { return scanFolder(dir) })}
}

func (f *folder) list(_ context.Context, name string) ([]candidate, error) {
	contents, err := f.scan()
	if err != nil {
		return nil, err
	}
	// A broken file might be the newest version, so an older one must not stand in.
	for _, file := range slices.Sorted(maps.Keys(contents.broken)) {
		version, ok := strings.CutPrefix(strings.TrimSuffix(file, ".tgz"), name+"-")
		if file == name || ok && exactVersion(version) != nil {
			return nil, contents.broken[file]
		}
	}
	if candidates, ok := contents.charts[name]; ok {
		return candidates, nil
	}
	return nil, noChart(name, f.dir, slices.Sorted(maps.Keys(contents.charts)))
}

func scanFolder(dir string) (*folderContents, error) {
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		const advice = "a repository on the network starts with https://, oci:// or git+"
		return nil, fmt.Errorf("%s: %w: there is no such folder; %s", dir, ErrNotFound, advice)
	}
	if err != nil {
		return nil, err
	}
	contents := &folderContents{charts: map[string][]candidate{}, broken: map[string]error{}}
	for _, file := range files {
		path := filepath.Join(dir, file.Name())
		describe := describeFolder
		if strings.HasSuffix(path, ".tgz") {
			describe = describeArchive
		} else if _, err := os.Stat(filepath.Join(path, "Chart.yaml")); err != nil {
			continue
		}
		name, found, err := describe(path)
		if err != nil {
			contents.broken[file.Name()] = err
			continue
		}
		contents.charts[name] = append(contents.charts[name], found)
	}
	return contents, nil
}

func describeArchive(path string) (name string, found candidate, err error) {
	chart, err := localChart(path)
	// Reading the file again keeps the folder's archives out of memory.
	chart.archive = func(context.Context) ([]byte, error) {
		archive, _, err := readChart(path)
		return archive, err
	}
	return chart.Name, chart.asCandidate(), err
}

func describeFolder(path string) (name string, found candidate, err error) {
	file := filepath.Join(path, "Chart.yaml")
	data, err := os.ReadFile(file)
	if err != nil {
		return "", candidate{}, err
	}
	var metadata struct{ Name, Version string }
	if err := yaml.Unmarshal(data, &metadata); err != nil {
		return "", candidate{}, fmt.Errorf("%s: %w", file, err)
	}
	return metadata.Name, candidate{
		version: metadata.Version,
		resolve: func(context.Context) (Listing, error) { return localChart(path) },
	}, nil
}
