package render

import (
	"bytes"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
)

// rope is a text whose long strings are noted and not copied, since each mode of a proof prints the same CRDs.
type rope struct {
	short string
	long  []insertion
}

// insertion is a long string that stands before the byte at this offset in the short text.
type insertion struct {
	offset int
	text   string
}

// pieces yields the text in order.
func (r rope) pieces(yield func(string) bool) {
	offset := 0
	for _, long := range r.long {
		if !yield(r.short[offset:long.offset]) || !yield(long.text) {
			return
		}
		offset = long.offset
	}
	yield(r.short[offset:])
}

// joinedRopes holds whole texts by their pieces.
var joinedRopes = cache.New[cache.Key, string](32 << 20)

// String returns the text. The same pieces give the very same string, which the functions and the
// parser then know by its place in memory.
func (r rope) String() string {
	if len(r.long) == 0 {
		return r.short
	}
	if len(r.long) == 1 && r.short == "" {
		return r.long[0].text
	}
	var key cache.Key
	size := 0
	for piece := range r.pieces {
		key = key.Then(cache.KeyOfString(piece))
		size += len(piece)
	}
	text, _ := joinedRopes.Remember(key, size, func() (string, error) {
		return strings.Join(slices.Collect(r.pieces), ""), nil
	})
	return text
}

// printed is what the running programs have printed so far, the innermost last.
type printed struct {
	short bytes.Buffer
	long  []insertion
	// longBytes is the size of all the long strings.
	longBytes int
}

// mark is a position in what was printed.
type mark struct{ short, long, longBytes int }

func (p *printed) mark() mark { return mark{p.short.Len(), len(p.long), p.longBytes} }

func (p *printed) size() int { return p.short.Len() + p.longBytes }

func (p *printed) add(text string) {
	if len(text) < cache.LongText {
		p.short.WriteString(text)
		return
	}
	p.long = append(p.long, insertion{p.short.Len(), text})
	p.longBytes += len(text)
}

// cut removes and returns what was printed since the mark.
func (p *printed) cut(since mark) rope {
	removed := rope{short: string(p.short.Bytes()[since.short:])}
	for _, long := range p.long[since.long:] {
		removed.long = append(removed.long, insertion{long.offset - since.short, long.text})
	}
	p.short.Truncate(since.short)
	p.long = slices.Delete(p.long, since.long, len(p.long))
	p.longBytes = since.longBytes
	return removed
}
