package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/status"
	"github.com/crdsplit/crdsplit/internal/helmcmd"
	"github.com/crdsplit/crdsplit/internal/table"
	"github.com/crdsplit/crdsplit/packager/source"
)

func init() { registerCluster(newStatusCommand) }

func newStatusCommand(app *app, kube *kubeFlags) *cobra.Command {
	var (
		opts       status.Options
		check      bool
		connection connectionFlags
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show who owns each CRD, and what could delete it",
		Long: `Status lists each CRD of the cluster with its owner, its protection, its number of objects
and the versions that objects are still stored in. It only reads, and it ends with the next
command to run. With -n it shows only the CRDs that came with that namespace's releases.

With --mirror it also says whether a CRD is behind the chart that its release runs, as one
from crds/ usually is, because Helm never upgrades those.`,
		Example: `  # Look at a cluster
  crdsplit cluster status --mirror oci://registry.example.com/charts

  # Fail a CI job while an uninstall or a rollback could delete a CRD
  crdsplit cluster status --check`,
		Args: needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			var err error
			opts.Charts, err = connection.client(app, source.Ref{Repo: opts.Mirror})
			if err != nil {
				return err
			}
			client, err := kube.connect(cmd.Context())
			if err != nil {
				return err
			}
			report, err := status.Read(cmd.Context(), client, opts)
			if err != nil {
				return err
			}
			for _, warning := range report.Warnings {
				app.notice("Warning: %s.", warning)
			}

			result := statusResult{Report: report}
			result.Reason, result.Next = nextStep(report, cmd, opts.Mirror)
			if err := app.print(result, func(w io.Writer) { result.writeText(w, client) }); err != nil {
				return err
			}
			if exposed := len(report.Exposed()); check && exposed > 0 {
				return checkFailed(fmt.Errorf("an uninstall or a rollback could delete %s", count(exposed, "CRD")))
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&opts.Mirror, "mirror", "", "compare each CRD with its release's chart in this `repository`")
	flags.BoolVar(&check, "check", false, "exit with 3 while Helm or Argo CD could delete a CRD")
	connection.add(cmd)
	return cmd
}

// statusResult is a report with the next command to run, if there is one, and the reason for it.
type statusResult struct {
	*status.Report
	Reason string `json:"reason"`
	Next   string `json:"next,omitempty"`
}

// nextStep returns the command for the most urgent thing in a report, aimed at the same cluster and mirror.
func nextStep(report *status.Report, cmd *cobra.Command, mirror string) (reason, command string) {
	line := func(arguments []string, flags ...string) string {
		for _, name := range append(flags, "kubeconfig", "kube-context") {
			if flag := cmd.Flags().Lookup(name); flag.Changed {
				arguments = append(arguments, "--"+name+"="+flag.Value.String())
			}
		}
		return cmd.Parent().CommandPath() + " " + helmcmd.Line(arguments...)
	}
	among := func(test func(*status.Entry) bool) []*status.Entry {
		return slices.DeleteFunc(slices.Clone(report.CRDs), func(entry *status.Entry) bool { return !test(entry) })
	}
	movable := among(func(entry *status.Entry) bool { return entry.Movable })
	behind := among(func(entry *status.Entry) bool { return entry.Chart != nil && entry.Chart.Age == status.Behind })
	mixed := among(func(entry *status.Entry) bool { return len(entry.StoredVersions) > 1 })

	exposed := report.Exposed()

	switch {
	case len(exposed) > 0:
		reason = count(len(exposed), "CRD") + " could be deleted with all objects"
		if isExposedFromOutside(exposed) {
			return reason, line([]string{"protect", "--all"})
		}
		return reason, line([]string{"protect", "--all"}, "namespace")
	case len(movable) > 0:
		reason = "no companion owns " + count(len(movable), "CRD") + " yet"
		arguments := []string{"migrate", "--all", "--mirror", cmp.Or(mirror, "oci://HOST/PATH")}
		return reason, line(arguments, "namespace", "plain-http", "ca-file")
	case len(behind) > 0:
		chart := behind[0].Chart
		reason = "the companion of " + chart.Release + " needs an upgrade"
		arguments := append([]string{"check"}, helmcmd.InRepository(mirror, chart.Chart, chart.Version)...)
		arguments = append(arguments, "--release", chart.Release, "-n", chart.Namespace)
		return reason, line(arguments, "plain-http", "ca-file")
	case len(mixed) > 0:
		arguments := []string{"migrate-storage"}
		for _, entry := range mixed {
			arguments = append(arguments, entry.Name)
		}
		return count(len(mixed), "CRD") + " may still have objects in an old version", line(arguments)
	}
	return "no uninstall or rollback could delete a CRD, and there is nothing to do", ""
}

// isExposedFromOutside reports whether a release that the report does not cover could delete one of its CRDs.
func isExposedFromOutside(entries []*status.Entry) bool {
	for _, entry := range entries {
		for _, exposure := range entry.Exposures {
			if !slices.Contains(entry.Releases, exposure.Namespace+"/"+exposure.Release) {
				return true
			}
		}
	}
	return false
}

func (r statusResult) writeText(w io.Writer, client *cluster.Client) {
	fmt.Fprintf(w, "%s in %s\n\n", count(len(r.CRDs), "CRD"), client)
	rows := [][]string{{"CRD", "OWNER", "PROTECTION", "OBJECTS", "STORED", "CHART", "COULD BE DELETED BY"}}
	for _, entry := range r.CRDs {
		rows = append(rows, statusRow(entry))
	}
	if !slices.ContainsFunc(r.CRDs, func(entry *status.Entry) bool { return entry.Chart != nil }) {
		const chartColumn = 5
		for i := range rows {
			rows[i] = slices.Delete(rows[i], chartColumn, chartColumn+1)
		}
	}
	if len(r.CRDs) > 0 {
		table.Write(w, "", rows)
		fmt.Fprintln(w)
	}

	reason := inline(strings.ToUpper(r.Reason[:1]) + r.Reason[1:])
	if r.Next == "" {
		fmt.Fprintf(w, "%s.\n", reason)
		return
	}
	fmt.Fprintf(w, "%s. Next:\n  %s\n", reason, r.Next)
}

func statusRow(entry *status.Entry) []string {
	var protection, threats []string
	if entry.Protection.Keep {
		protection = append(protection, "keep")
	}
	if entry.Protection.NoPrune {
		protection = append(protection, "no-prune")
	}
	if entry.Protection.Lock {
		protection = append(protection, "lock")
	}
	for _, exposure := range entry.Exposures {
		threats = append(threats, exposure.By+" of "+exposure.Release)
	}
	objects, age := "?", "-"
	if entry.Objects != nil {
		objects = strconv.FormatInt(*entry.Objects, 10)
	}
	if chart := entry.Chart; chart != nil {
		age = fmt.Sprintf("%s (%s %s)", chart.Age, chart.Chart, chart.Version)
	}
	return []string{
		entry.Name, entry.Owner.String(), cmp.Or(strings.Join(protection, ","), "none"), objects,
		strings.Join(entry.StoredVersions, ","), age, cmp.Or(strings.Join(threats, ", "), "-"),
	}
}
