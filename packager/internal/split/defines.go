package split

import (
	"strconv"
	"strings"
)

// definition is a define and all that it holds. Its text prints no space around itself.
type definition struct {
	name, text string
	// empty is set if it holds only spaces and comments. Such a define replaces no other.
	empty bool
}

// hoistDefines takes the defines out of a template, since they cannot nest in
// another. The body that remains prints exactly what the template did.
func hoistDefines(source string) (body string, defines []definition) {
	if !strings.Contains(source, "define") {
		return source, nil
	}
	var rest strings.Builder
	var opening action
	copied, depth := 0, 0
	for _, a := range actions(source) {
		switch a.keyword() {
		case "define", "if", "range", "with", "block":
			depth++
			if depth == 1 {
				opening = a
			}
		case "end":
			depth--
			if depth == 0 && opening.keyword() == "define" {
				defines = append(defines, definitionBetween(source, opening, a))
				rest.WriteString(source[copied:opening.start])
				rest.WriteString(delimit(opening.trimsLeft, "/* a define stood here */", a.trimsRight))
				copied = a.end
			}
		}
	}
	if copied == 0 {
		return source, nil
	}
	return rest.String() + source[copied:], defines
}

func definitionBetween(source string, opening, closing action) definition {
	// The template parses, so its name is a valid string.
	name, _ := strconv.Unquote(strings.Trim(opening.text[len("define"):], spaces))
	inside := source[opening.end:closing.start]
	return definition{
		name:  name,
		text:  delimit(true, opening.text, opening.trimsRight) + inside + delimit(closing.trimsLeft, "end", true),
		empty: isBlank(inside),
	}
}

// isBlank tells whether a template holds only spaces and comments.
func isBlank(source string) bool {
	for {
		source = strings.TrimLeft(source, spaces)
		if !strings.HasPrefix(source, "{{") {
			return source == ""
		}
		next := actionAt(source, 0)
		if !next.isComment() {
			return false
		}
		source = source[next.end:]
	}
}

// wrap makes a body into a named template.
func wrap(name, body string) []byte {
	closing := "{{ end -}}\n"
	if strings.HasSuffix(body, "{") {
		// The brace must not join the delimiter.
		closing = " {{- end -}}\n"
	}
	opening := "{{- define " + strconv.Quote(name) + " }}"
	file := make([]byte, 0, len(opening)+len(body)+len(closing))
	return append(append(append(file, opening...), body...), closing...)
}
