package render

import (
	"bytes"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
)

// printed is what the running programs have printed so far, the innermost last. A long string is
// noted and not copied, since each mode of a proof prints the same CRDs.
type printed struct {
	short bytes.Buffer
	long  []longText
	// longBytes is the size of all the long strings.
	longBytes int
}

// longText is a string that stands before the byte at this offset in the short text.
type longText struct {
	offset int
	text   string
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
	p.long = append(p.long, longText{p.short.Len(), text})
	p.longBytes += len(text)
}

// truncate drops what was printed since the mark.
func (p *printed) truncate(to mark) {
	p.short.Truncate(to.short)
	p.long = slices.Delete(p.long, to.long, len(p.long))
	p.longBytes = to.longBytes
}

// eachPiece goes through what was printed since the mark, in order.
func (p *printed) eachPiece(since mark, short func([]byte), long func(string)) {
	offset := since.short
	for _, piece := range p.long[since.long:] {
		short(p.short.Bytes()[offset:piece.offset])
		long(piece.text)
		offset = piece.offset
	}
	short(p.short.Bytes()[offset:])
}

// longTexts holds long outputs by their pieces.
var longTexts = cache.New[cache.Key, string](32 << 20)

// textSince returns what was printed since the mark. The same long pieces give the very same string,
// which the functions and the parser then know by its place.
func (p *printed) textSince(since mark) string {
	size := p.size() - since.short - since.longBytes
	if size < cache.LongText {
		return string(p.short.Bytes()[since.short:])
	}
	if len(p.long) > since.long && len(p.long[since.long].text) == size {
		return p.long[since.long].text
	}

	var key cache.Key
	p.eachPiece(since,
		func(data []byte) { key = key.Then(cache.KeyOfBytes(data)) },
		func(text string) { key = key.Then(cache.KeyOfString(text)) })
	if text, ok := longTexts.Get(key); ok {
		return text
	}
	var joined strings.Builder
	joined.Grow(size)
	p.eachPiece(since,
		func(data []byte) { joined.Write(data) },
		func(text string) { joined.WriteString(text) })
	longTexts.Put(key, joined.String(), size)
	return joined.String()
}
