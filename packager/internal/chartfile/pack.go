package chartfile

import (
	"archive/tar"
	"fmt"
	"time"
)

// Epoch stands in for the clock wherever a chart must state a time.
var Epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Pack writes files, in order, as a chart archive with the top folder root. The result depends on
// its arguments alone.
func Pack(root string, files []File) ([]byte, error) {
	var compressed gzipWriter
	entries := tar.NewWriter(&compressed)
	left := newBudget()
	for _, f := range files {
		size := int64(len(f.Data))
		if err := left.spend(f.Name, size); err != nil {
			return nil, err
		}
		header := &tar.Header{Name: root + "/" + f.Name, Mode: 0o644, Size: size, ModTime: Epoch}
		if err := entries.WriteHeader(header); err != nil {
			return nil, fmt.Errorf("%w: %q: %w", ErrInvalid, f.Name, err)
		}
		if _, err := entries.Write(f.Data); err != nil {
			return nil, err
		}
		compressed.endFile(f.Name)
	}
	if err := entries.Close(); err != nil {
		return nil, err
	}
	return compressed.finish(), nil
}
