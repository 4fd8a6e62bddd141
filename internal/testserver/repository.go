package testserver

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// Chart is an archive with its name and version.
type Chart struct {
	Name, Version string
	Data          []byte
}

// NewChart packs files, by their paths in the chart, with a Chart.yaml.
func NewChart(t testing.TB, name, version string, files map[string]string) Chart {
	t.Helper()
	all := map[string]string{"Chart.yaml": fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %q\n", name, version)}
	maps.Copy(all, files)
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	archive := tar.NewWriter(zipped)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		header := &tar.Header{Name: name + "/" + path, Mode: 0o644, Size: int64(len(all[path]))}
		if err := archive.WriteHeader(header); err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(archive, all[path])
	}
	if err := errors.Join(archive.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	return Chart{name, version, data.Bytes()}
}

// File is the archive's file name.
func (c Chart) File() string { return c.Name + "-" + c.Version + ".tgz" }

// Digest is the archive's digest, as "sha256:HEX".
func (c Chart) Digest() string { return fmt.Sprintf("sha256:%x", sha256.Sum256(c.Data)) }

// Site returns the files of a Helm repository: the archives and their index.yaml.
func Site(charts ...Chart) fstest.MapFS {
	site := fstest.MapFS{}
	entries := map[string]string{}
	for _, chart := range charts {
		site[chart.File()] = &fstest.MapFile{Data: chart.Data}
		entries[chart.Name] += fmt.Sprintf("  - digest: %s\n    name: %s\n    urls:\n    - %s\n    version: %q\n",
			strings.TrimPrefix(chart.Digest(), "sha256:"), chart.Name, chart.File(), chart.Version)
	}
	index := []byte("apiVersion: v1\nentries:\n")
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		index = fmt.Appendf(index, "  %s:\n%s", name, entries[name])
	}
	site["index.yaml"] = &fstest.MapFile{Data: index}
	return site
}

// Repository starts a Helm repository of charts, without TLS.
func Repository(t testing.TB, charts ...Chart) *Server {
	return New(t, http.FileServerFS(Site(charts...)))
}
