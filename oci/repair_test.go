package oci_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
)

func blobPath(dir, digest string) string {
	return filepath.Join(dir, "blobs", strings.Replace(digest, ":", "/", 1))
}

func TestLostBlobIsPutBack(t *testing.T) {
	dir := t.TempDir()
	store, charts := open(plain, dir), pair("v1.0.0", "")
	push(t, store, oci.PushOptions{}, charts...)
	companion := charts[0].Manifest
	for _, lost := range companion.Content() {
		equal(t, "error", os.Remove(blobPath(dir, lost)), nil)
		equal(t, "missing", must(store.MissingBlobs(t.Context(), companion)), []string{lost})
		equal(t, "dry run", push(t, store, oci.PushOptions{DryRun: true}, charts...), "pushed unchanged")
		equal(t, "status", push(t, store, oci.PushOptions{}, charts...), "pushed unchanged")
		equal(t, "missing afterwards", len(must(store.MissingBlobs(t.Context(), companion))), 0)
	}
}

func TestLostProvenanceOfAnotherSignerIsNotKept(t *testing.T) {
	dir := t.TempDir()
	store := open(plain, dir)
	push(t, store, oci.PushOptions{}, signed("A", "provenance"))
	equal(t, "error", os.Remove(blobPath(dir, digestOf("provenance"))), nil)
	equal(t, "status", push(t, store, oci.PushOptions{}, artifact("app", "1.0.0", "")), "replaced")
}

func TestAddedLayerIsAnotherChart(t *testing.T) {
	server := testserver.Registry(t)
	store, app := open(plain, server.OCI("m")), artifact("app", "1.0.0", "")
	push(t, store, oci.PushOptions{}, app)
	image := must(crane.Pull(server.Host + "/m/app:1.0.0"))
	manifest := must(image.Manifest()).DeepCopy()
	added := static.NewLayer([]byte("other"), manifest.Layers[0].MediaType)
	write(t, server.Host+"/m/app:1.0.0", must(mutate.AppendLayers(image, added)))

	_, err := store.Push(t.Context(), oci.PushOptions{}, app)
	wantError(t, err, oci.ErrConflict)
	equal(t, "forced", push(t, store, oci.PushOptions{Force: true}, app), "replaced")
}

func TestRivalProcessIsReported(t *testing.T) {
	handler := testserver.RegistryHandler()
	ours, theirs := testserver.New(t, handler), testserver.New(t, handler)
	// The rival found the tags free too, and writes its pair just before our parent.
	ours.Inject(testserver.On("PUT .*/app/manifests/", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		must(open(plain, theirs.OCI("m")).Push(t.Context(), oci.PushOptions{Force: true}, pair("1.0.0", "theirs")...))
		next.ServeHTTP(w, r)
	}))
	_, err := open(plain, ours.OCI("m")).Push(t.Context(), oci.PushOptions{}, pair("1.0.0", "ours")...)
	wantError(t, err, oci.ErrConflict, "app-crds:1.0.0", "another writer")
}
