package cache_test

import (
	"testing"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
)

func TestKeepsWithinItsSize(t *testing.T) {
	const size, each, entries = 100_000, 1000, 1000
	c := cache.New[int, int](size)
	for key := range entries {
		c.Put(key, -key, each)
		if _, ok := c.Get(key); !ok {
			t.Fatalf("the newest entry was dropped after %d others", key)
		}
	}
	kept := 0
	for key := range entries {
		if value, ok := c.Get(key); ok && value == -key {
			kept++
		}
	}
	if kept < 2 || kept*each > size {
		t.Errorf("kept %d entries of %d bytes", kept, each)
	}
}

func TestAChartMayUseAllOfTheSize(t *testing.T) {
	const each, entries = 1000, 80
	c := cache.New[int, int](100 * each)
	for key := range entries {
		c.Put(key, key, each)
	}
	for version := range 3 {
		cache.Age()
		for key := range entries {
			if _, ok := c.Get(key); !ok {
				t.Fatalf("version %d lacks entry %d", version, key)
			}
		}
	}
}

func TestAnEntryThatIsTooLargeStillReplacesTheOldOne(t *testing.T) {
	c := cache.New[string, int](1000)
	c.Put("key", 1, 1)
	c.Put("key", 2, 1000)
	if value, ok := c.Get("key"); ok {
		t.Errorf("got %d", value)
	}
}

func TestAgeDropsWhatTheLastChartDidNotUse(t *testing.T) {
	c := cache.New[string, int](1 << 20)
	c.Put("shared", 1, 1)
	c.Put("first only", 2, 1)
	cache.Age()
	c.Get("shared")
	cache.Age()
	_, hasShared := c.Get("shared")
	_, hasFirst := c.Get("first only")
	if !hasShared || hasFirst {
		t.Errorf("it has the shared entry: %t, and the other: %t", hasShared, hasFirst)
	}
}
