// Package commands reads what the containers of a Job run, and judges whether that applies or
// deletes CRDs. It goes by words, as a person who skims the Job would, so it cannot see what an
// image does by itself. Its answers feed reports, and never a split.
package commands

import (
	"regexp"
	"strings"
)

// The text that these functions read may be the sketch of a template, which is seldom valid YAML,
// so they go by keys and indentation.

var (
	commandKey = regexp.MustCompile(`["']?\b(?:command|args)["']?:`)
	// blockHeader starts a scalar of several lines. Those of a folded one (>) are one line.
	blockHeader = regexp.MustCompile(`^[|>][-+0-9]*$`)
)

// Of returns the commands and the arguments of an object's containers, as a shell script.
func Of(object string) string {
	var script strings.Builder
	previous := ""
	for _, at := range commandKey.FindAllStringIndex(object, -1) {
		lineStart := strings.LastIndexByte(object[:at[0]], '\n') + 1
		if strings.Contains(object[lineStart:at[0]], "#") {
			continue
		}
		// The arguments go on from the command before them. Anything else starts a new one.
		key := strings.Trim(object[at[0]:at[1]], `"':`)
		if key == "args" && previous == "command" {
			script.WriteString(" ")
		} else {
			script.WriteString("\n")
		}
		previous = key
		script.WriteString(listAt(object[at[1]:], at[0]-lineStart))
	}
	return script.String()
}

// Block returns the text of a key, such as a script in a ConfigMap, or "".
func Block(object, key string) string {
	at := regexp.MustCompile(`[ {]["']?` + regexp.QuoteMeta(key) + `["']?:`).FindStringIndex(object)
	if at == nil {
		return ""
	}
	column := at[0] - strings.LastIndexByte(object[:at[0]], '\n')
	sameLine, below, _ := strings.Cut(object[at[1]:], "\n")
	lines := linesBelow(below, column)
	if text := strings.TrimSpace(sameLine); text != "" && !blockHeader.MatchString(text) {
		quoted := strings.NewReplacer(`\n`, "\n").Replace(strings.Trim(text, `"'}`))
		lines = append([]string{quoted}, lines...)
	}
	return strings.Join(lines, "\n")
}

// listAt returns the items of the list that follows a key at the given column, as words.
func listAt(text string, column int) string {
	if flow, ok := strings.CutPrefix(strings.TrimSpace(text), "["); ok {
		return flowItems(flow)
	}
	_, below, _ := strings.Cut(text, "\n")
	var words strings.Builder
	separator := " "
	for _, line := range linesBelow(below, column) {
		item, isItem := strings.CutPrefix(line, "- ")
		switch {
		case strings.HasPrefix(line, "#"):
		case isItem && blockHeader.MatchString(item):
			separator = "\n"
			if item[0] == '>' {
				separator = " "
			}
		case isItem:
			separator = " "
			words.WriteString(" " + item)
		default:
			words.WriteString(separator + line)
		}
	}
	return words.String()
}

// flowItems returns the items of a list in brackets, from just after the opening one.
func flowItems(text string) string {
	var words strings.Builder
	var quote rune
	for _, r := range text {
		switch {
		case r == quote:
			quote = 0
		case quote != 0:
			words.WriteRune(r)
		case r == '"' || r == '\'':
			quote = r
		case r == ']':
			return words.String()
		case r == ',' || r == '\n':
			words.WriteByte(' ')
		default:
			words.WriteRune(r)
		}
	}
	return words.String()
}

// linesBelow returns the lines, trimmed, that belong to a key at the given column.
func linesBelow(text string, column int) []string {
	var lines []string
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " "))
		if trimmed == "" {
			continue
		}
		// The dashes of a list may stand in the column of its key.
		if indent < column || indent == column && trimmed[0] != '-' && trimmed[0] != '#' {
			break
		}
		lines = append(lines, trimmed)
	}
	return lines
}
