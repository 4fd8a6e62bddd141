package mirror

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/v1/random"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
)

const appImage = "images.example.com/team/app:1"

// imageFixture has a chart that runs appImage, and a registry that stands in for that image's.
type imageFixture struct {
	*fixture
	origin *testserver.Server
}

func appChart(t *testing.T, version, moreTemplates string) testserver.Chart {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: app}\n" +
		"spec:\n  containers:\n  - name: app\n    image: {{ .Values.image }}\n"
	return testserver.NewChart(t, "a", version, map[string]string{
		"values.yaml":        "image: " + appImage,
		"templates/pod.yaml": pod + moreTemplates,
	})
}

func newImageFixture(t *testing.T, charts ...testserver.Chart) imageFixture {
	return imageFixture{newFixture(t, charts...), testserver.Registry(t)}
}

// pushImage puts a new image under a reference, and returns its digest.
func (f imageFixture) pushImage(reference string) string {
	image, err := random.Image(64, 1)
	must(f.t, err)
	must(f.t, crane.Push(image, reference))
	digest, err := image.Digest()
	must(f.t, err)
	return digest.String()
}

func (f imageFixture) config(entry string) *Config {
	return f.fixture.config(entry,
		"\nimages: {destination: '"+f.registry.OCI("images")+"'}",
		"\nregistries: {images.example.com: '"+f.origin.Host+"'}")
}

func (f imageFixture) mirrored(path string) string {
	digest, err := crane.Digest(f.registry.Host + "/" + path + "/" + appImage)
	must(f.t, err)
	return digest
}

func TestImagesGoAheadOfTheirChart(t *testing.T) {
	f := newImageFixture(t, appChart(t, "1.0.0", ""), appChart(t, "1.1.0", ""))
	digest := f.pushImage(f.origin.Host + "/team/app:1")
	config := f.config("name: a, versions: '*'")
	f.sync(config, Options{DryRun: true}, "a 1.0.0 planned, a 1.1.0 planned")
	f.wantNoWrites()

	report := f.sync(config, Options{}, "a 1.0.0 published, a 1.1.0 published")
	tagged := f.registry.Requests("PUT", "/manifests/")
	if len(tagged) != 3 || !strings.Contains(tagged[0], "/team/app/") {
		t.Errorf("want the image once and first, got %q", tagged)
	}
	wantEqual(t, digest, f.mirrored("images"))
	wantEqual(t, packager.Values{"image": f.registry.Host + "/images/" + appImage}, report.Charts[0].Relocation.Values)
	wantEqual(t, 4, strings.Count(f.lock(), digest))

	for _, opts := range []Options{{}, {Locked: true}} {
		f.sync(config, opts, "a 1.0.0 unchanged, a 1.1.0 unchanged")
		f.wantNoWrites()
		f.wantNoDownloads()
	}
}

func TestImagesOfChartsThatAreAlreadyMirrored(t *testing.T) {
	f := newImageFixture(t, appChart(t, "1.0.0", ""))
	f.pushImage(f.origin.Host + "/team/app:1")
	f.pushImage(f.origin.Host + "/team/extra:2")
	f.sync(f.fixture.config("name: a"), Options{}, "a 1.0.0 published")
	f.sync(f.config("name: a"), Options{}, "a 1.0.0 published")

	filtered := f.config("name: a, images: {include: ['images.example.com/team/extra:2'], exclude: ['*/app']}")
	images := f.sync(filtered, Options{}, "a 1.0.0 published").Charts[0].Images
	if len(images) != 1 || images[0].Reference != "images.example.com/team/extra:2" {
		t.Errorf("got %+v", images)
	}
}

