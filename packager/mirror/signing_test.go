package mirror

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/packager/sign"
)

func TestVerifyCoversWhatIsMirroredOnce(t *testing.T) {
	key, keyring := newKey(t)
	upstream := operator(t, "a", "1.0.0")
	f := newFixture(t, upstream)
	f.sync(f.config("name: a"), Options{}, "a 1.0.0 published")
	verifying := f.config("name: a", fmt.Sprintf("\nverify: {keyring: %q}", keyring.Public))
	wantError(t, f.sync(verifying, Options{}, "a 1.0.0 failed").Err(), sign.ErrRejected, "no provenance")

	provenance, err := key.Provenance(&chart.Metadata{Name: "a", Version: "1.0.0"}, upstream.Data)
	must(t, err)
	site := testserver.Site(upstream)
	site[upstream.File()+".prov"] = &fstest.MapFile{Data: provenance}
	f.site.Store(http.FileServerFS(site))
	for _, wantChecks := range []int{1, 0} {
		f.sync(verifying, Options{}, "a 1.0.0 unchanged")
		wantEqual(t, wantChecks, len(f.upstream.Requests(".tgz")))
	}

	_, strangers := newKey(t)
	report := f.sync(verifying, Options{Verify: sign.Policy{Keyring: strangers.Public}}, "a 1.0.0 failed")
	wantError(t, report.Err(), sign.ErrRejected, "no key in the keyring")
}

func TestAMissingKeyFileIsAnErrorEvenWithNothingToDo(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	f.sync(f.config("name: a"), Options{}, "a 1.0.0 published")
	for _, setting := range []string{
		"verify: {keyring: gone.gpg}",
		"verify: {cosign: [--key, gone.pub]}",
		"sign: {key: Mirror, keyring: gone.gpg}",
	} {
		_, err := f.try(f.config("name: a", "\n"+setting), Options{})
		wantError(t, err, fs.ErrNotExist, "gone.")
	}
}

func TestEachNewKeySignsWhatIsMirrored(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"), testserver.NewChart(t, "b", "1.0.0", nil))
	f.sync(f.config("name: a", "name: b"), Options{}, "a 1.0.0 published, b 1.0.0 published")
	archive := f.manifest("a", "1.0.0").ChartDigest
	for range 2 {
		key, keyring := newKey(t)
		config := f.config("name: a", "name: b", fmt.Sprintf("\nsign: {key: Mirror, keyring: %q}", keyring.Secret))
		f.sync(config, Options{}, "a 1.0.0 replaced, b 1.0.0 replaced")
		f.sync(config, Options{}, "a 1.0.0 unchanged, b 1.0.0 unchanged")
		f.wantNoWrites()
		f.wantNoDownloads()
		wantEqual(t, key.Fingerprint(), f.manifest("a-crds", "1.0.0").Signer)
		wantEqual(t, archive, f.manifest("a", "1.0.0").ChartDigest)
	}
}

func TestCopyFromAnotherMirrorKeepsDigestsAndProvenance(t *testing.T) {
	key, keyring := newKey(t)
	f := newFixture(t, operator(t, "a", "v1.0.0"))
	first := f.sync(f.config("name: a"), Options{Signer: sign.Signer{Key: key}}, "a v1.0.0 published").Charts[0]

	config := f.config(entryFrom(f.registry.OCI("m"), fmt.Sprintf("name: a, verify: {keyring: %q}", keyring.Public)))
	for _, destination := range []string{"layout", f.registry.OCI("second")} {
		config.Destination = destination
		f.setLock("")
		copied := f.sync(config, Options{}, "a v1.0.0 published").Charts[0]
		wantEqual(t, first.Parent.Digest, copied.Parent.Digest)
		wantEqual(t, first.Companion.Digest, copied.Companion.Digest)
		f.sync(config, Options{Locked: true}, "a v1.0.0 unchanged")
		f.setLock("")
		f.sync(config, Options{}, "a v1.0.0 unchanged")
	}
	f.lose("second/a-crds/manifests/1.0.0")
	f.sync(config, Options{}, "a v1.0.0 published")

	// A key of the second mirror's own gives new manifests, once.
	ownKey, _ := newKey(t)
	f.sync(config, Options{Signer: sign.Signer{Key: ownKey}}, "a v1.0.0 replaced")
	f.setLock("")
	f.sync(config, Options{Signer: sign.Signer{Key: ownKey}}, "a v1.0.0 unchanged")
}

func TestCredentialsComeFromTheEnvironmentAndGoNowhere(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	f.upstream.Inject(testserver.BasicAuth("reader", "secret-1"))
	f.registry.Inject(testserver.BasicAuth("writer", "secret-2"))
	config := f.config(entryFrom(f.upstream.URL+"?token=secret-3", "name: a"), "\ncredentials:",
		"\n  "+f.upstream.Host+": {username: reader, passwordEnv: TEST_READ}",
		"\n  "+f.registry.Host+": {usernameEnv: TEST_USER, passwordEnv: TEST_WRITE}")
	t.Setenv("TEST_READ", "secret-1\n")
	t.Setenv("TEST_USER", "writer")
	_, err := f.try(config, Options{})
	if err == nil || !strings.Contains(err.Error(), "crdsplit.yaml:6: the environment variable TEST_WRITE") {
		t.Errorf("got %v", err)
	}
	t.Setenv("TEST_WRITE", "secret-2")
	report := f.sync(config, Options{}, "a 1.0.0 published")
	if all := fmt.Sprintf("%s %+v", f.lock(), *report.Charts[0]); strings.Contains(all, "secret") {
		t.Errorf("a secret is in:\n%s", all)
	}
}

func TestCAFileBesideTheConfig(t *testing.T) {
	f := newFixture(t)
	secure := testserver.NewTLS(t, http.FileServerFS(testserver.Site(operator(t, "a", "1.0.0"))))
	certificate, err := os.ReadFile(secure.CAFile)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(f.dir, "ca.pem"), certificate, 0o600))
	f.sync(f.config(entryFrom(secure.URL, "name: a")), Options{}, "a failed")
	f.sync(f.config(entryFrom(secure.URL, "name: a"), "\ncaFile: ca.pem"), Options{}, "a 1.0.0 published")
}
