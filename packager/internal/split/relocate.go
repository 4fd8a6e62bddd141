package split

import (
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
)

// relocatedFolder holds the files of crds/ that templates read. Helm would
// install whatever stayed in crds/, whatever the switches say. The name sorts
// where crds/ does, which keeps the order of a wider glob.
const relocatedFolder = "crds-upstream"

// translate is the part of a pipeline that turns a path in crds/, however it was
// computed, into one in relocatedFolder.
const translate = `print "^" | replace "^crds/" "^` + relocatedFolder + `/" | trimPrefix "^"`

var (
	filesMethod = regexp.MustCompile(`^\.(Get|GetBytes|Lines|Glob)\b[^.]`)
	rangeKey    = regexp.MustCompile(`^range\s+(\$\w+)\s*,`)
)

// relocationComment leads a template that was edited. It prints nothing, and adds no line.
const relocationComment = "{{/* Edited by crdsplit: what this reads from crds/ is now in " + relocatedFolder + "/. */}}"

// relocates tells whether templates read a chart's crds/.
func (s *splitter) relocates(c *chartfile.Chart) bool {
	return slices.ContainsFunc(s.inv.DataFiles, func(f discover.DataFile) bool {
		return f.Chart == c && strings.HasPrefix(f.File, "crds/")
	})
}

// templateText returns a template of upstream, made to read the relocated crds/.
func (s *splitter) templateText(ref discover.Ref) string {
	text := string(ref.Source())
	if s.inv.FolderReaders[ref] {
		return relocationComment + relocateReads(text)
	}
	return text
}

// relocateReads makes a template find the files of crds/ in relocatedFolder,
// while it goes on seeing their old paths.
func relocateReads(source string) string {
	return editActions(source, func(a action, text string) string {
		text = translateArguments(text)
		key := rangeKey.FindStringSubmatch(a.text)
		if key == nil || key[1] == "$_" {
			return text
		}
		return text + `{{ if hasPrefix "` + relocatedFolder + `/" (toString ` + key[1] + `) }}` +
			`{{ ` + key[1] + ` = trimPrefix "` + relocatedFolder + `" ` + key[1] + ` | print "crds" }}` + delimit(false, "end", a.trimsRight)
	})
}

// translateArguments passes the argument of each method of .Files through translate.
func translateArguments(text string) string {
	command := 0 // where the current command starts, if it follows a pipe
	var outer []int
	for i := 0; i < len(text); i++ {
		switch i = skipString(text, i); {
		case i >= len(text):
		case text[i] == '(':
			outer, command = append(outer, command), 0
		case text[i] == ')' && len(outer) > 0:
			outer, command = outer[:len(outer)-1], outer[len(outer)-1]
		case text[i] == '|':
			command = i + 1
		case text[i] == '.' && filesMethod.MatchString(text[i:]):
			name := i + len(filesMethod.FindString(text[i:])) - 1
			start := len(text) - len(strings.TrimLeft(text[name:], spaces))
			if end := operandEnd(text, start); end > start && text[start] != '-' {
				return text[:start] + "(" + translateArguments(text[start:end]) + " | " + translate + ")" + translateArguments(text[end:])
			} else if command > 0 {
				return text[:command] + " " + translate + " |" + text[command:name] + translateArguments(text[name:])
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
