package manifest

import (
	"strings"
	"unicode/utf8"
)

// These scan the parts of one line for wellFormed.

// closeQuote scans the inside of a quoted scalar to its end or the line's.
func closeQuote(text string, quote byte) (rest string, closed, ok bool) {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\'' && quote == '\'' && strings.HasPrefix(text[i+1:], "'"):
			i++
		case c == quote:
			return text[i+1:], true, true
		case c == '\\' && quote == '"' && i+1 < len(text):
			if i++; !validEscape(text[i:]) {
				return "", false, false
			}
		}
	}
	return "", false, true
}

func validEscape(text string) bool {
	if text[0] == 'u' { // below the surrogates
		return len(text) > 4 && text[1] <= '9' && strings.Trim(text[1:5], "0123456789abcdefABCDEF") == ""
	}
	return strings.IndexByte(`"\ntr `, text[0]) >= 0
}

// flow scans a simple value in flow style that ends on its line.
func flow(text string, depth int) (rest string, ok bool) {
	if text == "" || depth > maxFlowNesting {
		return "", false
	}
	closing := "]"
	switch text[0] {
	case '"', '\'':
		rest, ok, _ = closeQuote(text[1:], text[0])
		return rest, ok
	case '{':
		closing = "}"
	case '[':
	default:
		end := strings.IndexAny(text, ",[]{}:#?\t")
		return text[max(end, 0):], end > 0 && startsPlain(text[:end])
	}
	if rest, ok = strings.CutPrefix(trimSpaces(text[1:]), closing); ok {
		return rest, true
	}
	for rest, ok = text[1:], true; ok; rest, ok = strings.CutPrefix(rest, ",") {
		if rest = trimSpaces(rest); closing == "}" && rest != "" {
			_, rest, _ = cutKey(rest)
		}
		if rest, ok = flow(rest, depth+1); !ok {
			break
		}
		if rest = trimSpaces(rest); strings.HasPrefix(rest, closing) {
			return rest[1:], true
		}
	}
	return "", false
}

// cutKey divides "key: value".
func cutKey(line string) (key, value string, ok bool) {
	if line[0] == '"' || line[0] == '\'' {
		value, ok, _ = closeQuote(line[1:], line[0])
		key = line[:len(line)-len(value)]
	} else {
		end := 0
		for end < len(line) && keyBytes[line[end]] {
			end++
		}
		key, value = line[:end], line[end:]
		// A key that starts with a digit may be a number that JSON has no key for.
		ok = end > 0 && startsPlain(key) && key[0] > '9' && !strings.EqualFold(key, "null") || key == "$ref"
	}
	if !ok || len(key) > maxKey || value != ":" && !strings.HasPrefix(value, ": ") {
		return "", "", false
	}
	return key, trimSpaces(value[1:]), true
}

var keyBytes = func() (set [256]bool) {
	for _, c := range []byte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./$") {
		set[c] = true
	}
	return set
}()

// startsPlain tells whether text starts a plain scalar that JSON can hold.
func startsPlain(text string) bool {
	switch text[0] {
	case '?', ':', ',', '[', ']', '{', '}', '#', '&', '*', '!', '|', '>', '\'', '"', '%', '@', '`', '\t':
		return false
	case '-', '+', '.':
		word := strings.ToLower(strings.TrimLeft(text[:min(len(text), 5)], "+-"))
		return !isDash(text) && !strings.HasPrefix(word, ".inf") && !strings.HasPrefix(word, ".nan")
	}
	return true
}

func isDash(line string) bool { return line[0] == '-' && (len(line) == 1 || line[1] == ' ') }

// endsLine tells whether nothing but a comment remains.
func endsLine(rest string) bool {
	trimmed := trimSpaces(rest)
	return trimmed == "" || trimmed[0] == '#' && len(trimmed) < len(rest)
}

func trimSpaces(text string) string {
	for text != "" && text[0] == ' ' {
		text = text[1:]
	}
	return text
}

// printable tells whether doc has only characters that YAML allows, and no
// line break but the newline.
func printable(doc string) bool {
	const ones = 0x0101010101010101
	for i := 0; i < len(doc); {
		if i+8 <= len(doc) {
			b := doc[i : i+8]
			word := uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 |
				uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
			if ((word-0x20*ones)|(word+ones)|word)&(0x80*ones) == 0 { // eight bytes from space to tilde
				i += 8
				continue
			}
		}
		for i < len(doc)-1 && doc[i] >= ' ' && doc[i] <= '~' {
			i++
		}
		r, size := utf8.DecodeRuneInString(doc[i:])
		if r < ' ' && r != '\n' && r != '\t' || r > '~' && r < 0xa0 || r == 0x2028 || r == 0x2029 || r >= 0xfeff && r <= 0xffff {
			return false
		}
		i += size
	}
	return true
}
