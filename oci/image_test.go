package oci_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
)

// large is past the size up to which a blob is held in memory.
var large = strings.Repeat("0123456789", 40_000)

func digestOf(content string) string {
	return must(static.NewLayer([]byte(content), types.OCILayer).Digest()).String()
}

func imageOf(layers ...string) v1.Image {
	image := mutate.MediaType(empty.Image, types.OCIManifestSchema1)
	for _, content := range layers {
		image = must(mutate.AppendLayers(image, static.NewLayer([]byte(content), types.OCILayer)))
	}
	return image
}

// twoPlatforms returns an index whose images share the layer large with all others.
func twoPlatforms(content string) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, architecture := range []string{"amd64", "arm64"} {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        imageOf(large, content+architecture),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}},
		})
	}
	return index
}

// upstream is a registry that stands in for images.example.com.
type upstream struct {
	*testserver.Server
	t *testing.T
}

func newUpstream(t *testing.T) upstream {
	emptyHome(t)
	return upstream{testserver.Registry(t), t}
}

func write(t *testing.T, reference string, content remote.Taggable) string {
	t.Helper()
	if err := remote.Push(must(name.ParseReference(reference)), content); err != nil {
		t.Fatal(err)
	}
	return digestOf(string(must(content.RawManifest())))
}

func (u upstream) put(reference string, content remote.Taggable) (digest string) {
	defer u.Forget()
	return write(u.t, u.Host+"/cache/"+reference, content)
}

func (u upstream) client() *oci.Client {
	opts := plain
	opts.Connection.Retry.Attempts = 20
	opts.Registries = map[string]string{"images.example.com": u.Host + "/cache"}
	return must(oci.NewClient(opts))
}

func (u upstream) resolve(reference string, platforms ...string) *oci.Image {
	return must(u.client().ResolveImage(u.t.Context(), "images.example.com/"+reference, platforms))
}

func (u upstream) copyTo(location string, image *oci.Image) oci.Status {
	u.t.Helper()
	status, err := must(u.client().Destination(location)).PushImage(u.t.Context(), image, oci.PushOptions{})
	if err != nil {
		u.t.Fatal(err)
	}
	return status
}

// wantWhole reads every part of a mirrored image with another client, which checks the digests.
func wantWhole(t *testing.T, mirror *testserver.Server, reference, digest string) {
	t.Helper()
	found := must(crane.Get(mirror.Host + "/m/images.example.com/" + reference))
	equal(t, "digest of "+reference, found.Digest.String(), digest)
	index := must(found.ImageIndex())
	for _, child := range must(index.IndexManifest()).Manifests {
		image := must(index.Image(child.Digest))
		must(image.RawConfigFile())
		for _, layer := range must(image.Layers()) {
			must(io.ReadAll(must(layer.Compressed())))
		}
	}
}

func TestImageCrossesALayout(t *testing.T) {
	up, dir, mirror := newUpstream(t), t.TempDir(), testserver.Registry(t)
	digest := up.put("team/app:1", twoPlatforms("app"))
	pinned := up.put("team/tool:2", twoPlatforms("tool"))
	equal(t, "status", up.copyTo(dir, up.resolve("team/app:1")), oci.Pushed)
	equal(t, "status", up.copyTo(dir, up.resolve("team/tool@"+pinned)), oci.Pushed)
	layout := open(plain, dir)
	push(t, layout, oci.PushOptions{}, pair("1.0.0", "")...)

	for _, image := range must(layout.Images(t.Context())) {
		equal(t, "status of "+image.Reference, up.copyTo(mirror.OCI("m"), image), oci.Pushed)
	}
	wantWhole(t, mirror, "team/app:1", digest)
	wantWhole(t, mirror, "team/tool@"+pinned, pinned)
	copies := must(oci.Copy(t.Context(), layout, open(plain, mirror.OCI("m")), oci.PushOptions{}))
	equal(t, "charts beside the images", len(copies), 1)
}

