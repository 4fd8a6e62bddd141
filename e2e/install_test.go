//go:build e2e

package e2e

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestInstall follows docs/install.md in a clone of the last commit.
func TestInstall(t *testing.T) {
	t.Parallel()
	builder := newShell(t)
	builder.run("git", "clone", "--quiet", "file://"+repoRoot, "crdsplit")
	clone := builder.path("crdsplit")

	for name, command := range map[string][]string{
		"go install":   {"go", "install", "-C", clone, "./cmd/crdsplit"},
		"make install": {"make", "-C", clone, "install"},
	} {
		t.Run(name, func(t *testing.T) {
			sh := newShell(t)
			sh.useGo()
			sh.setenv("GOBIN", sh.home)
			sh.run(command[0], command[1:]...)
			sh.publishesAChart(filepath.Join(sh.home, "crdsplit"))
		})
	}

	for _, helm := range []string{"helm3", "helm4"} {
		t.Run(helm+" plugin", func(t *testing.T) {
			sh := newShell(t)
			sh.useGo()
			sh.useHelm(helm)
			sh.run("git", "-C", clone, "clean", "-fdx")
			sh.run("helm", "plugin", "install", clone)
			sh.publishesAChart("helm", "crdsplit")
			if r := sh.try("helm", "crdsplit", "package", "--no-such-flag"); r.code != 2 {
				t.Errorf("wrong usage gave exit code %d through Helm, want 2:\n%s", r.code, r.stderr)
			}
		})
	}
}

// useGo lends the shell the developer's Go caches, and no network.
func (sh *shell) useGo() {
	sh.t.Helper()
	args := []string{"env", "-json", "GOCACHE", "GOMODCACHE", "GOFLAGS", "GOTOOLCHAIN"}
	out, err := exec.CommandContext(sh.t.Context(), "go", args...).Output()
	check(sh.t, err)
	var settings map[string]string
	check(sh.t, json.Unmarshal(out, &settings))
	for name, value := range settings {
		sh.setenv(name, value)
	}
	sh.setenv("GOPROXY", "off")
}

// publishesAChart checks that an installed crdsplit does the main job, away from its source.
func (sh *shell) publishesAChart(program string, args ...string) {
	sh.t.Helper()
	registry := sharedDistribution(sh.t)
	sh.trust(registry)
	to := "oci://" + registry.host + "/" + uniqueName("t")
	sh.run(program, append(args, "package", filepath.Join(repoRoot, "charts", "git-operator"), "--push", to)...)
	out := sh.run("helm", "template", to+"/git-operator-crds")
	if !strings.Contains(out, "repositories.source.example.com") {
		sh.t.Errorf("the companion renders no CRD:\n%s", out)
	}
}
