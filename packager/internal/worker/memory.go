package worker

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// outOfMemory is what a worker says when it ends at its limit. The Go runtime uses the same words.
const outOfMemory = "out of memory"

const memoryCheckInterval = 10 * time.Millisecond

// limitMemory ends the process if it grows past limit before ctx is done.
//
// It also paces the garbage collector, since rendering makes much garbage and keeps little: the
// heap is collected when it reaches aim, or half as much again as is in use where that is more.
func limitMemory(ctx context.Context, aim, limit int64) {
	limitAddressSpace(limit)
	debug.SetGCPercent(-1)
	checkMemory(aim, limit)
	go func() {
		clock := time.NewTicker(memoryCheckInterval)
		defer clock.Stop()
		for {
			select {
			case <-clock.C:
				checkMemory(aim, limit)
			case <-ctx.Done():
				return
			}
		}
	}()
}

func checkMemory(aim, limit int64) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/gc/heap/live:bytes"},
	}
	metrics.Read(samples)
	held := int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
	live := int64(samples[2].Value.Uint64())
	if held > limit {
		fmt.Fprintln(os.Stderr, outOfMemory)
		os.Exit(1)
	}
	// The collector must have its turn before the limit, or garbage alone would end the worker.
	debug.SetMemoryLimit(min(max(aim, live*3/2), limit/5*4))
}
