package assemble_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/packager/internal/assemble"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/source"
)

// workspace holds chart folders, and a repository that needs the login which Helm has stored as "team".
type workspace struct {
	*testing.T
	dir, url string
	fetch    assemble.Fetch
}

// newWorkspace writes the files, with "URL" replaced by the repository's address.
func newWorkspace(t *testing.T, files map[string]string) workspace {
	var charts []testserver.Chart
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0"} {
		charts = append(charts, testserver.NewChart(t, "db", version, nil))
	}
	server := testserver.Repository(t, charts...)
	server.Inject(testserver.BasicAuth("me", "sesame"))
	w := workspace{T: t, dir: t.TempDir(), url: server.URL}
	w.write("repositories.yaml", "repositories: [{name: team, url: 'URL/', username: me, password: sesame}]")
	for name, text := range files {
		w.write(name, text)
	}
	client, err := source.NewClient(source.Options{RepositoryConfig: filepath.Join(w.dir, "repositories.yaml")})
	w.check(err)
	w.fetch = client.FetchDependency
	return w
}

func (w workspace) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w workspace) write(name, text string) {
	path := filepath.Join(w.dir, name)
	w.check(os.MkdirAll(filepath.Dir(path), 0o755))
	if filepath.Ext(name) != ".tgz" {
		text = strings.ReplaceAll(text, "URL", w.url)
	}
	w.check(os.WriteFile(path, []byte(text), 0o644))
}

func (w workspace) pack(opts assemble.Options) ([]byte, error) {
	return assemble.Pack(w.Context(), filepath.Join(w.dir, "app"), opts)
}

// load packs the chart in the folder "app", and has Helm read it.
func (w workspace) load(opts assemble.Options) *chart.Chart {
	w.Helper()
	archive, err := w.pack(opts)
	w.check(err)
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	w.check(err)
	return loaded
}

func depending(name string, dependencies ...string) string {
	return testchart.Metadata(name, "dependencies: [{"+strings.Join(dependencies, "}, {")+"}]")
}

// subcharts lists the subcharts at any depth, as NAME@VERSION.
func subcharts(c *chart.Chart) []string {
	var all []string
	for _, sub := range c.Dependencies() {
		all = append(all, sub.Name()+"@"+sub.Metadata.Version)
		all = append(all, subcharts(sub)...)
	}
	slices.Sort(all)
	return all
}

func TestDependencies(t *testing.T) {
	const (
		db     = "name: db, version: ^1, repository: 'URL'"
		locked = "dependencies: [{name: db, version: 1.0.0, repository: 'URL'}]"
	)
	archive := func(name, version string) string { return string(testserver.NewChart(t, name, version, nil).Data) }
	for name, test := range map[string]struct {
		files map[string]string
		want  []string
	}{
		"the newest in the range": {
			map[string]string{"app/Chart.yaml": depending("app", db)},
			[]string{"db@1.1.0"},
		},
		"the lock, even if it is not packed": {
			map[string]string{
				"app/Chart.yaml":  depending("app", db),
				"app/Chart.lock":  locked,
				"app/.helmignore": "*.lock",
			},
			[]string{"db@1.0.0"},
		},
		"the lock of an older chart": {
			map[string]string{
				"app/Chart.yaml":        "{apiVersion: v1, name: app, version: 1.0.0}",
				"app/requirements.yaml": "dependencies: [{" + db + "}]",
				"app/requirements.lock": locked,
			},
			[]string{"db@1.0.0"},
		},
		"a name that only the lock resolves": {
			map[string]string{
				"app/Chart.yaml": depending("app", "name: db, version: ^1, repository: '@gone'"),
				"app/Chart.lock": locked,
			},
			[]string{"db@1.0.0"},
		},
		"one chart under several aliases": {
			map[string]string{"app/Chart.yaml": depending("app", db,
				"name: db, alias: same, version: 1.1.0, repository: '@team'",
				"name: db, alias: next, version: ^2, repository: 'alias:team'")},
			[]string{"db@1.1.0", "db@2.0.0"},
		},
		"a folder, with its own dependencies": {
			map[string]string{
				"app/Chart.yaml":  depending("app", "name: part, version: '*', repository: 'file://../part'"),
				"app/Chart.lock":  "dependencies: [{name: part, version: 0.1.0, repository: 'file://../part'}]",
				"part/Chart.yaml": depending("part", db),
			},
			[]string{"db@1.1.0", "part@1.0.0"},
		},
		"a folder inside charts/": {
			map[string]string{
				"app/Chart.yaml":             depending("app", "name: part, repository: 'file://charts/part'"),
				"app/charts/part/Chart.yaml": testchart.Metadata("part"),
			},
			[]string{"part@1.0.0"},
		},
		"what is in charts/ already": {
			map[string]string{
				"app/Chart.yaml":                   depending("app", db, "name: local, version: 1.0.0"),
				"app/charts/db-1.0.0.tgz":          archive("db", "1.0.0"),
				"app/charts/removed-1.0.0.tgz":     archive("removed", "1.0.0"),
				"app/charts/local-1.0.0.tgz":       archive("local", "1.0.0"),
				"app/charts/undeclared/Chart.yaml": testchart.Metadata("undeclared"),
			},
			[]string{"db@1.1.0", "local@1.0.0", "undeclared@1.0.0"},
		},
		"an unpacked copy that fits": {
			map[string]string{
				"app/Chart.yaml":           depending("app", db),
				"app/charts/db/Chart.yaml": testchart.Metadata("db"),
			},
			[]string{"db@1.0.0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t, test.files)
			loaded := w.load(assemble.Options{Fetch: w.fetch})
			if diff := cmp.Diff(test.want, subcharts(loaded)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			for _, pin := range loaded.Lock.Dependencies {
				if !slices.Contains(test.want, pin.Name+"@"+pin.Version) || strings.ContainsAny(pin.Repository, "@") {
					t.Errorf("the lock pins %+v", pin)
				}
			}
		})
	}
}

func TestRefusedDependencies(t *testing.T) {
	for name, test := range map[string]struct {
		dependency, lock string
		reason           error
	}{
		"the lock has another range": {"name: db, version: ^2, repository: 'URL'", "URL", assemble.ErrStaleLock},
		"the lock has another URL":   {"name: db, version: ^1, repository: 'URL'", "URL/old", assemble.ErrStaleLock},
		"no such version":            {"name: db, version: ^3, repository: 'URL'", "", source.ErrNotFound},
		"no such repository":         {"name: db, version: ^1, repository: '../part'", "", source.ErrNotFound},
		"a cycle":                    {"name: app, version: ^1, repository: 'file://.'", "", chartfile.ErrLimit},
		"a folder outside the root":  {"name: part, repository: 'file://../part'", "", assemble.ErrOutsideRoot},
		"Git below a root":           {"name: part, repository: 'git+URL//part'", "", assemble.ErrOutsideRoot},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t, map[string]string{
				"app/Chart.yaml":  depending("app", test.dependency),
				"part/Chart.yaml": testchart.Metadata("part"),
			})
			if test.lock != "" {
				w.write("app/Chart.lock", "dependencies: [{name: db, version: 1.0.0, repository: '"+test.lock+"'}]")
			}
			_, err := w.pack(assemble.Options{Fetch: w.fetch, Root: filepath.Join(w.dir, "app")})
			if !errors.Is(err, test.reason) {
				t.Errorf("error = %v, want %v", err, test.reason)
			}
		})
	}
}

