package cache_test

import (
	"errors"
	"runtime"
	"strings"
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

func TestRemembersNoError(t *testing.T) {
	c := cache.New[string, int](1000)
	calls := 0
	compute := func() (int, error) {
		calls++
		if calls == 1 {
			return 0, errors.New("not yet")
		}
		return calls, nil
	}
	if _, err := c.Remember("key", 0, compute); err == nil {
		t.Error("the error was lost")
	}
	for range 2 {
		if got, err := c.Remember("key", 0, compute); got != 2 || err != nil {
			t.Errorf("got %d, %v; want the value of the second call", got, err)
		}
	}
}

// Texts of one size, each dropped before the next is made, often get the same address.
func TestALongTextNeverGetsTheKeyOfAnEarlierOne(t *testing.T) {
	for letter := range 26 {
		text := strings.Repeat(string(rune('a'+letter)), 8*cache.LongText)
		for _, part := range []string{text, text[1:], text[:len(text)-1], text} {
			if cache.KeyOfString(part) != cache.KeyOfBytes([]byte(part)) {
				t.Fatalf("%d bytes of %.1s have the key of another text", len(part), part)
			}
		}
		runtime.GC()
	}
}
