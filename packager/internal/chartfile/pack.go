package chartfile

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"sync"
	"time"

	"github.com/klauspost/compress/flate"
)

// Epoch stands in for the clock wherever a chart must state a time.
var Epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// ownSegment is the size from which a file is compressed by itself, which lets
// a Packer reuse the result. Smaller files compress better together.
const ownSegment = 16 << 10

var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, 5) // fails only for an unknown level
	return w
}}

// Pack writes files, in order, as a chart archive with the top folder root.
// The result depends on its arguments alone.
func Pack(root string, files []File) ([]byte, error) {
	return new(Packer).Pack(root, files)
}

// A Packer is Pack for archives that share large files: it compresses each
// File.Data slice once. The zero value is ready; it is not safe for concurrent use.
type Packer struct {
	segments map[sliceID][]byte
}

type sliceID struct {
	start *byte
	size  int
}

// Pack is the function of the same name, and gives the same bytes.
func (p *Packer) Pack(root string, files []File) ([]byte, error) {
	if p.segments == nil {
		p.segments = map[sliceID][]byte{}
	}
	stream := &segmentWriter{segments: p.segments}
	entries := tar.NewWriter(stream)
	left := newBudget()
	for _, f := range files {
		if err := left.spend(f.Name, int64(len(f.Data))); err != nil {
			return nil, err
		}
		header := &tar.Header{Name: root + "/" + f.Name, Mode: 0o644, Size: int64(len(f.Data)), ModTime: Epoch}
		if err := entries.WriteHeader(header); err != nil {
			return nil, fmt.Errorf("%w: %q: %w", ErrInvalid, f.Name, err)
		}
		if _, err := entries.Write(f.Data); err != nil {
			return nil, err
		}
	}
	if err := entries.Close(); err != nil {
		return nil, err
	}
	return stream.finish(), nil
}

// segmentWriter builds one gzip member from independent runs of deflate
// blocks. Each run ends on a byte boundary and refers to nothing before it.
type segmentWriter struct {
	segments map[sliceID][]byte
	parts    [][]byte
	pending  []byte
	checksum uint32
	size     uint32
}

func (w *segmentWriter) Write(data []byte) (int, error) {
	w.checksum = crc32.Update(w.checksum, crc32.IEEETable, data)
	w.size += uint32(len(data)) //nolint:gosec // gzip records the size modulo 2^32
	if len(data) < ownSegment {
		w.pending = append(w.pending, data...)
		return len(data), nil
	}
	id := sliceID{&data[0], len(data)}
	if w.segments[id] == nil {
		w.segments[id] = deflate(data)
	}
	w.parts = append(w.parts, deflate(w.pending), w.segments[id])
	w.pending = w.pending[:0]
	return len(data), nil
}

func (w *segmentWriter) finish() []byte {
	header := []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff} // deflate, no time, unknown system
	trailer := []byte{1, 0, 0, 0xff, 0xff}                  // the final, empty block
	trailer = binary.LittleEndian.AppendUint32(trailer, w.checksum)
	trailer = binary.LittleEndian.AppendUint32(trailer, w.size)
	return bytes.Join(append(append([][]byte{header}, w.parts...), deflate(w.pending), trailer), nil)
}

func deflate(data []byte) []byte {
	out := bytes.NewBuffer(make([]byte, 0, len(data)/6+64))
	w := compressors.Get().(*flate.Writer)
	defer compressors.Put(w)
	w.Reset(out)
	_, _ = w.Write(data) // a bytes.Buffer takes every write
	_ = w.Flush()
	return out.Bytes()
}
