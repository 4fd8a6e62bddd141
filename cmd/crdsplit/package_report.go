package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/internal/helmcmd"
	"github.com/crdsplit/crdsplit/internal/table"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/source"
)

// packageReport is the result of package as JSON.
type packageReport struct {
	Upstream source.Listing `json:"upstream"`
	*packager.Publication
	Index    *packager.IndexUpdate `json:"index,omitempty"`
	Mirrored string                `json:"mirrored,omitempty"`
	CRDs     []packager.CRD        `json:"crds"`
	Notices  []packager.Notice     `json:"notices"`
	Proof    packager.ProofSummary `json:"proof"`
}

func printPackage(app *app, cmd *cobra.Command, result *packager.Result, opts packager.Options) error {
	pair := result.Pair
	for _, notice := range pair.Notices {
		app.notice("Note: %s", noticeWithAdvice(cmd, notice))
	}
	report := packageReport{
		Upstream:    result.Upstream,
		Publication: result.Publication,
		Index:       result.Index,
		Mirrored:    pair.Mirrored,
		// An empty list is written as [], and not as null.
		CRDs:    append([]packager.CRD{}, pair.CRDs...),
		Notices: append([]packager.Notice{}, pair.Notices...),
		Proof:   pair.Proof,
	}
	return app.print(report, func(w io.Writer) {
		printMoved(w, result)
		fmt.Fprintln(w)
		printPlaces(w, result)
		printNextSteps(w, result, opts.Sources.PlainHTTP)
	})
}

func printMoved(w io.Writer, result *packager.Result) {
	pair := result.Pair
	chart := inline(result.Upstream.Name + " " + result.Upstream.Version)
	if pair.Mirrored != "" {
		fmt.Fprintf(w, "Kept %s as it is: %s\n", chart, pair.Mirrored)
		return
	}
	companion := inline(pair.Companion.Metadata.Name)
	fmt.Fprintf(w, "Split %s: %s moved to %s\n", chart, count(len(pair.CRDs), "CRD"), companion)
	table.Write(w, "  ", rowsByGroup(pair.CRDs))
	fmt.Fprintf(w, "Proved against upstream in %s, over %s.\n",
		count(pair.Proof.Renders, "render"), count(pair.Proof.ValueSets, "value set"))
	if only := pair.Proof.OnlyHelm; only != 0 {
		fmt.Fprintf(w, "That holds for Helm %d only, since the other Helm does not render upstream.\n", only)
	}
}

// rowsByGroup has a row for each API group, with the first few of its resources.
func rowsByGroup(crds []packager.CRD) [][]string {
	const shown = 4
	plurals := map[string][]string{}
	for _, crd := range crds {
		plural, group, _ := strings.Cut(crd.Name, ".")
		plurals[group] = append(plurals[group], plural)
	}
	var rows [][]string
	for _, group := range slices.Sorted(maps.Keys(plurals)) {
		names := plurals[group]
		text := strings.Join(names, ", ")
		if len(names) > shown {
			text = fmt.Sprintf("%s and %d more", strings.Join(names[:shown-1], ", "), len(names)-(shown-1))
		}
		rows = append(rows, []string{group, text})
	}
	return rows
}

func printPlaces(w io.Writer, result *packager.Result) {
	var files, pushes [][]string
	for _, chart := range result.Publication.Placements() {
		if chart.File != "" {
			// Where a chart is also pushed, that row says that it was signed.
			written := packager.Placement{File: chart.File, Signed: chart.Signed && chart.Reference == ""}
			files = append(files, []string{outcome(written), chart.File})
		}
		if chart.Reference != "" {
			pushes = append(pushes, []string{outcome(*chart), chart.Reference, chart.Digest})
		}
	}
	if index := result.Index; index != nil {
		verb := "unchanged"
		if index.Changed {
			verb = "updated"
		}
		files = append(files, []string{verb, index.File})
	}
	table.Write(w, "", slices.Concat(files, pushes))
}

func printNextSteps(w io.Writer, result *packager.Result, plainHTTP bool) {
	parent, companion := result.Publication.Parent, result.Publication.Companion
	if companion == nil {
		return
	}
	commands := helmcmd.Commands{
		Release:   helmcmd.ReleaseName(parent.Name),
		Parent:    locationOf(parent, result.Index, plainHTTP),
		Companion: locationOf(*companion, result.Index, plainHTTP),
		Off:       result.Pair.SwitchOff,
	}
	if len(commands.Off) == 0 {
		// A chart that was already split is copied without finding its switches again.
		commands.Off = []string{companion.Name + ".enabled=false"}
	}
	if commands.Parent == nil {
		return
	}
	fmt.Fprintf(w, "\nInstall it as you would upstream:\n  %s\n", inline(commands.InstallParent()))
	fmt.Fprintf(w, "Or give the CRDs a release of their own:\n  %s\n  %s\n",
		inline(commands.InstallCompanion()), inline(commands.InstallParentWithoutCRDs()))
	fmt.Fprintf(w, "An umbrella chart must list %s under dependencies, or Helm ignores the conditions on its CRDs.\n",
		inline(parent.Name))
	isTemplated := func(crd packager.CRD) bool { return crd.Delivery != packager.FromCRDsFolder }
	if slices.ContainsFunc(result.Pair.CRDs, isTemplated) {
		fmt.Fprintln(w, "helm show crds always ignores them, so it also prints copies of the templated CRDs.")
	}
	fmt.Fprintf(w, "To move an existing release, follow the README of %s.\n", inline(companion.Name))
}

// locationOf says where Helm finds a chart. It returns nil for one that is only in a layout, which Helm cannot read.
func locationOf(chart packager.Placement, index *packager.IndexUpdate, plainHTTP bool) helmcmd.Location {
	switch {
	case strings.HasPrefix(chart.Reference, oci.Scheme):
		registry := strings.TrimSuffix(chart.Reference, "/"+chart.Name+":"+oci.Tag(chart.Version))
		location := helmcmd.InRepository(registry, chart.Name, chart.Version)
		if plainHTTP {
			return location.PlainHTTP()
		}
		return location
	case index != nil && index.URL != "":
		return helmcmd.InRepository(index.URL, chart.Name, chart.Version)
	case chart.File != "":
		return helmcmd.InFile(chart.File)
	}
	return nil
}
