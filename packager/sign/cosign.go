package sign

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/crdsplit/crdsplit/internal/transport"
	"github.com/crdsplit/crdsplit/oci"
)

func findCosign() (string, error) {
	program, err := exec.LookPath("cosign")
	if err != nil {
		return "", errors.New("cosign is not on the PATH; install it from https://github.com/sigstore/cosign")
	}
	return program, nil
}

// cosign is one run of the program.
type cosign struct {
	verb string
	args []string
	// env is added to this process's environment.
	env    []string
	stdin  io.Reader
	stderr io.Writer
}

// cosignError is the reason that cosign gave for failing.
type cosignError struct{ verb, reason string }

func (e *cosignError) Error() string { return "cosign " + e.verb + ": " + e.reason }

// run returns what cosign printed on its standard output.
func (c cosign) run(ctx context.Context) (string, error) {
	program, err := findCosign()
	if err != nil {
		return "", err
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, append([]string{c.verb}, c.args...)...)
	cmd.Env = append(os.Environ(), c.env...)
	cmd.WaitDelay = time.Second
	cmd.Stdin = c.stdin
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if c.stderr != nil {
		cmd.Stderr = io.MultiWriter(&stderr, c.stderr)
	}
	err = cmd.Run()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if _, failed := errors.AsType[*exec.ExitError](err); failed {
		return "", &cosignError{c.verb, reason(stderr.String(), err)}
	}
	return stdout.String(), err
}

// runOn runs cosign on a manifest, with the connection settings and the login that crdsplit uses,
// since cosign does not read Helm's. The user's arguments come later, and so they win.
func (c cosign) runOn(ctx context.Context, client *oci.Client, manifest string) error {
	host, _, _ := strings.Cut(manifest, "/")
	login, err := client.Login(ctx, host)
	if err != nil {
		return err
	}
	// cosign would also send this login to the host of COSIGN_REPOSITORY.
	signaturesHost, _, _ := strings.Cut(os.Getenv("COSIGN_REPOSITORY"), "/")
	if login.Password != "" && (signaturesHost == "" || signaturesHost == host) {
		// Any user of the machine can read a program's arguments, but not its environment.
		c.env = append(c.env, "COSIGN_REGISTRY_USERNAME="+login.Username, "COSIGN_REGISTRY_PASSWORD="+login.Password)
	}
	c.args = slices.Concat(connectionFlags(client.Options()), c.args, []string{manifest})
	_, err = c.run(ctx)
	return err
}

// keyArguments picks from cosign's arguments those that name its key. There are none for keyless signing.
func keyArguments(args []string) []string {
	var picked []string
	for i, arg := range args {
		flag, _, hasValue := strings.Cut(arg, "=")
		takesValue := flag == "--key" || flag == "--slot"
		if takesValue || flag == "--sk" {
			picked = append(picked, arg)
		}
		if takesValue && !hasValue && i+1 < len(args) {
			picked = append(picked, args[i+1])
		}
	}
	if key := os.Getenv("COSIGN_KEY"); len(picked) == 0 && key != "" {
		return []string{"--key", key}
	}
	return picked
}

// MapKeyFile returns cosign's arguments with the path of the key file, if they name one, passed through change.
func MapKeyFile(args []string, change func(path string) string) []string {
	changeFile := func(key string) string {
		if strings.Contains(key, "://") || strings.HasPrefix(key, "pkcs11:") {
			return key
		}
		return change(key)
	}
	changed := slices.Clone(args)
	for i, arg := range args {
		if key, ok := strings.CutPrefix(arg, "--key="); ok {
			changed[i] = "--key=" + changeFile(key)
		} else if arg == "--key" && i+1 < len(args) {
			changed[i+1] = changeFile(args[i+1])
		}
	}
	return changed
}

func connectionFlags(opts oci.Options) []string {
	var flags []string
	if opts.PlainHTTP {
		flags = append(flags, "--allow-http-registry")
	}
	if opts.Connection.InsecureSkipTLSVerify {
		flags = append(flags, "--allow-insecure-registry")
	}
	if opts.Connection.CAFile != "" {
		flags = append(flags, "--registry-cacert", opts.Connection.CAFile)
	}
	if opts.Connection.CertFile != "" {
		flags = append(flags, "--registry-client-cert", opts.Connection.CertFile)
		flags = append(flags, "--registry-client-key", opts.Connection.KeyFile)
	}
	return flags
}

// reason picks cosign's own error out of its notices and usage text.
func reason(output string, exit error) string {
	reason := exit.Error()
	for line := range strings.Lines(output) {
		if message, ok := strings.CutPrefix(line, "Error: "); ok {
			reason = message
			break
		}
		if strings.TrimSpace(line) != "" {
			reason = line
		}
	}
	return transport.Scrub(strings.TrimSpace(reason))
}
