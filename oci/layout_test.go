package oci_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	orasoci "oras.land/oras-go/v2/content/oci"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
)

func TestLayoutSharedByManyWriters(t *testing.T) {
	together, alone := t.TempDir(), t.TempDir()
	var group sync.WaitGroup
	for i := range 12 {
		charts := pair(fmt.Sprint("1.0.", i), fmt.Sprint(i))
		push(t, open(plain, alone), oci.PushOptions{}, charts...)
		// Each store is as another process would have it.
		group.Go(func() { must(open(plain, together).Push(t.Context(), oci.PushOptions{}, charts...)) })
	}
	group.Wait()
	index := func(dir string) string { return string(must(os.ReadFile(filepath.Join(dir, "index.json")))) }
	equal(t, "index", index(together), index(alone))

	standard := must(orasoci.NewFromFS(t.Context(), os.DirFS(together)))
	equal(t, "digest as oras reads it", must(standard.Resolve(t.Context(), "app:1.0.7")).Digest.String(),
		must(open(plain, together).Lookup(t.Context(), "app", "1.0.7")).Digest)
}

func TestForeignFolderIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "index.json"), `{"pages":[]}`)
	_, err := oci.OpenLayout(dir)
	wantError(t, err, nil, "not the index of an OCI layout")
}

func wantCopies(t *testing.T, layout *oci.Store, server *testserver.Server, references ...string) {
	t.Helper()
	for _, reference := range references {
		name, tag, _ := strings.Cut(reference, ":")
		original := must(layout.Lookup(t.Context(), name, tag))
		equal(t, reference, must(crane.Digest(server.Host+"/m/"+reference)), original.Digest)
	}
}

func TestCopy(t *testing.T) {
	layout := open(plain, t.TempDir())
	push(t, layout, oci.PushOptions{}, pair("v1.0.0", "one")...)
	push(t, layout, oci.PushOptions{}, pair("2.0.0+up1", "two")...)
	push(t, layout, oci.PushOptions{}, artifact("single", "1.0.0", ""))
	server := testserver.Registry(t)
	failed := func() (names []string) {
		for _, copied := range must(oci.Copy(t.Context(), layout, open(plain, server.OCI("m")), oci.PushOptions{})) {
			if copied.Err != nil {
				names = append(names, copied.Name+" "+copied.Version)
			}
		}
		return names
	}

	server.Inject(testserver.On("PUT .*app-crds/manifests/2", testserver.Status(http.StatusBadGateway, "")))
	equal(t, "failed", failed(), []string{"app 2.0.0+up1"})
	equal(t, "tags of the parent", must(crane.ListTags(server.Host+"/m/app")), []string{"1.0.0", "v1.0.0"})

	server.Inject(nil)
	equal(t, "failed", failed(), nil)
	wantCopies(t, layout, server,
		"app:1.0.0", "app:v1.0.0", "app-crds:v1.0.0", "app:2.0.0_up1", "app-crds:2.0.0_up1", "single:1.0.0")

	server.Forget()
	equal(t, "failed", failed(), nil)
	equal(t, "writes of a repeated copy", len(server.Writes()), 0)
}

func TestDamagedLayoutIsNotCopied(t *testing.T) {
	dir := t.TempDir()
	layout, charts := open(plain, dir), pair("1.0.0", "")
	push(t, layout, oci.PushOptions{}, charts...)
	writeFile(t, blobPath(dir, charts[0].ChartDigest), "app-crdX")
	server := testserver.Registry(t)
	copies := must(oci.Copy(t.Context(), layout, open(plain, server.OCI("m")), oci.PushOptions{}))
	wantError(t, copies[0].Err, oci.ErrDigest, "copy the folder again")
	equal(t, "manifests written", len(server.Requests("PUT", "/manifests/")), 0)
}

// The folder was written by the release with chart format 1, for a chart of version v1.0.0.
func TestStoredLayoutOpensWhole(t *testing.T) {
	stored, server := must(oci.OpenLayout("testdata/layout")), testserver.Registry(t)
	copies := must(oci.Copy(t.Context(), stored, open(plain, server.OCI("m")), oci.PushOptions{}))
	equal(t, "error", copies[0].Err, nil)
	wantCopies(t, stored, server, "app:1.0.0", "app:v1.0.0", "app-crds:1.0.0", "app-crds:v1.0.0")
}
