package source_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/packager/source"
)

func TestDownloadSendsHelmsAcceptHeader(t *testing.T) {
	app := testserver.NewChart(t, "app", "1.0.0", nil)
	server := testserver.Repository(t, app)
	server.Inject(testserver.On("tgz", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		equal(t, "Accept", r.Header.Get("Accept"), "application/gzip,application/octet-stream")
		next.ServeHTTP(w, r)
	}))
	wantLoad(t, client(), source.Ref{Chart: "app", Repo: server.URL}, app)
}

func TestVersionListedTwice(t *testing.T) {
	build := func(text string) testserver.Chart {
		return testserver.NewChart(t, "app", "1.0.0", map[string]string{"build": text})
	}
	old, rebuilt := build("old"), build("new")
	ref := source.Ref{Chart: "app", Version: "1.0.0"}
	for _, site := range []fstest.MapFS{testserver.Site(old, rebuilt), testserver.Site(rebuilt, old)} {
		ref.Repo = serve(t, site).URL
		site[old.File()].Data = rebuilt.Data
		listings := must(client().Resolve(t.Context(), ref, 0))
		equal(t, "listings", len(listings), 1)
		equal(t, "digest before the fetch", listings[0].Digest, rebuilt.Digest())
		wantLoad(t, client(), ref, rebuilt)

		site[old.File()].Data = build("neither").Data
		_, err := client().Load(t.Context(), ref)
		wantError(t, err, source.ErrDigest, "pin its digest")
	}

	site := testserver.Site(old, rebuilt)
	site["index.yaml"].Data = []byte(strings.Replace(string(site["index.yaml"].Data), old.File(), "old.tgz", 1))
	ref.Repo = serve(t, site).URL
	wantLoad(t, client(), ref, rebuilt)
	site["old.tgz"] = &fstest.MapFile{Data: old.Data}
	wantLoad(t, client(), ref, old)
	ref.Digest = rebuilt.Digest()
	wantLoad(t, client(), ref, rebuilt)
}

// foreignChart is a chart as a general tool pushes it: its config says nothing, and its title may be anything.
func foreignChart(chart testserver.Chart, title string) v1.Image {
	layer := static.NewLayer(chart.Data, "application/vnd.cncf.helm.chart.content.v1.tar+gzip")
	image := must(mutate.AppendLayers(mutate.MediaType(empty.Image, types.OCIManifestSchema1), layer))
	image = mutate.ConfigMediaType(image, "application/vnd.cncf.helm.config.v1+json")
	annotations := map[string]string{"org.opencontainers.image.title": title, "org.opencontainers.image.version": "9"}
	annotated, _ := mutate.Annotations(image, annotations).(v1.Image)
	return annotated
}

func put(t *testing.T, reference string, content remote.Taggable) {
	equal(t, "error", remote.Push(must(name.ParseReference(reference)), content), nil)
}

func TestChartUnderAnotherNameAndTag(t *testing.T) {
	app := testserver.NewChart(t, "app", "1.0.0", nil)
	server := registry(t, app)
	original := must(remote.Get(must(name.ParseReference(server.Host + "/m/app:1.0.0"))))
	put(t, server.Host+"/m/app-chart:1.0.0-patched", original)
	put(t, server.Host+"/m/foreign:1.0.0-patched", foreignChart(app, "app-1.0.0.tgz"))
	for _, repository := range []string{"app-chart", "foreign"} {
		found := wantLoad(t, client(), source.Ref{Chart: repository, Repo: server.OCI("m"), Devel: true}, app)
		equal(t, "listed", found.Listed, "1.0.0-patched")
		wantLoad(t, client(), source.Ref{Chart: repository, Repo: server.OCI("m"), Version: found.Listed}, app)
		_, digest, _ := strings.Cut(found.Manifest, "@")
		wantLoad(t, client(), source.Ref{Chart: server.OCI("m/" + repository + ":1.0.0-patched@" + digest)}, app)
	}
}

func TestChartUnderAnIndex(t *testing.T) {
	app, other := testserver.NewChart(t, "app", "1.0.0", nil), testserver.NewChart(t, "other", "1.0.0", nil)
	index := mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: empty.Image},
		mutate.IndexAddendum{Add: foreignChart(other, "other")},
		mutate.IndexAddendum{Add: foreignChart(app, "app")})
	server := testserver.Registry(t)
	put(t, server.Host+"/m/app:1.0.0", index)
	put(t, server.Host+"/m/both:1.0.0", index)

	digest := must(index.Digest()).String()
	found := wantLoad(t, client(), source.Ref{Chart: server.OCI("m/app")}, app)
	equal(t, "manifest, whose signature counts", found.Manifest, server.Host+"/m/app@"+digest)
	wantLoad(t, client(), source.Ref{Chart: server.OCI("m/app"), Digest: digest}, app)
	_, err := client().Load(t.Context(), source.Ref{Chart: server.OCI("m/both")})
	wantError(t, err, nil, "an index of several")
}

func TestPasswordInAMalformedAddressIsNotShown(t *testing.T) {
	// Whichever part is taken for the host, it is this server.
	host := testserver.New(t, http.NotFoundHandler()).Host
	user, port, _ := strings.Cut(host, ":")
	starts := []string{
		"http://", "HTTP://", "oci://", "git+http://", "file://", "htp://",
		"http:/", "http:///", "http//", " http://", "",
	}
	passwords := []string{
		"secret/secret", "secret secret", "secret%zz", port + "/secret", port + "?secret", port + "#secret",
	}
	for _, start := range starts {
		for _, password := range passwords {
			address := fmt.Sprintf("%s%s:%s@%s", start, user, password, host)
			refs := []source.Ref{{Chart: address}, {Chart: address + "/a.tgz"}, {Chart: "a", Repo: address}}
			for _, ref := range refs {
				_, err := client().Load(t.Context(), ref)
				wantError(t, err, nil, "")
				equal(t, "host", strings.Contains(source.Options{}.Host(ref), "secret"), false)
			}
		}
	}
}
