package split

import (
	"regexp"
	"strconv"
	"strings"
)

// action is one {{ }} in the source of a template that is known to parse.
type action struct {
	start, end int
	// text is what stands between the delimiters and their trim markers.
	text                  string
	trimsLeft, trimsRight bool
}

func (a action) keyword() string {
	return a.text[:len(a.text)-len(strings.TrimLeft(a.text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"))]
}

const spaces = " \t\r\n"

func actions(source string) []action {
	var all []action
	for end := 0; ; {
		open := strings.Index(source[end:], "{{")
		if open < 0 {
			return all
		}
		a := action{start: end + open}
		inner := a.start + 2
		if rest := source[inner:]; len(rest) > 1 && rest[0] == '-' && strings.ContainsRune(spaces, rune(rest[1])) {
			a.trimsLeft, inner = true, inner+2
		}
		closing := inner + actionLength(source[inner:])
		a.text = source[inner:closing]
		if n := len(a.text); n > 1 && a.text[n-1] == '-' && strings.ContainsRune(spaces, rune(a.text[n-2])) {
			a.trimsRight, a.text = true, a.text[:n-1]
		}
		a.text, a.end = strings.Trim(a.text, spaces), min(closing+2, len(source))
		all, end = append(all, a), a.end
	}
}

// actionLength returns where the closing braces are, past comments and strings.
func actionLength(text string) int {
	i := 0
	if strings.HasPrefix(text, "/*") {
		i = strings.Index(text[2:], "*/") + 4
	}
	for ; i < len(text) && !strings.HasPrefix(text[i:], "}}"); i++ {
		i = skipString(text, i)
	}
	return min(i, len(text))
}

// skipString returns where the string that opens at i closes, or i if none opens there.
func skipString(text string, i int) int {
	if quote := text[i]; quote == '"' || quote == '`' || quote == '\'' {
		for i++; i < len(text) && text[i] != quote; i++ {
			if text[i] == '\\' && quote != '`' {
				i++
			}
		}
	}
	return i
}

// definition is a define and all that it holds. It prints no space around itself.
type definition struct {
	name, text string
	empty      bool
}

// hoistDefines takes the defines out of a template, since they cannot nest in
// another. The body that remains prints exactly what the template did.
func hoistDefines(source string) (body string, defines []definition) {
	var rest strings.Builder
	var opening action
	copied, depth, blank := 0, 0, true
	previous := action{}
	for _, a := range actions(source) {
		blank = blank && strings.Trim(source[previous.end:a.start], spaces) == ""
		switch a.keyword() {
		case "define", "if", "range", "with", "block":
			if depth++; depth == 1 {
				opening = a
			}
			blank = depth == 1
		case "end":
			if depth--; depth == 0 && opening.keyword() == "define" {
				name, _ := strconv.Unquote(strings.Trim(opening.text[len("define"):], spaces))
				text := delimit(true, opening.text, opening.trimsRight) + source[opening.end:a.start] + delimit(a.trimsLeft, "end", true)
				defines = append(defines, definition{name, text, blank})
				rest.WriteString(source[copied:opening.start] + delimit(opening.trimsLeft, "/* a define stood here */", a.trimsRight))
				copied = a.end
			}
		default:
			blank = blank && strings.HasPrefix(a.text, "/*")
		}
		previous = a
	}
	if copied == 0 {
		return source, nil
	}
	return rest.String() + source[copied:], defines
}

func delimit(trimsLeft bool, text string, trimsRight bool) string {
	if trimsLeft {
		text = "- " + text
	}
	if trimsRight {
		text += " -"
	}
	return "{{" + text + "}}"
}

// wrap makes a body into a named template.
func wrap(name, body string) []byte {
	closing := "{{ end -}}\n"
	if strings.HasSuffix(body, "{") { // or the brace would join the delimiter
		closing = " {{- end -}}\n"
	}
	return []byte("{{- define " + strconv.Quote(name) + " }}" + body + closing)
}

var crdLookup = regexp.MustCompile(`\blookup\s+"apiextensions\.k8s\.io/\w+"\s+"CustomResourceDefinition"`)

// findNoCRDs makes each lookup of a CRD return an empty dict, as under helm template.
func findNoCRDs(source string) string {
	return editActions(source, func(_ action, text string) string { return crdLookup.ReplaceAllString(text, "omit dict") })
}

// editActions replaces each action but the comments; text has the delimiters.
func editActions(source string, edit func(a action, text string) string) string {
	var out strings.Builder
	copied := 0
	for _, a := range actions(source) {
		if !strings.HasPrefix(a.text, "/*") {
			out.WriteString(source[copied:a.start])
			out.WriteString(edit(a, source[a.start:a.end]))
			copied = a.end
		}
	}
	return out.String() + source[copied:]
}
