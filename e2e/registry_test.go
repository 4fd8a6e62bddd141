//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
)

// packaged is what `crdsplit package -o json` prints.
type packaged struct {
	Parent, Companion struct {
		Digest, Status string
		Signed         bool
	}
}

func exampleChart(name string) string { return filepath.Join(repoRoot, "charts", name) }

// serveSite serves the shell's folder "site" as a Helm repository.
func serveSite(sh *shell) string {
	sh.run("helm", "repo", "index", "site")
	return testserver.New(sh.t, http.FileServer(http.Dir(sh.path("site")))).URL
}

// watched puts a server that logs requests, and can fail them, before a registry without TLS.
func watched(t *testing.T, d *distribution) *testserver.Server {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: d.host})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	return testserver.New(t, proxy)
}

func TestHelmUsesThePublishedPair(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, sh *shell) {
		sh.run("helm", "package", exampleChart("git-operator"), "-d", "site")
		registry := watched(t, startDistribution(t, distributionOptions{}))
		mirror := registry.OCI("m")
		command := []string{
			"package", "git-operator", "--repo", serveSite(sh), "--push", mirror, "--plain-http", "-o", "json",
		}
		var first, second packaged
		sh.decode(&first, "crdsplit", command...)

		for _, name := range []string{"git-operator", "git-operator-crds"} {
			rendered := sh.run("helm", "template", "x", mirror+"/"+name, "--plain-http")
			if strings.Count(rendered, "kind: CustomResourceDefinition") != 2 {
				t.Errorf("%s does not render the two CRDs:\n%s", name, rendered)
			}
		}
		sh.run("helm", "pull", mirror+"/git-operator", "--plain-http", "--untar")
		sh.run("helm", "lint", "git-operator")
		sh.run("helm", "dependency", "build", "git-operator", "--plain-http")
		sh.run("helm", "lint", "git-operator")

		time.Sleep(time.Second) // A timestamp in the output would now differ.
		sh.setenv("TZ", "Asia/Kathmandu")
		registry.Forget()
		sh.decode(&second, "crdsplit", command...)
		first.Parent.Status, first.Companion.Status = "unchanged", "unchanged"
		if second != first || len(registry.Writes()) > 0 {
			t.Errorf("the second run gave %+v, not %+v, and wrote %v", second, first, registry.Writes())
		}
		// Forced, it would replace a manifest that differed in any byte.
		sh.decode(&second, "crdsplit", append(command, "--force")...)
		if second != first {
			t.Errorf("a forced run gave %+v, not %+v", second, first)
		}
	})
}

func TestHelmFindsEachSpellingOfAVersion(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, sh *shell) {
		d := sharedDistribution(t)
		sh.trust(d)
		files := map[string]string{"crds/zones.yaml": sh.read(exampleChart("dns-operator/crds/zones.yaml"))}
		ranges := map[string]string{"v1.2.3": "^1.2", "1.2.3+up4": "^1.2", "1.2.3-rc.1": "^1.2.3-0", "1.2": "^1.1"}
		for version, within := range ranges {
			mirror := "oci://" + d.host + "/" + uniqueName("m")
			chart := testserver.NewChart(t, "app", version, files)
			sh.run("crdsplit", "package", sh.write(chart.File(), string(chart.Data)), "--push", mirror)
			for _, wanted := range []string{version, within} {
				for _, name := range []string{"app", "app-crds"} {
					shown := sh.run("helm", "show", "chart", mirror+"/"+name, "--version", wanted)
					if !strings.Contains(shown, version) {
						t.Errorf("%s %s is not version %s:\n%s", name, wanted, version, shown)
					}
				}
			}
			sh.run("helm", "pull", mirror+"/app", "--version", version, "--untar", "--untardir", version)
			sh.run("helm", "dependency", "build", filepath.Join(version, "app"))
		}
	})
}

