package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/packager"
)

func init() {
	register(newImagesCommand)
	registerHints(hint{packager.ErrImagesUnknown, "values", "give the values that it needs with -f or --set"})
}

// imagesFlags are the command line of images.
type imagesFlags struct {
	chart      sourceFlags
	rendering  splitFlags
	connection connectionFlags
	opts       packager.ImageOptions
}

func newImagesCommand(app *app) *cobra.Command {
	var f imagesFlags
	cmd := &cobra.Command{
		Use:   "images CHART",
		Short: "List a chart's container images, or the values that move them to a mirror",
		Long: `Images prints the full name of each image that a chart renders, with its defaults and
with your values, and of each image that its annotations declare. It looks everywhere in
an object: in pods and hooks, arguments, variables, ConfigMaps and custom resources.
With -o json it also says where each image was found, and how surely.

With --relocate it prints a values file instead, which points the chart at the images that
sync has mirrored. The file is proved by rendering: with it the images are the mirror's,
and any other change is listed. Its comments name each image for which no value was found,
and give the containerd setting that covers it.

No registry of an image is contacted.

` + chartHelp,
		Example: `  crdsplit images cert-manager --repo https://charts.jetstack.io

  # Install with the images of a private mirror
  crdsplit images ./my-operator -f values.yaml --relocate registry.example.com/images > mirror.yaml
  helm install my-operator ./my-operator -f values.yaml -f mirror.yaml`,
		Args: needs("CHART"),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, app, args[0]) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.opts.Relocate, "relocate", "", "print the values that take the images from this `HOST/PATH`")
	flags.BoolVar(&f.opts.All, "all", false, "also search for images that other values would turn on")
	flags.StringArrayVar(&f.opts.Exclude, "exclude", nil,
		"neither list nor relocate the images that match this `pattern`, in which * stands for any text")
	f.rendering.addRendering(cmd)
	f.chart.add(cmd)
	f.connection.add(cmd)
	return cmd
}

func (f *imagesFlags) run(cmd *cobra.Command, app *app, chart string) error {
	if cmd.Flags().Changed("relocate") && f.opts.Relocate == "" {
		return usageErrorf("--relocate needs HOST/PATH, such as registry.example.com/images")
	}
	opts := f.opts
	if err := opts.Check(); err != nil {
		return usageErrorf("--relocate: %w", err)
	}
	rendering, err := f.rendering.options()
	if err != nil {
		return err
	}
	opts.Values = rendering.Values
	opts.KubeVersion = rendering.KubeVersion
	opts.APIVersions = rendering.APIVersions
	opts.Workers = rendering.Workers

	ref := f.chart.ref(chart)
	client, err := f.connection.client(app, ref)
	if err != nil {
		return err
	}
	download, err := client.Load(cmd.Context(), ref)
	if err != nil {
		return err
	}
	report, err := packager.Images(cmd.Context(), download.Data, opts)
	if err != nil {
		return fmt.Errorf("%s %s: %w", download.Name, download.Version, err)
	}
	for _, notice := range report.Notices {
		app.notice("Note: %s", notice)
	}
	if report.Relocation != nil {
		return printRelocation(app, report)
	}
	return app.print(report, func(w io.Writer) {
		for _, image := range report.Images {
			fmt.Fprintln(w, image.Reference)
		}
	})
}

// printRelocation repeats the unmoved images on standard error, since the values usually go to a file.
func printRelocation(app *app, report *packager.ImageReport) error {
	relocation := report.Relocation
	file, err := relocation.YAML()
	if err != nil {
		return err
	}
	for _, image := range relocation.Unmoved {
		app.notice("Not moved: %s: %s.", image.Reference, image.Reason)
	}
	total := count(len(relocation.Moved)+len(relocation.Unmoved), "image")
	app.notice("The values move %d of %s to %s.", len(relocation.Moved), total, relocation.Destination)
	return app.print(report, func(w io.Writer) { fmt.Fprintf(w, "%s", file) })
}
