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
				defer limits.admit(&job{download: &source.Download{Data: chart.Data}})()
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

func TestTheLargestChartGoesFirstWithAllOfItsVersions(t *testing.T) {
	// An archive of zeros states no size, so it counts as a multiple of its length.
	sized := func(length int, previous *job) *job {
		return &job{download: &source.Download{Data: make([]byte, length)}, previous: previous}
	}
	synctest.Test(t, func(t *testing.T) {
		limits := newLimits()
		limits.cores = newQueue(1)
		release := limits.takeCore(&job{})
		var order []string
		arrive := func(name string, j *job) *job {
			go func() {
				defer limits.admit(j)()
				defer limits.takeCore(j)()
				order = append(order, name)
			}()
			synctest.Wait()
			return j
		}
		arrive("small", sized(10, nil))
		first := arrive("large 1", sized(300, nil))
		arrive("medium", sized(200, nil))
		second := arrive("large 2", sized(100, first))
		arrive("large 3", sized(400, second))
		release()
		synctest.Wait()
		wantEqual(t, []string{"large 1", "large 2", "large 3", "medium", "small"}, order)
	})
}

func TestSmallChartsDoNotKeepALargeOneWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := newQueue(10)
		release := memory.take(1, 1)
		var order []int64
		for _, size := range []int64{10, 1} {
			go func() {
				defer memory.take(size, size)()
				order = append(order, size)
			}()
			synctest.Wait()
		}
		release()
		synctest.Wait()
		wantEqual(t, []int64{10, 1}, order)
	})
}
