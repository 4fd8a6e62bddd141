// Package blockyaml recognises the plain block YAML that generators write, without building it.
//
// Every CRD must be checked before it is published, and parsing is by far the slowest way to do
// that. On the CRDs of kube-prometheus-stack this check is 13 times as fast, which saves a fifth of
// the time that it takes to split that chart.
package blockyaml

import "strings"

// These stay well below the parser's own limits.
const (
	maxNesting     = 500
	maxFlowNesting = 20
	maxKey         = 500
)

// WellFormed returns true only if a YAML parser accepts doc as one mapping with distinct top-level
// keys, which JSON can hold. False means no more than that the parser must be asked.
func WellFormed(doc string) bool {
	if !printable(doc) {
		return false
	}
	s := scanner{rest: doc, levels: []level{{}}, topKeys: map[string]bool{}}
	for s.rest != "" {
		if !s.line(s.nextLine()) {
			return false
		}
	}
	return len(s.topKeys) > 0
}

// level is an open mapping or sequence.
type level struct {
	indent   int
	sequence bool
}

// scanner goes through a document by lines. Its methods return false for what they do not recognise.
type scanner struct {
	rest    string
	levels  []level
	topKeys map[string]bool
	// awaitsValue is set where the last key or dash has no value yet.
	awaitsValue bool
	// inPlain is set where the last value is a plain scalar, which deeper lines continue.
	inPlain bool
}

func (s *scanner) innermost() level { return s.levels[len(s.levels)-1] }

// nextLine returns the next line, without its indentation.
func (s *scanner) nextLine() (indent int, line string) {
	var whole string
	whole, s.rest, _ = strings.Cut(s.rest, "\n")
	line = trimSpaces(whole)
	return len(whole) - len(line), line
}

func (s *scanner) line(indent int, line string) bool {
	open := s.innermost()
	switch {
	case line == "":
		return true
	case line[0] == '#':
		s.inPlain = false
		return true
	case s.inPlain && indent > open.indent:
		return s.plain(line)
	}
	s.inPlain = false
	// A sequence may stand at the indentation of the key whose value it is.
	isNested := indent > open.indent || isDash(line) && indent == open.indent && !open.sequence
	if s.awaitsValue && isNested {
		return s.nested(indent, line)
	}
	return s.sibling(indent, line)
}

// sibling reads the next key or item of a mapping or a sequence that is already open.
func (s *scanner) sibling(indent int, line string) bool {
	wanted := level{indent, isDash(line)}
	for len(s.levels) > 1 && s.innermost() != wanted {
		open := s.innermost()
		if open.indent < indent || open.indent == indent && !open.sequence {
			return false
		}
		s.levels = s.levels[:len(s.levels)-1]
	}
	if s.innermost() != wanted {
		return false
	}
	if wanted.sequence {
		return s.item(indent, line)
	}
	key, value, ok := cutKey(line)
	if !ok {
		return false
	}
	if len(s.levels) == 1 {
		// A key in quotes could repeat one without.
		if s.topKeys[key] || isQuote(key[0]) {
			return false
		}
		s.topKeys[key] = true
	}
	return s.value(value)
}

// nested reads the start of the value that a key or a dash awaits.
func (s *scanner) nested(indent int, line string) bool {
	if len(s.levels) > maxNesting {
		return false
	}
	if isDash(line) {
		s.levels = append(s.levels, level{indent, true})
		return s.item(indent, line)
	}
	if _, value, ok := cutKey(line); ok {
		s.levels = append(s.levels, level{indent, false})
		return s.value(value)
	}
	return s.value(line)
}

// item reads a line that starts with a dash.
func (s *scanner) item(indent int, line string) bool {
	rest := trimSpaces(line[1:])
	if rest == "" || rest[0] == '#' {
		return s.value(rest)
	}
	return s.nested(indent+len(line)-len(rest), rest)
}

// value reads what follows a key or a dash on its line.
func (s *scanner) value(text string) bool {
	s.awaitsValue = text == "" || text[0] == '#'
	if s.awaitsValue {
		return true
	}
	switch text[0] {
	case '|', '>':
		return s.blockScalar(text[1:])
	case '"', '\'':
		return s.quoted(text)
	case '{', '[':
		rest, ok := flow(text, 0)
		return ok && endsLine(rest)
	}
	return startsPlain(text) && s.plain(text)
}

// plain reads one line of a scalar without quotes.
func (s *scanner) plain(text string) bool {
	text, _, hasComment := strings.Cut(text, " #")
	s.inPlain = !hasComment
	return !strings.Contains(text, ": ") && !strings.HasSuffix(text, ":") && !strings.Contains(text, "\t")
}

// blockScalar reads the lines below a | or a >. The header is what follows that character.
func (s *scanner) blockScalar(header string) bool {
	if header != "" && (header[0] == '-' || header[0] == '+') {
		header = header[1:]
	}
	if !endsLine(header) {
		return false
	}
	blockIndent, longestBlank := 0, 0
	for s.rest != "" {
		before := s.rest
		indent, line := s.nextLine()
		switch {
		case line == "":
			longestBlank = max(longestBlank, indent)
		case blockIndent == 0 && indent > s.innermost().indent:
			// The first line with text sets the indentation, and no blank line before it may be longer.
			blockIndent = indent
			if longestBlank > indent || line[0] == '\t' {
				return false
			}
		case blockIndent == 0 || indent < blockIndent:
			s.rest = before
			return true
		}
	}
	return true
}

// quoted reads a scalar in quotes, which may go on over indented lines.
func (s *scanner) quoted(text string) bool {
	quote := text[0]
	text = text[1:]
	for {
		rest, closed, ok := closeQuote(text, quote)
		if closed || !ok {
			return ok && endsLine(rest)
		}
		if s.rest == "" {
			return false
		}
		indent, line := s.nextLine()
		if indent == 0 && line != "" {
			return false
		}
		text = line
	}
}
