package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/crdsplit/crdsplit/internal/markdown"
	"github.com/crdsplit/crdsplit/packager/mirror"
)

// maxMarkdown keeps a report within the 1 MiB that GitHub shows of a step's summary.
const maxMarkdown = 900 << 10

// writeMarkdown writes the report as GitHub-flavoured Markdown. What needs a decision comes first,
// and what is only for reference is folded.
func (v syncView) writeMarkdown(w io.Writer) {
	var out bytes.Buffer
	fmt.Fprintf(&out, "## %s\n\n", markdown.Text(v.headline()))
	writeMarkdownList(&out, v.failureItems())
	severe, others := v.comparisons()
	for _, changes := range severe {
		changes.WriteMarkdown(&out)
	}

	if len(severe) > 0 {
		fmt.Fprint(&out, "### Charts\n\n")
	}
	writeMarkdownTable(&out, v.chartRows())
	writeMarkdownList(&out, v.noteItems())
	if len(v.Overlaps) > 0 {
		fmt.Fprint(&out, "### CRDs in several charts\n\n")
		writeMarkdownTable(&out, v.overlapRows())
	}
	for _, use := range v.SharedCharts {
		writeSharedMarkdown(&out, use)
	}
	for _, version := range v.relocated() {
		fmt.Fprintf(&out, "### Values that point %s at the mirrored images\n\n", markdown.Text(version.Title()))
		// Nothing in an indented block can end it, as a line of backticks would a fenced one.
		for line := range strings.Lines(printable(relocationValues(version))) {
			fmt.Fprint(&out, "    ", line)
		}
		fmt.Fprintln(&out)
	}
	if len(others) > 0 {
		fmt.Fprint(&out, "<details><summary>CRD changes that lose no data</summary>\n\n")
		for _, changes := range others {
			changes.WriteMarkdown(&out)
		}
		fmt.Fprint(&out, "</details>\n\n")
	}

	if out.Len() > maxMarkdown {
		out.Truncate(bytes.LastIndexByte(out.Bytes()[:maxMarkdown], '\n') + 1)
		out.WriteString("\nThe report is cut short here; `-o json` has all of it.\n")
	}
	fmt.Fprint(w, &out)
}

func (v syncView) failureItems() []string {
	var items []string
	for _, version := range v.Charts {
		if version.Err != nil && version.Status != mirror.Interrupted {
			items = append(items, fmt.Sprintf("**%s %s**: %s",
				markdown.Text(version.Title()), version.Status, markdown.Text(version.Error)))
		}
	}
	return items
}

func (v syncView) noteItems() []string {
	var items []string
	for _, note := range v.notes() {
		items = append(items, markdown.Text(note))
	}
	for _, version := range v.Charts {
		for _, notice := range version.Notices {
			items = append(items, markdown.Text(version.Title()+": "+notice.Message))
		}
	}
	return items
}

func writeSharedMarkdown(w io.Writer, use mirror.SharedUse) {
	fmt.Fprintf(w, "### %s\n\n", markdown.Text(use.Name))
	fmt.Fprintf(w, "It holds %s. %s\n\n", markdown.Text(strings.Join(use.Groups, ", ")), sharedAdvice)
	rows := [][]string{{"Chart", "Values"}}
	for _, member := range memberRows(use) {
		rows = append(rows, []string{markdown.Text(member[0]), markdown.Code(member[1])})
	}
	markdown.Table(w, rows)
}

func writeMarkdownList(w io.Writer, items []string) {
	for _, item := range items {
		fmt.Fprintln(w, "-", item)
	}
	if len(items) > 0 {
		fmt.Fprintln(w)
	}
}

// writeMarkdownTable writes rows of plain text.
func writeMarkdownTable(w io.Writer, rows [][]string) {
	for _, row := range rows {
		for i := range row {
			row[i] = markdown.Text(row[i])
		}
	}
	markdown.Table(w, rows)
}

// appendStepSummary adds the report to the page of a GitHub Actions job.
func (v syncView) appendStepSummary() error {
	path := os.Getenv("GITHUB_STEP_SUMMARY")
	if path == "" {
		return nil
	}
	var text bytes.Buffer
	v.writeMarkdown(&text)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err == nil {
		_, err = text.WriteTo(file)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("GITHUB_STEP_SUMMARY: %w", err)
	}
	return nil
}
