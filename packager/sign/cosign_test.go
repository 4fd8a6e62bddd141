//go:build unix

package sign_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/sign"
)

// fakeCosign records how it is called. It takes a key's name for its public half, and finds only
// the key "old" to have signed. The end-to-end tests run the real one.
const fakeCosign = `#!/bin/sh
printf '%s|' "$COSIGN_REGISTRY_PASSWORD" "$@" > "$0.log"
case "$1 $3" in
"public-key gone") printf 'WARNING: a\nError: no key\nUsage:\n' >&2; exit 1 ;;
public-key*) printf %s "$3" ;;
verify*) [ "$CRDSPLIT_PUBLIC_KEY" = old ] ;;
esac
`

func TestCosigner(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("COSIGN_REPOSITORY", "")
	server := testserver.Registry(t)
	logins := map[string]oci.Login{server.Host: {Username: "me", Password: "secret"}}
	client := must(oci.NewClient(oci.Options{PlainHTTP: true, Logins: logins}))
	store := must(client.Destination(server.OCI("m")))
	content := oci.ChartContent{Metadata: &chart.Metadata{Name: "app", Version: "1.0.0"}, Archive: []byte("app")}
	digest := must(store.Push(t.Context(), oci.PushOptions{}, must(oci.NewArtifact(content))))[0].Digest
	signer := func(key string) sign.Signer { return sign.Signer{Cosign: []string{"--yes", "--key", key}} }

	wantError(t, signer("old").Check(store), nil, "not on the PATH")
	wantError(t, signer("old").Check(must(oci.OpenLayout(t.TempDir()))), nil, "only in a registry")

	save(t, filepath.Join(bin, "cosign"), []byte(fakeCosign))
	_, err := signer("gone").Cosigner(t.Context(), store)
	wantError(t, err, nil, "cosign public-key: no key")

	oldKey := must(signer("old").Cosigner(t.Context(), store))
	newKey := must(signer("my key").Cosigner(t.Context(), store))
	if err := newKey.Sign(t.Context(), "app", digest); err != nil {
		t.Fatal(err)
	}
	want := "secret|sign|--allow-http-registry|--yes|--key|my key|" + server.Host + "/m/app@" + digest + "|"
	if got := string(must(os.ReadFile(filepath.Join(bin, "cosign.log")))); got != want {
		t.Errorf("cosign got %q, want %q", got, want)
	}
	if must(oldKey.HasSigned(t.Context(), "app", digest)) {
		t.Error("a signature that is not in the registry counts")
	}

	layer := static.NewLayer([]byte("{}"), "application/vnd.dev.cosign.simplesigning.v1+json")
	tag := strings.Replace(digest, ":", "-", 1) + ".sig"
	if err := crane.Push(must(mutate.AppendLayers(empty.Image, layer)), server.Host+"/m/signatures:"+tag); err != nil {
		t.Fatal(err)
	}
	t.Setenv("COSIGN_REPOSITORY", server.Host+"/m/signatures")
	if !must(oldKey.HasSigned(t.Context(), "app", digest)) {
		t.Error("the old key's signature does not count")
	}
	if must(newKey.HasSigned(t.Context(), "app", digest)) {
		t.Error("the old key's signature counts for the new key")
	}
}

func TestMapKeyFile(t *testing.T) {
	for args, want := range map[string]string{
		"--yes --key a.key":    "--yes --key A.KEY",
		"--key=a.key --yes":    "--key=A.KEY --yes",
		"--key awskms:///name": "--key awskms:///name",
		"--yes --key":          "--yes --key",
	} {
		if diff := cmp.Diff(strings.Fields(want), sign.MapKeyFile(strings.Fields(args), strings.ToUpper)); diff != "" {
			t.Error(diff)
		}
	}
}
