package mirror

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/crane"
	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/sign"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v; want %v with %q", err, kind, text)
	}
}

func wantEqual[T any](t testing.TB, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// crd is a CRD with one version, whose spec has the given fields.
func crd(name string, fields ...string) string {
	plural, group, _ := strings.Cut(name, ".")
	text := fmt.Appendf(nil, `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %s
spec:
  group: %s
  names:
    kind: Thing
    plural: %s
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          always:
            type: string
`, name, group, plural)
	for _, field := range fields {
		text = fmt.Appendf(text, "          %s:\n            type: string\n", field)
	}
	return string(text)
}

// operator is a chart with a CRD of its own that has the given fields.
func operator(t testing.TB, name, version string, fields ...string) testserver.Chart {
	own := crd("things."+name+".example.com", fields...)
	return testserver.NewChart(t, name, version, map[string]string{"crds/own.yaml": own})
}

// fixture is a Helm repository, a registry, and a folder for the config and the lock.
type fixture struct {
	t                  testing.TB
	upstream, registry *testserver.Server
	site               atomic.Value
	dir                string
}

func newFixture(t testing.TB, charts ...testserver.Chart) *fixture {
	f := &fixture{t: t, registry: testserver.Registry(t), dir: t.TempDir()}
	f.serve(charts...)
	f.upstream = testserver.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.site.Load().(http.Handler).ServeHTTP(w, r)
	}))
	return f
}

// serve replaces what upstream has.
func (f *fixture) serve(charts ...testserver.Chart) {
	f.site.Store(http.FileServerFS(testserver.Site(charts...)))
}

// config has the given entries, in flow YAML and without their repo. An entry
// that starts with a new line is more of the file.
func (f *fixture) config(entries ...string) *Config {
	f.t.Helper()
	parts := []string{"destination: " + f.registry.OCI("m") + "\ncharts:"}
	for _, entry := range entries {
		if !strings.HasPrefix(entry, "\n") {
			entry = entryFrom(f.upstream.URL, entry)
		}
		parts = append(parts, entry)
	}
	config, err := ParseConfig(filepath.Join(f.dir, "crdsplit.yaml"), []byte(strings.Join(parts, "")))
	if err != nil {
		f.t.Fatal(err)
	}
	return config
}

// entryFrom is an entry for config that has a repo of its own.
func entryFrom(repo, entry string) string { return fmt.Sprintf("\n  - {repo: %q, %s}", repo, entry) }

func (f *fixture) options(opts Options) Options {
	opts.Sources.PlainHTTP = true
	opts.Sources.RegistryConfig = filepath.Join(f.dir, "no-logins.json")
	opts.Sources.Connection.Retry.Backoff = time.Microsecond
	opts.LockFile = filepath.Join(f.dir, "crdsplit.lock")
	return opts
}

// try syncs, with the servers' logs emptied first.
func (f *fixture) try(config *Config, opts Options) (*Report, error) {
	f.upstream.Forget()
	f.registry.Forget()
	return Sync(f.t.Context(), config, f.options(opts))
}

// sync checks each result, as in "a 1.0.0 published, b 2.0.0 held".
func (f *fixture) sync(config *Config, opts Options, want string) *Report {
	f.t.Helper()
	report, err := f.try(config, opts)
	if err != nil {
		f.t.Fatal(err)
	}
	var got []string
	for _, result := range report.Charts {
		got = append(got, result.Title()+" "+string(result.Status))
	}
	if strings.Join(got, ", ") != want {
		f.t.Fatalf("got:  %s\nwant: %s\n%v", strings.Join(got, ", "), want, report.Err())
	}
	return report
}

func (f *fixture) wantNoWrites() {
	f.t.Helper()
	if writes := f.registry.Writes(); len(writes) > 0 {
		f.t.Errorf("the registry was written to: %q", writes)
	}
}

func (f *fixture) wantNoDownloads() {
	f.t.Helper()
	downloads := append(f.upstream.Requests(".tgz"), f.registry.Requests("GET", "/blobs/")...)
	if len(downloads) > 0 {
		f.t.Errorf("charts were downloaded: %q", downloads)
	}
}

// lock returns the lock file's text, or "".
func (f *fixture) lock() string {
	text, _ := os.ReadFile(filepath.Join(f.dir, "crdsplit.lock"))
	return string(text)
}

func (f *fixture) setLock(text string) {
	f.t.Helper()
	path := filepath.Join(f.dir, "crdsplit.lock")
	err := os.RemoveAll(path)
	if text != "" {
		err = os.WriteFile(path, []byte(text), 0o600)
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

// emptyRegistry makes the registry lose everything, and keep its address.
func (f *fixture) emptyRegistry() {
	empty := testserver.RegistryHandler()
	f.registry.Inject(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { empty.ServeHTTP(w, r) })
}

// manifest returns what the mirror has under a tag.
func (f *fixture) manifest(name, tag string) *oci.Manifest {
	f.t.Helper()
	client, err := oci.NewClient(f.options(Options{}).Sources.Options)
	must(f.t, err)
	store, err := client.ReadOnly(f.registry.OCI("m"))
	must(f.t, err)
	manifest, err := store.Lookup(f.t.Context(), name, tag)
	must(f.t, err)
	return manifest
}

// lose deletes something from the registry, by its path below /v2/.
func (f *fixture) lose(path string) {
	f.t.Helper()
	request, err := http.NewRequestWithContext(f.t.Context(), http.MethodDelete, f.registry.URL+"/v2/"+path, nil)
	must(f.t, err)
	response, err := http.DefaultClient.Do(request)
	must(f.t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusAccepted {
		f.t.Fatalf("deleting %s: %s", path, response.Status)
	}
}

// copyTag copies within the registry, as somebody else with the right to push would.
func (f *fixture) copyTag(from, to string) {
	f.t.Helper()
	must(f.t, crane.Copy(f.registry.Host+"/"+from, f.registry.Host+"/"+to))
}

// newKey returns a signing key and its files.
func newKey(t *testing.T) (*sign.Key, testserver.Keyring) {
	t.Helper()
	keyring := testserver.NewKeyring(t, "Mirror", "")
	key, err := sign.LoadKey(keyring.Secret, "Mirror", nil)
	must(t, err)
	return key, keyring
}

// pushUpstream puts a chart in the registry under up/, as `helm push` would.
func (f *fixture) pushUpstream(upstream testserver.Chart) {
	f.t.Helper()
	f.pushChart("up", oci.ChartContent{
		Metadata: &chart.Metadata{Name: upstream.Name, Version: upstream.Version},
		Archive:  upstream.Data,
	})
}

func (f *fixture) pushChart(path string, content oci.ChartContent) {
	f.t.Helper()
	client, err := oci.NewClient(f.options(Options{}).Sources.Options)
	must(f.t, err)
	store, err := client.Destination(f.registry.OCI(path))
	must(f.t, err)
	artifact, err := oci.NewArtifact(content)
	must(f.t, err)
	_, err = store.Push(f.t.Context(), oci.PushOptions{Force: true}, artifact)
	must(f.t, err)
}

// loseManifest makes the mirror lose every trace of one chart's manifest.
func (f *fixture) loseManifest(name, tag string) {
	f.t.Helper()
	digest := f.manifest(name, tag).Digest
	f.lose("m/" + name + "/manifests/" + tag)
	f.lose("m/" + name + "/manifests/" + digest)
}
