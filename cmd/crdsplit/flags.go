package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/source"
)

// chartHelp explains a CHART argument, for a command's long help.
const chartHelp = `A chart is whatever Helm takes: a folder, a .tgz, a URL, oci://HOST/PATH/NAME,
a name with --repo, or ALIAS/NAME from your Helm repositories. A chart that is
only in Git is a name with --repo git+URL//PATH.`

func init() {
	registerHints(
		hint{oci.ErrNoLogin, "username", "or pass --username and --password-stdin"},
		hint{oci.ErrUntrusted, "ca-file", "if you trust its issuer, pass that certificate with --ca-file"},
		hint{oci.ErrNoTLS, "plain-http", "for a registry pass --plain-http, and for a repository use http://"},
		hint{oci.ErrWantsTLS, "plain-http", "leave out --plain-http"},
		hint{oci.ErrClientCertificate, "cert-file", "if it wants a certificate, pass --cert-file and --key-file"},
		hint{source.ErrOnlyPrereleases, "devel", "or pass --devel"},
		hint{source.ErrNoRepository, "repo", "or add --repo URL"},
	)
}

// connectionFlags say how to reach repositories and registries.
type connectionFlags struct {
	opts          source.Options
	username      string
	passwordStdin bool
	loginHost     string
}

func (f *connectionFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	connection := &f.opts.Connection
	flags.BoolVar(&f.opts.PlainHTTP, "plain-http", false, "talk to registries without TLS")
	flags.StringVar(&connection.CAFile, "ca-file", "", "also trust the certificates in this `file`")
	flags.StringVar(&connection.CertFile, "cert-file", "", "client certificate `file`")
	flags.StringVar(&connection.KeyFile, "key-file", "", "key `file` of the client certificate")
	flags.BoolVar(&connection.InsecureSkipTLSVerify, "insecure-skip-tls-verify", false, "accept any server certificate")
	flags.StringVar(&f.username, "username", "",
		"log in as this `user`, instead of with Helm's or Docker's stored login")
	flags.BoolVar(&f.passwordStdin, "password-stdin", false, "read the password or token from standard input")
	flags.StringVar(&f.loginHost, "login-host", "",
		"the one `host` that gets --username (default: the registry pushed to, or else the chart's host)")
	flags.StringVar(&f.opts.RegistryConfig, "registry-config", "", "Helm's `file` of registry logins")
	flags.StringVar(&f.opts.RepositoryConfig, "repository-config", "", "Helm's `file` of repositories")
	cmd.MarkFlagsRequiredTogether("cert-file", "key-file")
}

// options returns the settings of a source.Client. A login given by flag goes
// to one host only: --login-host, or else the host that all of loginFor share.
func (f *connectionFlags) options(app *app, loginFor ...source.Ref) (source.Options, error) {
	opts := f.opts
	opts.Connection.UserAgent = "crdsplit/" + buildVersion()
	opts.Connection.Progress = app.progress.hook()
	if f.username == "" {
		if f.passwordStdin || f.loginHost != "" {
			return opts, usageErrorf("--password-stdin and --login-host need --username")
		}
		return opts, nil
	}
	host, err := f.host(loginFor)
	if err != nil {
		return opts, err
	}
	password, err := f.password(app, host)
	if err != nil {
		return opts, err
	}
	if password == "" {
		return opts, usageErrorf("the password is empty")
	}
	opts.Logins = map[string]oci.Login{host: {Username: f.username, Password: password}}
	return opts, nil
}

func (f *connectionFlags) password(app *app, host string) (string, error) {
	if f.passwordStdin {
		return readSecret(app.stdin)
	}
	return app.ask(fmt.Sprintf("Password of %s at %s", f.username, host), "--password-stdin")
}

// host returns the one host that gets --username.
func (f *connectionFlags) host(refs []source.Ref) (string, error) {
	switch {
	case strings.Contains(f.loginHost, "://"):
		refs = []source.Ref{{Repo: f.loginHost}}
	case strings.Contains(f.loginHost, "@"):
		return "", usageErrorf("--login-host takes a host without a login")
	case f.loginHost != "":
		return f.loginHost, nil
	}
	var hosts []string
	for _, ref := range refs {
		if host := f.opts.Host(ref); host != "" && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	switch len(hosts) {
	case 0:
		return "", usageErrorf("--username has no host to go to; name one with --login-host")
	case 1:
		return hosts[0], nil
	}
	return "", usageErrorf("--username could be for %s; name one with --login-host", strings.Join(hosts, " or "))
}

// client returns a source.Client with the settings of options.
func (f *connectionFlags) client(app *app, loginFor ...source.Ref) (*source.Client, error) {
	opts, err := f.options(app, loginFor...)
	if err != nil {
		return nil, err
	}
	return source.NewClient(opts)
}

// explainDenial fits the advice of a denial to a login that was given by flag.
func explainDenial(err error, logins map[string]oci.Login) error {
	denied, ok := errors.AsType[*oci.DeniedError](err)
	if !ok {
		return err
	}
	for host, login := range logins {
		advice := fmt.Sprintf("--username is for %s; to use it here, add --login-host %s", host, denied.Host)
		if host == denied.Host {
			advice = fmt.Sprintf("check the password of %s, and their rights there", login.Username)
		}
		return &oci.DeniedError{Host: denied.Host, Target: denied.Target, Reason: denied.Reason, Advice: advice}
	}
	return err
}

// readSecret reads a password as an editor or `echo` may have left it.
func readSecret(r io.Reader) (string, error) {
	const limit = 1 << 20
	data, err := io.ReadAll(io.LimitReader(r, limit))
	return strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n"), err
}

// ask reads a secret from the terminal, or else says which flag gives it.
func (a *app) ask(prompt, flag string) (string, error) {
	fd, ok := terminal(a.stdin)
	if !ok {
		return "", usageErrorf("%s: there is no terminal to ask on, so pass %s", prompt, flag)
	}
	// In raw mode Ctrl-C arrives as input, so the terminal is always restored.
	state, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	console := struct {
		io.Reader
		io.Writer
	}{a.stdin, a.stderr}
	secret, err := term.NewTerminal(console, "").ReadPassword(printable(prompt) + ": ")
	if errors.Is(err, io.EOF) {
		err = exitError{errors.New("interrupted"), exitInterrupted}
	}
	return secret, errors.Join(err, term.Restore(fd, state))
}

// sourceFlags choose a version of a chart.
type sourceFlags struct{ chart source.Ref }

func (f *sourceFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.chart.Repo, "repo", "",
		"the chart's repository: a `URL`, oci://HOST/PATH, git+URL//PATH or a folder")
	flags.StringVar(&f.chart.Version, "version", "", "a `version` or a range, such as ^2.17 (default: the newest)")
	flags.BoolVar(&f.chart.Devel, "devel", false, "let the newest version be a pre-release")
	flags.StringVar(&f.chart.Digest, "digest", "",
		"require the archive to have this `digest`, whatever the repository says")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if _, err := semver.NewConstraint(cmp.Or(f.chart.Version, "*")); err != nil {
			const examples = `1.2.3, ^1.2 or ">=1.2 <2"`
			return fmt.Errorf("--version takes a version or a range, such as %s, not %q", examples, f.chart.Version)
		}
		if f.chart.Digest != "" && digest.Digest(f.chart.Digest).Validate() != nil {
			return errors.New("--digest takes sha256: and 64 hexadecimal digits")
		}
		return nil
	}
}

// ref returns the chart that an argument and the flags name.
func (f *sourceFlags) ref(chart string) source.Ref {
	ref := f.chart
	ref.Chart = chart
	return ref
}
