package chartfile

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
	"sync"
	"unsafe"

	"github.com/klauspost/compress/flate"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
)

// ownSegment is the size from which data is compressed by itself. Less compresses better together.
const ownSegment = 16 << 10

// gzipWriter builds a gzip stream from segments: runs of deflate blocks that end on a byte boundary
// and refer to nothing before them. A segment is compressed once, however many archives hold it.
//
// A parent holds all of its companion, and the versions of a chart share nearly every file.
// For the pair of kube-prometheus-stack, that takes half the time of plain gzip the first time and a
// seventh after that, for archives that are 2% larger.
type gzipWriter struct {
	segments [][]byte
	// pending is small data that waits for more.
	pending  []byte
	checksum uint32
	size     int
}

func (w *gzipWriter) Write(data []byte) (int, error) {
	w.checksum = crc32.Update(w.checksum, crc32.IEEETable, data)
	w.size += len(data)
	w.add(data)
	return len(data), nil
}

// add takes data that never changes.
func (w *gzipWriter) add(data []byte) {
	for _, p := range piecesOf(data) {
		if p.segment == nil {
			w.pending = append(w.pending, data[p.start:p.end]...)
			continue
		}
		w.flush()
		w.segments = append(w.segments, p.segment)
	}
}

// piece is a range of some data, with its segment if it is long enough for one.
type piece struct {
	start, end int
	segment    []byte
}

// knownPieces holds the pieces of long data, which are mostly the same as in the chart's last version.
var knownPieces = cache.New[cache.Key, []piece](6 << 20)

// piecesOf gives each long indented block a segment of its own. The spec of a CRD is such a block, and it
// is the same in the CRD's template, in its copy for crds/, and often in the chart's next version.
func piecesOf(data []byte) []piece {
	if len(data) < ownSegment {
		return []piece{{end: len(data)}}
	}
	key := cache.KeyOfString(Text(data))
	if known, ok := knownPieces.Get(key); ok {
		return known
	}
	var pieces []piece
	for offset := 0; offset < len(data); {
		start, end := longBlock(data[offset:])
		pieces = append(pieces, pieceOf(data, offset, offset+start), pieceOf(data, offset+start, offset+end))
		offset += end
	}
	size := 0
	for _, p := range pieces {
		size += cap(p.segment)
	}
	knownPieces.Put(key, pieces, size)
	return pieces
}

func pieceOf(data []byte, start, end int) piece {
	if end-start < ownSegment {
		return piece{start: start, end: end}
	}
	return piece{start, end, segmentOf(data[start:end])}
}

// longBlock finds the first run of indented or empty lines that is long enough for a segment,
// without the empty lines at its end. Where there is none, it returns the end of data twice.
func longBlock(data []byte) (start, end int) {
	offset := 0
	for line := range bytes.Lines(data) {
		offset += len(line)
		switch {
		case line[0] == ' ':
			end = offset
		case line[0] == '\n':
		case end-start >= ownSegment:
			return start, end - 1
		default:
			start, end = offset, offset
		}
	}
	if end-start >= ownSegment {
		return start, start + len(bytes.TrimSuffix(data[start:end], []byte("\n")))
	}
	return len(data), len(data)
}

// endFile now and then ends the segment of small files, at places that depend on their names. A file that
// changes from one version to the next then has only its neighbours compressed again.
func (w *gzipWriter) endFile(name string) {
	const leastBytes, oneIn = 48 << 10, 8
	if len(w.pending) >= leastBytes && crc32.ChecksumIEEE([]byte(name))%oneIn == 0 {
		w.flush()
	}
}

func (w *gzipWriter) flush() {
	if len(w.pending) > 0 {
		w.segments = append(w.segments, segmentOf(w.pending))
	}
	w.pending = w.pending[:0]
}

// finish returns the stream, as RFC 1952 lays it out.
func (w *gzipWriter) finish() []byte {
	w.flush()
	header := []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff} // It says deflate, no time, and an unknown system.
	trailer := []byte{1, 0, 0, 0xff, 0xff}                  // This is an empty block, marked as the last.
	trailer = binary.LittleEndian.AppendUint32(trailer, w.checksum)
	trailer = binary.LittleEndian.AppendUint32(trailer, uint32(w.size))
	return bytes.Join(slices.Concat([][]byte{header}, w.segments, [][]byte{trailer}), nil)
}

// CompressedSize returns the bytes that a text takes in an archive. A CRD that was just packed is not
// compressed again.
func CompressedSize(text string) int {
	var w gzipWriter
	w.add(unsafe.Slice(unsafe.StringData(text), len(text))) // It is only read.
	w.flush()
	size := 0
	for _, segment := range w.segments {
		size += len(segment)
	}
	return size
}

// knownSegments holds segments by the data in them.
var knownSegments = cache.New[cache.Key, []byte](6 << 20)

func segmentOf(data []byte) []byte {
	key := cache.KeyOfBytes(data)
	if known, ok := knownSegments.Get(key); ok {
		return known
	}
	var segment bytes.Buffer
	segment.Grow(len(data) / 8)
	_ = Deflate(&segment, nil, data) // A bytes.Buffer takes every write.
	knownSegments.Put(key, segment.Bytes(), segment.Cap())
	return segment.Bytes()
}

var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, 5) // It fails only for an unknown level.
	return w
}}

// Deflate writes data as it compresses in an archive, where it follows the text in context. It ends on a
// whole byte, so the results of several calls can be joined.
func Deflate(out io.Writer, context, data []byte) error {
	compressor := compressors.Get().(*flate.Writer)
	defer compressors.Put(compressor)
	compressor.ResetDict(out, context)
	if _, err := compressor.Write(data); err != nil {
		return err
	}
	return compressor.Flush()
}
