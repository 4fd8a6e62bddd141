// Package chartfile reads and writes Helm charts as raw files, so that a file
// nobody edits keeps its bytes and the same files always give the same archive.
package chartfile

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unsafe"

	"github.com/klauspost/compress/gzip"
)

// Limits on a chart. The sizes are Helm's own.
const (
	// MaxArchiveSize is the most that a chart may hold, packed or unpacked,
	// its packed subcharts included.
	MaxArchiveSize = 100 << 20
	// MaxFileSize is the largest file in a chart.
	MaxFileSize = 5 << 20
	// MaxFiles is the most files in a chart, those of its subcharts included.
	MaxFiles = 20000
	// MaxDepth is how deep subcharts may nest.
	MaxDepth = 10
)

var (
	// ErrInvalid marks input that is not a well-formed chart.
	ErrInvalid = errors.New("not a valid chart")
	// ErrLimit marks a chart that is past one of the limits.
	ErrLimit = errors.New("chart is too large")
)

// File is one file of a chart.
type File struct {
	// Name is the slash-separated path below the chart's folder.
	Name string
	// Data is shared, never modified.
	Data []byte
}

// Text returns the data of a chart's file as a string, without a copy. That is
// sound because such data is never modified, and a CRD can be megabytes long.
func Text(data []byte) string {
	return unsafe.String(unsafe.SliceData(data), len(data)) //nolint:gosec // see above
}

// budget is what remains of the limits while a chart is read or written.
type budget struct{ bytes, files int64 }

func newBudget() *budget { return &budget{bytes: MaxArchiveSize, files: MaxFiles} }

func (b *budget) spend(name string, size int64) error {
	b.bytes -= size
	b.files--
	switch {
	case size > MaxFileSize:
		return fmt.Errorf("%w: %q is over Helm's limit of %d MiB a file; divide it or leave it out", ErrLimit, name, MaxFileSize>>20)
	case b.bytes <= 0:
		return fmt.Errorf("%w: it unpacks to more than Helm's limit of %d MiB; divide it into several charts", ErrLimit, MaxArchiveSize>>20)
	case b.files < 0:
		return fmt.Errorf("%w: it has more than %d files; divide it into several charts", ErrLimit, MaxFiles)
	}
	return nil
}

// Unpack returns the files of a chart archive, in the archive's order. It
// refuses links, paths that leave the chart, and input past the limits.
func Unpack(archive []byte) ([]File, error) {
	return unpack(archive, newBudget())
}

func unpack(archive []byte, left *budget) ([]File, error) {
	var files []File
	index := map[string]int{}
	err := walkArchive(archive, left, func(f File) bool {
		if i, seen := index[f.Name]; seen {
			files[i] = f // as tar does, the last copy wins
		} else {
			index[f.Name] = len(files)
			files = append(files, f)
		}
		return true
	})
	return files, err
}

// walkArchive calls visit with each file until it returns false.
func walkArchive(archive []byte, left *budget, visit func(File) bool) error {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return fmt.Errorf("%w: it is not a gzip archive; give a chart folder, or a .tgz from helm package", ErrInvalid)
	}
	// Headers and padding count too, so that they cannot be used as a bomb.
	stream := io.LimitReader(unzipped, MaxArchiveSize+MaxFiles*4096)
	entries := tar.NewReader(stream)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			// The gzip checksum is only verified at the end of the stream.
			_, err = io.Copy(io.Discard, stream)
			return damaged(err)
		}
		if err != nil {
			return damaged(err)
		}
		if header.FileInfo().IsDir() || header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		name, err := entryName(header)
		if err != nil {
			return err
		}
		if err := left.spend(name, header.Size); err != nil {
			return err
		}
		data := make([]byte, header.Size)
		if _, err := io.ReadFull(entries, data); err != nil {
			return damaged(fmt.Errorf("in %q: %w", name, err))
		}
		if !visit(File{Name: name, Data: data}) {
			return nil
		}
	}
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: the archive is cut off or damaged (%w); fetch or package it again", ErrInvalid, err)
}

// entryName returns an entry's path below the archive's top folder.
func entryName(header *tar.Header) (string, error) {
	if header.Typeflag != tar.TypeReg {
		return "", fmt.Errorf("%w: %q is a link or a device; package the chart with helm package", ErrInvalid, header.Name)
	}
	full := strings.ReplaceAll(header.Name, `\`, "/")
	_, name, _ := strings.Cut(full, "/")
	name = path.Clean(name)
	if path.IsAbs(full) || slices.Contains(strings.Split(full, "/"), "..") || name == "." || !fs.ValidPath(name) {
		return "", fmt.Errorf("%w: %q lies outside the chart's folder; package the chart with helm package", ErrInvalid, header.Name)
	}
	return name, nil
}
