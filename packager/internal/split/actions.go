package split

import (
	"regexp"
	"strings"
)

// Go's parser of templates drops comments and the spaces that trim markers remove, and an edited
// template must keep both. So this file finds the actions in the text, which is known to parse.

// spaces are the characters that a trim marker removes.
const spaces = " \t\r\n"

// action is one {{ }} in a template.
type action struct {
	start, end int
	// text is what stands between the delimiters and their trim markers.
	text                  string
	trimsLeft, trimsRight bool
}

var leadingWord = regexp.MustCompile(`^\w*`)

func (a action) keyword() string { return leadingWord.FindString(a.text) }

func (a action) isComment() bool { return strings.HasPrefix(a.text, "/*") }

func actions(source string) []action {
	var all []action
	for end := 0; ; {
		open := strings.Index(source[end:], "{{")
		if open < 0 {
			return all
		}
		a := actionAt(source, end+open)
		all = append(all, a)
		end = a.end
	}
}

func actionAt(source string, start int) action {
	a := action{start: start}
	inner := start + len("{{")
	if rest := source[inner:]; len(rest) > 1 && rest[0] == '-' && isSpace(rest[1]) {
		a.trimsLeft = true
		inner += len("- ")
	}
	closing := inner + actionLength(source[inner:])
	text := source[inner:closing]
	if n := len(text); n > 1 && text[n-1] == '-' && isSpace(text[n-2]) {
		a.trimsRight = true
		text = text[:n-1]
	}
	a.text = strings.Trim(text, spaces)
	a.end = min(closing+len("}}"), len(source))
	return a
}

func isSpace(b byte) bool { return strings.IndexByte(spaces, b) >= 0 }

// actionLength returns where the closing braces are, past comments and strings.
func actionLength(text string) int {
	i := 0
	if comment, isComment := strings.CutPrefix(text, "/*"); isComment {
		i = len("/*") + strings.Index(comment, "*/") + len("*/")
	}
	for ; i < len(text) && !strings.HasPrefix(text[i:], "}}"); i++ {
		i = skipString(text, i)
	}
	return min(i, len(text))
}

// skipString returns where the string that opens at i closes, or i if none opens there.
func skipString(text string, i int) int {
	quote := text[i]
	if quote != '"' && quote != '`' && quote != '\'' {
		return i
	}
	for i++; i < len(text) && text[i] != quote; i++ {
		if text[i] == '\\' && quote != '`' {
			i++
		}
	}
	return i
}

// delimit writes an action.
func delimit(trimsLeft bool, text string, trimsRight bool) string {
	if trimsLeft {
		text = "- " + text
	}
	if trimsRight {
		text += " -"
	}
	return "{{" + text + "}}"
}

// editActions replaces each action but the comments. The text that edit gets has the delimiters.
func editActions(source string, edit func(a action, text string) string) string {
	var out strings.Builder
	copied := 0
	for _, a := range actions(source) {
		if !a.isComment() {
			out.WriteString(source[copied:a.start])
			out.WriteString(edit(a, source[a.start:a.end]))
			copied = a.end
		}
	}
	return out.String() + source[copied:]
}