func TestVersions(t *testing.T) {
	for name, text := range map[string]string{
		"plain":    "# Kept.\napiVersion: v2\nname: app\nversion: 1.0.0\nappVersion: 1.0.0\nx-own: 1\n",
		"Windows":  "\ufeffversion: 1.0.0\r\n# Kept.\r\napiVersion: v2\r\nname: app\r\nappVersion: 1.0.0",
		"flow":     "# Kept.\n{apiVersion: v2, name: app, version: 1.0.0, appVersion: 1.0.0}",
		"an alias": "# Kept.\napiVersion: v2\nname: app\nversion: &v 1.0.0\nappVersion: *v\n",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t, map[string]string{"app/Chart.yaml": text})
			got := w.load(assemble.Options{Version: "2.10"}).Metadata
			if got.Version != "2.10" || got.AppVersion != "1.0.0" {
				t.Errorf("with a version: %+v", got)
			}
			for _, appVersion := range []string{"1.10", "on", "0123", "a: b\n#"} {
				loaded := w.load(assemble.Options{AppVersion: appVersion})
				want := strings.ReplaceAll(appVersion, "\n", " ") // Helm does this when it reads the file.
				if loaded.Metadata.Version != "1.0.0" || loaded.Metadata.AppVersion != want {
					t.Errorf("with appVersion %q: %+v", appVersion, loaded.Metadata)
				}
				if !bytes.Contains(loaded.Raw[0].Data, []byte("# Kept.")) {
					t.Errorf("the comment is gone:\n%s", loaded.Raw[0].Data)
				}
			}
		})
	}
}

func TestOnlyWhatIsAskedForChanges(t *testing.T) {
	files := map[string]string{"app/Chart.yaml": testchart.Metadata("app"), "app/index.yaml": "", "app/values.yaml": ""}
	w := newWorkspace(t, files)
	plain, err := w.pack(assemble.Options{})
	w.check(err)
	noFetch := func(context.Context, string, string, string) ([]byte, string, error) { return nil, "", os.ErrInvalid }
	same, err := w.pack(assemble.Options{Version: "1.0.0", Fetch: noFetch})
	w.check(err)
	if !bytes.Equal(plain, same) {
		t.Error("options that change nothing gave another archive")
	}

	without, err := w.pack(assemble.Options{Omit: []string{"index.yaml"}})
	w.check(err)
	names := slices.Sorted(maps.Keys(testchart.Unpack(t, without)))
	if !slices.Equal(names, []string{"Chart.yaml", "values.yaml"}) {
		t.Errorf("the archive has %v", names)
	}
}
