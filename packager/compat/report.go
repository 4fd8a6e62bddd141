package compat

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/crdsplit/crdsplit/internal/markdown"
)

// fewChanges is how many changes of one effect a folded section still lists.
const fewChanges = 5

// Summary is like "2 breaking, 1 one-way, 14 harmless", or "no changes".
func (r *Report) Summary() string {
	var parts []string
	for _, severity := range []Severity{Breaking, OneWay, Harmless} {
		if n := r.Count(severity); n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, severity))
		}
	}
	if len(parts) == 0 {
		return "no changes"
	}
	return strings.Join(parts, ", ")
}

// WriteText writes the report for a terminal, with the changes grouped under their effects. It
// leads with every severe change, lists the first few of each other effect, and ends with a line
// for each CRD's harmless changes.
func (r *Report) WriteText(w io.Writer) {
	r.writeSections(w, math.MaxInt, fewChanges)
	for i, tally := range r.harmlessTallies() {
		if i == 0 {
			fmt.Fprint(w, "\nHarmless:\n")
		}
		fmt.Fprintf(w, "  %s: %s\n", flatten("", tally.crd), tally.text)
	}
}

// WriteBrief is WriteText with only the first few changes of every effect, and no harmless ones.
func (r *Report) WriteBrief(w io.Writer) {
	r.writeSections(w, fewChanges, fewChanges)
}

// WriteAll is WriteText with a line for every change, harmless ones too.
func (r *Report) WriteAll(w io.Writer) {
	r.writeSections(w, math.MaxInt, math.MaxInt)
	if harmless := r.with(Harmless); len(harmless) > 0 {
		fmt.Fprint(w, "\nHarmless:\n")
		writeChanges(w, harmless)
	}
}

// Folded returns how many breaking and one-way changes WriteText counts without listing them.
func (r *Report) Folded() (count int) {
	for _, section := range r.sections() {
		if !section.severe() {
			count += max(len(section.changes)-fewChanges, 0)
		}
	}
	return count
}

// writeSections lists at most severeLimit changes of each severe effect, and limit of each other.
func (r *Report) writeSections(w io.Writer, severeLimit, limit int) {
	fmt.Fprintf(w, "CRDs of %s -> %s: %s\n", r.Old, r.New, r.Summary())
	for _, section := range r.sections() {
		title := section.title() + ": "
		fmt.Fprintf(w, "\n%s%s\n", title, wrap(section.effect(), len(title)))
		shown := min(limit, len(section.changes))
		if section.severe() {
			shown = min(severeLimit, len(section.changes))
		}
		writeChanges(w, section.changes[:shown])
		if folded := section.changes[shown:]; len(folded) > 0 {
			fmt.Fprintf(w, "  and %d more, in %s\n", len(folded), plural(len(crdsOf(folded)), "CRD", "CRDs"))
		}
	}
}

// writeChanges writes a line for each change, under the name of its CRD.
func writeChanges(w io.Writer, changes []Change) {
	const gap = "  "
	for i, change := range changes {
		startsCRD := i == 0 || change.CRD != changes[i-1].CRD
		if startsCRD && change.Version == "" && change.Path == "" {
			fmt.Fprintf(w, "  %s\n", flatten(gap, change.CRD, change.Detail))
			continue
		}
		if startsCRD {
			fmt.Fprintf(w, "  %s\n", flatten(gap, change.CRD))
		}
		fmt.Fprintf(w, "    %s\n", flatten(gap, change.Version, change.Path, change.Detail))
	}
}

