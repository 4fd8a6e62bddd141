package oci_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
)

var plain = oci.Options{PlainHTTP: true, Connection: oci.Connection{Retry: oci.Retry{Backoff: time.Microsecond}}}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(opts oci.Options, location string) *oci.Store {
	return must(must(oci.NewClient(opts)).Destination(location))
}

func artifact(name, version, content string) *oci.Artifact {
	metadata := &chart.Metadata{Name: name, Version: version}
	return must(oci.NewArtifact(oci.ChartContent{Metadata: metadata, Archive: []byte(name + content)}))
}

func signed(signer, provenance string) *oci.Artifact {
	return must(oci.NewArtifact(oci.ChartContent{
		Metadata: &chart.Metadata{Name: "app", Version: "1.0.0"},
		Archive:  []byte("app"), Provenance: []byte(provenance), Signer: signer,
	}))
}

func pair(version, content string) []*oci.Artifact {
	return []*oci.Artifact{artifact("app-crds", version, content), artifact("app", version, content)}
}

// push returns the statuses, joined by spaces.
func push(t *testing.T, store *oci.Store, opts oci.PushOptions, charts ...*oci.Artifact) string {
	t.Helper()
	outcomes, err := store.Push(t.Context(), opts, charts...)
	if err != nil {
		t.Fatal(err)
	}
	var statuses []string
	for _, outcome := range outcomes {
		statuses = append(statuses, string(outcome.Status))
	}
	return strings.Join(statuses, " ")
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantError(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("error = %v, want %v", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error = %v, want %q in it", err, part)
		}
	}
}

func eachStore(t *testing.T, test func(*testing.T, *oci.Store)) {
	t.Run("registry", func(t *testing.T) { test(t, open(plain, testserver.Registry(t).OCI("m"))) })
	t.Run("layout", func(t *testing.T) { test(t, open(plain, t.TempDir())) })
}

func TestManifestIsHelmsWithoutTheClock(t *testing.T) {
	server := testserver.Registry(t)
	push(t, open(plain, server.OCI("m")), oci.PushOptions{}, must(oci.NewArtifact(oci.ChartContent{
		Metadata: &chart.Metadata{
			Name: "app", Version: "1.0.0", Description: "An app", Sources: []string{"https://example.com/app"},
			Maintainers: []*chart.Maintainer{{Name: "Team", Email: "team@example.com"}},
			Annotations: map[string]string{
				"own":                             "kept",
				oci.AnnotationPrefix + "requires": "forged",
				"org.opencontainers.image.title":  "forged",
			},
		},
		Archive: []byte("archive"), Provenance: []byte("provenance"), Signer: "KEY",
	})))
	manifest := must(v1.ParseManifest(bytes.NewReader(must(crane.Manifest(server.Host + "/m/app:1.0.0")))))
	equal(t, "annotations", manifest.Annotations, map[string]string{
		"org.opencontainers.image.authors":     "Team (team@example.com)",
		"org.opencontainers.image.description": "An app",
		"org.opencontainers.image.source":      "https://example.com/app",
		"org.opencontainers.image.title":       "app",
		"org.opencontainers.image.version":     "1.0.0",
		"io.github.crdsplit.signer":            "KEY",
		"own":                                  "kept",
	})
	equal(t, "config", manifest.Config.MediaType, "application/vnd.cncf.helm.config.v1+json")
	equal(t, "first layer", manifest.Layers[0].MediaType, "application/vnd.cncf.helm.chart.content.v1.tar+gzip")
	equal(t, "second layer", manifest.Layers[1].MediaType, "application/vnd.cncf.helm.chart.provenance.v1.prov")
}

func TestTags(t *testing.T) {
	for version, want := range map[string][]string{
		"1.2.3":      {"1.2.3"},
		"1.2.3-rc.1": {"1.2.3-rc.1"},
		"1.2.3+up4":  {"1.2.3_up4"},
		"v1.2.3":     {"1.2.3", "v1.2.3"},
		"v1.2.3+up4": {"1.2.3_up4", "v1.2.3_up4"},
		"1.2":        {"1.2", "1.2.0"},
	} {
		server := testserver.Registry(t)
		store := open(plain, server.OCI("m"))
		push(t, store, oci.PushOptions{}, artifact("app", version, ""))
		equal(t, "tags of "+version, must(crane.ListTags(server.Host+"/m/app")), want)
		equal(t, "number of versions", len(must(store.Versions(t.Context(), "app"))), 1)
		equal(t, "version", must(store.Lookup(t.Context(), "app", version)).Version, version)
	}
}

