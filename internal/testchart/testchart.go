// Package testchart makes charts for tests and benchmarks.
package testchart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// Files are a chart's files by path.
type Files map[string]string

// CRD returns a small CRD named PLURAL.GROUP. Each of metadata is one more line of its metadata.
func CRD(name string, metadata ...string) string {
	plural, group, _ := strings.Cut(name, ".")
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  %s
spec:
  group: %s
  names: {kind: Thing, plural: %s}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: A thing.
        type: object
`, strings.Join(append([]string{"name: " + name}, metadata...), "\n  "), group, plural)
}

// Metadata returns a Chart.yaml, followed by more lines.
func Metadata(name string, more ...string) string {
	return strings.Join(append([]string{"apiVersion: v2", "name: " + name, "version: 1.0.0"}, more...), "\n") + "\n"
}

var macro = regexp.MustCompile(`(?m)^@(crd|chart|object) (.*)\n`)

// FromTxtar returns the files of an archive, and adds the Chart.yaml of a chart
// named app if there is none. A line may be short for a document:
//
//	@crd NAME; METADATA LINE; ...
//	@chart NAME
//	@object KIND NAME
func FromTxtar(archive *txtar.Archive) Files {
	files := Files{"Chart.yaml": Metadata("app")}
	for _, f := range archive.Files {
		files[f.Name] = macro.ReplaceAllStringFunc(string(f.Data), func(line string) string {
			match := macro.FindStringSubmatch(line)
			switch parts := strings.Split(match[2], "; "); match[1] {
			case "crd":
				return CRD(parts[0], parts[1:]...)
			case "chart":
				return Metadata(parts[0])
			}
			kind, name, _ := strings.Cut(match[2], " ")
			return object(kind, name)
		})
	}
	return files
}

// Pack returns the chart's archive. The files below a path that ends in .tgz
// become a packed subchart.
func (f Files) Pack(tb testing.TB) []byte {
	tb.Helper()
	own, packed := maps.Clone(f), map[string]Files{}
	for name, text := range f {
		if entry, below, ok := strings.Cut(name, ".tgz/"); ok {
			delete(own, name)
			if packed[entry] == nil {
				packed[entry] = Files{}
			}
			packed[entry][below] = text
		}
	}
	for entry, files := range packed {
		own[entry+".tgz"] = string(files.Pack(tb))
	}
	var archive bytes.Buffer
	compressor, err := gzip.NewWriterLevel(&archive, gzip.BestSpeed)
	check(tb, err)
	writer := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(own)) {
		check(tb, writer.WriteHeader(&tar.Header{Name: "chart/" + name, Mode: 0o644, Size: int64(len(own[name]))}))
		_, err := io.WriteString(writer, own[name])
		check(tb, err)
	}
	check(tb, writer.Close())
	check(tb, compressor.Close())
	return archive.Bytes()
}

// Unpack returns the files of an archive.
func Unpack(tb testing.TB, archive []byte) Files {
	tb.Helper()
	decompressor, err := gzip.NewReader(bytes.NewReader(archive))
	check(tb, err)
	reader := tar.NewReader(decompressor)
	files := Files{}
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(tb, err)
		data, err := io.ReadAll(reader)
		check(tb, err)
		if header.Typeflag == tar.TypeReg {
			_, name, _ := strings.Cut(header.Name, "/")
			files[name] = string(data)
		}
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
