package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/packager/compat"
	"github.com/crdsplit/crdsplit/packager/source"
)

func init() { register(newDiffCommand) }

const formatMarkdown format = "markdown"

type diffCommand struct {
	app                    *app
	repo, oldRepo, newRepo string
	devel, all             bool
	split                  splitFlags
	connection             connectionFlags
}

func newDiffCommand(app *app) *cobra.Command {
	diff := diffCommand{app: app}
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show how the CRDs change between two charts, breaking changes first",
		Long: `Diff compares two sets of CRDs and says what upgrading from OLD to NEW would mean for
stored objects: first what the API server rejects and what loses data, then the other
breaking changes and those that rule out a rollback, then the harmless ones in brief.
Descriptions never count. It exits with 3 if any change is breaking. It also takes
-o markdown.

Each side is a chart, split or not, or plain CRDs: a YAML or JSON file, a folder of
them, or - for standard input.

` + chartHelp + `
Add @VERSION to choose a version or a range; the default is the newest.`,
		Example: `  # Two versions in one repository
  crdsplit diff flux2@2.12.4 flux2@2.18.3 --repo https://fluxcd-community.github.io/helm-charts

  # What the mirror has, against upstream's newest, for a pull request
  crdsplit diff oci://registry.example.com/charts/flux2 fluxcd/flux2 -o markdown

  # The last release, against the CRDs in the making
  crdsplit diff my-operator-1.4.0.tgz ./config/crd/bases`,
		Annotations: map[string]string{
			moreFormats:               string(formatMarkdown),
			insteadOfFlag + "version": "write CHART@VERSION",
		},
		Args: needs("OLD", "NEW"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return diff.run(cmd.Context(), args[0], args[1])
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&diff.all, "all", false, "list every change, harmless ones too")
	flags.StringVar(&diff.repo, "repo", "",
		"the repository of each chart given by name: a `URL`, oci://HOST/PATH or a folder")
	flags.StringVar(&diff.oldRepo, "old-repo", "", "the repository `URL` of OLD, if it is not --repo")
	flags.StringVar(&diff.newRepo, "new-repo", "", "the repository `URL` of NEW, if it is not --repo")
	flags.BoolVar(&diff.devel, "devel", false, "let the newest version be a pre-release")
	diff.split.addRendering(cmd)
	diff.split.addCRDValues(cmd)
	diff.connection.add(cmd)
	return cmd
}

func (d *diffCommand) run(ctx context.Context, oldArg, newArg string) error {
	if oldArg == standardInput && newArg == standardInput {
		return usageErrorf("only one of OLD and NEW can be standard input")
	}
	if d.connection.passwordStdin && (oldArg == standardInput || newArg == standardInput) {
		return usageErrorf("standard input cannot hold both the password and CRDs")
	}
	oldRef := versionedRef(oldArg, cmp.Or(d.oldRepo, d.repo), d.devel)
	newRef := versionedRef(newArg, cmp.Or(d.newRepo, d.repo), d.devel)
	reader, err := newCRDReader(d.app, &d.split, &d.connection, oldRef, newRef)
	if err != nil {
		return err
	}
	reader.client.Want(oldRef, newRef)

	var before, after titledCRDs
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		before, err = reader.read(ctx, oldRef)
		return err
	})
	group.Go(func() (err error) {
		after, err = reader.read(ctx, newRef)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}

	report, err := compat.Compare(before.crds, after.crds)
	if err != nil {
		return err
	}
	report.Old, report.New = inline(before.title), inline(after.title)
	if err := d.app.print(report, func(w io.Writer) { d.write(w, report) }); err != nil {
		return err
	}
	if breaking := report.Count(compat.Breaking); breaking > 0 {
		broken := count(len(report.Broken()), "CRD")
		return checkFailed(fmt.Errorf("%s in %s", count(breaking, "breaking change"), broken))
	}
	return nil
}

func (d *diffCommand) write(w io.Writer, report *compat.Report) {
	switch {
	case d.app.output == formatMarkdown:
		report.WriteMarkdown(w)
	case d.all:
		report.WriteAll(w)
	default:
		report.WriteText(w)
		if folded := report.Folded(); folded > 0 {
			fmt.Fprintf(w, "\nAdd --all to list the %s that this only counts.\n", count(folded, "change"))
		}
	}
}

// versionedRef reads CHART[@VERSION]. Only a bare name is looked up in repo, so
// that the other side can be a path or an address.
func versionedRef(arg, repo string, devel bool) source.Ref {
	ref := source.Ref{Chart: arg, Devel: devel}
	if _, err := os.Stat(arg); err != nil {
		// An @ also comes before a digest, and after the login in a URL.
		at := strings.LastIndex(arg, "@")
		if at > 0 && !strings.ContainsAny(arg[at:], ":/") {
			ref.Chart, ref.Version = arg[:at], arg[at+1:]
		}
	}
	isPath := strings.ContainsAny(ref.Chart, `/\`) || strings.HasPrefix(ref.Chart, ".")
	isFile := strings.HasSuffix(ref.Chart, ".tgz") || compat.IsManifest(ref.Chart) || ref.Chart == standardInput
	if !isPath && !isFile {
		ref.Repo = repo
	}
	return ref
}
