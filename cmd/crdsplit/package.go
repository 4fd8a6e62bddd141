package main

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/internal/shell"
	"github.com/crdsplit/crdsplit/internal/table"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/source"
)

func init() { register(newPackageCommand) }

// packageFlags are the command line of package.
type packageFlags struct {
	dir, push  string
	force      bool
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

` + chartHelp,
		Example: `  # Write flux2-2.18.3.tgz and flux2-crds-2.18.3.tgz to out/
  crdsplit package flux2 --repo https://fluxcd-community.github.io/helm-charts --version 2.18.3 -d out

  # Push both to a registry, and prove the split with your own values too
  crdsplit package oci://public.ecr.aws/aws-controllers-k8s/s3-chart -f values.yaml \
    --push oci://registry.example.com/charts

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
			if err != nil {
				return explainDenial(err, opts.Sources.Logins)
			}
			return printPackage(app, result, opts)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.source.add(cmd)
	flags.StringVarP(&f.dir, "destination", "d", "", "`folder` for the archives (default: the current one, or none with --push)")
	flags.StringVar(&f.push, "push", "", "push to this `destination`: oci://HOST/PATH, or an OCI layout folder such as ./mirror")
	flags.BoolVar(&f.force, "force", false, "replace a different chart under the same tag")
	flags.StringVar(&f.split.opts.Repository, "dependency-repo", "", "the oci:// `repository` in which the parent looks for its companion (default: the registry of --push)")
	f.split.add(cmd)
	f.sign.add(cmd)
	f.connection.add(cmd)
	must(cmd.MarkFlagDirname("destination"))
	return cmd
}

func (f *packageFlags) options(app *app, cmd *cobra.Command, chart string) (opts packager.Options, err error) {
	opts = packager.Options{Chart: f.source.ref(chart), Dir: f.dir, Push: f.push, Force: f.force, Verify: f.sign.policy()}
	toRegistry := strings.HasPrefix(f.push, oci.Scheme)
	switch {
	case cmd.Flags().Changed("push") && !toRegistry && !isPath(f.push):
		return opts, usageErrorf("--push takes oci://HOST/PATH, or a folder that starts with ./ or /")
	case strings.Contains(f.dir, "://"):
		return opts, usageErrorf("-d takes a folder; for a registry use --push")
	case f.sign.cosignSign != nil && !toRegistry:
		return opts, usageErrorf("--cosign-sign needs --push oci://HOST/PATH")
	case f.connection.passwordStdin && f.sign.passphraseFile == "-":
		return opts, usageErrorf("--password-stdin and --passphrase-file - cannot both read standard input")
	case f.push == "" && f.dir == "":
		opts.Dir = "."
	}
	loginFor := opts.Chart
	if toRegistry {
		loginFor = source.Ref{Repo: f.push}
	}
	if opts.Sources, err = f.connection.options(app, loginFor); err != nil {
		return opts, err
	}
	if opts.Signer, err = f.sign.signer(app); err != nil {
		return opts, err
	}
	if _, ok := terminal(app.stdin); ok {
		opts.Signer.Stdin, opts.Signer.Stderr = app.stdin, app.stderr
	}
	opts.Split, err = f.split.options()
	return opts, err
}

// isPath keeps a registry's address without its oci:// from becoming a folder.
func isPath(text string) bool { return strings.HasPrefix(text, ".") || filepath.IsAbs(text) }

func printPackage(app *app, result *packager.Result, opts packager.Options) error {
	pair := result.Pair
	for _, notice := range pair.Notices {
		app.notice("Note: %s", notice.Message)
	}
	return app.print(struct {
		Upstream source.Listing `json:"upstream"`
		*packager.Publication
		Mirrored string                `json:"mirrored,omitempty"`
		CRDs     []packager.CRD        `json:"crds"`
		Notices  []packager.Notice     `json:"notices"`
		Proof    packager.ProofSummary `json:"proof"`
	}{
		result.Upstream, result.Publication, pair.Mirrored,
		append([]packager.CRD{}, pair.CRDs...), append([]packager.Notice{}, pair.Notices...), pair.Proof,
	}, func(w io.Writer) {
		printMoved(w, result)
		fmt.Fprintln(w)
		printPlaces(w, result.Publication)
		printNextSteps(w, result.Publication, opts.Sources.PlainHTTP)
	})
}

func printMoved(w io.Writer, result *packager.Result) {
	upstream, pair := result.Upstream, result.Pair
	if pair.Mirrored != "" {
		fmt.Fprintf(w, "Kept %s %s as it is: %s\n", upstream.Name, upstream.Version, pair.Mirrored)
		return
	}
	fmt.Fprintf(w, "Split %s %s: %s moved to %s\n", upstream.Name, upstream.Version, count(len(pair.CRDs), "CRD"), pair.Companion.Metadata.Name)
	byGroup := map[string][]string{}
	for _, crd := range pair.CRDs {
		plural, group, _ := strings.Cut(crd.Name, ".")
		byGroup[group] = append(byGroup[group], plural)
	}
	const shown = 4
	var rows [][]string
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		names := strings.Join(byGroup[group], ", ")
		if more := len(byGroup[group]) - (shown - 1); more > 1 {
			names = fmt.Sprintf("%s and %d more", strings.Join(byGroup[group][:shown-1], ", "), more)
		}
		rows = append(rows, []string{group, names})
	}
	table.Write(w, "  ", rows)
	fmt.Fprintf(w, "Proved against upstream in %s, over %s.\n", count(pair.Proof.Renders, "render"), count(pair.Proof.ValueSets, "value set"))
}

func printPlaces(w io.Writer, publication *packager.Publication) {
	var files, pushes [][]string
	for _, artifact := range publication.Placements() {
		if artifact.File != "" {
			files = append(files, []string{outcome(packager.Placement{File: artifact.File, Signed: artifact.Signed && artifact.Reference == ""}), artifact.File})
		}
		if artifact.Reference != "" {
			pushes = append(pushes, []string{outcome(*artifact), artifact.Reference, artifact.Digest})
		}
	}
	table.Write(w, "", slices.Concat(files, pushes))
}

func printNextSteps(w io.Writer, publication *packager.Publication, plainHTTP bool) {
	parent, companion := publication.Parent, publication.Companion
	if companion == nil || parent.File == "" && !strings.HasPrefix(parent.Reference, oci.Scheme) {
		return
	}
	install := func(chart packager.Placement) string {
		command := "  helm install " + shell.Word(chart.Name) + " "
		if !strings.HasPrefix(chart.Reference, oci.Scheme) {
			return command + shell.Word(chart.File)
		}
		command += shell.Word(strings.TrimSuffix(chart.Reference, ":"+oci.Tag(chart.Version))) + " --version " + shell.Word(chart.Version)
		if plainHTTP {
			command += " --plain-http"
		}
		return command
	}
	fmt.Fprintf(w, "\nInstall it as you would upstream:\n%s\n", install(parent))
	fmt.Fprintf(w, "Or give the CRDs a release of their own:\n%s\n%s --set %s\n", install(*companion), install(parent), shell.Word(companion.Name+".enabled=false"))
	fmt.Fprintf(w, "To move an existing release, follow the README of %s.\n", companion.Name)
}
