package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/gitops"
	"github.com/crdsplit/crdsplit/cluster/migrate"
	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/packager/source"
)

func init() {
	registerCluster(newMigrateCommand)
	registerHints(
		hint{migrate.ErrHelm, "helm", "name the program with --helm"},
		hint{migrate.ErrNotMirrored, "mirror", "publish it with `crdsplit sync` or `crdsplit package --push`"},
	)
}

func newMigrateCommand(app *app, kube *kubeFlags) *cobra.Command {
	var (
		opts       migrate.Options
		releases   releaseFlags
		consent    consentFlags
		connection connectionFlags
	)
	cmd := &cobra.Command{
		Use:   "migrate (RELEASE | --all) --mirror oci://HOST/PATH",
		Short: "Move a running release's CRDs into a release of the companion",
		Long: `Migrate protects a release's CRDs, installs the companion beside it as RELEASE-crds, and
upgrades the release to the mirror's chart of the same version, with its own values and its
CRDs off. It then takes the CRDs out of the stored revisions, so that no rollback or
uninstall touches them, and confirms each one's UID and spec.

It runs your own Helm, without hooks, and hands it the values through a pipe. Where the
adoption would change a CRD, the plan shows how, and the command exits with 3 if that would
affect an object in the cluster.

A release of Flux or Argo CD is protected, and the manifests to commit for it are printed
on standard output.`,
		Example: `  # See what would be done
  crdsplit cluster migrate --all --mirror oci://registry.example.com/charts --dry-run

  # Move one release
  crdsplit cluster migrate flux2 -n flux-system --mirror oci://registry.example.com/charts`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			charts, err := connection.client(app, source.Ref{Repo: opts.Mirror})
			if err != nil {
				return err
			}
			client, err := kube.connect(ctx)
			if err != nil {
				return err
			}
			opts.Release, opts.Charts = releases.name, charts
			opts.PlainHTTP, _ = cmd.Flags().GetBool("plain-http")
			opts.Helm = cmp.Or(opts.Helm, os.Getenv("HELM_BIN")) // Helm sets this for its plugins.
			opts.Log = func(step string) { app.notice("%s", step) }

			plan, err := migrate.NewPlan(ctx, client, opts)
			if errors.Is(err, migrate.ErrAffected) {
				result := clusterOutcome{Context: client.Context, Plan: plan}
				return cmp.Or(app.print(result, planText(client, plan.WriteText)), checkFailed(err))
			}
			if err != nil {
				return err
			}
			app.noteLockOnly(plan.Protection)
			return app.carryOut(ctx, client, consent, plan, func(w io.Writer, changed bool) {
				app.summarizeMigration(w, client, plan, changed)
			})
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	releases.add(cmd)
	flags.StringVar(&opts.Mirror, "mirror", "", "the `repository` of the split charts, such as oci://HOST/PATH")
	flags.StringVar(&opts.Helm, "helm", "", "the Helm `program` to run (default: helm)")
	addNoLock(cmd, &opts.NoLock)
	consent.add(cmd)
	connection.add(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if opts.Mirror == "" {
			return errors.New("migrate needs --mirror, the repository of the split charts")
		}
		return nil
	}
	return cmd
}

// summarizeMigration says what became of each release. If there are manifests to commit, they alone go to
// w, so that it can be saved as a file.
func (a *app) summarizeMigration(w io.Writer, client *cluster.Client, plan *migrate.Plan, changed bool) {
	say := func(format string, args ...any) { fmt.Fprintln(w, inline(fmt.Sprintf(format, args...))) }
	if slices.ContainsFunc(plan.Moves, func(move *migrate.Move) bool { return move.Manifests != "" }) {
		say = a.notice
	}

	for _, move := range plan.Moves {
		name := move.Namespace + "/" + move.Name
		switch {
		case move.Manifests != "":
			fmt.Fprint(w, move.Manifests)
			say("%s is protected. To migrate it, commit the manifests on standard output in place of its own.", name)
		case !move.Writes():
			say("%s is migrated already.", name)
		case len(move.Adopt) > 0:
			say("Migrated %s: %s has adopted %s.", name, move.Companion, count(len(move.Adopt), "CRD"))
		default:
			say("Migrated %s.", name)
		}
	}
	for _, part := range plan.Protection.Releases {
		if part.Tool == release.ArgoCD && !plan.Moved(part.Namespace, part.Name) && !gitops.IsCompanion(part.Name) {
			say("%s is protected, but not migrated: no Application in this cluster names its chart.", part.Name)
		}
	}

	switch crds := len(plan.Protection.CRDs); {
	case crds == 0:
		say("Nothing to migrate: no CRD of %s came with the chosen releases.", client)
	case changed:
		say("Confirmed the UID and the spec of %s.", count(crds, "CRD"))
	case len(plan.Moves) == 0:
		say("Nothing to migrate in %s.", client)
	}
}
