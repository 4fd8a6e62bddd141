package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/release"
)

// oldestHelm is the first version whose --take-ownership also updates the CRDs that it adopts.
var oldestHelm = semver.MustParse("3.18.0-0")

// helmProgram is the user's own Helm, aimed at the client's cluster.
type helmProgram struct {
	path    string
	version *semver.Version
	client  *cluster.Client
}

func findHelm(ctx context.Context, client *cluster.Client, program string) (*helmProgram, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrHelm, err)
	}
	output, err := exec.CommandContext(ctx, path, "version", "--short").Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s version: %w", ErrHelm, path, err)
	}
	text, _, _ := strings.Cut(strings.TrimSpace(string(output)), "+")
	version, err := semver.NewVersion(text)
	if err != nil || version.LessThan(oldestHelm) {
		return nil, fmt.Errorf("%w: %s gives its version as %.40q, and 3.18 or later is needed", ErrHelm, path, text)
	}
	return &helmProgram{path: path, version: version, client: client}, nil
}

// helmCall is one install or upgrade.
type helmCall struct {
	name, namespace string
	driver          release.Driver
	// archive is the chart. Helm gets the bytes that the plan was made from, and so needs no login.
	archive []byte
	values  map[string]any
	flags   []string
}

// adoptionFlags let a release take over objects that exist.
func (h *helmProgram) adoptionFlags() []string {
	if h.version.Major() == 3 {
		return []string{"--take-ownership"}
	}
	return []string{"--take-ownership", "--force-conflicts"}
}

// upgrade upgrades or installs a release, and prunes none of its revisions.
func (h *helmProgram) upgrade(ctx context.Context, call helmCall) error {
	return h.run(ctx, io.Discard, call, "upgrade", "--history-max=0")
}

// rehearse renders an install or an upgrade against the cluster, and changes nothing.
func (h *helmProgram) rehearse(ctx context.Context, verb string, call helmCall) (*release.Record, error) {
	var output bytes.Buffer
	if err := h.run(ctx, &output, call, verb, "--dry-run=server", "--output=json"); err != nil {
		return nil, err
	}
	var record release.Record
	if err := json.Unmarshal(output.Bytes(), &record); err != nil {
		return nil, fmt.Errorf("reading what helm %s printed: %w", verb, err)
	}
	return &record, nil
}

func (h *helmProgram) run(ctx context.Context, stdout io.Writer, call helmCall, verb string, flags ...string) error {
	folder, err := os.MkdirTemp("", "crdsplit-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	chart := filepath.Join(folder, "chart.tgz")
	if err := os.WriteFile(chart, call.archive, 0o600); err != nil {
		return err
	}
	values, err := valuesPipe(call.values)
	if err != nil {
		return err
	}
	defer values.Close()

	args := []string{verb, call.name, chart, "--namespace", call.namespace, "--values", "-", "--no-hooks"}
	cmd := exec.CommandContext(ctx, h.path, slices.Concat(args, flags, call.flags, h.clusterFlags())...)
	cmd.Env = append(os.Environ(), "HELM_DRIVER="+string(call.driver), "HELM_DEBUG=false")
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = values, stdout, &stderr
	// An interrupted Helm marks its revision as failed, where a killed one leaves it pending.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = time.Second

	// The system ties Helm to the thread that starts it, so that thread must outlive it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	endWithParent(cmd)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("helm %s %s: %w", verb, call.name, helmFailure(stderr.String(), err))
	}
	return nil
}

func (h *helmProgram) clusterFlags() []string {
	var flags []string
	if h.client.Kubeconfig != "" {
		flags = append(flags, "--kubeconfig", h.client.Kubeconfig)
	}
	if h.client.Context != "" {
		flags = append(flags, "--kube-context", h.client.Context)
	}
	return flags
}

// valuesPipe returns a pipe that gives values as JSON. They may hold secrets, which must reach neither a
// command line nor a file.
//
// The first byte is in the pipe before Helm starts. If crdsplit is killed and Helm lives on, Helm then
// reads broken JSON and stops, where it would take an empty input for no values and deploy that.
func valuesPipe(values map[string]any) (*os.File, error) {
	data, err := json.Marshal(values)
	if err != nil {
		return nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	if _, err := writer.Write(data[:1]); err != nil {
		return nil, errors.Join(err, reader.Close(), writer.Close())
	}
	go func() {
		defer writer.Close()
		_, _ = writer.Write(data[1:]) // This fails only if Helm has ended, and Helm says why.
	}()
	return reader, nil
}

// helmFailure returns Helm's own error as one line, without the warnings before it.
func helmFailure(stderr string, exit error) error {
	if _, message, ok := strings.Cut("\n"+stderr, "\nError: "); ok {
		stderr = message
	}
	words := strings.Fields(stderr)
	if len(words) == 0 {
		return exit
	}
	return errors.New(strings.Join(words, " "))
}
