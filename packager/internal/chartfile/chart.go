// Package chartfile reads and writes Helm charts as raw files, so that a file which nobody edits
// keeps its bytes, and the same files always give the same archive.
//
// What a chart holds is shared between charts and is never modified. An entry is the name of a
// subchart's folder or archive in its parent's charts/.
package chartfile

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"
	"unsafe"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
)

// File is one file of a chart.
type File struct {
	// Name is the slash-separated path below the chart's folder.
	Name string
	Data []byte
}

// Text returns a file's data as a string. It copies nothing, which is safe because a file never changes.
func Text(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// Find returns the data of the named file.
func Find(files []File, name string) ([]byte, bool) {
	for _, f := range files {
		if f.Name == name {
			return f.Data, true
		}
	}
	return nil, false
}

// Chart is a chart and its subcharts. An edited chart shares the subcharts that did not change.
type Chart struct {
	// Entry is empty for the top chart.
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

// New builds a chart from its own files and its subcharts.
func New(entry string, files []File, subcharts ...*Chart) (*Chart, error) {
	if _, ok := Find(files, "Chart.yaml"); !ok {
		return nil, fmt.Errorf("%w: it has no Chart.yaml; give a chart folder, or a .tgz from helm package", ErrInvalid)
	}
	loaded, err := loadWithHelm(files)
	if err != nil {
		reason := strings.Fields(plainerReason.Replace(err.Error()))
		return nil, fmt.Errorf("%w: %s; correct that file", ErrInvalid, strings.Join(reason, " "))
	}
	return &Chart{Entry: entry, Files: files, Subcharts: subcharts, Helm: loaded}, nil
}

// plainerReason makes the errors of Helm's loader start with the name of the file.
var plainerReason = strings.NewReplacer(
	"cannot load ", "",
	"error converting YAML to JSON: yaml: ", "",
	"validation: chart.metadata.", "Chart.yaml: ",
)

// loadWithHelm is Helm's loader, except that each distinct values.yaml is parsed once.
func loadWithHelm(files []File) (*chart.Chart, error) {
	var buffered []*loader.BufferedFile
	var values *chart.File
	for _, f := range files {
		data := bytes.TrimPrefix(f.Data, []byte("\ufeff"))
		switch {
		case f.Name == "values.yaml":
			values = &chart.File{Name: f.Name, Data: data}
		case !strings.HasPrefix(f.Name, "charts/") || path.Ext(f.Name) == ".prov":
			buffered = append(buffered, &loader.BufferedFile{Name: f.Name, Data: data})
		}
	}
	loaded, err := loader.LoadFiles(buffered)
	if err != nil || values == nil {
		return loaded, err
	}
	loaded.Raw = append(loaded.Raw, values)
	loaded.Values, err = parseValues(values.Data)
	return loaded, err
}

// parsedValues holds values files by digest.
var parsedValues = cache.New[[sha256.Size]byte, map[string]any](8 << 20)

func parseValues(data []byte) (map[string]any, error) {
	return parsedValues.Remember(sha256.Sum256(data), 3*len(data), func() (map[string]any, error) {
		values := map[string]any{}
		if err := yaml.Unmarshal(data, &values); err != nil {
			return nil, fmt.Errorf("values.yaml: %w", err)
		}
		return values, nil
	})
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
