package packager_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"
	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/sign"
	"github.com/crdsplit/crdsplit/packager/source"
)

// publishing is an upstream repository, an empty registry, and options that join them.
type publishing struct {
	*testing.T
	registry *testserver.Server
	opts     packager.Options
}

func newPublishing(t *testing.T, charts ...testserver.Chart) *publishing {
	p := &publishing{T: t, registry: testserver.Registry(t)}
	p.opts = packager.Options{Chart: source.Ref{Chart: "app", Repo: testserver.Repository(t, charts...).URL}, Push: p.registry.OCI("m")}
	p.opts.Sources.PlainHTTP, p.opts.Sources.Connection.Retry.Backoff = true, time.Microsecond
	return p
}

func upstreamApp(t *testing.T, readme string) testserver.Chart {
	crd, err := os.ReadFile("../charts/dns-operator/crds/zones.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return testserver.NewChart(t, "app", "1.0.0", map[string]string{
		"crds/zones.yaml":       string(crd),
		"templates/config.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: app\n",
		"README.md":             readme,
	})
}

func (p *publishing) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *publishing) publish() *packager.Publication {
	p.Helper()
	result, err := packager.Package(p.Context(), p.opts)
	p.check(err)
	return result.Publication
}

// refused checks that a run fails with nothing written or pushed.
func (p *publishing) refused(kind error, want string) {
	p.Helper()
	opts := p.opts
	opts.Dir = filepath.Join(p.TempDir(), "out")
	p.registry.Forget()
	if _, err := packager.Package(p.Context(), opts); !errors.Is(err, kind) || !strings.Contains(err.Error(), want) {
		p.Errorf("error = %v, want %v with %q", err, kind, want)
	}
	if _, err := os.Stat(opts.Dir); err == nil || len(p.registry.Writes()) > 0 {
		p.Errorf("the folder exists (%v), or the registry got %v", err, p.registry.Writes())
	}
}

func (p *publishing) pipeline() *packager.Pipeline {
	sources, err := source.NewClient(p.opts.Sources)
	p.check(err)
	destination, err := sources.Registries().Destination(p.opts.Push)
	p.check(err)
	return &packager.Pipeline{Sources: sources, Destination: destination}
}

func TestDigestsDoNotDependOnTheSource(t *testing.T) {
	app := upstreamApp(t, "")
	p := newPublishing(t, app)
	first := p.publish()

	file := filepath.Join(t.TempDir(), "renamed.tgz")
	p.check(os.WriteFile(file, app.Data, 0o600))
	p.opts.Chart = source.Ref{Chart: file}
	p.opts.Split = packager.SplitOptions{Repository: p.opts.Push, CRDsName: "app-crds", Values: packager.Values{"only": "for the proof"}}
	p.opts.Push = t.TempDir()
	if second := p.publish(); second.Parent.Digest != first.Parent.Digest || second.Companion.Digest != first.Companion.Digest {
		t.Errorf("from a repository: %+v; from a file: %+v", first, second)
	}
}

func TestPublishedReadsOnlyTheManifests(t *testing.T) {
	app := upstreamApp(t, "")
	p := newPublishing(t, app)
	want := p.publish()
	want.Parent.Status, want.Companion.Status = oci.Unchanged, oci.Unchanged

	p.registry.Forget()
	pipeline := p.pipeline()
	got, err := pipeline.Published(t.Context(), "app", "1.0.0")
	p.check(err)
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(packager.Publication{})); diff != "" || len(p.registry.Requests()) != 2 {
		t.Errorf("after %v (-want +got):\n%s", p.registry.Requests(), diff)
	}
	if len(got.CRDs) != 1 || got.CRDs["zones.dns.example.com"] == "" {
		t.Errorf("CRDs = %v, want one with its fingerprint", got.CRDs)
	}

	for name, test := range map[string]struct {
		digest  string
		opts    packager.SplitOptions
		current bool
	}{
		"the same":           {app.Digest(), packager.SplitOptions{}, true},
		"other proof values": {app.Digest(), packager.SplitOptions{Values: packager.Values{"a": 1}, CRDValues: packager.Values{}}, true},
		"other upstream":     {upstreamApp(t, "changed").Digest(), packager.SplitOptions{}, false},
		"unknown upstream":   {"", packager.SplitOptions{}, false},
		"other CRD values":   {app.Digest(), packager.SplitOptions{CRDValues: packager.Values{"a": 1}}, false},
		"other name":         {app.Digest(), packager.SplitOptions{CRDsName: "other"}, false},
		"other Kubernetes":   {app.Digest(), packager.SplitOptions{KubeVersion: "1.30.0"}, false},
		"other APIs":         {app.Digest(), packager.SplitOptions{APIVersions: []string{"a/v1"}}, false},
		"stripped":           {app.Digest(), packager.SplitOptions{StripDescriptions: true}, false},
	} {
		origin, err := pipeline.Origin(source.Listing{Name: "app", Digest: test.digest}, test.opts)
		p.check(err)
		if pipeline.Current(got, origin) != test.current {
			t.Errorf("%s: current is not %v", name, test.current)
		}
	}
}

