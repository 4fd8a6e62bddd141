package slots_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/crdsplit/crdsplit/internal/slots"
)

func TestFullKeyHoldsBackOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := slots.New(2)
		take := func(key string, wantFree bool) func() {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			release, err := pool.Take(ctx, key)
			if (err == nil) != wantFree {
				t.Fatalf("Take(%q): error = %v", key, err)
			}
			return release
		}
		release := take("a", true)
		take("a", true)
		take("a", false)
		take("b", true)
		release()
		take("a", true)
	})
}
