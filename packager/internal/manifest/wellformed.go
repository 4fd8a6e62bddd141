package manifest

import (
	"strings"
)

// wellFormed recognises the plain block YAML that generators write, many times
// faster than a parser can build it. True means that a parser accepts doc as
// one mapping with distinct top-level keys; false means only "ask the parser".
func wellFormed(doc string) bool {
	s := scanner{rest: doc, levels: []level{{}}, topKeys: map[string]bool{}}
	if !printable(doc) {
		return false
	}
	for s.rest != "" {
		if indent, line := s.nextLine(); !s.line(indent, line) {
			return false
		}
	}
	return len(s.topKeys) > 0
}

// These stay well below the parser's own limits.
const (
	maxNesting     = 500
	maxFlowNesting = 20
	maxKey         = 500
)

// level is an open mapping or sequence.
type level struct {
	indent   int
	sequence bool
}

type scanner struct {
	rest    string
	levels  []level
	topKeys map[string]bool
	// awaiting: the last key or dash has no value yet.
	awaiting bool
	// inPlain: the last value is a plain scalar, which deeper lines continue.
	inPlain bool
}

func (s *scanner) top() level { return s.levels[len(s.levels)-1] }

func (s *scanner) nextLine() (indent int, line string) {
	line = s.rest
	s.rest = ""
	if end := strings.IndexByte(line, '\n'); end >= 0 {
		line, s.rest = line[:end], line[end+1:]
	}
	for indent+8 <= len(line) && line[indent:indent+8] == "        " {
		indent += 8
	}
	for indent < len(line) && line[indent] == ' ' {
		indent++
	}
	return indent, line[indent:]
}

func (s *scanner) line(indent int, line string) bool {
	switch {
	case line == "":
		return true
	case line[0] == '#':
		s.inPlain = false
		return true
	case s.inPlain && indent > s.top().indent:
		return s.plain(line)
	}
	s.inPlain = false
	dash := isDash(line)
	if s.awaiting && (indent > s.top().indent || dash && indent == s.top().indent && !s.top().sequence) {
		return s.nested(indent, line)
	}
	for len(s.levels) > 1 && (s.top().indent > indent || s.top() == level{indent, true} && !dash) {
		s.levels = s.levels[:len(s.levels)-1]
	}
	if s.top() != (level{indent, dash}) {
		return false
	}
	if dash {
		return s.item(indent, line)
	}
	key, value, ok := cutKey(line)
	if len(s.levels) == 1 {
		ok = ok && !s.topKeys[key] && key[0] != '"' && key[0] != '\''
		s.topKeys[key] = true
	}
	return ok && s.value(value)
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

func (s *scanner) item(indent int, line string) bool {
	rest := trimSpaces(line[1:])
	if rest == "" || rest[0] == '#' {
		return s.value(rest)
	}
	return s.nested(indent+len(line)-len(rest), rest)
}

func (s *scanner) value(text string) bool {
	if s.awaiting = text == "" || text[0] == '#'; s.awaiting {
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

func (s *scanner) plain(text string) bool {
	comment := strings.Index(text, " #")
	if s.inPlain = comment < 0; !s.inPlain {
		text = text[:comment]
	}
	return !strings.Contains(text, ": ") && text[len(text)-1] != ':' && strings.IndexByte(text, '\t') < 0
}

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
		case blockIndent == 0 && indent > s.top().indent:
			if blockIndent = indent; longestBlank > indent || line[0] == '\t' {
				return false
			}
		case blockIndent == 0 || indent < blockIndent:
			s.rest = before
			return true
		}
	}
	return true
}

func (s *scanner) quoted(text string) bool {
	quote := text[0]
	for text = text[1:]; ; {
		rest, closed, ok := closeQuote(text, quote)
		if closed || !ok {
			return ok && endsLine(rest)
		}
		if s.rest == "" {
			return false
		}
		var indent int
		if indent, text = s.nextLine(); indent == 0 && text != "" {
			return false
		}
	}
}
