package chartfile

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
)

// Load reads a chart archive, with its folder and packed subcharts.
func Load(archive []byte) (*Chart, error) {
	left := newBudget()
	files, err := unpack(archive, left)
	if err != nil {
		return nil, err
	}
	c, err := loadFiles("", files, left, 0)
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
	byEntry := map[string][]File{}
	for _, f := range files {
		rest, inCharts := strings.CutPrefix(f.Name, "charts/")
		subEntry, name, _ := strings.Cut(rest, "/")
		// Helm ignores the entries of charts/ that start with an underscore or a dot.
		if !inCharts || path.Ext(f.Name) == ".prov" || strings.IndexAny(subEntry, "_.") == 0 {
			own = append(own, f)
		} else {
			byEntry[subEntry] = append(byEntry[subEntry], File{Name: name, Data: f.Data})
		}
	}
	var subcharts []*Chart
	for _, subEntry := range slices.Sorted(maps.Keys(byEntry)) {
		sub, err := loadSubchart(subEntry, byEntry[subEntry], left, depth+1)
		if err != nil {
			return nil, fmt.Errorf("charts/%s: %w", subEntry, err)
		}
		subcharts = append(subcharts, sub)
	}
	return New(entry, own, subcharts...)
}

// loadSubchart loads an entry of charts/. The one file of a packed subchart is its archive.
func loadSubchart(entry string, files []File, left *budget, depth int) (*Chart, error) {
	if path.Ext(entry) != ".tgz" {
		return loadFiles(entry, files, left, depth)
	}
	archive := files[0].Data
	files, err := unpackSubchart(archive, left)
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

// ReadMetadata returns the Chart.yaml of an archive, and reads no further.
func ReadMetadata(archive []byte) (*chart.Metadata, error) {
	var last File
	err := walkArchive(archive, newBudget(), func(f File) bool {
		last = f
		return f.Name != "Chart.yaml"
	})
	if err != nil {
		return nil, err
	}
	return metadataOf([]File{last})
}

func metadataOf(files []File) (*chart.Metadata, error) {
	isOther := func(f File) bool { return f.Name != "Chart.yaml" }
	c, err := New("", slices.DeleteFunc(slices.Clone(files), isOther))
	if err != nil {
		return nil, err
	}
	return c.Helm.Metadata, nil
}
