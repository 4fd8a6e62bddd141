package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/release"
)

func init() {
	register(newClusterCommand)
	registerHints(
		hint{cluster.ErrNoConfig, "kubeconfig", "choose a file with --kubeconfig, and a context with --kube-context"},
		hint{release.ErrNotFound, "namespace", "choose its namespace with -n"},
	)
}

// clusterCommands holds the constructor that the file of each `cluster` subcommand registers.
var clusterCommands []func(*app, *kubeFlags) *cobra.Command

func registerCluster(command func(*app, *kubeFlags) *cobra.Command) {
	clusterCommands = append(clusterCommands, command)
}

func newClusterCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Protect, migrate and check the CRDs of a running cluster",
		Long: `These are the only commands that read a kubeconfig. Those that write first show their
plan and the name of the context. They stop there with --dry-run, and otherwise need
--yes or a yes on a terminal. Each can be killed at any moment and run again.`,
		Example: `  # See who owns each CRD, and what could delete it
  crdsplit cluster status

  # Move the CRDs of every release into a release of their own
  crdsplit cluster migrate --all --mirror oci://registry.example.com/charts`,
	}
	kube := kubeFlags{app: app}
	flags := cmd.PersistentFlags()
	flags.StringVar(&kube.opts.Kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default: as for Helm)")
	flags.StringVar(&kube.opts.Context, "kube-context", "", "`name` of the context (default: the current one)")
	flags.StringVarP(&kube.opts.Namespace, "namespace", "n", "", "the release's `namespace` (default: the context's)")
	for _, command := range clusterCommands {
		cmd.AddCommand(command(app, &kube))
	}
	return cmd
}

// kubeFlags choose the cluster.
type kubeFlags struct {
	app  *app
	opts cluster.Options
}

func (f *kubeFlags) connect(ctx context.Context) (*cluster.Client, error) {
	// The client library would log the errors that it also returns.
	klog.SetLogger(logr.Discard())
	opts := f.opts
	opts.UserAgent = "crdsplit/" + buildVersion()
	opts.Progress = func(what string, done, total int) {
		if show := f.app.progress.steps(what); show != nil {
			show(done, total)
		}
	}
	return cluster.Connect(ctx, opts)
}

// consentFlags decide whether a command that writes to the cluster goes on from its plan.
type consentFlags struct{ dryRun, yes bool }

func (f *consentFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show the plan, and change nothing")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "carry out the plan without asking")
}

// planText puts the name of the context above the text of a plan.
func planText(client *cluster.Client, text func(io.Writer)) func(io.Writer) {
	return func(w io.Writer) {
		fmt.Fprintf(w, "Plan for %s:\n", client)
		text(w)
	}
}

// approve shows a plan under the name of the context, and reports whether to carry it out.
//
// With --dry-run the plan is the command's result, which is value with -o json and otherwise what text
// writes. Without it the plan goes to standard error, and a refusal is an error.
func (f *consentFlags) approve(app *app, client *cluster.Client, value any, text func(io.Writer)) (bool, error) {
	var plan strings.Builder
	planText(client, text)(&plan)
	if f.dryRun {
		return false, app.print(value, func(w io.Writer) {
			fmt.Fprintf(w, "%s\nThis was a dry run, so nothing was changed.\n", plan.String())
		})
	}

	app.progress.println(printable(plan.String()))
	if f.yes {
		return true, nil
	}
	if _, ok := terminal(app.stdin); !ok {
		return false, usageErrorf("nothing was changed: there is no terminal to ask on, so pass --yes")
	}
	fmt.Fprint(app.stderr, "Carry out this plan? [y/N] ")
	answer, _ := bufio.NewReader(app.stdin).ReadString('\n') // No answer is a no.
	switch strings.ToLower(strings.TrimSpace(answer)) {
	case "y", "yes":
		return true, nil
	}
	return false, errors.New("nothing was changed, because the plan was not approved")
}
