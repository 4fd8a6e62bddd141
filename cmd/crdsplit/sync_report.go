package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/crdsplit/crdsplit/internal/helmcmd"
	"github.com/crdsplit/crdsplit/internal/table"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/compat"
	"github.com/crdsplit/crdsplit/packager/mirror"
)

// syncView prints the report of a sync for people.
type syncView struct {
	*mirror.Report
	// program goes into the commands that the report suggests.
	program string
	// locked is set if the run had --locked.
	locked bool
}

// writeText writes the report for a terminal or a CI log, with the summary last.
func (v syncView) writeText(w io.Writer) {
	severe, others := v.comparisons()
	for _, changes := range severe {
		v.writeChanges(w, changes)
	}
	for _, changes := range others {
		if changes.Count(compat.Harmless) < len(changes.Changes) {
			v.writeChanges(w, changes)
		}
	}
	if len(v.Overlaps) > 0 {
		writeTextTable(w, v.overlapRows())
	}
	for _, use := range v.SharedCharts {
		fmt.Fprintf(w, "%s holds %s. %s\n", use.Name, strings.Join(use.Groups, ", "), sharedAdvice)
		table.Write(w, "  ", memberRows(use))
		fmt.Fprintln(w)
	}
	for _, version := range v.relocated() {
		fmt.Fprintf(w, "These values point %s at the mirrored images:\n", inline(version.Title()))
		for line := range strings.Lines(relocationValues(version)) {
			fmt.Fprint(w, "  ", line)
		}
		fmt.Fprintln(w)
	}
	if len(v.Charts) > 0 {
		writeTextTable(w, v.chartRows())
	}
	for _, note := range v.notes() {
		fmt.Fprintln(w, "Note:", inline(note))
	}
	fmt.Fprintln(w, v.headline())
}

// writeChanges folds what loses no data, unless that is all that holds the version back.
func (v syncView) writeChanges(w io.Writer, changes *compat.Report) {
	held := slices.ContainsFunc(v.Charts, func(version *mirror.VersionReport) bool {
		return version.Status == mirror.Held && slices.Contains(version.Comparisons(), changes)
	})
	if held && len(changes.Severe().Changes) == 0 {
		changes.WriteAll(w)
	} else {
		changes.WriteText(w)
	}
	fmt.Fprintln(w)
}

const sharedAdvice = "Install it once, and leave that out of each chart, or of its companion where you install that:"

// writeTextTable aligns rows under a header, and ends with an empty line.
func writeTextTable(w io.Writer, rows [][]string) {
	for i, cell := range rows[0] {
		rows[0][i] = strings.ToUpper(cell)
	}
	for _, row := range rows[1:] {
		for i, cell := range row {
			row[i] = cmp.Or(cell, "-")
		}
	}
	table.Write(w, "", rows)
	fmt.Fprintln(w)
}

// comparisons returns those that have a change which loses data or is rejected, and then those that
// have any other change.
func (v syncView) comparisons() (severe, others []*compat.Report) {
	for _, version := range v.Charts {
		for _, changes := range version.Comparisons() {
			if len(changes.Severe().Changes) > 0 {
				severe = append(severe, changes)
			} else if len(changes.Changes) > 0 {
				others = append(others, changes)
			}
		}
	}
	return severe, others
}

// headline is like "oci://HOST/PATH (shard 1/3): 2 published, 12 unchanged".
func (v syncView) headline() string {
	line := v.Destination
	if v.Shard != "" {
		line += " (shard " + v.Shard + ")"
	}
	line += ": " + v.Summary()
	switch {
	case v.DryRun:
		line += "; dry run, nothing was written"
	case v.LockWritten != "":
		line += "; wrote " + v.LockWritten
	}
	return line
}

// notes returns the report's own notes, and those that name a command.
func (v syncView) notes() []string {
	notes := slices.Clone(v.Notes)
	// A new command would lack this run's names, keys and connection, so these notes only add a flag to it.
	if v.OlderFormat > 0 {
		flags := "--force"
		if v.locked {
			flags += " in place of --locked"
		}
		notes = append(notes, fmt.Sprintf("%s in an older chart format, which keeps working. "+
			"To reissue with new digests, run the same command with %s.", count(v.OlderFormat, "version"), flags))
	}
	unconfirmed := 0
	for _, version := range v.Charts {
		if version.Unconfirmed {
			unconfirmed++
		}
	}
	if unconfirmed > 0 {
		notes = append(notes, fmt.Sprintf("With no lock file, %s could not be confirmed as crdsplit's own. "+
			"To confirm now, run the same command with --recheck.", count(unconfirmed, "version")))
	}
	valuesUnknown := func(version *mirror.VersionReport) bool {
		return len(version.Images) > 0 && version.Relocation == nil
	}
	if v.ImageRepository != "" && slices.ContainsFunc(v.Charts, valuesUnknown) {
		notes = append(notes, fmt.Sprintf("For the values that point a chart at the mirrored images, run: "+
			"%s images CHART --relocate %s", v.program, strings.TrimPrefix(v.ImageRepository, oci.Scheme)))
	}
	return notes
}

