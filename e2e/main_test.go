//go:build e2e

// Package e2e tests what crdsplit publishes against real programs: Helm 3 and 4,
// kube-apiserver, etcd, a Distribution registry, kustomize and others. Every
// server listens on loopback. Run it with `make e2e`, which installs them.
package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

var (
	// repoRoot is the folder of the checkout.
	repoRoot string
	// runDir lives as long as the whole run. Its folder bin, which holds crdsplit, is first on PATH.
	runDir string
)

func TestMain(m *testing.M) {
	if err := setUp(); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		tearDown()
		os.Exit(1)
	}
	defer tearDown()
	m.Run()
}

// setUp checks that the programs which most tests need are there, and builds crdsplit.
func setUp() error {
	programs := []string{"helm3", "helm4", "kubectl", "kustomize", "kube-apiserver", "etcd", "docker-registry"}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not on PATH; `make e2e` installs it", program)
		}
	}
	var err error
	repoRoot, err = filepath.Abs("..")
	if err != nil {
		return err
	}
	runDir, err = os.MkdirTemp("", "crdsplit-e2e-")
	if err != nil {
		return err
	}

	bin := filepath.Join(runDir, "bin")
	arguments := []string{"build", "-ldflags=-s -w", "-o", filepath.Join(bin, "crdsplit"), "../cmd/crdsplit"}
	build := exec.CommandContext(context.Background(), "go", arguments...)
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building crdsplit: %w\n%s", err, out)
	}
	return os.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
}

func tearDown() {
	wholeRun.stop()
	_ = os.RemoveAll(runDir)
}

// eachHelm runs test in parallel for each major version of Helm, with a new
// shell in which "helm" is that version.
func eachHelm(t *testing.T, test func(t *testing.T, sh *shell)) {
	t.Helper()
	for _, helm := range []string{"helm3", "helm4"} {
		t.Run(helm, func(t *testing.T) {
			t.Parallel()
			sh := newShell(t)
			sh.useHelm(helm)
			test(t, sh)
		})
	}
}

// check ends the test if err is not nil.
func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
