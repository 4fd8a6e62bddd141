//go:build unix

package sign_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/sign"
)

// The real cosign is run by the end-to-end tests. This one records how it was called.
func TestCosignOnce(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("COSIGN_REPOSITORY", "")
	server := testserver.Registry(t)
	client := must(oci.NewClient(oci.Options{PlainHTTP: true, Logins: map[string]oci.Login{server.Host: {Username: "me", Password: "secret"}}}))
	store := must(client.Destination(server.OCI("m")))
	artifact := must(oci.NewArtifact(oci.ChartContent{Metadata: &chart.Metadata{Name: "app", Version: "1.0.0"}, Archive: []byte("app")}))
	digest := must(store.Push(t.Context(), oci.PushOptions{}, artifact))[0].Digest
	signer := sign.Signer{Cosign: []string{"--key", "my key"}}

	wantError(t, signer.Check(store), nil, "not on the PATH")
	wantError(t, signer.Check(must(oci.OpenLayout(t.TempDir()))), nil, "only in a registry")

	save(t, filepath.Join(bin, "cosign"), []byte("#!/bin/sh\nprintf 'WARNING: a\\nError: no key\\nUsage:\\n' >&2; exit 1\n"))
	_, err := signer.CosignOnce(t.Context(), store, "app", digest)
	wantError(t, err, nil, "cosign sign: no key")

	save(t, filepath.Join(bin, "cosign"), []byte("#!/bin/sh\nprintf '%s|' \"$COSIGN_REGISTRY_PASSWORD\" \"$@\" > \"$0.log\"\n"))
	if !must(signer.CosignOnce(t.Context(), store, "app", digest)) {
		t.Error("an unsigned chart was not signed")
	}
	want := "secret|sign|--allow-http-registry|--key|my key|" + server.Host + "/m/app@" + digest + "|"
	if got := string(must(os.ReadFile(filepath.Join(bin, "cosign.log")))); got != want {
		t.Errorf("cosign got %q, want %q", got, want)
	}

	signature := must(mutate.AppendLayers(empty.Image, static.NewLayer([]byte("{}"), "application/vnd.dev.cosign.simplesigning.v1+json")))
	if err := crane.Push(signature, server.Host+"/m/signatures:"+strings.Replace(digest, ":", "-", 1)+".sig"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("COSIGN_REPOSITORY", server.Host+"/m/signatures")
	if must(signer.CosignOnce(t.Context(), store, "app", digest)) {
		t.Error("a signed chart was signed again")
	}
}
