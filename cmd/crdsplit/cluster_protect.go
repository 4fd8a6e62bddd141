package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/protect"
	"github.com/crdsplit/crdsplit/cluster/release"
)

func init() {
	registerCluster(newProtectCommand)
	registerHints(hint{protect.ErrNoLock, "no-lock", "pass --no-lock to do without the lock"})
}

func newProtectCommand(app *app, kube *kubeFlags) *cobra.Command {
	var (
		releases     releaseFlags
		consent      consentFlags
		noLock, undo bool
	)
	cmd := &cobra.Command{
		Use:   "protect (RELEASE | --all)",
		Short: "Keep a release's CRDs from being deleted",
		Long: `Protect puts Helm's keep policy and Argo CD's Prune=false,Delete=false on the CRDs that a
release brought, and the keep policy into the revisions that Helm has stored, so that no
upgrade, rollback or uninstall deletes them. It also locks them with an admission policy
that refuses their deletion to anyone, and says how to delete one on purpose.

It works on any release of Helm, Flux or Argo CD, split or not, and needs no mirror.`,
		Example: `  # Protect the CRDs of every release
  crdsplit cluster protect --all

  # Take the lock off those of one release
  crdsplit cluster protect cert-manager -n cert-manager --undo`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			client, err := kube.connect(ctx)
			if err != nil {
				return err
			}
			if undo {
				return app.unlock(ctx, client, releases.name, consent)
			}
			return app.protect(ctx, client, releases.name, !noLock, consent)
		},
	}
	cmd.Flags().SortFlags = false
	releases.add(cmd)
	addNoLock(cmd, &noLock)
	cmd.Flags().BoolVar(&undo, "undo", false, "take the lock off again, and leave all else")
	consent.add(cmd)
	cmd.MarkFlagsMutuallyExclusive("no-lock", "undo")
	return cmd
}

func addNoLock(cmd *cobra.Command, noLock *bool) {
	cmd.Flags().BoolVar(noLock, "no-lock", false, "leave out the admission policy that refuses to delete the CRDs")
}

// releaseFlags read the argument of a command that takes one release or all.
type releaseFlags struct {
	// name is empty for all releases.
	name string
}

func (f *releaseFlags) add(cmd *cobra.Command) {
	all := cmd.Flags().Bool("all", false, "every release in the cluster, or with -n in that namespace")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case *all && len(args) == 0:
			return nil
		case *all:
			return errors.New("give either RELEASE or --all")
		case len(args) == 0 || args[0] == "":
			return fmt.Errorf("%s needs RELEASE or --all", cmd.Name())
		}
		f.name = args[0]
		return needs("RELEASE")(cmd, args)
	}
}

// clusterOutcome is what a command that writes to the cluster prints with -o json.
type clusterOutcome struct {
	Context string `json:"context"`
	// Changed is false after a dry run, and if there was nothing to do.
	Changed bool        `json:"changed"`
	Plan    writingPlan `json:"plan"`
}

// writingPlan is a plan of changes to the cluster.
type writingPlan interface {
	Empty() bool
	WriteText(w io.Writer)
	Apply(ctx context.Context) error
}

// carryOut shows a plan and applies it if the user agrees. It then prints the summary, which is told
// whether anything was written.
func (a *app) carryOut(
	ctx context.Context, client *cluster.Client, consent consentFlags, plan writingPlan,
	summary func(w io.Writer, changed bool),
) error {
	result := clusterOutcome{Context: client.Context, Plan: plan}
	if !plan.Empty() {
		approved, err := consent.approve(a, client, result, plan.WriteText)
		if !approved {
			return err
		}
		if err := plan.Apply(ctx); err != nil {
			return err
		}
		result.Changed = true
	}
	return a.print(result, func(w io.Writer) { summary(w, result.Changed) })
}

// confirmedPlan is a plan for the named release, or for all, that confirms what it has applied.
type confirmedPlan struct {
	*protect.Plan
	name string
}

func (p confirmedPlan) Apply(ctx context.Context) error {
	if err := p.Plan.Apply(ctx); err != nil {
		return err
	}
	return p.Confirm(ctx, p.name)
}

func (a *app) protect(ctx context.Context, client *cluster.Client, name string, lock bool, consent consentFlags) error {
	inventory, releases, err := release.Survey(ctx, client, name)
	if err != nil {
		return err
	}
	plan, err := protect.NewPlan(ctx, client, inventory, releases, lock)
	if err != nil {
		return err
	}
	a.noteLockOnly(plan)
	if plan.Empty() {
		if err := plan.Confirm(ctx, name); err != nil {
			return err
		}
	}
	return a.carryOut(ctx, client, consent, confirmedPlan{plan, name}, func(w io.Writer, changed bool) {
		crds := count(len(plan.CRDs), "CRD") + " in " + client.String()
		switch {
		case len(plan.CRDs) == 0 && !changed:
			fmt.Fprintf(w, "Nothing to protect: in %s, no CRD came with %s.\n", client, cmp.Or(name, "a release"))
		case !changed:
			fmt.Fprintf(w, "Protected already: %s.\n", crds)
		case lock:
			fmt.Fprintf(w, "Protected and locked %s.\n", crds)
		default:
			fmt.Fprintf(w, "Protected %s.\n", crds)
		}
	})
}

// noteLockOnly names the releases for which only the lock could stop an uninstall.
func (a *app) noteLockOnly(plan *protect.Plan) {
	for _, rival := range plan.Rivals {
		a.notice("Warning: %s has some of the same CRDs, and without the lock it could still delete them. "+
			"Protect that release too.", rival)
	}
	for _, part := range plan.Releases {
		if part.NeedsLock && !plan.Lock {
			a.notice("Warning: without the lock, Flux still deletes the CRDs of %s/%s if it uninstalls that release.",
				part.Namespace, part.Name)
		}
	}
}

func (a *app) unlock(ctx context.Context, client *cluster.Client, name string, consent consentFlags) error {
	plan, err := protect.NewUndo(ctx, client, name)
	if err != nil {
		return err
	}
	return a.carryOut(ctx, client, consent, plan, func(w io.Writer, changed bool) {
		if changed {
			fmt.Fprintf(w, "Unlocked %s in %s.\n", count(len(plan.Unlock), "CRD"), client)
		} else {
			fmt.Fprintf(w, "Nothing to unlock in %s.\n", client)
		}
		if len(plan.Held) > 0 {
			fmt.Fprintf(w, "Still locked for other releases: %s.\n", cluster.Some(slices.Sorted(maps.Keys(plan.Held))))
		}
	})
}
