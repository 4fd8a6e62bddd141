package cache

import "hash/maphash"

// Key stands for a text, without keeping the text alive. It is much faster to compute than SHA-256.
// It has 128 bits and its seeds are new in each process, so two texts do not share one by chance,
// and no chart can aim at that.
type Key [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// KeyOfBytes returns the key of data.
func KeyOfBytes(data []byte) Key {
	return Key{maphash.Bytes(seeds[0], data), maphash.Bytes(seeds[1], data)}
}

// KeyOfString returns the key that KeyOfBytes gives the same text.
func KeyOfString(text string) Key {
	return Key{maphash.String(seeds[0], text), maphash.String(seeds[1], text)}
}
