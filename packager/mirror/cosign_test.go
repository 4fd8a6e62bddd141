//go:build unix

package mirror

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"github.com/crdsplit/crdsplit/packager/sign"
)

// fakeCosign records its verbs, and finds a signature valid unless the variable names its chart.
// The end-to-end tests run the real one.
const fakeCosign = `#!/bin/sh
echo "$1" >> "$0.log"
case "$*" in
public-key*) echo key ;;
verify*"/$NOT_SIGNED@"*) exit 1 ;;
esac
`

func TestALostSignatureIsMadeAgainThoughAnotherRemains(t *testing.T) {
	program := filepath.Join(t.TempDir(), "cosign")
	must(t, os.WriteFile(program, []byte(fakeCosign), 0o700)) //nolint:gosec // It is a program.
	t.Setenv("PATH", filepath.Dir(program))
	t.Setenv("COSIGN_REPOSITORY", "")
	f := newFixture(t, operator(t, "a", "1.0.0"))
	config := f.config("name: a")
	f.sync(config, Options{}, "a 1.0.0 published")
	putSignature := func(chart, signature string) {
		layer := static.NewLayer([]byte(signature), "application/vnd.dev.cosign.simplesigning.v1+json")
		image, err := mutate.AppendLayers(empty.Image, layer)
		must(t, err)
		tag := strings.Replace(f.manifest(chart, "1.0.0").Digest, ":", "-", 1) + ".sig"
		must(t, crane.Push(image, f.registry.Host+"/m/"+chart+":"+tag))
	}
	syncAndList := func() string {
		must(t, os.RemoveAll(program+".log"))
		f.sync(config, Options{Signer: sign.Signer{Cosign: []string{"--key", "a.key"}}}, "a 1.0.0 unchanged")
		log, err := os.ReadFile(program + ".log")
		must(t, err)
		return strings.Join(strings.Fields(string(log)), " ")
	}

	putSignature("a", "ours")
	putSignature("a-crds", "ours")
	wantEqual(t, "public-key verify verify", syncAndList())
	wantEqual(t, "public-key", syncAndList())

	putSignature("a-crds", "an earlier key's")
	t.Setenv("NOT_SIGNED", "a-crds")
	wantEqual(t, 1, strings.Count(syncAndList(), "sign"))
}
