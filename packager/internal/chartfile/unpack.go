package chartfile

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
)

// Unpack returns the files of a chart archive, in the archive's order. It refuses links, paths
// that leave the chart, and input past the limits.
func Unpack(archive []byte) ([]File, error) {
	return unpack(archive, newBudget())
}

func unpack(archive []byte, left *budget) ([]File, error) {
	var files []File
	positions := map[string]int{}
	err := walkArchive(archive, left, func(f File) bool {
		if i, seen := positions[f.Name]; seen {
			files[i] = f // As with tar, the last copy wins.
		} else {
			positions[f.Name] = len(files)
			files = append(files, f)
		}
		return true
	})
	return files, err
}

// unpacked is the files of an archive, and what reading them took from the budget.
type unpacked struct {
	files []File
	cost  budget
}

// subchartFiles holds packed subcharts by digest. The versions of a chart share most of theirs, and
// the subcharts of an umbrella often hold the same library chart.
var subchartFiles = cache.New[[sha256.Size]byte, unpacked](12 << 20)

// unpackSubchart is unpack for an archive that is likely to come again.
func unpackSubchart(archive []byte, left *budget) ([]File, error) {
	digest := sha256.Sum256(archive)
	// Where the budget would run out, reading the archive again finds the same error as ever.
	known, ok := subchartFiles.Get(digest)
	if ok && known.cost.bytes < left.bytes && known.cost.files <= left.files {
		left.bytes -= known.cost.bytes
		left.files -= known.cost.files
		return known.files, nil
	}
	before := *left
	files, err := unpack(archive, left)
	if err != nil {
		return nil, err
	}
	cost := budget{bytes: before.bytes - left.bytes, files: before.files - left.files}
	const bytesPerName = 200
	subchartFiles.Put(digest, unpacked{files, cost}, int(cost.bytes+cost.files*bytesPerName))
	return files, nil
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
		data, err := readFile(entries, header.Size)
		if err != nil {
			return damaged(fmt.Errorf("in %q: %w", name, err))
		}
		if !visit(File{Name: name, Data: data}) {
			return nil
		}
	}
}

// knownFiles holds long files by their content. The versions of a chart then share those in memory too,
// and the other caches know them by their place.
var knownFiles = cache.New[cache.Key, []byte](24 << 20)

var readBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func readFile(entry io.Reader, size int64) ([]byte, error) {
	if size < cache.LongText {
		data := make([]byte, size)
		_, err := io.ReadFull(entry, data)
		return data, err
	}
	buffer := readBuffers.Get().(*bytes.Buffer)
	defer readBuffers.Put(buffer)
	buffer.Reset()
	buffer.Grow(int(size) + bytes.MinRead)
	if _, err := buffer.ReadFrom(entry); err != nil {
		return nil, err
	}
	data := buffer.Bytes()
	return knownFiles.Remember(cache.KeyOfBytes(data), len(data), func() ([]byte, error) {
		return slices.Clip(bytes.Clone(data)), nil
	})
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: the archive is cut off or damaged (%w); fetch or package it again", ErrInvalid, err)
}

// entryName returns an entry's path below the archive's top folder.
func entryName(header *tar.Header) (string, error) {
	const advice = "package the chart with helm package"
	if header.Typeflag != tar.TypeReg {
		return "", fmt.Errorf("%w: %q is a link or a device; %s", ErrInvalid, header.Name, advice)
	}
	full := strings.ReplaceAll(header.Name, `\`, "/")
	_, name, _ := strings.Cut(full, "/")
	name = path.Clean(name)
	climbs := slices.Contains(strings.Split(full, "/"), "..")
	if path.IsAbs(full) || climbs || name == "." || !fs.ValidPath(name) {
		return "", fmt.Errorf("%w: %q lies outside the chart's folder; %s", ErrInvalid, header.Name, advice)
	}
	return name, nil
}
