package cache

import "hash/maphash"

// Fingerprint stands for a text as a key, without keeping the text alive. It has 128 bits, and its
// seeds are new in each process, so two texts do not share one by chance and no chart can aim at that.
// It is much faster than SHA-256.
type Fingerprint [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// OfBytes returns the fingerprint of data.
func OfBytes(data []byte) Fingerprint {
	return Fingerprint{maphash.Bytes(seeds[0], data), maphash.Bytes(seeds[1], data)}
}

// OfString returns the fingerprint that OfBytes gives the same text.
func OfString(text string) Fingerprint {
	return Fingerprint{maphash.String(seeds[0], text), maphash.String(seeds[1], text)}
}
