package split

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
)

// translate is the part of a pipeline that turns a path in crds/, however it was
// computed, into one in format.RelocatedFolder.
const translate = `print "^" | replace "^crds/" "^` + format.RelocatedFolder + `/" | trimPrefix "^"`

var (
	filesMethod = regexp.MustCompile(`^\.(Get|GetBytes|Lines|Glob)\b[^.]`)
	rangeKey    = regexp.MustCompile(`^range\s+(\$\w+)\s*,`)
)

// relocationComment leads a template that was edited. It prints nothing, and adds no line.
const relocationComment = "{{/* Edited by crdsplit: what this reads from crds/ is now in " +
	format.RelocatedFolder + "/. */}}"

// relocates tells whether templates read a chart's crds/.
func (s *splitter) relocates(c *chartfile.Chart) bool {
	return slices.ContainsFunc(s.inv.DataFiles, func(f discover.DataFile) bool {
		return f.Chart == c && strings.HasPrefix(f.File, "crds/")
	})
}

// templateText returns a template of upstream, made to read the relocated crds/.
func (s *splitter) templateText(ref discover.Ref) string {
	text := chartfile.Text(ref.Source())
	if s.inv.FolderReaders[ref] {
		return relocationComment + relocateReads(text)
	}
	return text
}

// relocateReads makes a template find the files of crds/ in format.RelocatedFolder,
// while it goes on seeing their old paths.
func relocateReads(source string) string {
	return editActions(source, func(a action, text string) string {
		text = translateArguments(text)
		match := rangeKey.FindStringSubmatch(a.text)
		if match == nil || match[1] == "$_" {
			return text
		}
		// The key of a loop may be a path that Glob found.
		restore := fmt.Sprintf(`{{ if hasPrefix "%[2]s/" (toString %[1]s) }}`+
			`{{ %[1]s = trimPrefix "%[2]s" %[1]s | print "crds" }}`, match[1], format.RelocatedFolder)
		return text + restore + delimit(false, "end", a.trimsRight)
	})
}

// translateArguments passes the argument of each method of .Files through translate.
func translateArguments(text string) string {
	// afterPipe is where the current command starts if it follows a pipe, and else 0.
	// Outer holds the same for each open parenthesis.
	afterPipe := 0
	var outer []int
	for i := 0; i < len(text); i++ {
		i = skipString(text, i)
		switch {
		case i >= len(text):
		case text[i] == '(':
			outer = append(outer, afterPipe)
			afterPipe = 0
		case text[i] == ')' && len(outer) > 0:
			afterPipe = outer[len(outer)-1]
			outer = outer[:len(outer)-1]
		case text[i] == '|':
			afterPipe = i + 1
		case text[i] == '.' && filesMethod.MatchString(text[i:]):
			nameEnd := i + len(filesMethod.FindString(text[i:])) - 1
			start := len(text) - len(strings.TrimLeft(text[nameEnd:], spaces))
			end := operandEnd(text, start)
			if end > start && text[start] != '-' {
				argument := "(" + translateArguments(text[start:end]) + " | " + translate + ")"
				return text[:start] + argument + translateArguments(text[end:])
			}
			if afterPipe > 0 {
				call := " " + translate + " |" + text[afterPipe:nameEnd]
				return text[:afterPipe] + call + translateArguments(text[nameEnd:])
			}
		}
	}
	return text
}

// operandEnd returns where the operand at start ends.
func operandEnd(text string, start int) int {
	i := start
	for depth := 0; i < len(text) && (depth > 0 || !strings.ContainsRune(spaces+"|)}", rune(text[i]))); i++ {
		switch text[i] {
		case '(':
			depth++
		case ')':
			depth--
		}
		i = skipString(text, i)
	}
	return min(i, len(text))
}
