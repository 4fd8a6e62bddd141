package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/internal/table"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/source"
)

func init() { register(newPushCommand) }

func newPushCommand(app *app) *cobra.Command {
	var (
		connection connectionFlags
		signing    signFlags
		force      bool
	)
	cmd := &cobra.Command{
		Use:   "push DIR oci://HOST/PATH",
		Short: "Upload an OCI layout folder of charts to a registry",
		Long: `Push uploads the charts of an OCI layout folder, which sync or package wrote, with
the same digests. Each companion goes ahead of its parent, charts that the registry
already has are skipped, and one chart's failure does not stop the others.`,
		Example: `  # Carry a mirror across an air gap
  crdsplit push ./mirror oci://registry.example.com/charts

  # And sign it there
  crdsplit push ./mirror oci://registry.example.com/charts --cosign-sign "--key cosign.key --yes"`,
		Args: needs("DIR", "oci://HOST/PATH"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if strings.HasSuffix(args[0], ".tgz") {
				return usageErrorf("push takes an OCI layout folder; for an archive use `%s package CHART --push oci://HOST/PATH`", app.name)
			}
			if !strings.HasPrefix(args[1], oci.Scheme) {
				return usageErrorf("the destination must start with %s", oci.Scheme)
			}
			opts, err := connection.options(app, source.Ref{Repo: args[1]})
			if err != nil {
				return err
			}
			client, err := oci.NewClient(opts.Options)
			if err != nil {
				return err
			}
			pipeline := packager.Pipeline{Force: force}
			if pipeline.Destination, err = client.Destination(args[1]); err != nil {
				return err
			}
			if pipeline.Signer, err = signing.signer(app); err != nil {
				return err
			}
			return runPush(cmd.Context(), app, &pipeline, args[0], opts.Logins)
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&force, "force", false, "replace a different chart under the same tag")
	signing.addCosignSign(cmd)
	connection.add(cmd)
	return cmd
}

// pushedChart is one line of the result of push.
type pushedChart struct {
	packager.Placement
	Error string `json:"error,omitempty"`
}

func runPush(ctx context.Context, app *app, pipeline *packager.Pipeline, dir string, logins map[string]oci.Login) error {
	uploads, err := pipeline.Upload(ctx, dir)
	if err != nil {
		return err
	}
	var charts []pushedChart
	var failures []error
	for _, upload := range uploads {
		if upload.Err != nil {
			err := explainDenial(upload.Err, logins)
			failures = append(failures, err)
			charts = append(charts, pushedChart{upload.Publication.Parent, err.Error()})
			continue
		}
		for _, artifact := range upload.Publication.Placements() {
			charts = append(charts, pushedChart{Placement: *artifact})
		}
	}
	err = app.print(struct {
		Charts []pushedChart `json:"charts"`
	}{charts}, func(w io.Writer) {
		rows := [][]string{{"CHART", "VERSION", "RESULT", "DIGEST"}}
		for _, chart := range charts {
			rows = append(rows, []string{chart.Name, chart.Version, cmp.Or(outcome(chart.Placement), "failed"), chart.Digest})
		}
		table.Write(w, "", rows)
	})
	if err != nil || len(failures) == 0 {
		return err
	}
	said := map[string]bool{}
	for _, failure := range failures {
		if !said[failure.Error()] {
			said[failure.Error()] = true
			app.notice("%v", failure)
		}
	}
	return exitError{
		fmt.Errorf("%d of %s failed", len(failures), count(len(uploads), "chart")),
		exitCode(errors.Join(failures...)),
	}
}

// outcome is like "pushed" or "unchanged, signed".
func outcome(artifact packager.Placement) string {
	status := string(artifact.Status)
	if status == "" && artifact.File != "" {
		status = "written"
	}
	if artifact.Signed {
		status += ", signed"
	}
	return status
}
