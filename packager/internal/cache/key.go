package cache

import (
	"hash/maphash"
	"unsafe"
	"weak"
)

// Key stands for a text, without keeping the text alive. It is much faster to compute than SHA-256.
// It has 128 bits and its seeds are new in each process, so two texts do not share one by chance,
// and no chart can aim at that.
type Key [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// KeyOf returns the key of a value, by what == compares of it.
func KeyOf[T comparable](value T) Key {
	return Key{maphash.Comparable(seeds[0], value), maphash.Comparable(seeds[1], value)}
}

// Then returns the key of what k stands for, followed by what next stands for.
func (k Key) Then(next Key) Key { return KeyOf([2]Key{k, next}) }

// KeyOfBytes returns the key of what data holds now.
func KeyOfBytes(data []byte) Key { return KeyOf(unsafe.String(unsafe.SliceData(data), len(data))) }

// LongText is the size from which a text is worth knowing by its place in memory.
const LongText = 8 << 10

// place says where a string lies. A later string at the same address has another weak pointer.
type place struct {
	start weak.Pointer[byte]
	size  int
}

var keysByPlace = New[place, Key](1 << 20)

// KeyOfString returns the key that KeyOfBytes gives the same text. It reads a long text only once,
// since a proof meets each CRD hundreds of times. A long text must lie on the heap and never change:
// Go ends the process at a weak pointer to a constant or to an embedded string.
func KeyOfString(text string) Key {
	if len(text) < LongText {
		return KeyOf(text)
	}
	at := place{weak.Make(unsafe.StringData(text)), len(text)}
	key, known := keysByPlace.Get(at)
	if !known {
		key = KeyOf(text)
		keysByPlace.Put(at, key, 0)
	}
	return key
}