func TestRegistryWithTLSAndLogin(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, sh *shell) {
		d := startDistribution(t, distributionOptions{tls: true, user: "mirror", password: "open-sesame"})
		registry := "oci://" + d.host + "/"
		command := func(path string, more ...string) []string {
			return append([]string{"package", exampleChart("dns-operator"), "--push", registry + path}, more...)
		}
		login := []string{"--ca-file", d.caFile, "--username", "mirror", "--password-stdin"}

		sh.fail("--ca-file", "crdsplit", command("a")...)
		sh.fail("helm registry login "+d.host, "crdsplit", command("a", "--ca-file", d.caFile)...)
		refused := sh.stdin("wrong-sesame").fail("check the password", "crdsplit", command("a", login...)...)
		if strings.Contains(refused.stderr, "sesame") {
			t.Errorf("the error shows the password: %s", refused.stderr)
		}
		sh.stdin("open-sesame\n").run("crdsplit", command("a", login...)...)

		sh.stdin("open-sesame").run("helm", append([]string{"registry", "login", d.host}, login...)...)
		sh.run("crdsplit", command("b", "--ca-file", d.caFile)...)

		// What Helm itself pushed is a source, and is not overwritten.
		sh.trust(d)
		sh.run("helm", "package", exampleChart("dns-operator"))
		sh.run("helm", "push", "dns-operator-1.4.0.tgz", registry+"up")
		sh.run("crdsplit", "package", registry+"up/dns-operator", "--version", "^1", "--push", registry+"c")
		if r := sh.fail("--force", "crdsplit", command("up")...); r.code != 3 {
			t.Errorf("a conflict ends with exit code %d", r.code)
		}
	})
}

// A real registry keeps state for each upload, which a broken request leaves behind.
func TestFlakyWayToARealRegistry(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	registry := watched(t, startDistribution(t, distributionOptions{}))
	halfUpload := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Body = io.NopCloser(io.LimitReader(r.Body, r.ContentLength/2))
		next.ServeHTTP(w, r)
	}
	for i, fault := range []testserver.Fault{
		testserver.On("PUT", testserver.First(4, halfUpload)),
		testserver.On("PUT", testserver.First(4, testserver.CutOff)),
		testserver.Flaky(1, 0.2),
		testserver.Flaky(2, 0.2),
	} {
		mirror := registry.OCI(fmt.Sprint("m", i))
		command := []string{"package", exampleChart("git-operator"), "--push", mirror, "--plain-http", "-o", "json"}
		registry.Inject(fault)
		var flaky, clean packaged
		sh.decode(&flaky, "crdsplit", command...)
		registry.Inject(nil)
		sh.decode(&clean, "crdsplit", append(command, "--force")...)
		unchanged := clean.Parent.Status == "unchanged" && clean.Companion.Status == "unchanged"
		if !unchanged || clean.Parent.Digest != flaky.Parent.Digest {
			t.Errorf("after %+v, a clean run gave %+v", flaky, clean)
		}
		sh.run("helm", "pull", mirror+"/git-operator", "--plain-http")
	}
}

// A real registry keeps each repository's blobs apart, mounts them, and serves ranges.
func TestImagesBetweenRealRegistries(t *testing.T) {
	t.Parallel()
	upstream := watched(t, startDistribution(t, distributionOptions{}))
	mirror := watched(t, startDistribution(t, distributionOptions{}))
	base := static.NewLayer(bytes.Repeat([]byte("base"), 1<<18), types.DockerLayer)
	baseDigest, err := base.Digest()
	check(t, err)
	image, err := mutate.AppendLayers(empty.Image, base)
	check(t, err)
	client, err := oci.NewClient(oci.Options{
		PlainHTTP:  true,
		Registries: map[string]string{"images.example.com": upstream.Host},
	})
	check(t, err)
	store, err := client.Destination(mirror.OCI("m"))
	check(t, err)
	mirrorImage := func(name string) {
		found, err := client.ResolveImage(t.Context(), "images.example.com/"+name+":1", nil)
		check(t, err)
		status, err := store.PushImage(t.Context(), found, oci.PushOptions{})
		if err != nil || status != oci.Pushed {
			t.Fatalf("%s was %s: %v", name, status, err)
		}
	}

	names := []string{"first", "second", "third"}
	for _, name := range names {
		check(t, crane.Push(image, upstream.Host+"/"+name+":1"))
	}
	upstream.Inject(testserver.On("GET .*"+baseDigest.Hex, testserver.First(1, testserver.CutOff)))
	for _, name := range names {
		mirrorImage(name)
	}
	if uploads := mirror.Requests("PUT", "/uploads/"); len(uploads) != 2 {
		t.Errorf("one config and one layer took these uploads: %v", uploads)
	}

	lost := "/v2/m/images.example.com/first/blobs/" + baseDigest.String()
	mirror.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodDelete, lost, nil))
	mirrorImage("first")
	for _, name := range names {
		copied, err := crane.Pull(mirror.Host + "/m/images.example.com/" + name + ":1")
		check(t, err)
		check(t, crane.Save(copied, name, filepath.Join(t.TempDir(), "image.tar")))
	}
}
