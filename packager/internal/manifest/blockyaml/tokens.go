package blockyaml

import "strings"

// The functions of this file scan the parts of one line.

// closeQuote scans the inside of a quoted scalar, to its end or to the line's.
func closeQuote(text string, quote byte) (rest string, closed, ok bool) {
	for i := 0; i < len(text); i++ {
		switch {
		case quote == '\'' && strings.HasPrefix(text[i:], "''"):
			i++
		case text[i] == quote:
			return text[i+1:], true, true
		case quote == '"' && text[i] == '\\' && i+1 < len(text):
			i++
			if !validEscape(text[i:]) {
				return "", false, false
			}
		}
	}
	return "", false, true
}

// validEscape takes the text that follows a backslash.
func validEscape(text string) bool {
	if text[0] != 'u' {
		return strings.IndexByte(`"\ntr `, text[0]) >= 0
	}
	// A code that starts with a digit is below the surrogates, which YAML refuses.
	return len(text) > 4 && text[1] <= '9' && strings.Trim(text[1:5], "0123456789abcdefABCDEF") == ""
}

// flow scans a simple value in flow style that ends on its line.
func flow(text string, depth int) (rest string, ok bool) {
	if text == "" || depth > maxFlowNesting {
		return "", false
	}
	switch text[0] {
	case '"', '\'':
		rest, closed, _ := closeQuote(text[1:], text[0])
		return rest, closed
	case '{':
		return flowEntries(text[1:], "}", depth)
	case '[':
		return flowEntries(text[1:], "]", depth)
	}
	end := strings.IndexAny(text, ",[]{}:#?\t")
	if end <= 0 {
		return "", false
	}
	return text[end:], startsPlain(text[:end])
}

// flowEntries scans the inside of a flow mapping or sequence, and its closing bracket.
func flowEntries(text, closing string, depth int) (rest string, ok bool) {
	if rest, isEmpty := strings.CutPrefix(trimSpaces(text), closing); isEmpty {
		return rest, true
	}
	for {
		text = trimSpaces(text)
		if closing == "}" && text != "" {
			_, text, _ = cutKey(text) // Without a key the text is empty, which flow refuses.
		}
		text, ok = flow(text, depth+1)
		if !ok {
			return "", false
		}
		text = trimSpaces(text)
		if !strings.HasPrefix(text, ",") {
			return strings.CutPrefix(text, closing)
		}
		text = text[1:]
	}
}

// cutKey divides "key: value".
func cutKey(line string) (key, value string, ok bool) {
	key = leadingKey(line)
	rest := line[len(key):]
	if key == "" || len(key) > maxKey || rest != ":" && !strings.HasPrefix(rest, ": ") {
		return "", "", false
	}
	return key, trimSpaces(rest[1:]), true
}

// leadingKey returns the start of a line that is sure to be a string if it is a key, or "".
func leadingKey(line string) string {
	if isQuote(line[0]) {
		rest, closed, _ := closeQuote(line[1:], line[0])
		if !closed {
			return ""
		}
		return line[:len(line)-len(rest)]
	}
	end := 0
	for end < len(line) && isKeyByte(line[end]) {
		end++
	}
	key := line[:end]
	// What starts with a digit or a sign may be a number, for which JSON has no key, as for null.
	if key == "$ref" || key != "" && key[0] > '9' && !strings.EqualFold(key, "null") {
		return key
	}
	return ""
}

func isKeyByte(c byte) bool {
	// The range from the dash to the nine has the dot, the slash and the digits.
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '-' <= c && c <= '9' || c == '_' || c == '$'
}

// startsPlain tells whether text starts a plain scalar that JSON can hold.
func startsPlain(text string) bool {
	switch text[0] {
	case '?', ':', ',', '[', ']', '{', '}', '#', '&', '*', '!', '|', '>', '\'', '"', '%', '@', '`', '\t':
		return false
	case '-', '+', '.':
		word := strings.ToLower(strings.TrimLeft(text[:min(len(text), len("-.inf"))], "+-"))
		return !isDash(text) && !strings.HasPrefix(word, ".inf") && !strings.HasPrefix(word, ".nan")
	}
	return true
}

func isQuote(c byte) bool { return c == '"' || c == '\'' }

func isDash(line string) bool { return line == "-" || strings.HasPrefix(line, "- ") }

// endsLine tells whether nothing but a comment remains.
func endsLine(rest string) bool {
	trimmed := trimSpaces(rest)
	return trimmed == "" || trimmed[0] == '#' && len(trimmed) < len(rest)
}

func trimSpaces(text string) string { return strings.TrimLeft(text, " ") }

// printable tells whether doc has only characters that YAML allows, and no line break but the newline.
func printable(doc string) bool {
	for _, r := range doc {
		switch {
		case ' ' <= r && r <= '~', r == '\n', r == '\t':
		case r < 0xa0, r == '\u2028', r == '\u2029', '\ufeff' <= r && r <= 0xffff:
			// The last range includes the character that stands for bad UTF-8.
			return false
		}
	}
	return true
}
