package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// These are the exit codes of crdsplit that the demo expects.
const (
	exitDone        = 0
	exitCheckFailed = 3
)

const (
	// exampleHost is the destination in charts/crdsplit.yaml.
	exampleHost = "registry.example.com"
	// nextVersionDir holds a made-up later version of git-operator.
	nextVersionDir = "./git-operator-next"
)

const helmfile = `repositories:
  - {name: example, url: "https://charts.example.com"}
releases:
  - {name: git, chart: example/git-operator, version: 2.1.0}
  - {name: dns, chart: example/dns-operator, version: 1.4.0}
`

// workspace is the folder that the commands run in, and the host of the embedded registry.
type workspace struct {
	dir, host string
}

// prepare fills the folder with the files that the steps name.
func (w workspace) prepare() error {
	if err := os.CopyFS(filepath.Join(w.dir, chartsDir), os.DirFS(chartsDir)); err != nil {
		return err
	}
	// If the destination were any other, the demo would publish to a real registry.
	err := w.replace("charts/crdsplit.yaml", "destination: oci://"+exampleHost+"/", "destination: oci://"+w.host+"/")
	if err != nil {
		return err
	}
	err = os.CopyFS(filepath.Join(w.dir, nextVersionDir), os.DirFS(filepath.Join(chartsDir, "git-operator")))
	if err != nil {
		return err
	}
	if err := w.replace(nextVersionDir+"/Chart.yaml", "\nversion: 2.1.0", "\nversion: 3.0.0"); err != nil {
		return err
	}
	if err := w.replace(nextVersionDir+"/templates/crd-repositories.yaml", "branch:", "ref:"); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(w.dir, "helmfile.yaml"), []byte(helmfile), 0o600)
}

// replace edits a file of the workspace, and fails if the old text is not in it.
func (w workspace) replace(name, old, replacement string) error {
	file := filepath.Join(w.dir, name)
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	text := string(data)
	if !strings.Contains(text, old) {
		return fmt.Errorf("%s must hold %q", name, old)
	}
	return os.WriteFile(file, []byte(strings.ReplaceAll(text, old, replacement)), 0o600)
}

// command returns a step's action that shows a command of crdsplit, runs it and checks its exit code.
func (w workspace) command(wantExit int, args ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		path, err := filepath.Abs(program)
		if err != nil {
			return err
		}
		fmt.Printf("$ crdsplit %s\n", strings.Join(args, " "))
		cmd := exec.CommandContext(ctx, path, args...)
		cmd.Dir = w.dir
		cmd.Stdout = os.Stdout
		cmd.Stderr = os.Stderr
		err = cmd.Run()
		if cmd.ProcessState == nil {
			return fmt.Errorf("crdsplit %s: %w", args[0], err)
		}
		if code := cmd.ProcessState.ExitCode(); code != wantExit {
			return fmt.Errorf("crdsplit %s ended with exit code %d, not %d", args[0], code, wantExit)
		}
		return nil
	}
}
