package chartfile

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
)

// FuzzGzipWriter holds what is spliced from segments to be a gzip stream of what was written.
func FuzzGzipWriter(f *testing.F) {
	f.Add("spec:\n", "  a: b\n", "status: {}\n", uint16(4000))
	f.Add("", "\n", " ", uint16(20000))
	f.Add("x", "y", "", uint16(0))
	f.Fuzz(func(t *testing.T, before, repeated, after string, count uint16) {
		data := []byte(before + strings.Repeat(repeated[:min(len(repeated), 20)], int(count)) + after)
		var w gzipWriter
		for range 2 {
			_, _ = w.Write(data)
		}
		reader, err := gzip.NewReader(bytes.NewReader(w.finish()))
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(reader)
		if err != nil || !bytes.Equal(got, bytes.Repeat(data, 2)) {
			t.Errorf("read %d bytes of %d back, error %v", len(got), 2*len(data), err)
		}
	})
}

func TestTheCacheOfPiecesCountsDataThatDoesNotShrink(t *testing.T) {
	data := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	piecesOf(data)
	if _, kept := knownPieces.Get(cache.KeyOfBytes(data)); kept {
		t.Error("it keeps an entry of more than half its size")
	}
}

func TestCopiesOfACRDShareTheSegmentOfItsSpec(t *testing.T) {
	spec := strings.Repeat("  a: b\n\n", ownSegment) + "  z: z"
	for _, file := range []string{
		"metadata:\n  name: a\nspec:\n" + spec,
		"metadata:\n  name: b\nspec:\n" + spec + "\n\n",
		"{{- if . }}\nspec:\n" + spec + "\n{{- end }}\n",
	} {
		start, end := longBlock([]byte(file))
		if file[start:end] != spec {
			t.Errorf("the block of %.30q is at %d to %d", file, start, end)
		}
	}
}

// The forecast of sizes shares its compressors with the archives, whose bytes must not depend on it.
func TestDeflateKeepsNothingOfAnEarlierCall(t *testing.T) {
	data := []byte(strings.Repeat("description: The name of the thing.\n", 100))
	var before, withContext, after bytes.Buffer
	err := errors.Join(Deflate(&before, nil, data), Deflate(&withContext, data, data), Deflate(&after, nil, data))
	if err != nil {
		t.Fatal(err)
	}
	if withContext.Len() >= before.Len() {
		t.Errorf("it takes %d bytes after a copy of itself, and %d alone", withContext.Len(), before.Len())
	}
	if !bytes.Equal(before.Bytes(), after.Bytes()) {
		t.Error("the same data gave other bytes the second time")
	}
}