func TestSameOtherAndForced(t *testing.T) {
	eachStore(t, func(t *testing.T, store *oci.Store) {
		equal(t, "first", push(t, store, oci.PushOptions{}, pair("v1.0.0", "a")...), "pushed pushed")
		equal(t, "again", push(t, store, oci.PushOptions{}, pair("v1.0.0", "a")...), "unchanged unchanged")
		_, err := store.Push(t.Context(), oci.PushOptions{}, pair("v1.0.0", "b")...)
		wantError(t, err, oci.ErrConflict, "app-crds:1.0.0")
		equal(t, "forced", push(t, store, oci.PushOptions{Force: true}, pair("v1.0.0", "b")...), "replaced replaced")

		parent := must(store.Lookup(t.Context(), "app", "1.0.0"))
		equal(t, "archive", string(must(store.Pull(t.Context(), parent))), "appb")
		name, digest := parent.Requires()
		equal(t, "required digest", digest, must(store.Lookup(t.Context(), name, "v1.0.0")).Digest)
	})
}

func TestSameArchiveUnderAnotherManifest(t *testing.T) {
	eachStore(t, func(t *testing.T, store *oci.Store) {
		for i, step := range []struct {
			chart *oci.Artifact
			want  string
		}{
			{artifact("app", "1.0.0", ""), "pushed"},
			{signed("A", "one"), "replaced"},
			{signed("A", "salted anew"), "unchanged"},
			{artifact("app", "1.0.0", ""), "unchanged"},
			{signed("B", "two"), "replaced"},
		} {
			equal(t, fmt.Sprint("step ", i), push(t, store, oci.PushOptions{}, step.chart), step.want)
		}
		equal(t, "by force", push(t, store, oci.PushOptions{Force: true}, artifact("app", "1.0.0", "")), "unchanged")
	})
}

func TestParentsConflictStopsTheCompanion(t *testing.T) {
	server := testserver.Registry(t)
	store := open(plain, server.OCI("m"))
	push(t, store, oci.PushOptions{}, artifact("app", "1.0.0", "other"))
	server.Forget()
	opts := oci.PushOptions{Checked: func([]oci.Outcome) error { return errors.New("called") }}
	_, err := store.Push(t.Context(), opts, pair("1.0.0", "")...)
	wantError(t, err, oci.ErrConflict)
	equal(t, "writes", len(server.Writes()), 0)
}

func TestImageIsNeverReplaced(t *testing.T) {
	server := testserver.Registry(t)
	if err := crane.Push(empty.Image, server.Host+"/m/app:1.0.0"); err != nil {
		t.Fatal(err)
	}
	server.Forget()
	_, err := open(plain, server.OCI("m")).Push(t.Context(), oci.PushOptions{Force: true}, pair("1.0.0", "")...)
	wantError(t, err, oci.ErrOccupied, "app:1.0.0", "never replaced")
	equal(t, "writes", len(server.Writes()), 0)
}

func TestFewestRequests(t *testing.T) {
	server := testserver.Registry(t)
	store := open(plain, server.OCI("m"))
	_, err := store.Lookup(t.Context(), "app", "1.0.0")
	wantError(t, err, oci.ErrNotFound)
	push(t, store, oci.PushOptions{}, pair("1.0.0", "")...)
	requests := server.Requests()
	// Before these, each chart takes one check, and each of its two blobs takes two requests.
	equal(t, "last requests", requests[10:], []string{
		"PUT /v2/m/app-crds/manifests/1.0.0", "PUT /v2/m/app/manifests/1.0.0", "GET /v2/m/app-crds/manifests/1.0.0",
	})

	server.Forget()
	push(t, store, oci.PushOptions{}, pair("1.0.0", "")...)
	equal(t, "requests of a second push, one for each manifest and blob", len(server.Requests()), 6)
}

