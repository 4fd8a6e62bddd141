package mirror

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAMovedGitTagIsDrift(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	repo := t.TempDir()
	git := func(args ...string) string {
		t.Helper()
		settings := []string{"-C", repo, "-c", "user.name=Test", "-c", "user.email=test@example.com"}
		command := exec.CommandContext(t.Context(), "git", append(settings, args...)...)
		command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
		output, err := command.Output()
		must(t, err)
		return strings.TrimSpace(string(output))
	}
	must(t, os.MkdirAll(filepath.Join(repo, "chart", "crds"), 0o700))
	const metadata = "{apiVersion: v2, name: a, version: 1.0.0}"
	must(t, os.WriteFile(filepath.Join(repo, "chart/Chart.yaml"), []byte(metadata), 0o600))
	must(t, os.WriteFile(filepath.Join(repo, "chart/crds/own.yaml"), []byte(crd("things.example.com")), 0o600))
	git("init")
	git("add", ".")
	git("commit", "-m", "Add the chart")
	git("tag", "a-1.0.0")

	f := newFixture(t)
	config := f.config(entryFrom("git+file://"+filepath.ToSlash(repo)+"//chart", "name: a, versions: ^1"))
	f.sync(config, Options{}, "a 1.0.0 published")
	lock := f.lock()
	if !strings.Contains(lock, "commit: "+git("rev-parse", "HEAD")) {
		t.Errorf("the commit is not in:\n%s", lock)
	}
	f.sync(config, Options{}, "a 1.0.0 unchanged")
	f.emptyRegistry()
	f.sync(config, Options{Locked: true}, "a 1.0.0 published")

	git("commit", "--allow-empty", "-m", "Change nothing")
	git("tag", "--force", "a-1.0.0")
	for _, opts := range []Options{{}, {Locked: true}} {
		wantError(t, f.sync(config, opts, "a 1.0.0 drifted").Err(), ErrDrift, git("rev-parse", "HEAD"))
	}
	wantEqual(t, lock, f.lock())
	f.sync(config, Options{Force: true}, "a 1.0.0 unchanged")
	f.sync(config, Options{Locked: true}, "a 1.0.0 unchanged")
}
