// Package cache remembers the results of work in bounded memory, so that a process which
// splits many charts, or many versions of one, does that work once.
package cache

import (
	"sync"
	"sync/atomic"
)

// age counts the calls of Age.
var age atomic.Int64

// Age starts a new generation in every cache. A process that works on one chart at a time calls it
// between charts. Its caches then hold what this chart and the last one use, which is all that the
// next version of a chart needs, and do not fill up with charts that are done.
func Age() { age.Add(1) }

// Cache is a map that forgets the entries that were not used lately. It is safe for concurrent use.
//
// It keeps two generations of entries, and an entry that is used joins the young one. To make room it
// drops old entries, in no order, so work that goes round more than the cache holds still finds some.
// When no old entry is left, the young generation becomes the old one.
type Cache[K comparable, V any] struct {
	mutex      sync.Mutex
	young, old map[K]entry[K, V]
	// youngBytes and oldBytes add up to at most maxBytes.
	youngBytes, oldBytes, maxBytes int
	// age is what the package's counter said when the cache was last used.
	age int64
}

// An entry holds its key, so that moving it never keeps a caller's equal key alive instead.
type entry[K comparable, V any] struct {
	key   K
	value V
	bytes int
}

// entryBytes is roughly what the map itself spends on an entry.
const entryBytes = 100

// New returns a cache whose entries take at most maxBytes in all.
func New[K comparable, V any](maxBytes int) *Cache[K, V] {
	return &Cache[K, V]{young: map[K]entry[K, V]{}, maxBytes: maxBytes, age: age.Load()}
}

// Get returns the value of a key, if the cache still has it.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.catchUp()
	if found, ok := c.young[key]; ok {
		return found.value, true
	}
	found, ok := c.old[key]
	if ok {
		c.dropOld(key)
		c.add(found)
	}
	return found.value, ok
}

// Take is Get, but also removes the entry, so that no other caller gets it.
func (c *Cache[K, V]) Take(key K) (V, bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	found, ok := c.young[key]
	if !ok {
		found, ok = c.old[key]
	}
	c.drop(key)
	return found.value, ok
}

// Put stores a value. The caller says how many bytes the key and the value keep alive.
// An entry of more than half the cache's size is not stored.
func (c *Cache[K, V]) Put(key K, value V, bytes int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.catchUp()
	c.drop(key)
	if bytes+entryBytes <= c.maxBytes/2 {
		c.add(entry[K, V]{key, value, bytes + entryBytes})
	}
}

// Remember returns the value of a key, which it computes and stores if the cache lacks it. The value
// keeps about that many bytes alive. An error is not stored.
func (c *Cache[K, V]) Remember(key K, bytes int, compute func() (V, error)) (V, error) {
	if known, ok := c.Get(key); ok {
		return known, nil
	}
	value, err := compute()
	if err == nil {
		c.Put(key, value, bytes)
	}
	return value, err
}

func (c *Cache[K, V]) add(e entry[K, V]) {
	if c.youngBytes+e.bytes > c.maxBytes {
		c.turn()
	}
	if excess := c.youngBytes + c.oldBytes + e.bytes - c.maxBytes; excess > 0 {
		c.dropOldBytes(excess)
	}
	c.young[e.key] = e
	c.youngBytes += e.bytes
}

func (c *Cache[K, V]) drop(key K) {
	c.youngBytes -= c.young[key].bytes
	delete(c.young, key)
	c.dropOld(key)
}

func (c *Cache[K, V]) dropOld(key K) {
	c.oldBytes -= c.old[key].bytes
	delete(c.old, key)
}

// dropOldBytes drops old entries that take at least that many bytes.
func (c *Cache[K, V]) dropOldBytes(bytes int) {
	for key, e := range c.old {
		if bytes <= 0 {
			return
		}
		bytes -= e.bytes
		c.dropOld(key)
	}
}

// catchUp turns the generations once if Age was called since the cache was last used.
func (c *Cache[K, V]) catchUp() {
	if now := age.Load(); now != c.age {
		c.age = now
		c.turn()
	}
}

func (c *Cache[K, V]) turn() {
	c.old = c.young
	c.oldBytes = c.youngBytes
	c.young = map[K]entry[K, V]{}
	c.youngBytes = 0
}