// Mirrors hold this digest, so changing it would make every one of them split everything again.
func TestOptionsDigestIsStable(t *testing.T) {
	origin, err := new(packager.Pipeline).Origin(source.Listing{}, packager.SplitOptions{
		CRDsName: "n", Repository: "r", CRDValues: packager.Values{"b": 1, "a": true}, KubeVersion: "v1.30.0", APIVersions: []string{"y", "x"}, StripDescriptions: true,
	}, "e")
	const encoded = `{"crdsName":"n","repository":"r","crdValues":{"a":true,"b":1},"kubeVersion":"1.30.0","apiVersions":["x","y"],"stripDescriptions":true,"extra":["e"]}`
	if want := digest.FromString(encoded).String(); err != nil || origin.Options != want {
		t.Errorf("digest = %s, %v; want %s", origin.Options, err, want)
	}
}

func TestConflictsAreExplained(t *testing.T) {
	t.Run("upstream changed", func(t *testing.T) {
		p := newPublishing(t, upstreamApp(t, ""))
		p.publish()
		p.opts.Chart.Repo = testserver.Repository(t, upstreamApp(t, "changed")).URL
		p.refused(oci.ErrConflict, "it was made from upstream "+upstreamApp(t, "").Digest())
		p.opts.Force = true
		if status := p.publish().Parent.Status; status != oci.Replaced {
			t.Errorf("forced: %s", status)
		}
	})
	t.Run("options changed", func(t *testing.T) {
		p := newPublishing(t, upstreamApp(t, ""))
		p.publish()
		p.opts.Split.CRDsName = "other"
		p.refused(oci.ErrConflict, "other options")
	})
	t.Run("the companion's name is taken", func(t *testing.T) {
		p := newPublishing(t, upstreamApp(t, ""), testserver.NewChart(t, "app-crds", "1.0.0", nil))
		p.opts.Chart.Chart = "app-crds"
		p.publish()
		p.opts.Chart.Chart = "app"
		p.refused(oci.ErrConflict, "crdsName")
	})
}

func TestUpstreamsProvenanceIsCheckedAndNotCopied(t *testing.T) {
	app, keys := upstreamApp(t, ""), testserver.NewKeyring(t, "Upstream", "")
	p := newPublishing(t, app)
	p.opts.Verify.Keyring = keys.Public
	p.refused(sign.ErrRejected, "no provenance")

	key, err := sign.LoadKey(keys.Secret, "Upstream", nil)
	p.check(err)
	provenance, err := key.Provenance(&chart.Metadata{Name: app.Name, Version: app.Version}, app.Data)
	p.check(err)
	site := testserver.Site(app)
	site[app.File()+".prov"] = &fstest.MapFile{Data: provenance}
	p.opts.Chart.Repo = testserver.New(t, http.FileServerFS(site)).URL
	// The folder also holds what `helm pull --prov` left there.
	p.opts.Dir = t.TempDir()
	p.check(os.CopyFS(p.opts.Dir, site))
	publication := p.publish()

	pipeline := p.pipeline()
	manifest, err := pipeline.Destination.Lookup(t.Context(), "app", "1.0.0")
	p.check(err)
	_, pullErr := pipeline.Destination.PullProvenance(t.Context(), manifest)
	if _, err := os.Stat(publication.Parent.File + ".prov"); err == nil || !errors.Is(pullErr, oci.ErrNotFound) {
		t.Errorf("the parent has a provenance: in the folder %v, in the registry %v", err, pullErr)
	}

	pipeline.Signer.Key, p.opts.Signer.Key = key, key
	if pipeline.Current(publication, publication.Origin) || !pipeline.Current(p.publish(), publication.Origin) {
		t.Error("with a key, only the signed publication should be current")
	}
}

func TestUpstreamArchiveIsNotOverwritten(t *testing.T) {
	app, dir := upstreamApp(t, ""), t.TempDir()
	if err := os.CopyFS(dir, testserver.Site(app)); err != nil {
		t.Fatal(err)
	}
	for _, ref := range []source.Ref{{Chart: filepath.Join(dir, app.File())}, {Chart: "app", Repo: dir}} {
		_, err := packager.Package(t.Context(), packager.Options{Chart: ref, Dir: dir + "/."})
		data, _ := os.ReadFile(filepath.Join(dir, app.File()))
		if err == nil || !strings.Contains(err.Error(), "-d") || string(data) != string(app.Data) {
			t.Errorf("%+v: %v", ref, err)
		}
	}
}
