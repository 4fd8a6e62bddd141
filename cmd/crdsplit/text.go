package main

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// What the program prints holds text from charts and servers. A terminal obeys control characters,
// and CI systems obey certain lines of a job's output, so such text must never be able to form either.

var (
	// runnerLine starts a command to GitHub Actions, which ignores the space before it.
	runnerLine = regexp.MustCompile(`^([\t\pZ]*):(:)`)
	// runnerTag starts a command to GitHub Actions, Azure Pipelines or TeamCity, anywhere in a line.
	runnerTag = regexp.MustCompile(`#(#(?:vso|teamcity)?\[)`)
)

// printable defuses whatever in text could steer a terminal or a CI system.
func printable(text string) string {
	lines := strings.SplitAfter(strings.Map(withoutControl, text), "\n")
	for i, line := range lines {
		if strings.Contains(line, "::") { // The pattern is slow to find, and the text can be megabytes of CRDs.
			lines[i] = runnerLine.ReplaceAllString(line, `$1:\$2`)
		}
	}
	return runnerTag.ReplaceAllString(strings.Join(lines, ""), `#\$1`)
}

// withoutControl replaces a character that controls a terminal, ends a line unseen, or reorders text.
func withoutControl(r rune) rune {
	isPlain := ' ' <= r && r <= '~' || r == '\n' || r == '\t'
	if !isPlain && unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
		return unicode.ReplacementChar
	}
	return r
}

// printableJSON does the same for JSON, in which only a tag can act. The escape keeps its meaning.
func printableJSON(text string) string {
	return runnerTag.ReplaceAllString(text, `\u0023$1`)
}

// inline keeps text from a chart or a server on the line that it is printed in.
func inline(text string) string { return strings.ReplaceAll(text, "\n", `\n`) }

// continued marks each line of a message but the first as a part of it. It is for a message whose
// line breaks may be the program's own or a chart's.
func continued(message string) string { return strings.ReplaceAll(message, "\n", "\n  | ") }

// count is like "1 CRD" or "3 CRDs".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// byteSize is like "812 B", "41 KiB" or "1.3 MiB".
func byteSize[N int | int64](n N) string {
	switch {
	case n < 1<<10:
		return fmt.Sprintf("%d B", n)
	case n < 1<<20:
		return fmt.Sprintf("%.0f KiB", float64(n)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
}
