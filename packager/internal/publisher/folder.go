package publisher

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/internal/atomicfile"
	"github.com/crdsplit/crdsplit/oci"
)

// ErrFolder means that the folder for the archives cannot be made.
var ErrFolder = errors.New("the output folder cannot be used")

func fileName(metadata *chart.Metadata) string {
	return metadata.Name + "-" + metadata.Version + ".tgz"
}

// writeFolder puts a draft's archives and provenances in dir.
func writeFolder(dir string, draft *Draft) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("%w: %w", ErrFolder, err)
	}
	for _, chart := range draft.charts {
		name := fileName(chart.content.Metadata)
		if filepath.Base(name) != name {
			return fmt.Errorf("%q cannot name a file", name)
		}
		if err := writeChart(filepath.Join(dir, name), chart.content); err != nil {
			return fmt.Errorf("writing %s: %w", name, err)
		}
	}
	return nil
}

func writeChart(path string, chart oci.ChartContent) error {
	existing, err := os.ReadFile(path)
	if err != nil || !bytes.Equal(existing, chart.Archive) {
		// The provenance of the archive that is replaced says nothing of the new one.
		if err := os.Remove(path + ".prov"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := atomicfile.Write(path, chart.Archive); err != nil {
			return err
		}
	}
	if chart.Provenance == nil {
		return nil
	}
	return atomicfile.Write(path+".prov", chart.Provenance)
}