func TestSecondRunWritesAndDownloadsNothing(t *testing.T) {
	up, mirror := newUpstream(t), testserver.Registry(t)
	up.put("app:1", twoPlatforms("app"))
	for _, location := range []string{mirror.OCI("m"), t.TempDir()} {
		up.copyTo(location, up.resolve("app:1"))
		up.Forget()
		mirror.Forget()
		equal(t, "status", up.copyTo(location, up.resolve("app:1")), oci.Unchanged)
		equal(t, "writes", len(mirror.Writes()), 0)
		equal(t, "downloads", len(up.Requests("/blobs/"))+len(up.Requests("GET", "/manifests/sha256:")), 0)
	}
}

// blobsByRepository keeps each repository's blobs apart, as real registries do, and lets mount answer a mount.
func blobsByRepository(mount testserver.Fault) testserver.Fault {
	var linked sync.Map
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		repository, digest, isBlob := strings.Cut(r.URL.Path, "/blobs/")
		query := r.URL.Query()
		if _, has := linked.Load(repository + digest); isBlob && r.Method == http.MethodHead && !has {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		if query.Has("mount") {
			mount(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
		linked.Store(repository+query.Get("digest")+query.Get("mount"), true)
	}
}

func TestSharedLayerIsFetchedOnce(t *testing.T) {
	const images = 6
	ignored := func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) }
	for name, test := range map[string]struct {
		mount        testserver.Fault
		extraUploads int
	}{
		"mounted":           {testserver.Status(http.StatusCreated, ""), 0},
		"offered an upload": {ignored, images - 1},
		"refused":           {testserver.Status(http.StatusForbidden, "DENIED"), images - 1},
	} {
		t.Run(name, func(t *testing.T) {
			up, mirror := newUpstream(t), testserver.Registry(t)
			mirror.Inject(blobsByRepository(test.mount))
			for i := range images {
				up.put(fmt.Sprint("app", i, ":1"), imageOf(large, fmt.Sprint(i)))
			}
			store := open(plain, mirror.OCI("m"))
			var group errgroup.Group
			for i := range images {
				group.Go(func() error {
					_, err := store.PushImage(t.Context(), up.resolve(fmt.Sprint("app", i, ":1")), oci.PushOptions{})
					return err
				})
			}
			equal(t, "error", group.Wait(), nil)
			equal(t, "downloads of the shared layer", len(up.Requests("GET", digestOf(large))), 1)
			// Each image has a config and a layer of its own.
			equal(t, "uploads", len(mirror.Requests("PUT", "/uploads/")), 2*images+1+test.extraUploads)
		})
	}
}

func TestLostPartsOfAnImageArePutBack(t *testing.T) {
	up, dir := newUpstream(t), t.TempDir()
	up.put("app:1", twoPlatforms("app"))
	up.copyTo(dir, up.resolve("app:1"))
	damage := map[string]func(path string) error{
		"deleted": os.Remove,
		"cut off": func(path string) error { return os.Truncate(path, 1) },
	}
	for _, path := range must(filepath.Glob(filepath.Join(dir, "blobs", "*", "*"))) {
		for how, harm := range damage {
			whole := string(must(os.ReadFile(path)))
			equal(t, "error", harm(path), nil)
			equal(t, "status with a part "+how, up.copyTo(dir, up.resolve("app:1")), oci.Pushed)
			equal(t, "the part is whole", string(must(os.ReadFile(path))) == whole, true)
		}
	}
}

