package compat

import (
	"bytes"
	"math"
	"regexp"
)

// This file reads plain block YAML, as generators of CRDs write it, line by line and without
// decoding it. Its callers fall back on a real parser for anything else, such as JSON or anchors.

// blank is the indent of a line that is empty or a comment.
const blank = math.MaxInt

// entry is a line of block YAML, with the lines that its value runs on to.
type entry struct {
	// text is all of the entry, with its indent and its last newline.
	text []byte
	// indent is where the line starts, and column is where its key does, after any dashes.
	indent, column int
	// dashes counts the list items that start on the line.
	dashes int
	// key is nil for a list item that is not a mapping.
	key []byte
	// value is nil unless it starts on this line.
	value []byte
}

// isFlow reports whether the entry's value is a list in brackets or a mapping in braces.
func (e entry) isFlow() bool {
	return len(e.value) > 0 && (e.value[0] == '{' || e.value[0] == '[')
}

// simpleFlow matches the flow collections that generators write, "{}" and "[a, b]".
var simpleFlow = regexp.MustCompile(`^(?:\{\}|\[[^\[\]{}#&*'"]*\])$`)

// nextEntry reads the entry that text starts with, unless that is not plain block YAML.
// A flow collection is not checked, and may go on past the entry.
func nextEntry(text []byte) (e entry, ok bool) {
	line := firstLine(text)
	e.text = text[:min(len(line)+1, len(text))]
	e.indent = indentOf(line)
	rest := bytes.TrimRight(line[e.indent:], " \r")
	if len(rest) == 0 || rest[0] == '#' {
		return entry{text: e.text, indent: blank}, true
	}
	lineEnd := e.indent + len(rest)

	// The value goes on over the lines that are indented past its owner, a dash or a key.
	owner := e.indent
	e.column = e.indent
	for bytes.HasPrefix(rest, []byte("- ")) {
		width := 1 + indentOf(rest[1:])
		owner = e.column
		e.dashes++
		e.column += width
		rest = rest[width:]
	}
	if colon := keyEnd(rest); colon > 0 {
		owner = e.column
		e.key = bytes.Trim(rest[:colon], `"`)
		rest = bytes.TrimLeft(rest[colon+1:], " ")
	} else if e.dashes == 0 {
		return e, e.indent == 0 && string(rest) == "---"
	}
	if len(rest) == 0 {
		return e, true
	}

	e.text = text[:len(e.text)+blockSize(text[len(e.text):], owner)]
	e.value = bytes.TrimSpace(e.text[lineEnd-len(rest):])
	switch rest[0] {
	case '\'', '"':
		return e, isWholeQuote(e.value)
	case '&', '*', '!', '#', '?', '\t':
		return e, false
	}
	return e, len(e.value) > 0
}

// keyEnd returns the index of the colon after a simple key, or 0.
func keyEnd(text []byte) int {
	for i, c := range text {
		switch c {
		case ':':
			if i+1 == len(text) || text[i+1] == ' ' {
				return i
			}
		case ' ', '{', '[', '&', '*', '!', '\'':
			return 0
		case '"':
			closesKey := text[0] == '"' && bytes.HasPrefix(text[i:], []byte(`":`))
			if i > 0 && !closesKey {
				return 0
			}
		}
	}
	return 0
}

// isWholeQuote reports whether text is one quoted scalar and nothing more.
func isWholeQuote(text []byte) bool {
	quote := text[0]
	for i := 1; i < len(text); i++ {
		switch {
		case quote == '"' && text[i] == '\\', quote == '\'' && bytes.HasPrefix(text[i:], []byte("''")):
			i++
		case text[i] == quote:
			return i == len(text)-1
		}
	}
	return false
}

// blockSize returns the length of the first lines of text that are blank or indented past indent.
func blockSize(text []byte, indent int) (size int) {
	for line := range bytes.Lines(text) {
		depth := indentOf(line)
		if depth <= indent && len(bytes.TrimSpace(line[depth:])) > 0 {
			break
		}
		size += len(line)
	}
	return size
}

// startsWithKey reports whether text starts with a key of a mapping, after any indent.
func startsWithKey(text []byte) bool {
	return keyEnd(bytes.TrimSpace(firstLine(text))) > 0
}

func firstLine(text []byte) []byte {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return line
}

// indentOf counts the spaces that a line starts with. Half of a CRD is indentation,
// so it takes eight at a time.
func indentOf(line []byte) int {
	const eight = "        "
	indent := 0
	for len(line) >= indent+len(eight) && string(line[indent:indent+len(eight)]) == eight {
		indent += len(eight)
	}
	for indent < len(line) && line[indent] == ' ' {
		indent++
	}
	return indent
}