// WriteMarkdown writes the report as GitHub-flavoured Markdown. It leads with the severe
// changes, and folds the others into parts that open on a click.
func (r *Report) WriteMarkdown(w io.Writer) {
	fmt.Fprintf(w, "### CRDs of %s → %s: %s\n\n", markdown.Text(r.Old), markdown.Text(r.New), r.Summary())
	for _, section := range r.sections() {
		rows := [][]string{{"CRD", "Version", "Field", "Change"}}
		for _, c := range section.changes {
			rows = append(rows, []string{
				markdown.Code(c.CRD), markdown.Text(c.Version), markdown.Code(c.Path), markdown.Text(c.Detail),
			})
		}
		if section.severe() {
			fmt.Fprintf(w, "**%s.** %s\n\n", section.title(), section.effect())
			markdown.Table(w, rows)
			continue
		}
		fmt.Fprintf(w, "<details><summary><b>%s (%d).</b> %s</summary>\n\n",
			section.title(), len(section.changes), section.effect())
		markdown.Table(w, rows)
		fmt.Fprint(w, "</details>\n\n")
	}
	if tallies := r.harmlessTallies(); len(tallies) > 0 {
		fmt.Fprint(w, "<details><summary>Harmless changes</summary>\n\n")
		for _, tally := range tallies {
			fmt.Fprintf(w, "- %s: %s\n", markdown.Code(tally.crd), tally.text)
		}
		fmt.Fprint(w, "\n</details>\n\n")
	}
}

// section holds the changes, at least one, that have the same effect.
type section struct{ changes []Change }

func (s *section) effect() string { return s.changes[0].Effect }
func (s *section) severe() bool   { return s.changes[0].severe() }

func (s *section) title() string {
	switch s.changes[0].grade() {
	case gradeRejected:
		return "Rejected"
	case gradeLosesData:
		return "Loses data"
	case gradeOneWay:
		return "One-way"
	}
	return "Breaking"
}

func (r *Report) sections() (sections []*section) {
	byEffect := map[string]*section{}
	for _, change := range r.Changes {
		if change.Severity == Harmless {
			continue
		}
		group := byEffect[change.Effect]
		if group == nil {
			group = new(section)
			byEffect[change.Effect] = group
			sections = append(sections, group)
		}
		group.changes = append(group.changes, change)
	}
	return sections
}

// tally is one CRD's harmless changes, in brief.
type tally struct{ crd, text string }

// harmlessWords names one and many of each harmless kind of change to a CRD, in a tally's order.
var harmlessWords = []struct {
	kind      Kind
	one, many string
}{
	{VersionAdded, "version added", "versions added"},
	{VersionDeprecated, "version deprecated", "versions deprecated"},
	{FieldAdded, "field added", "fields added"},
	{ValidationLoosened, "check loosened", "checks loosened"},
	{DefaultChanged, "default changed", "defaults changed"},
	{NullDropped, "field drops null", "fields drop null"},
	{OtherChange, "other change", "other changes"},
}

func (r *Report) harmlessTallies() (tallies []tally) {
	counts := map[string]map[Kind]int{}
	for _, change := range r.with(Harmless) {
		if counts[change.CRD] == nil {
			counts[change.CRD] = map[Kind]int{}
		}
		counts[change.CRD][change.Kind]++
	}
	for _, crd := range sortedKeys(counts, nil) {
		var parts []string
		if counts[crd][CRDAdded] > 0 {
			parts = append(parts, "new")
		}
		for _, words := range harmlessWords {
			if n := counts[crd][words.kind]; n > 0 {
				parts = append(parts, plural(n, words.one, words.many))
			}
		}
		tallies = append(tallies, tally{crd, strings.Join(parts, ", ")})
	}
	return tallies
}

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}

// flatten joins the parts that are not empty into one line.
func flatten(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, strings.Join(strings.Fields(part), " "))
		}
	}
	return strings.Join(kept, separator)
}

// wrap breaks a paragraph that starts at the given column, and aligns its lines there.
func wrap(text string, column int) string {
	const width = 100
	var out strings.Builder
	used := column
	for i, word := range strings.Fields(text) {
		switch {
		case used+len(word) >= width:
			out.WriteString("\n" + strings.Repeat(" ", column))
			used = column
		case i > 0:
			out.WriteByte(' ')
			used++
		}
		out.WriteString(word)
		used += len(word)
	}
	return out.String()
}