func TestUnfinishedPushIsCompleted(t *testing.T) {
	order := []string{
		"app-crds/manifests/1.0.0", "app-crds/manifests/v1.0.0", "app/manifests/1.0.0", "app/manifests/v1.0.0",
	}
	clean := must(open(plain, t.TempDir()).Push(t.Context(), oci.PushOptions{}, pair("v1.0.0", "")...))
	for i, failing := range order {
		server := testserver.Registry(t)
		server.Inject(testserver.On("PUT .*/"+failing, testserver.Status(http.StatusBadGateway, "")))
		_, err := open(plain, server.OCI("m")).Push(t.Context(), oci.PushOptions{}, pair("v1.0.0", "")...)
		wantError(t, err, nil, server.Host, "502")
		for _, later := range order[i+1:] {
			equal(t, "writes after the failure", len(server.Requests("PUT", later)), 0)
		}

		server.Inject(nil)
		push(t, open(plain, server.OCI("m")), oci.PushOptions{}, pair("v1.0.0", "")...)
		for j, tag := range order {
			reference := server.Host + "/m/" + strings.Replace(tag, "/manifests/", ":", 1)
			equal(t, tag, must(crane.Digest(reference)), clean[j/2].Digest)
		}
	}
}

func TestFlakyRegistry(t *testing.T) {
	server := testserver.Registry(t)
	server.Inject(testserver.Flaky(1, 0.2))
	opts := plain
	opts.Connection.Retry.Attempts = 20
	store := open(opts, server.OCI("m"))
	for i := range 20 {
		version := fmt.Sprintf("1.0.%d", i)
		push(t, store, oci.PushOptions{}, pair(version, version)...)
		manifest := must(store.Lookup(t.Context(), "app", version))
		equal(t, "archive", string(must(store.Pull(t.Context(), manifest))), "app"+version)
	}
}

func TestLostUploadSessionStartsOver(t *testing.T) {
	for _, status := range []int{400, 401, 404, 416} {
		server := testserver.Registry(t)
		lost := testserver.Status(status, "BLOB_UPLOAD_INVALID")
		server.Inject(testserver.On("PUT .*/uploads/", testserver.First(3, lost)))
		store := open(plain, server.OCI("m"))
		equal(t, "status", push(t, store, oci.PushOptions{}, pair("1.0.0", "")...), "pushed pushed")
	}
}

func TestImmutableTagWhoseAnswerWasLost(t *testing.T) {
	server := testserver.Registry(t)
	server.Inject(testserver.On("PUT .*/manifests/", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if len(server.Requests("PUT", "/manifests/")) == 1 {
			testserver.CutOff(w, r, next)
		}
		testserver.Status(http.StatusBadRequest, "TAG_INVALID")(w, r, next)
	}))
	equal(t, "status", push(t, open(plain, server.OCI("m")), oci.PushOptions{}, artifact("app", "1.0.0", "")), "pushed")
}

func TestRepositoryMustBeCreatedFirst(t *testing.T) {
	server := testserver.Registry(t)
	server.Inject(testserver.On("/m/app/", testserver.Status(http.StatusNotFound, "NAME_UNKNOWN")))
	_, err := open(plain, server.OCI("m")).Push(t.Context(), oci.PushOptions{}, pair("1.0.0", "")...)
	wantError(t, err, nil, fmt.Sprintf("create %s/m/app-crds and %[1]s/m/app,", server.Host))
	equal(t, "manifests", len(server.Requests("PUT", "/manifests/")), 0)
}

func TestRivalPushesOfOneTag(t *testing.T) {
	eachStore(t, func(t *testing.T, store *oci.Store) {
		errs := make([]error, 8)
		var group sync.WaitGroup
		for i := range errs {
			charts := pair("1.0.0", fmt.Sprint(i))
			group.Go(func() { _, errs[i] = store.Push(t.Context(), oci.PushOptions{}, charts...) })
		}
		group.Wait()
		winners := slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, oci.ErrConflict) })
		equal(t, "winners", winners, []error{nil})
	})
}

func TestLargeChart(t *testing.T) {
	big := artifact("app", "1.0.0", strings.Repeat("x", 40<<20))
	eachStore(t, func(t *testing.T, store *oci.Store) {
		push(t, store, oci.PushOptions{}, big)
		equal(t, "size", len(must(store.Pull(t.Context(), big.Manifest))), len("app")+40<<20)
	})
}
