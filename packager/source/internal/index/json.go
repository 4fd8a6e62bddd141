package index

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
)

// jsonScanner walks the two objects and the array above an entry. It finds the
// end of any other value by its brackets and quotes, without holding it.
type jsonScanner struct {
	in *bufio.Reader
	// kept is the text of the last value that was read to be decoded.
	kept []byte
}

func scanJSON(in *bufio.Reader, wanted map[string]bool, index *Index) error {
	s := &jsonScanner{in: in}
	sawEntries := false
	err := s.object(func(key string) error {
		if key != "entries" {
			return s.skip()
		}
		sawEntries = true
		return s.object(func(name string) error {
			if !index.begin(name, wanted) {
				return s.skip()
			}
			return s.entries(name, index)
		})
	})
	_, malformed := errors.AsType[*json.SyntaxError](err)
	if malformed || errors.Is(err, io.EOF) || err == nil && !sawEntries {
		return ErrIrregular
	}
	return err
}

// entries reads a chart's list, and passes over any entry of the wrong shape.
func (s *jsonScanner) entries(name string, index *Index) error {
	return s.elements('[', ']', func() error {
		var entry Entry
		err := s.decode(&entry)
		if isMistyped(err) {
			return nil
		}
		index.add(name, entry)
		return err
	})
}

// next consumes the next byte that is not a space if it is c.
func (s *jsonScanner) next(c byte) (bool, error) {
	for {
		b, err := s.in.ReadByte()
		switch {
		case err != nil:
			return false, err
		case b == c:
			return true, nil
		case b > ' ':
			return false, s.in.UnreadByte()
		}
	}
}

func (s *jsonScanner) expect(c byte) error {
	ok, err := s.next(c)
	if err == nil && !ok {
		return ErrIrregular
	}
	return err
}

func (s *jsonScanner) elements(opening, closing byte, element func() error) error {
	if err := s.expect(opening); err != nil {
		return err
	}
	for first := true; ; first = false {
		if done, err := s.next(closing); done || err != nil {
			return err
		}
		if !first {
			if err := s.expect(','); err != nil {
				return err
			}
		}
		if err := element(); err != nil {
			return err
		}
	}
}

func (s *jsonScanner) object(member func(key string) error) error {
	return s.elements('{', '}', func() error {
		var key string
		if s.decode(&key) != nil {
			return ErrIrregular
		}
		if err := s.expect(':'); err != nil {
			return err
		}
		return member(key)
	})
}

func (s *jsonScanner) decode(into any) error {
	if err := s.value(true); err != nil {
		return err
	}
	return json.Unmarshal(s.kept, into)
}

func (s *jsonScanner) skip() error { return s.value(false) }

// value consumes everything up to the comma, colon or bracket after a value.
func (s *jsonScanner) value(keep bool) error {
	s.kept = s.kept[:0]
	var position valuePosition
	for {
		if _, err := s.in.Peek(1); err != nil {
			return err
		}
		chunk, _ := s.in.Peek(s.in.Buffered())
		n := position.advance(chunk)
		if keep {
			s.kept = append(s.kept, chunk[:n]...)
		}
		if len(s.kept) > maxParsed {
			return ErrIrregular
		}
		if _, err := s.in.Discard(n); err != nil || n < len(chunk) {
			return err
		}
	}
}

// valuePosition is how far into a value the chunks so far have led.
type valuePosition struct {
	depth             int
	inString, escaped bool
}

// advance returns how much of chunk belongs to the value.
func (p *valuePosition) advance(chunk []byte) int {
	for i, b := range chunk {
		switch {
		case p.escaped:
			p.escaped = false
		case b == '"':
			p.inString = !p.inString
		case p.inString:
			p.escaped = b == '\\'
		case b == '{' || b == '[':
			p.depth++
		case p.depth == 0 && (b == '}' || b == ']' || b == ',' || b == ':'):
			return i
		case b == '}' || b == ']':
			p.depth--
		}
	}
	return len(chunk)
}