func TestAMissingImageFailsItsChartUnlessItIsAGuess(t *testing.T) {
	const lookalike = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: notes}\n" +
		"data: {see: 'images.example.com/team/maybe:1'}\n"
	f := newImageFixture(t, appChart(t, "1.0.0", lookalike))
	report := f.sync(f.config("name: a"), Options{}, "a 1.0.0 failed")
	wantError(t, report.Err(), oci.ErrNotFound, fmt.Sprintf("images: {exclude: [%q]}", appImage))
	f.wantNoWrites()

	f.pushImage(f.origin.Host + "/team/app:1")
	notices := f.sync(f.config("name: a"), Options{}, "a 1.0.0 published").Charts[0].Notices
	if !slices.ContainsFunc(notices, func(n packager.Notice) bool { return strings.Contains(n.Message, "maybe:1") }) {
		t.Errorf("no notice of the guess in %v", notices)
	}
	f.sync(f.config("name: a"), Options{Locked: true}, "a 1.0.0 unchanged")
}

func TestAMovedImageTagIsDrift(t *testing.T) {
	f := newImageFixture(t, appChart(t, "1.0.0", ""))
	first := f.pushImage(f.origin.Host + "/team/app:1")
	config := f.config("name: a")
	f.sync(config, Options{}, "a 1.0.0 published")
	lock := f.lock()

	second := f.pushImage(f.origin.Host + "/team/app:1")
	for _, lockBefore := range []string{"", lock} {
		f.setLock(lockBefore)
		wantError(t, f.sync(config, Options{}, "a 1.0.0 drifted").Err(), ErrDrift, second)
		wantEqual(t, lockBefore, f.lock())
	}
	f.lose("images/images.example.com/team/app/manifests/1")
	f.sync(config, Options{Locked: true, Force: true}, "a 1.0.0 drifted")
	wantEqual(t, first, f.mirrored("images"))
	f.sync(config, Options{Force: true}, "a 1.0.0 replaced")
	wantEqual(t, second, f.mirrored("images"))
}

func TestAMirroredImageIsKeptWholeAndOwn(t *testing.T) {
	f := newImageFixture(t, appChart(t, "1.0.0", ""))
	digest := f.pushImage(f.origin.Host + "/team/app:1")
	config := f.config("name: a")
	f.sync(config, Options{}, "a 1.0.0 published")

	f.lose("images/images.example.com/team/app/manifests/1")
	f.sync(config, Options{Locked: true}, "a 1.0.0 published")

	f.pushImage(f.registry.Host + "/images/" + appImage)
	wantError(t, f.sync(config, Options{}, "a 1.0.0 failed").Err(), packager.ErrForeign, digest)
	f.wantNoWrites()
	f.sync(config, Options{Force: true}, "a 1.0.0 replaced")
	wantEqual(t, digest, f.mirrored("images"))

	// The mirror outlives upstream's image.
	f.origin.Inject(testserver.Status(404, "MANIFEST_UNKNOWN"))
	f.sync(config, Options{}, "a 1.0.0 unchanged")
}

func TestImagesCrossAnAirGap(t *testing.T) {
	f := newImageFixture(t, appChart(t, "1.0.0", ""))
	digest := f.pushImage(f.origin.Host + "/team/app:1")
	config := f.config("name: a")
	config.Repository = f.registry.OCI("inside")
	config.Destination = "layout"
	config.Images.Destination = "layout"
	values := f.sync(config, Options{}, "a 1.0.0 published").Charts[0].Relocation.Values
	wantEqual(t, packager.Values{"image": f.registry.Host + "/inside/" + appImage}, values)
	f.sync(config, Options{Locked: true}, "a 1.0.0 unchanged")

	client, err := oci.NewClient(f.options(Options{}).Sources.Options)
	must(t, err)
	inside, err := client.Destination(config.Repository)
	must(t, err)
	pipeline := packager.Pipeline{Destination: inside}
	upload, err := pipeline.Upload(t.Context(), filepath.Join(f.dir, "layout"), nil)
	must(t, err)
	wantEqual(t, 1, len(upload.Charts))
	must(t, upload.Charts[0].Err)
	wantEqual(t, digest, f.mirrored("inside"))
}
