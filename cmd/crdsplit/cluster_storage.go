package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/cluster/storage"
)

func init() {
	registerCluster(newMigrateStorageCommand)
	registerHints(hint{storage.ErrLoss, "backup", "to go on, save those objects first with --backup FILE"})
}

type migrateStorageCommand struct {
	app     *app
	kube    *kubeFlags
	all     bool
	opts    storage.Options
	consent consentFlags
}

func newMigrateStorageCommand(app *app, kube *kubeFlags) *cobra.Command {
	migrate := migrateStorageCommand{app: app, kube: kube}
	cmd := &cobra.Command{
		Use:   "migrate-storage (CRD... | --all)",
		Short: "Rewrite objects in their CRD's storage version, so that old versions can be dropped",
		Long: `Migrate-storage rewrites every object of a CRD, in all namespaces, in the CRD's storage
version. It then removes the old versions from status.storedVersions, after which an
upgrade may drop them. It never removes one while an object is left in it.

If an object would lose a field, it names the object, changes nothing and exits with 3,
unless --backup saves the originals first.`,
		Example: `  # See what there is to migrate
  crdsplit cluster migrate-storage --all --dry-run

  # Migrate one CRD, although its storage version lacks some fields
  crdsplit cluster migrate-storage imagepolicies.image.toolkit.fluxcd.io --backup policies.yaml`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error { return migrate.run(cmd.Context(), args) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&migrate.all, "all", false, "migrate every CRD that lists an old version")
	flags.StringVar(&migrate.opts.Backup, "backup", "", "add the objects that lose fields to this `file`, and go on")
	migrate.consent.add(cmd)
	return cmd
}

func (m *migrateStorageCommand) run(ctx context.Context, crds []string) error {
	if m.all == (len(crds) > 0) {
		return usageErrorf("migrate-storage needs either the names of CRDs or --all")
	}
	client, err := m.kube.connect(ctx)
	if err != nil {
		return err
	}
	m.opts.CRDs = crds
	m.opts.Progress = objectProgress(m.app)
	plan, err := storage.NewPlan(ctx, client, m.opts)
	if err != nil {
		return err
	}
	if err := plan.Check(); err != nil {
		return errors.Join(checkFailed(err), m.app.print(plan, plan.WriteText))
	}
	if len(plan.CRDs) == 0 {
		return m.app.print(plan, plan.WriteText)
	}
	approved, err := m.consent.approve(m.app, client, plan, plan.WriteText)
	if !approved {
		return err
	}
	err = plan.Run(ctx)
	if err != nil && !errors.Is(err, storage.ErrObjectsLeft) {
		return err
	}
	return errors.Join(err, m.app.print(plan, plan.WriteText))
}
