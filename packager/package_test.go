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
	p.opts.Chart = source.Ref{Chart: "app", Repo: testserver.Repository(t, charts...).URL}
	p.opts.Push = p.registry.OCI("m")
	p.opts.Sources.PlainHTTP, p.opts.Sources.Connection.Retry.Backoff = true, time.Microsecond
	return p
}

func upstreamApp(t *testing.T) testserver.Chart {
	crd, err := os.ReadFile("../charts/dns-operator/crds/zones.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return testserver.NewChart(t, "app", "1.0.0", map[string]string{
		"crds/zones.yaml":       string(crd),
		"templates/config.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: app\n",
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

func (p *publishing) destination() *oci.Store {
	registries, err := oci.NewClient(p.opts.Sources.Options)
	p.check(err)
	destination, err := registries.Destination(p.opts.Push)
	p.check(err)
	return destination
}

func TestDigestsDoNotDependOnTheSource(t *testing.T) {
	app := upstreamApp(t)
	p := newPublishing(t, app)
	first := p.publish()

	file := filepath.Join(t.TempDir(), "renamed.tgz")
	p.check(os.WriteFile(file, app.Data, 0o600))
	p.opts.Chart = source.Ref{Chart: file}
	p.opts.Split = packager.SplitOptions{Repository: p.opts.Push, CRDsName: "app-crds"}
	p.opts.Split.Values = packager.Values{"only": "for the proof"}
	p.opts.Push = t.TempDir()
	second := p.publish()
	if second.Parent.Digest != first.Parent.Digest || second.Companion.Digest != first.Companion.Digest {
		t.Errorf("from a repository: %+v; from a file: %+v", first, second)
	}
}

func TestIndexingAMirroredPairKeepsItsDigestsAndProvenance(t *testing.T) {
	p := newPublishing(t, upstreamApp(t))
	key, err := sign.LoadKey(testserver.NewKeyring(t, "Mirror", "").Secret, "Mirror", nil)
	p.check(err)
	p.opts.Signer.Key = key
	first := p.publish()

	p.opts.Signer.Key = nil
	p.opts.Chart.Repo = p.opts.Push
	p.opts.Push = p.registry.OCI("second")
	p.opts.Dir = t.TempDir()
	p.opts.Index = true
	second := p.publish()
	if second.Parent.Digest != first.Parent.Digest || second.Companion.Digest != first.Companion.Digest {
		t.Errorf("in the first mirror: %+v; in the second: %+v", first, second)
	}
	index, err := os.ReadFile(filepath.Join(p.opts.Dir, "index.yaml"))
	p.check(err)
	for _, file := range []string{second.Parent.File, second.Companion.File} {
		archive, err := os.ReadFile(file)
		p.check(err)
		if !strings.Contains(string(index), digest.FromBytes(archive).Encoded()) {
			t.Errorf("the digest of %s is not in:\n%s", file, index)
		}
	}
}

func TestUpstreamsProvenanceIsCheckedAndNotCopied(t *testing.T) {
	app, keys := upstreamApp(t), testserver.NewKeyring(t, "Upstream", "")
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

	destination := p.destination()
	manifest, err := destination.Lookup(t.Context(), "app", "1.0.0")
	p.check(err)
	_, pullErr := destination.PullProvenance(t.Context(), manifest)
	if _, err := os.Stat(publication.Parent.File + ".prov"); err == nil || !errors.Is(pullErr, oci.ErrNotFound) {
		t.Errorf("the parent has a provenance: in the folder %v, in the registry %v", err, pullErr)
	}
}

func TestUpstreamArchiveIsNotOverwritten(t *testing.T) {
	app, dir := upstreamApp(t), t.TempDir()
	if err := os.CopyFS(dir, testserver.Site(app)); err != nil {
		t.Fatal(err)
	}
	for _, ref := range []source.Ref{{Chart: filepath.Join(dir, app.File())}, {Chart: "app", Repo: dir}} {
		_, err := packager.Package(t.Context(), packager.Options{Chart: ref, Dir: dir + "/."})
		data, _ := os.ReadFile(filepath.Join(dir, app.File()))
		if !errors.Is(err, packager.ErrReplacesUpstream) || string(data) != string(app.Data) {
			t.Errorf("%+v: %v", ref, err)
		}
	}
}
