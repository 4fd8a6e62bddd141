// Package atomicfile writes files that are never seen half-written.
package atomicfile

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// Write replaces the file at path with data, making its folder if needed.
// Readers, and a run after a crash, see the old content or the new.
func Write(path string, data []byte) error {
	return Copy(path, bytes.NewReader(data), filepath.Dir(path))
}

// Copy is [Write] for a stream, which it gathers in tempDir. That folder must be
// the one that holds path, or lie above it.
func Copy(path string, content io.Reader, tempDir string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	temp := filepath.Join(tempDir, tempPrefix(path)+rand.Text())
	file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp) // The first error is the one to report.
	}
	return err
}

// RemoveLeftovers deletes what killed writers of path have left in tempDir.
// A writer of path that is still running then fails.
func RemoveLeftovers(path, tempDir string) {
	// A leftover that cannot be found or removed costs nothing but space.
	entries, _ := os.ReadDir(tempDir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tempPrefix(path)) {
			_ = os.Remove(filepath.Join(tempDir, entry.Name()))
		}
	}
}

// tempPrefix shortens the file's name, so that a long one leaves room for the rest.
func tempPrefix(path string) string { return fmt.Sprintf(".tmp-%.40s-", filepath.Base(path)) }
