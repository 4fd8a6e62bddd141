package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/crdsplit/crdsplit/internal/atomicfile"
	"github.com/crdsplit/crdsplit/internal/transport"
)

// timeLimit ends a command that hangs, as ssh can.
const timeLimit = 10 * time.Minute

// settings override the user's, so that a commit gives the same files everywhere and runs nothing.
var settings = []string{
	"core.hooksPath=" + os.DevNull,
	"core.fsmonitor=false",
	"core.symlinks=true",
	"core.sparseCheckout=false",
	"gc.auto=0",
	"maintenance.auto=false",
	"submodule.recurse=false",
	"http.lowSpeedLimit=1",
	"http.lowSpeedTime=30",
}

// plainFiles outranks the repository's .gitattributes, which could change line endings or start a filter.
const plainFiles = "* -text -filter -ident -working-tree-encoding\n"

// repositoryVariables would point git at the repository of a hook from which this program runs.
var repositoryVariables = []string{
	"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_SHALLOW_FILE",
	"GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH", "GIT_NAMESPACE",
}

// loginHelper hands git a login from the environment, which other users of the machine cannot read.
const loginHelper = `!f() { printf 'username=%s\npassword=%s\n' "$CRDSPLIT_GIT_USER" "$CRDSPLIT_GIT_PASSWORD"; }; f`

// workspace is a temporary folder with an empty repository, in which git reads
// the user's own settings and not those of the current folder.
type workspace struct {
	remote *Remote
	dir    string
}

// newWorkspace takes the kind of hash that the remote uses, "sha1" or "sha256". Listing tags works with either.
func (r *Remote) newWorkspace(ctx context.Context, hash string) (*workspace, error) {
	dir, err := os.MkdirTemp("", "crdsplit-git-")
	if err != nil {
		return nil, err
	}
	w := &workspace{remote: r, dir: dir}
	err = w.run(ctx, io.Discard, "init", "--quiet", "--bare", "--template=", "--object-format="+hash)
	if err == nil {
		err = atomicfile.Write(filepath.Join(w.gitDir(), "info", "attributes"), []byte(plainFiles))
	}
	if err != nil {
		w.remove()
		return nil, err
	}
	return w, nil
}

func (w *workspace) gitDir() string { return filepath.Join(w.dir, "git") }

func (w *workspace) remove() {
	_ = os.RemoveAll(w.dir) // The system cleans up what is left in its temporary folder.
}

func (w *workspace) output(ctx context.Context, args ...string) (string, error) {
	var stdout strings.Builder
	err := w.run(ctx, &stdout, args...)
	return stdout.String(), err
}

func (w *workspace) run(ctx context.Context, stdout io.Writer, args ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, fmt.Errorf("git did not finish in %s", timeLimit))
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", append(w.options(), args...)...)
	cmd.Dir = w.dir
	cmd.Env = w.environment()
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	cmd.WaitDelay = time.Second

	err := cmd.Run()
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		// A shared ssh connection may outlive git, and keep its output open.
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("a chart in Git needs git on the PATH; install it from https://git-scm.com")
	case stderr.Len() == 0:
		return fmt.Errorf("git: %w", err)
	}
	said := strings.Join(strings.Fields(stderr.String()), " ")
	return fmt.Errorf("git: %.500s", transport.Scrub(said))
}

func (w *workspace) options() []string {
	all := slices.Clone(settings)
	if w.remote.Username != "" {
		// The empty value puts the user's helpers aside. Both hold for this origin alone.
		helper := "credential." + w.remote.origin + ".helper="
		all = append(all, helper, helper+loginHelper)
	}
	options := []string{"--git-dir=" + w.gitDir()}
	for _, setting := range all {
		options = append(options, "-c", setting)
	}
	return options
}

func (w *workspace) environment() []string {
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(repositoryVariables, name)
	})
	// Several commands run at once, and cannot share a prompt. The user's own setting comes later, and wins.
	environment := append([]string{"GIT_TERMINAL_PROMPT=0"}, inherited...)
	return append(environment,
		"LC_ALL=C", "CRDSPLIT_GIT_USER="+w.remote.Username, "CRDSPLIT_GIT_PASSWORD="+w.remote.Password)
}