func TestMovedTagOfAnImage(t *testing.T) {
	eachStore(t, func(t *testing.T, store *oci.Store) {
		up := newUpstream(t)
		first := up.put("app:1", twoPlatforms("first"))
		must(store.PushImage(t.Context(), up.resolve("app:1"), oci.PushOptions{}))
		second := up.put("app:1", twoPlatforms("second"))
		moved := up.resolve("app:1")

		_, err := store.PushImage(t.Context(), moved, oci.PushOptions{})
		wantError(t, err, oci.ErrConflict, first, second)
		kept := must(moved.At(t.Context(), first))
		equal(t, "status at the old digest", must(store.PushImage(t.Context(), kept, oci.PushOptions{})), oci.Unchanged)
		for _, test := range []struct {
			opts oci.PushOptions
			want string
		}{
			{oci.PushOptions{Force: true, DryRun: true}, first},
			{oci.PushOptions{Force: true}, second},
		} {
			equal(t, "status", must(store.PushImage(t.Context(), moved, test.opts)), oci.Replaced)
			equal(t, "digest", must(store.LookupImage(t.Context(), moved.Reference)).Digest, test.want)
		}
	})
}

func TestDryRunOfAnImageWritesNothing(t *testing.T) {
	up, mirror := newUpstream(t), testserver.Registry(t)
	digest := up.put("app:1", twoPlatforms("app"))
	up.put("app:"+cosignTag(digest, ".sig"), cosignManifest("one"))
	store := must(up.client().ReadOnly(mirror.OCI("m")))
	status := must(store.PushImage(t.Context(), up.resolve("app:1"), oci.PushOptions{DryRun: true}))
	equal(t, "status", status, oci.Pushed)
	equal(t, "writes and downloads", len(mirror.Writes())+len(up.Requests("/blobs/")), 0)
}

func TestPlatforms(t *testing.T) {
	up, mirror := newUpstream(t), testserver.Registry(t)
	index := twoPlatforms("app")
	children := must(index.IndexManifest()).Manifests
	for _, child := range children {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: imageOf("attests " + child.Platform.Architecture),
			Descriptor: v1.Descriptor{
				Platform:    &v1.Platform{OS: "unknown", Architecture: "unknown"},
				Annotations: map[string]string{"vnd.docker.reference.digest": child.Digest.String()},
			},
		})
	}
	digest := up.put("app:1", index)

	equal(t, "digest with all named", up.resolve("app:1", "linux/amd64", "linux/arm64/v8").Digest, digest)
	equal(t, "digest of a pinned image", up.resolve("app:1@"+digest, "linux/arm64").Digest, digest)
	_, err := up.client().ResolveImage(t.Context(), "images.example.com/app:1", []string{"linux/arm"})
	wantError(t, err, oci.ErrNoPlatform, "linux/amd64, linux/arm64")
	wantError(t, oci.CheckPlatforms([]string{"amd64"}), nil, "linux/amd64")

	image := up.resolve("app:1", "linux/arm64")
	equal(t, "upstream", image.Upstream, digest)
	up.copyTo(mirror.OCI("m"), image)
	equal(t, "status of a second run", up.copyTo(mirror.OCI("m"), up.resolve("app:1", "linux/arm64")), oci.Unchanged)
	wantWhole(t, mirror, "app:1", image.Digest)
	all := must(index.IndexManifest()).Manifests
	copied := must(crane.Manifest(mirror.Host + "/m/images.example.com/app:1"))
	kept := must(v1.ParseIndexManifest(strings.NewReader(string(copied)))).Manifests
	equal(t, "entries", kept, []v1.Descriptor{all[1], all[3]})
	equal(t, "downloads for the other platform", len(up.Requests(digestOf("appamd64"))), 0)
}

func TestPinnedImageGetsItsTagOnlyIfUpstreamAgrees(t *testing.T) {
	up, mirror := newUpstream(t), testserver.Registry(t)
	old := up.put("app:1", twoPlatforms("old"))
	current := up.put("app:1", twoPlatforms("current"))
	up.copyTo(mirror.OCI("m"), up.resolve("app:1@"+old))
	equal(t, "writes of the tag", len(mirror.Requests("PUT", "/manifests/1")), 0)
	up.copyTo(mirror.OCI("m"), up.resolve("app:1@"+current))
	wantWhole(t, mirror, "app@"+old, old)
	wantWhole(t, mirror, "app:1", current)
}

