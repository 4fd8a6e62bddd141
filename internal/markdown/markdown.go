// Package markdown writes text that came from a chart or a server into
// GitHub-flavoured Markdown, so that it stays text.
package markdown

import (
	"fmt"
	"io"
	"regexp"
	"strings"
)

var (
	spaces  = regexp.MustCompile(`[\s\p{C}\p{Z}]+`)
	special = regexp.MustCompile("[\\\\`*_\\[\\]<>&~#!$@|]|://|\\bwww\\.")
)

// Text returns s on one line, with nothing left that Markdown would act on
// inside a paragraph, a heading or a table's cell.
func Text(s string) string {
	return special.ReplaceAllStringFunc(oneLine(s), func(match string) string {
		last := len(match) - 1
		return match[:last] + `\` + match[last:]
	})
}

// Code returns s as a code span on one line, or "" for no text. Where a span
// could not hold s both inside and outside a table, it returns [Text].
func Code(s string) string {
	s = oneLine(s)
	if s == "" || strings.ContainsAny(s, "`|") {
		return Text(s)
	}
	return "`" + s + "`"
}

// Table writes rows of cells that [Text] or [Code] has made. The first row is the header.
func Table(w io.Writer, rows [][]string) {
	for i, row := range rows {
		fmt.Fprintf(w, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(w, "|%s\n", strings.Repeat("---|", len(row)))
		}
	}
	fmt.Fprintln(w)
}

func oneLine(s string) string {
	return strings.TrimSpace(spaces.ReplaceAllString(s, " "))
}
