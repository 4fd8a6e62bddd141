//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testserver"
)

// These arguments keep cosign away from Sigstore's public services.
const (
	offlineSign   = "--key cosign.key --use-signing-config=false --tlog-upload=false --yes"
	offlineVerify = "--key cosign.pub --insecure-ignore-tlog"
)

func init() {
	pageSetup["docs/signing.md"] = func(sh *shell) {
		keys := testserver.NewKeyring(sh.t, "Platform Team", "")
		sh.write("secring.gpg", sh.read(keys.Secret))
		sh.write("pubring.gpg", sh.read(keys.Public))
		prepareCosign(sh)
	}
}

// prepareCosign spares cosign its prompt, and fails the test if it tries to leave the machine.
func prepareCosign(sh *shell) {
	sh.setenv("COSIGN_PASSWORD", "")
	proxy := testserver.New(sh.t, http.NotFoundHandler())
	sh.setenv("HTTPS_PROXY", proxy.URL)
	sh.t.Cleanup(func() {
		if requests := proxy.Requests(); len(requests) > 0 {
			sh.t.Errorf("%d requests were meant for other machines", len(requests))
		}
	})
}

func newCosignKey(sh *shell) {
	prepareCosign(sh)
	sh.run("cosign", "generate-key-pair")
}

// wantCosigned checks the signatures of the dns-operator pair under HOST/PATH.
func wantCosigned(sh *shell, path string, pair packaged) {
	sh.t.Helper()
	verify := strings.Fields("verify " + offlineVerify)
	sh.run("cosign", append(verify, path+"/dns-operator@"+pair.Parent.Digest)...)
	sh.run("cosign", append(verify, path+"/dns-operator-crds@"+pair.Companion.Digest)...)
}

// wantRefused checks that a run ends with exit code 3 and leaves nothing behind.
func wantRefused(sh *shell, want string, args ...string) {
	sh.t.Helper()
	registry := testserver.Registry(sh.t)
	r := sh.fail(want, "crdsplit", append(args, "-d", "refused", "--push", registry.OCI("m"), "--plain-http")...)
	if _, err := os.Stat(sh.path("refused")); r.code != 3 || len(registry.Requests()) > 0 || err == nil {
		sh.t.Errorf("exit code %d, requests %v, folder: %v", r.code, registry.Requests(), err)
	}
}

func TestProvenanceInAndOut(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, sh *shell) {
		upstream, ours := testserver.NewKeyring(t, "Upstream", ""), testserver.NewKeyring(t, "Mirror", "sesame")
		sh.run("helm", "package", exampleChart("git-operator"), "-d", "site",
			"--sign", "--key", "Upstream", "--keyring", upstream.Secret)
		d := sharedDistribution(t)
		sh.trust(d)
		mirror := "oci://" + d.host + "/" + uniqueName("m")
		verified := func() []string {
			repo := serveSite(sh)
			return []string{"package", "git-operator", "--repo", repo, "--verify", "--keyring", upstream.Public}
		}

		sh.run("crdsplit", append(verified(), "--push", mirror)...)
		sh.fail("prov", "helm", "pull", mirror+"/git-operator", "--verify", "--keyring", upstream.Public)

		for _, want := range []string{"replaced", "unchanged"} {
			var got packaged
			sh.stdin("sesame\n").decode(&got, "crdsplit", append(verified(),
				"--push", mirror, "-d", "out", "-o", "json",
				"--sign", "--key", "Mirror", "--sign-keyring", ours.Secret, "--passphrase-file", "-")...)
			if got.Parent.Status != want || got.Companion.Status != want {
				t.Errorf("got %+v, want both %s", got, want)
			}
		}
		for _, name := range []string{"git-operator", "git-operator-crds"} {
			sh.run("helm", "pull", mirror+"/"+name, "--verify", "--keyring", ours.Public)
			sh.run("helm", "verify", "out/"+name+"-2.1.0.tgz", "--keyring", ours.Public)
		}

		sh.run("helm", "push", "site/git-operator-2.1.0.tgz", mirror+"/up")
		sh.run("crdsplit", "package", mirror+"/up/git-operator", "--verify", "--keyring", upstream.Public)

		sh.run("helm", "package", exampleChart("git-operator"), "-d", "site", "--app-version", "tampered")
		wantRefused(sh, "not the archive that was signed", verified()...)
	})
}

func TestCosignOut(t *testing.T) {
	t.Parallel()
	formats := map[string]string{"bundle": offlineSign, "older format": offlineSign + " --new-bundle-format=false"}
	for name, args := range formats {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := newShell(t)
			newCosignKey(sh)
			d := startDistribution(t, distributionOptions{tls: true, user: "mirror", password: "sesame"})
			command := func(cosign string) []string {
				return []string{
					"package", exampleChart("dns-operator"), "--push", "oci://" + d.host + "/m", "-o", "json",
					"--ca-file", d.caFile, "--username", "mirror", "--password-stdin", "--cosign-sign", cosign,
				}
			}

			missingKey := strings.Replace(args, "cosign.key", "missing.key", 1)
			sh.stdin("sesame").fail("the signing key cannot be opened", "crdsplit", command(missingKey)...)

			// The push succeeds and the signing does not, as if the run had died in between.
			sh.stdin("sesame").fail("pushed but not signed", "crdsplit", command(args+" --no-such-flag")...)
			var got packaged
			for _, want := range []bool{true, false} {
				got = packaged{}
				sh.stdin("sesame").decode(&got, "crdsplit", command(args)...)
				if got.Parent.Status != "unchanged" || got.Parent.Signed != want || got.Companion.Signed != want {
					t.Errorf("got %+v, want signed to be %v", got, want)
				}
			}

			sh.trust(d)
			login := base64.StdEncoding.EncodeToString([]byte("mirror:sesame"))
			sh.write(sh.home+"/.docker/config.json", fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, d.host, login))
			wantCosigned(sh, d.host+"/m", got)
		})
	}
}

func TestCosignIn(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	newCosignKey(sh)
	upstream := "oci://" + startDistribution(t, distributionOptions{}).host + "/up"
	publish := func(appVersion string) {
		sh.run("helm", "package", exampleChart("dns-operator"), "--app-version", appVersion)
		sh.run("helm", "push", "dns-operator-1.4.0.tgz", upstream, "--plain-http")
	}
	verified := []string{"package", upstream + "/dns-operator", "--cosign-verify", offlineVerify}

	publish("genuine")
	reference := strings.TrimPrefix(upstream, "oci://") + "/dns-operator:1.4.0"
	sh.run("cosign", append(strings.Fields("sign --allow-http-registry "+offlineSign), reference)...)
	sh.run("crdsplit", append(verified, "--plain-http", "-d", "out")...)

	publish("tampered")
	wantRefused(sh, "cosign verify: ", verified...)
}

func TestLayoutIsSignedWhenPushed(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	newCosignKey(sh)
	d := sharedDistribution(t)
	sh.trust(d)
	path := d.host + "/" + uniqueName("m")
	var layout packaged
	sh.decode(&layout, "crdsplit", "package", exampleChart("dns-operator"), "--push", "./layout", "-o", "json")
	sh.run("crdsplit", "push", "layout", "oci://"+path, "--cosign-sign", offlineSign)
	wantCosigned(sh, path, layout)
}