func TestImagesBetweenFlakyRegistries(t *testing.T) {
	up := newUpstream(t)
	digest := up.put("app:1", twoPlatforms(large))
	for seed := range uint64(8) {
		mirror := testserver.Registry(t)
		up.Inject(testserver.Flaky(seed, 0.3))
		mirror.Inject(testserver.Flaky(seed+100, 0.3))
		up.copyTo(mirror.OCI("m"), up.resolve("app:1"))
		mirror.Inject(nil)
		wantWhole(t, mirror, "app:1", digest)
	}
}

func TestBrokenDownloadCarriesOn(t *testing.T) {
	up, mirror := newUpstream(t), testserver.Registry(t)
	up.put("app:1", imageOf(large))
	up.Inject(testserver.On("GET .*"+digestOf(large), testserver.First(2, testserver.CutOff)))
	up.copyTo(mirror.OCI("m"), up.resolve("app:1"))
	equal(t, "uploads, of the config and the layer", len(mirror.Requests("PUT", "/uploads/")), 2)
}

func TestBadLayerLeavesNoTag(t *testing.T) {
	wrong := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { fmt.Fprint(w, "x"+large[1:]) }
	for name, test := range map[string]struct {
		fault testserver.Fault
		want  string
	}{
		"altered":        {wrong, "sent other content"},
		"missing":        {testserver.Status(http.StatusNotFound, ""), "is missing"},
		"always cut off": {testserver.CutOff, "closed early"},
	} {
		t.Run(name, func(t *testing.T) {
			eachStore(t, func(t *testing.T, store *oci.Store) {
				up := newUpstream(t)
				up.put("app:1", imageOf(large))
				up.Inject(testserver.On(digestOf(large), test.fault))
				_, err := store.PushImage(t.Context(), up.resolve("app:1"), oci.PushOptions{})
				wantError(t, err, nil, up.Host, test.want)
				_, err = store.LookupImage(t.Context(), "images.example.com/app:1")
				wantError(t, err, oci.ErrNotFound)
			})
		})
	}
}

func TestInterruptedCopyIsCompleted(t *testing.T) {
	up, dir := newUpstream(t), t.TempDir()
	up.put("app:1", imageOf(large))
	ctx, cancel := context.WithCancel(t.Context())
	up.Inject(testserver.On(digestOf(large), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		cancel()
		testserver.Stall(w, r, next)
	}))
	_, err := open(plain, dir).PushImage(ctx, up.resolve("app:1"), oci.PushOptions{})
	wantError(t, err, context.Canceled)

	// A kill would have left this too.
	writeFile(t, filepath.Join(dir, fmt.Sprintf(".tmp-%.40s-A", strings.TrimPrefix(digestOf(large), "sha256:"))), "0")
	up.Inject(nil)
	equal(t, "status", up.copyTo(dir, up.resolve("app:1")), oci.Pushed)
	equal(t, "leftovers", must(filepath.Glob(filepath.Join(dir, ".tmp-*"))), nil)
}

func TestMemoryDoesNotFollowTheLayer(t *testing.T) {
	layer := strings.Repeat("x", 32<<20)
	up, dir := newUpstream(t), t.TempDir()
	up.put("app:1", imageOf(layer))
	// The registries run in this process, so they must not hold the layer either.
	up.Inject(testserver.On("GET .*"+digestOf(layer), func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		must(io.WriteString(w, layer))
	}))
	mirror := testserver.Registry(t)
	mirror.Inject(testserver.On("PUT .*/uploads/", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		must(io.Copy(io.Discard, r.Body))
		w.WriteHeader(http.StatusCreated)
	}))

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	up.copyTo(mirror.OCI("m"), up.resolve("app:1"))
	up.copyTo(dir, up.resolve("app:1"))
	up.copyTo(mirror.OCI("n"), must(open(plain, dir).Images(t.Context()))[0])
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 16<<20 {
		t.Errorf("three copies of a layer of %d bytes allocated %d", len(layer), allocated)
	}
}
