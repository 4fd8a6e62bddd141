package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/internal/atomicfile"
	"github.com/crdsplit/crdsplit/internal/helmcmd"
	"github.com/crdsplit/crdsplit/internal/scaffold"
	"github.com/crdsplit/crdsplit/internal/table"
	"github.com/crdsplit/crdsplit/packager/source"
)

func init() { register(newInitCommand) }

// initFlags are the command line of init.
type initFlags struct {
	destination, config string
	force               bool
	helm                source.Options
}

// initReport is the result of init as JSON.
type initReport struct {
	// File is the path that was written. Without one, Text holds what it would have held.
	File string `json:"file,omitempty"`
	Text string `json:"text,omitempty"`
	*scaffold.Draft
}

func newInitCommand(app *app) *cobra.Command {
	var f initFlags
	cmd := &cobra.Command{
		Use:   "init FILE... --destination DEST",
		Short: "Write a crdsplit.yaml for the charts that you deploy today",
		Long: `Init writes a commented crdsplit.yaml, with an entry for each chart that the files
deploy. Each entry starts at the version in use.

A file is a helmfile, Flux's HelmReleases with their sources, Argo CD's
Applications, or an umbrella chart's Chart.yaml. A folder stands for all such files
in it, and - for standard input.

What the files do not settle, such as a version in a template, is named and left
out. No credential or value is copied, and nothing is fetched.`,
		Example: `  # From a helmfile
  crdsplit init helmfile.yaml --destination oci://registry.example.com/charts

  # From what Flux runs in a cluster
  kubectl get helmreleases,helmrepositories,ocirepositories,gitrepositories -A -o yaml > flux.yaml
  crdsplit init flux.yaml --destination oci://registry.example.com/charts`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("init needs a FILE, a folder, or - for standard input")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(app, cmd, args) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.destination, "destination", "d", "",
		"the `mirror`: oci://HOST/PATH, or an OCI layout folder such as ./mirror")
	flags.StringVarP(&f.config, "config", "c", "crdsplit.yaml", "the `file` to write, or - to print it")
	flags.BoolVar(&f.force, "force", false, "replace that file if it exists")
	flags.StringVar(&f.helm.RepositoryConfig, "repository-config", "", "Helm's `file` of repositories")
	return cmd
}

func (f *initFlags) run(app *app, cmd *cobra.Command, paths []string) error {
	if f.destination == "" {
		return usageErrorf("init needs --destination oci://HOST/PATH, or a folder such as ./mirror")
	}
	draft, err := scaffold.New(cmd.Context(), scaffold.Options{
		Paths:          paths,
		Stdin:          app.stdin,
		Destination:    f.destination,
		Dir:            filepath.Dir(f.config),
		HelmRepository: f.helm.RepositoryURL,
	})
	if errors.Is(err, scaffold.ErrDestination) {
		return usageErrorf("%w", err)
	}
	if err != nil {
		return err
	}
	for _, gap := range draft.Gaps {
		app.notice("Left out %s", gap.String())
	}
	if len(draft.Entries) == 0 {
		return errors.New("the files name no chart that can be mirrored, so nothing was written")
	}
	text, err := draft.YAML()
	if err != nil {
		return err
	}

	if f.config == "-" {
		return app.print(initReport{Text: string(text), Draft: draft}, func(w io.Writer) { fmt.Fprintf(w, "%s", text) })
	}
	if _, err := os.Lstat(f.config); err == nil && !f.force {
		return fmt.Errorf("%s exists; --force replaces it, and -c names another file", f.config)
	}
	if err := atomicfile.Write(f.config, text); err != nil {
		return err
	}
	return app.print(initReport{File: f.config, Draft: draft}, func(w io.Writer) { f.printDraft(w, app, draft) })
}

func (f *initFlags) printDraft(w io.Writer, app *app, draft *scaffold.Draft) {
	var rows [][]string
	charts := map[string]bool{}
	for _, entry := range draft.Entries {
		rows = append(rows, []string{entry.Name, cmp.Or(entry.Versions, "newest"), entry.Repo})
		charts[entry.Name] = true
	}
	fmt.Fprintf(w, "Wrote %s with %s", f.config, count(len(charts), "chart"))
	if len(draft.Gaps) > 0 {
		fmt.Fprintf(w, ", and left out %d that its last lines name", len(draft.Gaps))
	}
	fmt.Fprintln(w, ":")
	table.Write(w, "  ", rows)

	sync := []string{"sync", "--dry-run"}
	if f.config != "crdsplit.yaml" {
		sync = append(sync, "-c", f.config)
	}
	fmt.Fprintf(w, "\nSee what it would publish:\n  %s %s\n", app.name, helmcmd.Line(sync...))
}
