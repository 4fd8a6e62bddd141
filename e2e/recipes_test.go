//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// The helmfile and Terraform recipes meet CRDs that exist already, as in a migration.
func init() {
	pageSetup["docs/recipes.md"] = func(sh *shell) {
		sh.run("helm", "install", "git", "charts/git-operator", "-n", "git", "--create-namespace")
		crd := sh.run("helm", "template", "backup", "charts/backup-operator", "-n", "backups",
			"--show-only", "templates/crd-backups.yaml")
		sh.stdin(crd).run("kubectl", "create", "-f", "-")
		sh.useLocalProviders()
	}
}

// useLocalProviders makes OpenTofu take the Helm provider that was installed beside it.
func (sh *shell) useLocalProviders() {
	t := sh.t
	t.Helper()
	tofu, err := exec.LookPath("tofu")
	check(t, err)
	tofu, err = filepath.EvalSymlinks(tofu)
	check(t, err)
	provider := filepath.Join(tofu, "..", "..", "plugins", "registry.terraform.io")
	mirror := t.TempDir()
	check(t, os.CopyFS(filepath.Join(mirror, "registry.opentofu.org"), os.DirFS(provider)))
	config := fmt.Sprintf("provider_installation {\n  filesystem_mirror { path = %q }\n}\n", mirror)
	sh.write(filepath.Join(sh.home, ".tofurc"), config)
	// The provider listens on a socket there, and a socket's path must be short.
	sh.setenv("TMPDIR", runDir)
}
