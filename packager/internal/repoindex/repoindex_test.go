package repoindex_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v3/pkg/chart"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/packager/internal/repoindex"
)

const existing = `# Served by Pages.
apiVersion: v1
entries:
  app:
  - created: "2020-01-01T00:00:00Z"
    description: |2
        Indented.
      Not.
    digest: "0123"
    urls:
    - https://releases.example.com/app-1.0.0.tgz
    version: 1.0.0
    x-own: [1, 2]
  other:
  - {appVersion: "1.10", version: 0.1.0}
generated: "2020-01-01T00:00:00Z"
serverInfo: {contextPath: /charts}
`

var options = repoindex.Options{URL: "https://charts.example.com/", Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}

func addition(version string) repoindex.Addition {
	metadata := &chart.Metadata{Name: "app", Version: version, AppVersion: "on"}
	return repoindex.Addition{Metadata: metadata, File: "app-" + version + ".tgz", Archive: []byte(version)}
}

// index is an index with its entries as free-form values, which shows whatever is lost or changed.
type index struct {
	APIVersion string
	Entries    map[string][]map[string]any
	ServerInfo map[string]string
}

func parse(t *testing.T, text []byte) index {
	t.Helper()
	var parsed index
	check(t, yaml.Unmarshal(text, &parsed))
	return parsed
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAddKeepsWhatIsThere(t *testing.T) {
	asJSON, err := yaml.YAMLToJSON([]byte(existing))
	check(t, err)
	windows := "\ufeff" + strings.ReplaceAll(existing, "\n", "\r\n")
	for name, before := range map[string][]byte{"YAML": []byte(existing), "Windows": []byte(windows), "JSON": asJSON} {
		t.Run(name, func(t *testing.T) {
			after, err := repoindex.Add(before, options, addition("2.0.0+up1"))
			check(t, err)
			want := parse(t, before)
			want.Entries["app"] = slices.Insert(want.Entries["app"], 0, map[string]any{
				"name": "app", "version": "2.0.0+up1", "appVersion": "on", "created": "2030-01-01T00:00:00Z",
				"digest": "faa5419b3bf68ca4185143661b24a3ddf167274a55baa6011d89d9b4d1568e2b",
				"urls":   []any{"https://charts.example.com/app-2.0.0+up1.tgz"},
			})
			if diff := cmp.Diff(want, parse(t, after)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			isJSON := json.Valid(after)
			if isJSON != json.Valid(before) || !isJSON && !strings.Contains(string(after), "# Served") {
				t.Errorf("the format or the comment is lost:\n%s", after)
			}

			later := options
			later.Now = later.Now.Add(time.Hour)
			again, err := repoindex.Add(after, later, addition("2.0.0+up1"))
			if err != nil || !slices.Equal(again, after) {
				t.Errorf("a second run gave %v:\n%s", err, again)
			}
		})
	}
}

func TestAddRefuses(t *testing.T) {
	for text, reason := range map[string]error{
		existing:                                   repoindex.ErrConflict,
		"title: A site of another kind":            repoindex.ErrInvalid,
		"<html></html>":                            repoindex.ErrInvalid,
		"apiVersion: v1\nentries: [a]":             repoindex.ErrInvalid,
		"apiVersion: v1\nentries: {app: 1}":        repoindex.ErrInvalid,
		"apiVersion: v1\nentries: {}\nentries: {}": repoindex.ErrInvalid,
		"apiVersion: v1\n<<<<<<< HEAD\nentries:":   repoindex.ErrInvalid,
	} {
		if _, err := repoindex.Add([]byte(text), options, addition("1.0.0")); !errors.Is(err, reason) {
			t.Errorf("%q: error = %v, want %v", text, err, reason)
		}
	}
}

func TestFailedPublishLeavesTheIndex(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, repoindex.FileName)
	check(t, os.WriteFile(path, []byte(existing), 0o644))
	charts := []repoindex.Addition{addition("2.0.0")}
	_, err := repoindex.Update(dir, options, charts, func() error { return os.ErrClosed })
	if text, _ := os.ReadFile(path); !errors.Is(err, os.ErrClosed) || string(text) != existing {
		t.Errorf("after %v the index is:\n%s", err, text)
	}
}

func TestUpdatesAtOnceLoseNothing(t *testing.T) {
	const updates = 12
	dir := t.TempDir()
	var running sync.WaitGroup
	for _, minor := range rand.New(rand.NewPCG(1, 2)).Perm(updates) {
		running.Go(func() {
			charts := []repoindex.Addition{addition(fmt.Sprintf("1.%d.0", minor))}
			if _, err := repoindex.Update(dir, options, charts, func() error { return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()

	text, err := os.ReadFile(filepath.Join(dir, repoindex.FileName))
	check(t, err)
	var got, want []any
	for _, entry := range parse(t, text).Entries["app"] {
		got = append(got, entry["version"])
	}
	for minor := updates - 1; minor >= 0; minor-- {
		want = append(want, fmt.Sprintf("1.%d.0", minor))
	}
	if files, _ := os.ReadDir(dir); !slices.Equal(got, want) || len(files) != 1 {
		t.Errorf("the index lists %v, and the folder has %v", got, files)
	}
}
