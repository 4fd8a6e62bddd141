package chartfile_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v3/pkg/chart/loader"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// rawArchive writes headers that Pack never would. Each file is zeros.
func rawArchive(t *testing.T, headers ...tar.Header) []byte {
	t.Helper()
	var out bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	entries := tar.NewWriter(zipper)
	for _, header := range headers {
		if err := entries.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
		_, _ = entries.Write(make([]byte, header.Size))
	}
	if err := errors.Join(entries.Close(), zipper.Close()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestLoadRefuses(t *testing.T) {
	many := func(n int, size int64) (headers []tar.Header) {
		for i := range n {
			headers = append(headers, tar.Header{Name: fmt.Sprint("c/", i), Size: size})
		}
		return headers
	}
	good := chartWith(t, "big", strings.Repeat("text ", 9999))
	deep := testchart.Files{}
	for depth := range chartfile.MaxDepth + 2 {
		deep[strings.Repeat("charts/a.tgz/", depth)+"Chart.yaml"] = testchart.Metadata("a")
	}
	half := string(rawArchive(t, append(many(11, chartfile.MaxFileSize), tar.Header{Name: "c/Chart.yaml"})...))
	bombs := testchart.Files{"Chart.yaml": testchart.Metadata("a"), "charts/x.tgz": half, "y": half}
	link := tar.Header{Name: "c/x", Typeflag: tar.TypeSymlink, Linkname: "y"}
	invalid, limit := chartfile.ErrInvalid, chartfile.ErrLimit
	for name, test := range map[string]struct {
		archive []byte
		is      error
		says    string
	}{
		"not gzip":     {[]byte("apiVersion: v2"), invalid, "not a gzip archive"},
		"cut off":      {good[:len(good)/2], invalid, "cut off"},
		"no checksum":  {good[:len(good)-4], invalid, "cut off"},
		"no Chart":     {rawArchive(t, many(1, 0)...), invalid, "no Chart.yaml"},
		"no name":      {testchart.Files{"Chart.yaml": "version: 1.0.0"}.Pack(t), invalid, "Chart.yaml: name is"},
		"bad values":   {chartWith(t, "values.yaml", "a: b\nc: ["), invalid, "values.yaml: line 2"},
		"dots":         {rawArchive(t, tar.Header{Name: "c/a/../../../x"}), invalid, "outside"},
		"backslashes":  {rawArchive(t, tar.Header{Name: `c\..\x`}), invalid, "outside"},
		"absolute":     {rawArchive(t, tar.Header{Name: "/etc/x"}), invalid, "outside"},
		"link":         {rawArchive(t, link), invalid, "link"},
		"large file":   {rawArchive(t, many(1, chartfile.MaxFileSize+1)...), limit, "5 MiB"},
		"many files":   {rawArchive(t, many(chartfile.MaxFiles+1, 0)...), limit, "files"},
		"deep":         {deep.Pack(t), limit, "nest"},
		"packed bombs": {bombs.Pack(t), invalid, "charts/x.tgz"},
		"large chart":  {rawArchive(t, many(21, chartfile.MaxFileSize)...), limit, "100 MiB"},
	} {
		_, err := chartfile.Load(test.archive)
		if !errors.Is(err, test.is) || !strings.Contains(err.Error(), test.says) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// chartWith returns the archive of a chart with one more file.
func chartWith(tb testing.TB, name, text string) []byte {
	tb.Helper()
	return testchart.Files{"Chart.yaml": testchart.Metadata("a"), name: text}.Pack(tb)
}

func TestAKnownSubchartStillCountsAgainstTheLimits(t *testing.T) {
	sub := string(chartWith(t, "large", strings.Repeat("x", chartfile.MaxFileSize)))
	files := testchart.Files{"Chart.yaml": testchart.Metadata("top")}
	for i := range chartfile.MaxArchiveSize / chartfile.MaxFileSize {
		files[fmt.Sprintf("charts/%d.tgz", i)] = sub
	}
	if _, err := chartfile.Load(files.Pack(t)); !errors.Is(err, chartfile.ErrLimit) {
		t.Errorf("got %v", err)
	}
}

func TestHelmReadsWhatPackWrites(t *testing.T) {
	large := []byte(strings.Repeat("a line of text\n", 9999))
	files := []chartfile.File{
		{Name: "Chart.yaml", Data: []byte("x")},
		{Name: "a", Data: large},
		{Name: strings.Repeat("long/", 50) + "é", Data: large},
		{Name: "empty", Data: []byte{}},
	}
	fresh, _ := chartfile.Pack("c", files)
	reused, err := chartfile.Pack("c", files)
	if err != nil || !bytes.Equal(reused, fresh) {
		t.Fatalf("packing again gives other bytes: %v", err)
	}
	read, err := loader.LoadArchiveFiles(bytes.NewReader(reused))
	if err != nil || len(read) != len(files) {
		t.Fatal(len(read), err)
	}
	for i, f := range read {
		if f.Name != files[i].Name || !bytes.Equal(f.Data, files[i].Data) {
			t.Errorf("%s differs", files[i].Name)
		}
	}
}

func writeFiles(t *testing.T, dir string, files testchart.Files) {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestPackFolderNamesTheLinksThatLeaveIt(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, testchart.Files{
		"app/Chart.yaml": testchart.Metadata("app"), "app/.helmignore": "ignored\n", "app-private/key": "k",
	})
	for link, target := range map[string]string{
		"app/inside":  "../app/Chart.yaml",
		"app/file":    "../app-private/key",
		"app/folder":  "../app-private",
		"app/chain":   "file",
		"app/ignored": "../app-private/key",
		"alias":       "app",
	} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Skip(err)
		}
	}
	_, links, err := chartfile.PackFolder(filepath.Join(dir, "alias"))
	if diff := cmp.Diff([]string{"chain", "file", "folder"}, links); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestPackDir(t *testing.T) {
	dir := t.TempDir()
	want := testchart.Files{
		"Chart.yaml": "\ufeff" + testchart.Metadata("a"), ".helmignore": "secret/\n*.bak\n", "templates/a.yaml": "a",
	}
	writeFiles(t, dir, want)
	writeFiles(t, dir, testchart.Files{"secret/key": "k", "templates/a.bak": "b"})
	first, err := chartfile.PackDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, testchart.Unpack(t, first)); diff != "" {
		t.Error(diff)
	}
	_ = os.Chtimes(filepath.Join(dir, "Chart.yaml"), time.Time{}, time.Now().Add(-time.Hour))
	if second, _ := chartfile.PackDir(dir); !bytes.Equal(first, second) {
		t.Error("the archive depends on a file's time")
	}
	if os.Symlink(".", filepath.Join(dir, "loop")) == nil {
		if _, err := chartfile.PackDir(dir); err == nil {
			t.Error("a cycle of links was packed")
		}
	}
}

// FuzzLoad holds whatever loads to stay inside its folder, and to pack and load again.
func FuzzLoad(f *testing.F) {
	f.Add(chartWith(f, "charts/b.tgz/Chart.yaml", testchart.Metadata("b")))
	f.Fuzz(func(t *testing.T, archive []byte) {
		chart, err := chartfile.Load(archive)
		if err != nil {
			return
		}
		for _, file := range chart.Flatten() {
			if !filepath.IsLocal(file.Name) {
				t.Errorf("%q leaves the chart", file.Name)
			}
		}
		packed, err := chartfile.Pack("c", chart.Flatten())
		if err == nil {
			_, err = chartfile.Load(packed)
		}
		if err != nil {
			t.Error(err)
		}
	})
}
