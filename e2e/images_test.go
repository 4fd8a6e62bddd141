//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"

	"github.com/crdsplit/crdsplit/internal/testserver"
)

func init() {
	// The example charts name a public image, so the page gets a stand-in in its own registry.
	pageSetup["docs/images.md"] = func(sh *shell) {
		host := regexp.MustCompile(`oci://([^/]+)`).FindStringSubmatch(sh.read("charts/crdsplit.yaml"))[1]
		pushTwoPlatforms(sh, host+"/upstream/pause:3.10")
		const values = "charts/git-operator/values.yaml"
		sh.write(values, strings.ReplaceAll(sh.read(values), "registry.k8s.io", host+"/upstream"))
	}
}

// pushTwoPlatforms pushes a new image for amd64 and arm64, and returns the digest of its index.
func pushTwoPlatforms(sh *shell, reference string) string {
	t := sh.t
	var index v1.ImageIndex = empty.Index
	for _, architecture := range []string{"amd64", "arm64"} {
		image, err := random.Image(4096, 2)
		check(t, err)
		descriptor := v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: descriptor})
	}
	folder := t.TempDir()
	_, err := layout.Write(folder, index)
	check(t, err)
	sh.run("crane", "push", "--index", folder, reference)
	return strings.TrimSpace(sh.run("crane", "digest", reference))
}

const chartWithImages = `apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  template:
    spec:
      containers:
        - name: app
          image: {{ .Values.from }}/team/app:1.0
          args: ["--worker-image={{ .Values.worker }}"]
`

// TestSignedChartAndImagesCrossAGap goes from upstream to a first mirror, which signs the charts,
// from there to a layout, and from the layout to a registry that shares nothing with the others.
func TestSignedChartAndImagesCrossAGap(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	newCosignKey(sh)
	outside := watched(t, startDistribution(t, distributionOptions{}))
	outsideHost := strings.TrimPrefix(outside.URL, "http://")
	inside := watched(t, startDistribution(t, distributionOptions{}))
	insideHost := strings.TrimPrefix(inside.URL, "http://")
	cosign := func(command, reference string) {
		sh.run("cosign", append(strings.Fields(command), "--allow-http-registry", reference)...)
	}

	// cosign has two formats, and each image is signed in one of them.
	digests := map[string]string{}
	for name, format := range map[string]string{"app": "", "worker": " --new-bundle-format=false"} {
		repository := outsideHost + "/upstream/team/" + name
		digests[name] = pushTwoPlatforms(sh, repository+":1.0")
		cosign("sign "+offlineSign+format, repository+"@"+digests[name])
	}
	chart := testserver.NewChart(t, "app", "1.0.0", map[string]string{
		"crds/zones.yaml":    sh.read(exampleChart("dns-operator/crds/zones.yaml")),
		"templates/app.yaml": chartWithImages,
		"values.yaml":        "from: images.example.com\nworker: images.example.com/team/worker:1.0\n",
	})
	sh.run("crdsplit", "package", sh.write(chart.File(), string(chart.Data)),
		"--push", outside.OCI("charts"), "--plain-http", "--cosign-sign", offlineSign)

	sh.write("crdsplit.yaml", fmt.Sprintf(`destination: ./layout
repository: %s
images: {destination: ./layout}
registries: {images.example.com: %s/upstream}
charts:
  - {name: app, repo: %q}
`, inside.OCI("m"), outsideHost, outside.OCI("charts")))
	report := sh.run("crdsplit", "sync", "--plain-http")
	if want := "from: " + insideHost + "/m/images.example.com"; !strings.Contains(report, want) {
		t.Errorf("the report lacks the value %q:\n%s", want, report)
	}

	// Behind the gap, nothing may reach the outside.
	outside.Forget()
	outside.Inject(testserver.Status(http.StatusForbidden, "DENIED"))
	sh.run("crdsplit", "push", "layout", inside.OCI("m"), "--plain-http")
	inside.Forget()
	sh.run("crdsplit", "push", "layout", inside.OCI("m"), "--plain-http")
	if writes := inside.Writes(); len(writes) > 0 {
		t.Errorf("a second push wrote %v", writes)
	}

	var mirrored []string
	for name, digest := range digests {
		reference := insideHost + "/m/images.example.com/team/" + name + ":1.0"
		mirrored = append(mirrored, reference)
		if got := strings.TrimSpace(sh.run("crane", "digest", reference)); got != digest {
			t.Errorf("%s is %s, and upstream's is %s", reference, got, digest)
		}
		sh.run("crane", "pull", "--format", "oci", reference, t.TempDir())
		cosign("verify "+offlineVerify, reference)
	}
	slices.Sort(mirrored)
	cosign("verify "+offlineVerify, insideHost+"/m/app:1.0.0")
	cosign("verify "+offlineVerify, insideHost+"/m/app-crds:1.0.0")

	values := sh.run("crdsplit", "images", inside.OCI("m/app"), "--relocate", insideHost+"/m", "--plain-http")
	sh.write("mirror.yaml", values)
	for _, helm := range []string{"helm3", "helm4"} {
		rendered := sh.run(helm, "template", "app", inside.OCI("m/app"), "-f", "mirror.yaml", "--plain-http")
		if got := regexp.MustCompile(`[^\s=]+/team/[^\s"]+`).FindAllString(rendered, -1); !slices.Equal(got, mirrored) {
			t.Errorf("%s renders the images %v, want %v", helm, got, mirrored)
		}
	}
	if requests := outside.Requests(); len(requests) > 0 {
		t.Errorf("these requests crossed the gap: %v", requests)
	}
}
