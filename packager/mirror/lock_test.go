package mirror

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/oci"
)

func TestDrift(t *testing.T) {
	original := operator(t, "a", "1.0.0")
	f := newFixture(t, original)
	config := f.config("name: a")
	f.sync(config, Options{}, "a 1.0.0 published")
	lock := f.lock()

	f.serve(operator(t, "a", "1.0.0", "changed"))
	for _, opts := range []Options{{}, {Locked: true}, {Locked: true, Force: true}, {DryRun: true}} {
		wantError(t, f.sync(config, opts, "a 1.0.0 drifted").Err(), ErrDrift, original.Digest())
		f.wantNoWrites()
	}
	wantEqual(t, lock, f.lock())
	pinned := f.config("name: a", "name: a, versions: 1.0.0, digest: '"+original.Digest()+"'")
	f.sync(pinned, Options{}, "a 1.0.0 unchanged")

	// The mirror and the lock file each notice it without the other.
	f.setLock("")
	f.sync(config, Options{}, "a 1.0.0 drifted")
	f.setLock(lock)
	f.emptyRegistry()
	f.sync(config, Options{}, "a 1.0.0 drifted")
	f.registry.Inject(nil)

	f.sync(config, Options{Force: true}, "a 1.0.0 replaced")
	f.sync(config, Options{Locked: true}, "a 1.0.0 unchanged")
}

func TestDriftInAFolderWithoutDigests(t *testing.T) {
	f := newFixture(t)
	path := filepath.Join(f.dir, "charts", "a", "Chart.yaml")
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	const chart = "apiVersion: v2\nname: a\nversion: 1.0.0\n"
	must(t, os.WriteFile(path, []byte(chart), 0o600))
	config := f.config(entryFrom("charts", "name: a"))
	f.sync(config, Options{}, "a 1.0.0 published")
	f.sync(config, Options{DryRun: true}, "a 1.0.0 unchanged")

	must(t, os.WriteFile(path, []byte(chart+"description: changed"), 0o600))
	f.sync(config, Options{}, "a 1.0.0 drifted")
	f.wantNoWrites()
}

func TestLocked(t *testing.T) {
	old := operator(t, "a", "1.0.0")
	f := newFixture(t, old, operator(t, "b", "1.0.0"))
	config := f.config("name: a")
	_, err := f.try(config, Options{Locked: true})
	wantError(t, err, ErrLock, "there is no")
	digest := f.sync(config, Options{}, "a 1.0.0 published").Charts[0].Parent.Digest
	lock := f.lock()

	f.serve(old, operator(t, "a", "2.0.0"), operator(t, "b", "1.0.0"))
	f.emptyRegistry()
	for _, stale := range []*Config{
		f.config("name: a", "name: b"),
		f.config("name: a, versions: ^2"),
		f.config("name: a, crdsName: other"),
		f.config("name: a", "\nshared: [{name: s, groups: [a.example.com], from: a}]"),
		f.config("name: a", "\nimages: {destination: ./images}"),
	} {
		_, err := f.try(stale, Options{Locked: true})
		wantError(t, err, ErrLock, "crdsplit.yaml:")
		f.wantNoWrites()
	}
	f.setLock(strings.Replace(lock, digest, "sha256:"+strings.Repeat("0", 64), 1))
	wantError(t, f.sync(config, Options{Locked: true}, "a 1.0.0 failed").Err(), ErrLock, digest)
	f.wantNoWrites()

	f.setLock(lock)
	f.sync(config, Options{Locked: true}, "a 1.0.0 published")
	config.Destination = f.registry.OCI("elsewhere")
	f.sync(config, Options{Locked: true}, "a 1.0.0 published")
	wantEqual(t, lock, f.lock())
}

func TestLockedVersionThatUpstreamDropped(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	config := f.config("name: a")
	f.sync(config, Options{}, "a 1.0.0 published")
	f.serve(operator(t, "a", "2.0.0"))
	f.sync(config, Options{Locked: true}, "a 1.0.0 unchanged")
	f.emptyRegistry()
	report := f.sync(config, Options{Locked: true}, "a 1.0.0 failed")
	wantError(t, report.Err(), oci.ErrNotFound, "newest versions are 2.0.0")
}

func TestChartUnderAnotherNameAndTag(t *testing.T) {
	f := newFixture(t)
	f.pushUpstream(operator(t, "a", "1.0.0"))
	f.copyTag("up/a:1.0.0", "up/a-chart:1.0.0-patched")
	renamed := entryFrom(f.registry.OCI("up"), "name: a-chart, versions: 1.0.0-patched")
	f.sync(f.config(renamed), Options{}, "a 1.0.0 published")
	f.sync(f.config(renamed), Options{Locked: true}, "a 1.0.0 unchanged")
	f.loseManifest("a", "1.0.0")
	f.sync(f.config(renamed), Options{Locked: true}, "a 1.0.0 published")

	report, err := f.try(f.config(renamed, entryFrom(f.registry.OCI("up"), "name: a")), Options{})
	must(t, err)
	wantError(t, report.Err(), ErrCollision, "both hold the chart a 1.0.0")
}

func TestUnreadableLock(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	for text, want := range map[string]string{
		"lockVersion: 3\nnewKey: 1":           "upgrade crdsplit",
		"charts: []":                          "crdsplit.lock:1: lockVersion is missing",
		"lockVersion: 1\ncharts:\n- name: a":  "crdsplit.lock:3: a locked chart needs",
		"lockVersion: 1\n<<<<<<< HEAD\na: b:": "delete it and sync writes a new one",
	} {
		f.setLock(text)
		_, err := f.try(f.config("name: a"), Options{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
		wantEqual(t, text, f.lock())
	}
}
