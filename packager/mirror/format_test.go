package mirror

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/sign"
)

const (
	format1Unchanged = "bucket-controller 1.2.0 unchanged, git-operator 2.1.0 unchanged, services-crds 1.2.0 unchanged"
	format1Replaced  = "bucket-controller 1.2.0 replaced, git-operator 2.1.0 replaced, services-crds 1.2.0 replaced"
)

// format1 is a copy of the config, the lock and the layout that the first release wrote.
func format1(t *testing.T) (*fixture, *Config, *oci.Store) {
	f := newFixture(t)
	must(t, os.CopyFS(f.dir, os.DirFS("testdata/format1")))
	config, err := LoadConfig(filepath.Join(f.dir, "crdsplit.yaml"))
	must(t, err)
	store, err := oci.OpenLayout(filepath.Join(f.dir, "mirror"))
	must(t, err)
	return f, config, store
}

func TestStoredFormatsStillOpen(t *testing.T) {
	f, config, store := format1(t)
	lock := f.lock()
	f.sync(config, Options{Locked: true}, format1Unchanged)
	f.sync(config, Options{}, format1Unchanged)
	f.sync(config, Options{Recheck: true}, format1Unchanged)
	wantEqual(t, lock, f.lock())

	f.setLock("") // The charts are then proved against upstream.
	report := f.sync(config, Options{}, format1Unchanged)
	wantEqual(t, lock, f.lock())
	wantEqual(t, 3, report.OlderFormat)

	for _, version := range report.Charts {
		stored, err := store.Lookup(t.Context(), version.Name, version.Version)
		must(t, err)
		split, err := store.Pull(t.Context(), stored)
		must(t, err)
		file := cmp.Or(version.From, version.Name) + "-" + version.Version + ".tgz"
		upstream, err := os.ReadFile(filepath.Join(f.dir, "upstream", file))
		must(t, err)
		_, err = packager.Verify(t.Context(), upstream, split, packager.VerifyOptions{})
		must(t, err)
	}
}

func TestAnOlderFormatIsReissuedOnlyByForce(t *testing.T) {
	f, config, _ := format1(t)
	key, _ := newKey(t)
	wantEqual(t, 3, f.sync(config, Options{Signer: sign.Signer{Key: key}}, format1Replaced).OlderFormat)
	f.sync(config, Options{Force: true, Locked: true}, format1Unchanged)

	config.Breaking = GateFail
	wantEqual(t, 0, f.sync(config, Options{Force: true}, format1Replaced).OlderFormat)
	f.sync(config, Options{Force: true}, format1Unchanged)
}

func TestLossesInAnOlderFormat(t *testing.T) {
	f, config, store := format1(t)
	companion, err := store.Lookup(t.Context(), "git-apis", "2.1.0")
	must(t, err)
	lose := func(digest string) {
		must(t, os.Remove(filepath.Join(f.dir, "mirror", "blobs", strings.Replace(digest, ":", "/", 1))))
	}
	only := Options{Only: []string{"git-operator"}}

	lose(companion.Content()[0])
	wantEqual(t, 1, f.sync(config, only, "git-operator 2.1.0 published").OlderFormat)

	lose(companion.ChartDigest)
	wantError(t, f.sync(config, only, "git-operator 2.1.0 failed").Err(), packager.ErrDamaged, "git-apis")
	only.Force = true
	f.sync(config, only, "git-operator 2.1.0 replaced")

	must(t, os.RemoveAll(filepath.Join(f.dir, "mirror")))
	only = Options{Only: []string{"bucket-controller"}, Locked: true}
	report := f.sync(config, only, "bucket-controller 1.2.0 failed, services-crds 1.2.0 failed")
	wantError(t, report.Err(), ErrLock, "only the release of crdsplit")
	only.Locked = false
	report = f.sync(config, only, "bucket-controller 1.2.0 published, services-crds 1.2.0 published")
	wantEqual(t, noticeNewDigest, report.Charts[1].Notices[0].Kind)
}
