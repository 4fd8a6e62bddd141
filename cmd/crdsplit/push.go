package main

import (
	"cmp"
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

type pushCommand struct {
	app        *app
	force      bool
	images     string
	connection connectionFlags
	signing    signFlags
}

func newPushCommand(app *app) *cobra.Command {
	p := &pushCommand{app: app}
	cmd := &cobra.Command{
		Use:   "push DIR oci://HOST/PATH",
		Short: "Upload an OCI layout folder of charts and images to a registry",
		Long: `Push uploads an OCI layout folder, which sync or package wrote, with the same digests
and signatures. The images go first, and then each companion ahead of its parent. What
the registry already has is skipped, and one chart's failure does not stop the others.`,
		Example: `  # Carry a mirror across an air gap
  crdsplit push ./mirror oci://registry.example.com/charts

  # Give its images a path of their own
  crdsplit push ./mirror oci://registry.example.com/charts --images oci://registry.example.com/images

  # Sign the charts there
  crdsplit push ./mirror oci://registry.example.com/charts --cosign-sign "--key cosign.key --yes"`,
		Args: needs("DIR", "oci://HOST/PATH"),
		RunE: func(cmd *cobra.Command, args []string) error { return p.run(cmd, args[0], args[1]) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&p.images, "images", "", "push the images under this `oci://HOST/PATH` (default: the charts')")
	flags.BoolVar(&p.force, "force", false, "replace a different chart or image under the same tag")
	p.signing.addCosignSign(cmd)
	p.connection.add(cmd)
	return cmd
}

func (p *pushCommand) run(cmd *cobra.Command, dir, destination string) error {
	imageDestination := cmp.Or(p.images, destination)
	if strings.HasSuffix(dir, ".tgz") {
		return usageErrorf("push takes an OCI layout folder; for an archive use "+
			"`%s package CHART --push oci://HOST/PATH`", p.app.name)
	}
	if !strings.HasPrefix(destination, oci.Scheme) || !strings.HasPrefix(imageDestination, oci.Scheme) {
		return usageErrorf("the destination must start with %s", oci.Scheme)
	}
	opts, err := p.connection.options(p.app, source.Ref{Repo: destination})
	if err != nil {
		return err
	}
	client, err := oci.NewClient(opts.Options)
	if err != nil {
		return err
	}
	pipeline := packager.Pipeline{Force: p.force}
	pipeline.Destination, err = client.Destination(destination)
	if err != nil {
		return err
	}
	imageStore, err := client.Destination(imageDestination)
	if err != nil {
		return err
	}
	pipeline.Signer, err = p.signing.signer(p.app)
	if err != nil {
		return err
	}

	upload, err := pipeline.Upload(cmd.Context(), dir, imageStore)
	if err != nil {
		return err
	}
	explain := func(err error) string { return withAdvice(cmd, explainDenial(err, opts.Logins)) }
	return p.report(upload, explain)
}

// pushReport is the result of push.
type pushReport struct {
	Images []pushedImage `json:"images,omitempty"`
	Charts []pushedChart `json:"charts"`
}

type pushedImage struct {
	packager.UploadedImage
	Error string `json:"error,omitempty"`
}

type pushedChart struct {
	packager.Placement
	Error string `json:"error,omitempty"`
}

// report prints what became of each image and chart, and returns an error if any failed.
func (p *pushCommand) report(upload *packager.Upload, explain func(error) string) error {
	var failures []error
	said := map[string]bool{}
	describe := func(err error) string {
		if err == nil {
			return ""
		}
		failures = append(failures, err)
		message := explain(err)
		if !said[message] {
			said[message] = true
			p.app.notice("%s", message)
		}
		return message
	}
	report := pushReport{Charts: []pushedChart{}}
	for _, image := range upload.Images {
		report.Images = append(report.Images, pushedImage{image, describe(image.Err)})
	}
	failedImages := len(failures)
	for _, chart := range upload.Charts {
		message := describe(chart.Err)
		for _, placement := range chart.Publication.Placements() {
			report.Charts = append(report.Charts, pushedChart{*placement, message})
		}
	}
	if err := p.app.print(report, report.writeText); err != nil || len(failures) == 0 {
		return err
	}
	summary := fmt.Errorf("%d of %s failed", len(failures), count(len(upload.Charts), "chart"))
	if failedImages > 0 {
		summary = fmt.Errorf("%d of %s failed, so no chart was pushed",
			failedImages, count(len(upload.Images), "image"))
	}
	return exitError{summary, exitCode(errors.Join(failures...))}
}

func (r pushReport) writeText(w io.Writer) {
	if len(r.Images) > 0 {
		rows := [][]string{{"IMAGE", "RESULT", "DIGEST"}}
		for _, image := range r.Images {
			rows = append(rows, []string{image.Destination, cmp.Or(string(image.Status), "failed"), image.Digest})
		}
		table.Write(w, "", rows)
	}
	if len(r.Images) > 0 && len(r.Charts) > 0 {
		fmt.Fprintln(w)
	}
	if len(r.Charts) > 0 {
		rows := [][]string{{"CHART", "VERSION", "RESULT", "DIGEST"}}
		for _, chart := range r.Charts {
			result := cmp.Or(outcome(chart.Placement), "failed")
			rows = append(rows, []string{chart.Name, chart.Version, result, chart.Digest})
		}
		table.Write(w, "", rows)
	}
}

// outcome is like "pushed" or "unchanged, signed".
func outcome(placement packager.Placement) string {
	status := string(placement.Status)
	if status == "" && placement.File != "" {
		status = "written"
	}
	if placement.Signed {
		status += ", signed"
	}
	return status
}
