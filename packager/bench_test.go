package packager_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager"
)

// The library remembers files by their content, so every turn of a benchmark after the first is like
// the next version of a chart. Run with -benchtime=1x to time a chart that it has not seen.

// eachSize runs a benchmark on charts of 2, 50 and 500 CRDs. The last two
// differ tenfold, so equal MB/s means that time grows linearly.
func eachSize(b *testing.B, run func(b *testing.B, upstream []byte)) {
	b.Helper()
	for _, size := range []struct{ crds, each int }{{2, 4 << 10}, {50, 80 << 10}, {500, 80 << 10}} {
		b.Run(fmt.Sprint(size.crds, "crds"), func(b *testing.B) {
			b.SetBytes(int64(size.crds * size.each))
			run(b, testchart.Large(size.crds, size.each).Pack(b))
		})
	}
}

// BenchmarkHelm is the yardstick: Helm's own library loads, renders and parses the chart once.
func BenchmarkHelm(b *testing.B) {
	eachSize(b, func(b *testing.B, upstream []byte) {
		for b.Loop() {
			rendered, err := testchart.Helm(upstream, "rel", nil)
			if err == nil {
				_, err = rendered.Objects()
			}
			if err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkSplit(b *testing.B) {
	eachSize(b, func(b *testing.B, upstream []byte) {
		for b.Loop() {
			mustSplit(b, upstream, packager.SplitOptions{})
		}
	})
}

func BenchmarkInspect(b *testing.B) {
	eachSize(b, func(b *testing.B, upstream []byte) {
		for b.Loop() {
			if _, err := packager.Inspect(b.Context(), upstream, packager.SplitOptions{}); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkVerify(b *testing.B) {
	eachSize(b, func(b *testing.B, upstream []byte) {
		parent := mustSplit(b, upstream, packager.SplitOptions{}).Parent.Data
		for b.Loop() {
			if _, err := packager.Verify(b.Context(), upstream, parent, packager.VerifyOptions{}); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// BenchmarkCorpus splits every chart in the folder named by CORPUS, one after another.
func BenchmarkCorpus(b *testing.B) {
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("CORPUS"), "*.tgz"))
	if len(paths) == 0 {
		b.Skip("set CORPUS to a folder of charts")
	}
	for b.Loop() {
		for _, path := range paths {
			archive, err := os.ReadFile(path)
			if err != nil {
				b.Fatal(err)
			}
			// Few charts have a values file beside them.
			values, _ := packager.ReadValues([]string{strings.TrimSuffix(path, ".tgz") + ".values.yaml"}, nil)
			mustSplit(b, archive, packager.SplitOptions{Values: values})
		}
	}
}
