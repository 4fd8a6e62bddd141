package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/check"
	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/compat"
	"github.com/crdsplit/crdsplit/packager/source"
)

func init() { registerCluster(newCheckCommand) }

type checkCommand struct {
	app        *app
	kube       *kubeFlags
	release    string
	chart      sourceFlags
	split      splitFlags
	connection connectionFlags
}

// checkResult is what `cluster check` prints as JSON.
type checkResult struct {
	Chart    string `json:"chart"`
	Context  string `json:"context"`
	Affected bool   `json:"affected"`
	*check.Report
}

func newCheckCommand(app *app, kube *kubeFlags) *cobra.Command {
	command := checkCommand{app: app, kube: kube}
	cmd := &cobra.Command{
		Use:   "check CHART",
		Short: "Show what upgrading to a chart's CRDs would do to this cluster's objects",
		Long: `Check says which of the chart's CRDs the API server would reject, and which objects, in
any namespace, would lose a field or fail validation. Where the chart drops a version that
objects are stored in, it names the version of the chart to go through. It changes nothing,
and exits with 3 only if something in this cluster is affected.

` + chartHelp + `
It may also be plain CRDs: a YAML or JSON file, a folder of them, or - for standard input.`,
		Example: `  crdsplit cluster check flux2 --version 2.18.3 --repo https://fluxcd-community.github.io/helm-charts

  # With a release's values
  crdsplit cluster check oci://registry.example.com/charts/traefik-crds --release traefik-crds -n traefik`,
		Args: needs("CHART"),
		RunE: func(cmd *cobra.Command, args []string) error { return command.run(cmd.Context(), args[0]) },
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&command.release, "release", "", "`name` of the release to upgrade, whose values are used")
	command.chart.add(cmd)
	command.split.addRendering(cmd)
	command.split.addCRDValues(cmd)
	command.connection.add(cmd)
	return cmd
}

func (c *checkCommand) run(ctx context.Context, chart string) error {
	ref := c.chart.ref(chart)
	reader, err := newCRDReader(c.app, &c.split, &c.connection, ref)
	if err != nil {
		return err
	}
	client, err := c.kube.connect(ctx)
	if err != nil {
		return err
	}
	upgraded, next, err := c.readUpgrade(ctx, client, reader, ref)
	if err != nil {
		return err
	}
	opts := check.Options{Progress: objectProgress(c.app), History: reader.history(ref, next.chart)}
	if upgraded != nil {
		opts.Current = upgraded.Current()
	}
	report, err := check.Run(ctx, client, next.crds, opts)
	if err != nil {
		return err
	}

	result := checkResult{Chart: next.title, Context: client.Context, Affected: report.Affected(), Report: report}
	err = c.app.print(result, func(w io.Writer) {
		fmt.Fprintf(w, "Upgrading to %s in %s: %s\n", inline(next.title), client, report.Summary())
		report.WriteText(w)
	})
	if err == nil && report.Affected() {
		return checkFailed(errors.New("the upgrade would affect this cluster"))
	}
	return err
}

// readUpgrade returns the release to upgrade, if there is one, and the chart's CRDs with its values. Where
// the user names none, that is a release of the chart which might lose a CRD.
func (c *checkCommand) readUpgrade(
	ctx context.Context, client *cluster.Client, reader *crdReader, ref source.Ref,
) (upgraded *release.Release, next titledCRDs, err error) {
	if c.release != "" {
		upgraded, err = release.Get(ctx, client, c.release)
		if err != nil {
			return nil, next, err
		}
		next, err = reader.readAs(ctx, ref, check.UpstreamOf(upgraded))
		return upgraded, next, err
	}

	next, err = reader.readAs(ctx, ref, check.Upstream{})
	if err != nil || next.chart.Name == "" {
		return nil, next, err
	}
	upgraded, err = check.Endangered(ctx, client, next.chart.Name, next.crds)
	if errors.Is(err, cluster.ErrDenied) || errors.Is(err, release.ErrDriver) {
		c.app.notice("Warning: whether the upgrade would delete a CRD was not checked: %v.", err)
		return nil, next, nil
	}
	if upgraded == nil {
		return nil, next, err
	}
	c.app.notice("Using the values of %s, which has a CRD that the chart may drop.", upgraded)
	next, err = reader.readAs(ctx, ref, check.UpstreamOf(upgraded))
	return upgraded, next, err
}

// readAs reads a chart's CRDs as a release would render them.
func (r *crdReader) readAs(ctx context.Context, ref source.Ref, parent check.Upstream) (titledCRDs, error) {
	r.opts.ReleaseName = parent.ReleaseName
	r.opts.Namespace = parent.Namespace
	r.useValues(parent.Values)
	return r.read(ctx, ref)
}

// history gives the versions before a chart, from its repository or from the folder that it lies in.
// One that cannot be read is passed over, because the check's verdict does not depend on it.
func (r *crdReader) history(ref source.Ref, chart source.Listing) check.History {
	if chart.Name == "" {
		return nil
	}
	earlier := source.Ref{Chart: ref.Chart, Repo: ref.Repo, Version: "<" + chart.Version}
	switch {
	case ref.Repo == "" && chart.Path != "":
		earlier.Chart = chart.Name
		earlier.Repo = filepath.Join(chart.Path, "..")
	case strings.HasPrefix(ref.Chart, oci.Scheme):
		folder, _ := filepath.Split(ref.Chart)
		name, _, _ := strings.Cut(strings.ReplaceAll(ref.Chart[len(folder):], "@", ":"), ":")
		earlier.Chart = folder + name
	}
	return func(ctx context.Context) iter.Seq2[string, compat.Set] {
		return func(yield func(string, compat.Set) bool) {
			listings, _ := r.client.Resolve(ctx, earlier, 0)
			for _, listing := range listings {
				archive, err := r.client.Fetch(ctx, listing)
				if err != nil {
					continue
				}
				found, err := r.readArchive(ctx, archive)
				if err == nil && !yield(listing.Version, found.crds) {
					return
				}
			}
		}
	}
}

// objectProgress shows how far the work on a CRD's objects is: on a terminal all the time, and
// elsewhere, as in a CI job's log, with a line now and then.
func objectProgress(app *app) func(crd string, done, total int) {
	const interval = 10 * time.Second
	var mu sync.Mutex
	next := time.Now().Add(interval)
	return func(crd string, done, total int) {
		if draw := app.progress.steps(crd); draw != nil {
			draw(done, total)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if now := time.Now(); now.After(next) {
			next = now.Add(interval)
			app.notice("%s: %d of %d", crd, done, total)
		}
	}
}
