package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/internal/table"
	"github.com/crdsplit/crdsplit/packager"
)

func init() { register(newInspectCommand) }

func newInspectCommand(app *app) *cobra.Command {
	var (
		chart      sourceFlags
		split      splitFlags
		connection connectionFlags
	)
	cmd := &cobra.Command{
		Use:   "inspect CHART",
		Short: "Show a chart's CRDs, how they arrive, and what a split would do",
		Long: `Inspect lists every CRD that a chart can deliver, with the values that turn it on, then
its conversion webhooks, the Jobs that apply or delete CRDs, the custom resources that it
creates, and the size of Helm's release Secret before and after a split. It writes nothing.

` + chartHelp,
		Example: `  crdsplit inspect cert-manager --repo https://charts.jetstack.io

  # Would it fit in the release Secret without descriptions?
  crdsplit inspect ./my-operator --strip-descriptions -o json | jq .releaseSecret`,
		Args: needs("CHART"),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts, err := split.options()
			if err != nil {
				return err
			}
			ref := chart.ref(args[0])
			client, err := connection.client(app, ref)
			if err != nil {
				return err
			}
			archive, err := client.Load(cmd.Context(), ref)
			if err != nil {
				return err
			}
			report, err := packager.Inspect(cmd.Context(), archive.Data, opts)
			if err != nil {
				return fmt.Errorf("%s %s: %w", archive.Name, archive.Version, err)
			}
			report.Notices = append(report.Notices, packager.LinkNotices(archive.OutsideLinks)...)
			return app.print(report, func(w io.Writer) {
				writeInspection(w, report)
				writeNotices(w, cmd, report.Notices)
			})
		},
	}
	cmd.Flags().SortFlags = false
	chart.add(cmd)
	split.add(cmd)
	connection.add(cmd)
	return cmd
}

func writeInspection(w io.Writer, report *packager.Inspection) {
	fmt.Fprintln(w, inline(inspectionHeadline(report)))
	if len(report.CRDs) > 0 {
		rows := [][]string{{"CRD", "VERSIONS", "SIZE", "ARRIVES", "FILE", "TURNED ON BY"}}
		for _, crd := range report.CRDs {
			rows = append(rows, crdRow(crd))
		}
		fmt.Fprintln(w)
		table.Write(w, "  ", rows)
		fmt.Fprintln(w, "  * the storage version")
	}

	var webhooks, resources [][]string
	for _, crd := range report.CRDs {
		if crd.Webhook != "" {
			webhooks = append(webhooks, []string{crd.Name, crd.Webhook})
		}
	}
	for _, kind := range report.Resources {
		resources = append(resources, []string{kind.Kind + "." + kind.Group, fmt.Sprint(kind.Count)})
	}
	writeInspectionSection(w, "Conversion webhooks", webhooks)
	writeInspectionSection(w, "Custom resources that the chart creates", resources)
	writeInspectionSection(w, "Helm's release Secret, which holds 1 MiB", secretRows(report))
}

func inspectionHeadline(report *packager.Inspection) string {
	names := map[string]bool{}
	for _, crd := range report.CRDs {
		names[crd.Name] = true
	}
	chart := report.Name + " " + report.Version
	crds := count(len(names), "CRD")
	switch {
	case report.Mirrored == "":
		return fmt.Sprintf("%s has %s. A split would move them to %s.", chart, crds, report.Companion)
	case len(names) == 0:
		return fmt.Sprintf("%s would be mirrored as it is: %s.", chart, report.Mirrored)
	default:
		return fmt.Sprintf("%s has %s. It would be mirrored as it is: %s.", chart, crds, report.Mirrored)
	}
}

func writeInspectionSection(w io.Writer, title string, rows [][]string) {
	if len(rows) > 0 {
		fmt.Fprintf(w, "\n%s\n", title)
		table.Write(w, "  ", rows)
	}
}

func writeNotices(w io.Writer, cmd *cobra.Command, notices []packager.Notice) {
	if len(notices) > 0 {
		fmt.Fprintln(w)
	}
	for _, notice := range notices {
		fmt.Fprintln(w, "Note:", noticeWithAdvice(cmd, notice))
	}
}

func crdRow(crd packager.InspectedCRD) []string {
	versions := slices.Clone(crd.Versions)
	if at := slices.Index(versions, crd.Storage); at >= 0 {
		versions[at] += "*"
	}
	size := "?"
	if crd.Bytes > 0 {
		size = byteSize(crd.Bytes)
	}
	arrives := string(crd.Delivery)
	if !crd.Default {
		arrives += " (off)"
	}
	gates := cmp.Or(strings.Join(crd.Gates, ", "), "-")
	return []string{crd.Name, cmp.Or(strings.Join(versions, ","), "?"), size, arrives, crd.File, gates}
}

func secretRows(report *packager.Inspection) (rows [][]string) {
	labels := map[packager.Mode]string{
		packager.ModeUpstream:    "upstream",
		packager.ModeParent:      "the parent",
		packager.ModeOff:         "  with enabled=false",
		packager.ModeInstallOnce: "  with installOnce=true",
		packager.ModeTemplates:   "  with installOnce=false",
		packager.ModeCompanion:   report.Companion + " on its own",
	}
	for _, size := range report.ReleaseSecret {
		share := fmt.Sprintf("%d%%", size.Bytes*100/packager.SecretLimit)
		row := []string{labels[size.Mode], byteSize(size.Bytes), share}
		if !size.Fits {
			row = append(row, "does not fit")
		}
		rows = append(rows, row)
	}
	return rows
}
