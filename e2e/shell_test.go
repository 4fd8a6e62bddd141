//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const commandTimeout = 5 * time.Minute

// A shell runs programs as a new user would: in an empty folder, with an empty
// home and none of the developer's logins, clusters or proxies.
type shell struct {
	t *testing.T
	// dir is the working folder.
	dir  string
	home string
	// helm is the program that "helm" stands for, which is helm3 or helm4.
	helm string
	// namespace is the default one, once the shell is connected to a cluster.
	namespace string
	env       []string
	// input is what each command reads on standard input.
	input string
}

// A result is what a program printed, and its exit code.
type result struct {
	stdout, stderr string
	code           int
}

func newShell(t *testing.T) *shell {
	t.Helper()
	sh := &shell{t: t, dir: t.TempDir(), home: t.TempDir()}
	check(t, os.Mkdir(filepath.Join(sh.home, "bin"), 0o755))
	sh.setenv("PATH", filepath.Join(sh.home, "bin")+string(os.PathListSeparator)+os.Getenv("PATH"))
	sh.setenv("HOME", sh.home)
	sh.setenv("TMPDIR", t.TempDir())
	// Helm and kubectl are short-lived, so collecting their garbage only costs time.
	sh.setenv("GOGC", "400")
	sh.useHelm("helm3")
	return sh
}

func (sh *shell) setenv(name, value string) {
	sh.env = append(sh.env, name+"="+value)
}

// useHelm decides what "helm" is, for this shell and for the programs that it starts.
func (sh *shell) useHelm(program string) {
	sh.t.Helper()
	target, err := exec.LookPath(program)
	check(sh.t, err)
	link := filepath.Join(sh.home, "bin", "helm")
	check(sh.t, os.RemoveAll(link))
	check(sh.t, os.Symlink(target, link))
	sh.helm = program
}

// stdin returns a shell like sh whose commands read text.
func (sh *shell) stdin(text string) *shell {
	clone := *sh
	clone.input = text
	return &clone
}

// path makes a name in the working folder absolute.
func (sh *shell) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(sh.dir, name)
}

// write saves a file in the working folder, and returns its absolute path.
func (sh *shell) write(name, text string) string {
	sh.t.Helper()
	path := sh.path(name)
	check(sh.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(sh.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (sh *shell) read(name string) string {
	sh.t.Helper()
	data, err := os.ReadFile(sh.path(name))
	check(sh.t, err)
	return string(data)
}

// try runs a program that may fail.
func (sh *shell) try(program string, args ...string) result {
	sh.t.Helper()
	if program == "helm" {
		program = sh.helm
	}
	ctx, cancel := context.WithTimeout(sh.t.Context(), commandTimeout)
	defer cancel()

	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = sh.dir, sh.env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(sh.input), &stdout, &stderr
	cmd.WaitDelay = time.Second
	sh.t.Logf("$ %s %s", program, strings.Join(args, " "))

	var exit *exec.ExitError
	switch err := cmd.Run(); {
	case errors.Is(err, exec.ErrNotFound):
		sh.t.Fatalf("%s is not on PATH; `make e2e` installs it", program)
	case ctx.Err() != nil:
		sh.t.Fatalf("still running after %v:\n%s", commandTimeout, &stderr)
	case err != nil && !errors.As(err, &exit):
		sh.t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// run runs a program that must succeed, and returns its standard output.
func (sh *shell) run(program string, args ...string) string {
	sh.t.Helper()
	r := sh.try(program, args...)
	if r.code != 0 {
		sh.t.Fatalf("exit code %d:\n%s%s", r.code, r.stdout, r.stderr)
	}
	return r.stdout
}

// wantExit runs crdsplit, which must end with an exit code.
func (sh *shell) wantExit(code int, args ...string) result {
	sh.t.Helper()
	r := sh.try("crdsplit", args...)
	if r.code != code {
		sh.t.Fatalf("exit code %d, want %d:\n%s%s", r.code, code, r.stdout, r.stderr)
	}
	return r
}

// decode runs a program that must succeed, and reads the JSON that it prints into v.
func (sh *shell) decode(v any, program string, args ...string) {
	sh.t.Helper()
	check(sh.t, json.Unmarshal([]byte(sh.run(program, args...)), v))
}

// fail runs a program that must fail and say want.
func (sh *shell) fail(want, program string, args ...string) result {
	sh.t.Helper()
	r := sh.try(program, args...)
	if r.code == 0 {
		sh.t.Fatalf("succeeded, but should have failed with %q:\n%s%s", want, r.stdout, r.stderr)
	}
	if !strings.Contains(r.stdout+r.stderr, want) {
		sh.t.Fatalf("failed, but not with %q:\n%s%s", want, r.stdout, r.stderr)
	}
	return r
}
