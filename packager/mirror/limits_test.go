package mirror

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/packager/source"
)

func TestWorkIsAdmittedByItsUnpackedSize(t *testing.T) {
	const size = unpackedBudget / 10
	chart := testserver.NewChart(t, "a", "1.0.0", map[string]string{"README.md": strings.Repeat("x", size)})
	synctest.Test(t, func(t *testing.T) {
		limits := newLimits()
		var admitted atomic.Int64
		end := make(chan struct{})
		for range 20 {
			go func() {
				defer limits.admit(&source.Download{Data: chart.Data})()
				admitted.Add(1)
				<-end
			}()
		}
		synctest.Wait()
		wantEqual(t, 9, admitted.Load()) // The archive's headers leave no room for a tenth.
		close(end)
		synctest.Wait()
		wantEqual(t, 20, admitted.Load())
	})
}
