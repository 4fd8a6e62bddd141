package chartfile

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
)

// Chart is a chart and its subcharts. It is never modified once built, so an
// edited chart can share the subcharts that did not change.
type Chart struct {
	// Entry is the chart's folder or archive name in its parent's charts/.
	Entry string
	// Files are the chart's own files, without those of its subcharts.
	Files []File
	// Subcharts are sorted by Entry when read from an archive.
	Subcharts []*Chart
	// Packed is the archive that the chart was read from, if any.
	Packed []byte
	// Helm is Helm's reading of Files. It has no dependencies attached.
	Helm *chart.Chart
}

// Load reads a chart archive, with its folder and packed subcharts.
func Load(archive []byte) (*Chart, error) {
	return loadPacked("", archive, newBudget(), 0)
}

// New builds a chart from its own files and its subcharts.
func New(entry string, files []File, subcharts ...*Chart) (*Chart, error) {
	if _, ok := Find(files, "Chart.yaml"); !ok {
		return nil, fmt.Errorf("%w: it has no Chart.yaml; give a chart folder, or a .tgz from helm package", ErrInvalid)
	}
	buffered := make([]*loader.BufferedFile, 0, len(files))
	for _, f := range files {
		if !strings.HasPrefix(f.Name, "charts/") || path.Ext(f.Name) == ".prov" {
			buffered = append(buffered, &loader.BufferedFile{Name: f.Name, Data: bytes.TrimPrefix(f.Data, []byte("\ufeff"))})
		}
	}
	loaded, err := loader.LoadFiles(buffered)
	if err != nil {
		reason := strings.NewReplacer("cannot load ", "", "error converting YAML to JSON: yaml: ", "", "validation: chart.metadata.", "Chart.yaml: ").Replace(err.Error())
		return nil, fmt.Errorf("%w: %s; correct that file", ErrInvalid, strings.Join(strings.Fields(reason), " "))
	}
	return &Chart{Entry: entry, Files: files, Subcharts: subcharts, Helm: loaded}, nil
}

// Name returns the name in Chart.yaml.
func (c *Chart) Name() string { return c.Helm.Name() }

// Flatten returns the files of the chart and of its subcharts, ready to pack.
func (c *Chart) Flatten() []File {
	files := slices.Clone(c.Files)
	for _, sub := range c.Subcharts {
		if sub.Packed != nil {
			files = append(files, File{Name: "charts/" + sub.Entry, Data: sub.Packed})
			continue
		}
		for _, f := range sub.Flatten() {
			files = append(files, File{Name: "charts/" + sub.Entry + "/" + f.Name, Data: f.Data})
		}
	}
	return files
}

// Find returns the data of the named file.
func Find(files []File, name string) ([]byte, bool) {
	for _, f := range files {
		if f.Name == name {
			return f.Data, true
		}
	}
	return nil, false
}

// ReadMetadata returns the Chart.yaml of an archive, and reads no further.
func ReadMetadata(archive []byte) (*chart.Metadata, error) {
	var files []File
	err := walkArchive(archive, newBudget(), func(f File) bool {
		files = []File{f}
		return f.Name != "Chart.yaml"
	})
	if err != nil {
		return nil, err
	}
	return metadataOf(files)
}

func metadataOf(files []File) (*chart.Metadata, error) {
	c, err := New("", slices.DeleteFunc(slices.Clone(files), func(f File) bool { return f.Name != "Chart.yaml" }))
	if err != nil {
		return nil, err
	}
	return c.Helm.Metadata, nil
}

func loadPacked(entry string, archive []byte, left *budget, depth int) (*Chart, error) {
	files, err := unpack(archive, left)
	if err != nil {
		return nil, err
	}
	c, err := loadFiles(entry, files, left, depth)
	if err != nil {
		return nil, err
	}
	c.Packed = archive
	return c, nil
}

func loadFiles(entry string, files []File, left *budget, depth int) (*Chart, error) {
	if depth > MaxDepth {
		return nil, fmt.Errorf("%w: subcharts nest more than %d deep; flatten them", ErrLimit, MaxDepth)
	}
	var own []File
	below := map[string][]File{}
	for _, f := range files {
		rest, inCharts := strings.CutPrefix(f.Name, "charts/")
		sub, name, _ := strings.Cut(rest, "/")
		// Helm ignores entries of charts/ that start with _ or a dot.
		if !inCharts || path.Ext(f.Name) == ".prov" || strings.IndexAny(sub, "_.") == 0 {
			own = append(own, f)
		} else {
			below[sub] = append(below[sub], File{Name: name, Data: f.Data})
		}
	}
	var subcharts []*Chart
	for _, name := range slices.Sorted(maps.Keys(below)) {
		var sub *Chart
		var err error
		if path.Ext(name) == ".tgz" {
			sub, err = loadPacked(name, below[name][0].Data, left, depth+1)
		} else {
			sub, err = loadFiles(name, below[name], left, depth+1)
		}
		if err != nil {
			return nil, fmt.Errorf("charts/%s: %w", name, err)
		}
		subcharts = append(subcharts, sub)
	}
	return New(entry, own, subcharts...)
}