func (v syncView) chartRows() [][]string {
	withImages := slices.ContainsFunc(v.Charts, func(version *mirror.VersionReport) bool {
		return len(version.Images) > 0
	})
	rows := [][]string{{"Chart", "Version", "Result", "CRDs", "Companion", "CRD changes"}}
	if withImages {
		rows[0] = append(rows[0], "Images")
	}
	for _, version := range v.Charts {
		var crds, companion string
		if version.From != "" {
			companion = "(shared, from " + version.From + ")"
		} else if version.Err == nil {
			crds = strconv.Itoa(len(version.CRDs))
		}
		if version.Companion != nil {
			companion = version.Companion.Name
		}
		row := []string{version.Name, version.Version, resultCell(version), crds, companion, changesCell(version)}
		if withImages {
			row = append(row, strconv.Itoa(len(version.Images)))
		}
		rows = append(rows, row)
	}
	return rows
}

// resultCell is like "published, signed" or "unchanged, format 1".
func resultCell(version *mirror.VersionReport) string {
	words := []string{string(version.Status)}
	if version.Status == mirror.Planned && version.Replaces != "" {
		words = append(words, "to replace")
	}
	if version.Status == mirror.Planned && version.Repaired {
		words = append(words, "to repair")
	} else if version.Repaired {
		words = append(words, "repaired")
	}
	if version.Parent != nil && version.Parent.Signed || version.Companion != nil && version.Companion.Signed {
		words = append(words, "signed")
	}
	if version.InOlderFormat() {
		words = append(words, "format "+version.Format)
	}
	return strings.Join(words, ", ")
}

// changesCell is like "2 breaking since 1.0.0; no changes up to 1.2.0".
func changesCell(version *mirror.VersionReport) string {
	var parts []string
	for _, changes := range version.Comparisons() {
		part := changes.Summary() + " since " + strings.TrimPrefix(changes.Old, version.Name+" ")
		if changes.New != version.Title() {
			part = changes.Summary() + " up to " + strings.TrimPrefix(changes.New, version.Name+" ")
		}
		if version.Accepted && changes.Count(compat.Breaking) > 0 {
			part += " (accepted)"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

func (v syncView) overlapRows() [][]string {
	rows := [][]string{{"Shared CRD", "Copies", "Charts"}}
	for _, overlap := range v.Overlaps {
		var copies []string
		for _, carriers := range overlap.Copies {
			var names []string
			for _, carrier := range carriers {
				names = append(names, carrier.Name)
			}
			copies = append(copies, strings.Join(names, " = "))
		}
		verdict := "differ"
		if overlap.Agree {
			verdict = "agree"
		}
		rows = append(rows, []string{overlap.CRD, verdict, strings.Join(copies, ", ")})
	}
	return rows
}

// memberRows has a row for each chart that carries a shared chart's groups, and one for its companion.
func memberRows(use mirror.SharedUse) [][]string {
	var rows [][]string
	for _, member := range use.Members {
		rows = append(rows,
			[]string{member.Name, helmcmd.Line("--set", strings.Join(member.Set, ","))},
			[]string{member.Companion, helmcmd.Line("--set", strings.Join(member.CompanionSet, ","))},
		)
	}
	return rows
}

// relocated returns the newest version of each chart that has relocation values. The JSON form has them all.
func (v syncView) relocated() []*mirror.VersionReport {
	var newest []*mirror.VersionReport
	for _, version := range v.Charts {
		if version.Err != nil || version.Relocation == nil || len(version.Images) == 0 {
			continue
		}
		if last := len(newest) - 1; last >= 0 && newest[last].Name == version.Name {
			newest = newest[:last]
		}
		newest = append(newest, version)
	}
	return newest
}

func relocationValues(version *mirror.VersionReport) string {
	values, err := version.Relocation.YAML()
	if err != nil {
		return "# " + inline(err.Error()) + "\n"
	}
	return string(values)
}
