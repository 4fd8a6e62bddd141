package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/source"
)

func init() {
	register(newVerifyCommand)
	registerHints(hint{packager.ErrNeedsValues, "values", "-f and --set do that"})
}

// verifyFlags are the command line of verify.
type verifyFlags struct {
	chart      sourceFlags
	folder     packager.FolderOptions
	values     splitFlags
	connection connectionFlags
	seed       uint64
}

func newVerifyCommand(app *app) *cobra.Command {
	var flags verifyFlags
	cmd := &cobra.Command{
		Use:   "verify UPSTREAM SPLIT",
		Short: "Prove a split against upstream over a wide range of values",
		Long: `Verify renders UPSTREAM and SPLIT side by side: with the default values, yours, each
boolean flipped, seeded mixes of flips, other names and the chart's ci/*-values.yaml,
and in every mode. The engines of Helm 3 and Helm 4 render the main sets of values too,
and each file must be what crdsplit makes from upstream. It exits with 3 at the first
difference.

SPLIT is the parent; the companion beside it must equal the copy inside it. A companion
may also be given by itself. --repo and --digest are for UPSTREAM, and --version for
both; without it, UPSTREAM is taken at the version of SPLIT. Give a folder the
--version, --app-version and -u that package was given.

` + chartHelp,
		Example: `  # A published pair, against the chart that it was made from
  crdsplit verify flux2 oci://registry.example.com/charts/flux2 --version 2.18.3 \
    --repo https://fluxcd-community.github.io/helm-charts

  # What package wrote, with the values that you deploy
  crdsplit verify ./my-operator out/my-operator-1.4.0.tgz -f production.yaml`,
		Args: needs("UPSTREAM", "SPLIT"),
		RunE: func(cmd *cobra.Command, args []string) error { return flags.run(cmd, app, args[0], args[1]) },
	}
	cmd.Flags().SortFlags = false
	flags.chart.add(cmd)
	addFolderFlags(cmd, &flags.folder)
	flags.values.addRendering(cmd)
	cmd.Flags().Uint64Var(&flags.seed, "seed", 1, "`number` that picks the mixes of flipped booleans")
	flags.connection.add(cmd)
	return cmd
}

func (f *verifyFlags) run(cmd *cobra.Command, app *app, upstreamArg, splitArg string) error {
	opts, err := f.values.options()
	if err != nil {
		return err
	}
	upstream := f.chart.ref(upstreamArg)
	split := source.Ref{Chart: splitArg, Version: upstream.Version, Devel: upstream.Devel}
	if err := settleFolderFlags(&upstream, &f.folder); err != nil {
		return err
	}
	client, err := f.connection.client(app, upstream, split)
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	result, err := packager.VerifyPublished(ctx, client, upstream, split, f.folder, packager.VerifyOptions{
		Values:      opts.Values,
		KubeVersion: opts.KubeVersion,
		APIVersions: opts.APIVersions,
		Seed:        f.seed,
		Progress:    app.progress.steps("Comparing value sets"),
		Workers:     opts.Workers,
	})
	if err != nil {
		return err
	}
	return app.print(result, func(w io.Writer) { writeVerification(w, result) })
}

func writeVerification(w io.Writer, result *packager.Verification) {
	chart := inline(result.Name + " " + result.Version)
	if result.Companion == "" {
		fmt.Fprintf(w, "%s is upstream's chart, unchanged, and has nothing to split.\n", chart)
		return
	}
	verdict := "matches upstream"
	if len(result.Gaps) > 0 {
		verdict = "keeps the promises of chart format 1"
	}
	fmt.Fprintf(w, "The split of %s %s: %s over %s.\n",
		chart, verdict, count(result.Renders, "render"), count(result.ValueSets, "value set"))
	if result.OnlyHelm != 0 {
		fmt.Fprintf(w, "Only Helm %d renders upstream, so that holds for Helm %[1]d alone.\n", result.OnlyHelm)
	}
	writeEngines(w, result.Engines)
	if result.PublishedCompanion {
		fmt.Fprintf(w, "%s is the same on its own as inside the parent.\n", inline(result.Companion))
	}
	if result.Skipped > 0 {
		fmt.Fprintf(w, "Skipped %s with which upstream does not render.\n", count(result.Skipped, "value set"))
	}
	writeGaps(w, result.Gaps)
}

func writeEngines(w io.Writer, helms []int) {
	if len(helms) == 0 {
		fmt.Fprintln(w, "Helm's own engines took no part, since upstream needs values. Give those with -f or --set.")
		return
	}
	names := make([]string, len(helms))
	for i, helm := range helms {
		names[i] = fmt.Sprintf("Helm %d", helm)
	}
	fmt.Fprintf(w, "The main value sets were also rendered by the engine of %s.\n", strings.Join(names, " and of "))
}

func writeGaps(w io.Writer, gaps []packager.Gap) {
	if len(gaps) == 0 {
		return
	}
	meanings := map[packager.Gap]string{
		packager.GapEmptyKey:   "A values file that has the companion's key with nothing below it changes its CRDs.",
		packager.GapValuesFile: "Another file in place of its values.yaml changes its CRDs.",
		packager.GapOrder:      "Its CRDs arrive from crds/ in another order than upstream's.",
	}
	fmt.Fprintln(w, "It is not a full drop-in. Split upstream again to mend this:")
	for _, gap := range gaps {
		fmt.Fprintf(w, "  - %s\n", meanings[gap])
	}
}
