package main

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/source"
)

func init() {
	register(newPackageCommand)
	registerHints(
		hint{packager.ErrReplacesUpstream, "destination", "choose another folder with -d"},
		hint{packager.ErrIndexConflict, "force", "--force replaces it"},
	)
}

// packageFlags are the command line of package.
type packageFlags struct {
	// opts holds the flags that are options of the library as they are.
	opts       packager.Options
	source     sourceFlags
	split      splitFlags
	sign       signFlags
	connection connectionFlags
}

func newPackageCommand(app *app) *cobra.Command {
	var f packageFlags
	cmd := &cobra.Command{
		Use:   "package CHART",
		Short: "Split a chart, prove the split, and write or push the pair",
		Long: `Package moves a chart's CRDs into a companion chart, makes the chart depend on it,
and proves that the pair renders what upstream renders. Only then does it write the
two archives, or push them, the companion first. A chart with nothing to move is
kept byte for byte.

` + chartHelp + `

For a folder, --version, --app-version and -u work as in helm package, but the
folder is not changed.`,
		Example: `  # Write flux2-2.18.3.tgz and flux2-crds-2.18.3.tgz to out/
  crdsplit package flux2 --repo https://fluxcd-community.github.io/helm-charts --version 2.18.3 -d out

  # Push both to a registry, and prove the split with your own values too
  crdsplit package oci://public.ecr.aws/aws-controllers-k8s/s3-chart -f values.yaml \
    --push oci://registry.example.com/charts

  # Release your own chart, with its dependencies, to a Helm repository
  crdsplit package ./chart -u --version 1.2.0 --app-version v1.2.0 \
    -d site --index --url https://charts.example.com

  # Check upstream's signature, and sign the result
  crdsplit package jetstack/cert-manager --verify --keyring upstream.gpg \
    --push oci://registry.example.com/charts --cosign-sign "--key cosign.key --yes"`,
		Args: needs("CHART"),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts, err := f.options(app, cmd, args[0])
			if err != nil {
				return err
			}
			result, err := packager.Package(cmd.Context(), opts)
			if errors.Is(err, packager.ErrIndexConflict) {
				return checkFailed(err)
			}
			if err != nil {
				return explainDenial(err, opts.Sources.Logins)
			}
			return printPackage(app, cmd, result, opts)
		},
	}
	f.add(cmd)
	return cmd
}

func (f *packageFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	f.source.add(cmd)
	addFolderFlags(cmd, &f.opts.Folder)
	flags.StringVarP(&f.opts.Dir, "destination", "d", "",
		"`folder` for the archives (default: the current one, or none with --push)")
	flags.BoolVar(&f.opts.Index, "index", false, "also list the charts in that folder's index.yaml")
	flags.StringVar(&f.opts.URL, "url", "", "the `URL` at which the folder of --index is served")
	flags.StringVar(&f.opts.Push, "push", "",
		"push to this `destination`: oci://HOST/PATH, or an OCI layout folder such as ./mirror")
	flags.BoolVar(&f.opts.Force, "force", false, "replace a different chart of the same version")
	flags.StringVar(&f.split.opts.Repository, "dependency-repo", "",
		"the `repository` in which the parent looks for its companion (default: --url, or the registry of --push)")
	f.split.add(cmd)
	f.sign.add(cmd)
	f.connection.add(cmd)
	must(cmd.MarkFlagDirname("destination"))
}

// check refuses flags that cannot be right, alone or together.
func (f *packageFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch {
	case given("push") && !f.toRegistry() && !isPath(f.opts.Push):
		return usageErrorf("--push takes oci://HOST/PATH, or a folder that starts with ./ or /")
	case strings.Contains(f.opts.Dir, "://"):
		return usageErrorf("-d takes a folder; for a registry use --push")
	case given("url") && !f.opts.Index:
		return usageErrorf("--url needs --index")
	case f.opts.Index && f.opts.Dir == "":
		return usageErrorf("--index needs -d, the folder of the Helm repository")
	case f.sign.cosignSign != nil && !f.toRegistry():
		return usageErrorf("--cosign-sign needs --push oci://HOST/PATH")
	case f.connection.passwordStdin && f.sign.passphraseFile == "-":
		return usageErrorf("--password-stdin and --passphrase-file - cannot both read standard input")
	}
	return nil
}

func (f *packageFlags) toRegistry() bool { return strings.HasPrefix(f.opts.Push, oci.Scheme) }

// isPath keeps a registry's address without its oci:// from becoming a folder.
func isPath(text string) bool { return strings.HasPrefix(text, ".") || filepath.IsAbs(text) }

// options reads the flags, and the passwords and keys that they name.
func (f *packageFlags) options(app *app, cmd *cobra.Command, chart string) (opts packager.Options, err error) {
	if err := f.check(cmd); err != nil {
		return opts, err
	}
	opts = f.opts
	opts.Chart = f.source.ref(chart)
	opts.Verify = f.sign.policy()
	if opts.Push == "" && opts.Dir == "" {
		opts.Dir = "."
	}
	if err := settleFolderFlags(&opts.Chart, &opts.Folder); err != nil {
		return opts, err
	}
	if err := opts.Check(); err != nil {
		return opts, usageErrorf("%w", err)
	}

	loginFor := opts.Chart
	if f.toRegistry() {
		loginFor = source.Ref{Repo: opts.Push}
	}
	opts.Sources, err = f.connection.options(app, loginFor)
	if err != nil {
		return opts, err
	}
	opts.Signer, err = f.sign.signer(app)
	if err != nil {
		return opts, err
	}
	if _, ok := terminal(app.stdin); ok {
		opts.Signer.Stdin, opts.Signer.Stderr = app.stdin, app.stderr
	}
	opts.Split, err = f.split.options()
	return opts, err
}
