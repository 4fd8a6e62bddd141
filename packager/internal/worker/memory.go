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

const memoryCheckInterval = 20 * time.Millisecond

// watchMemory ends the process if it grows past its limit before ctx is done, and paces the collector.
func watchMemory(ctx context.Context, l limits) {
	debug.SetGCPercent(-1)
	ticks := time.Tick(memoryCheckInterval)
	pacedFor := int64(-1)
	for {
		held, live := readMemory()
		if held > l.Memory {
			fmt.Fprintln(os.Stderr, outOfMemory)
			os.Exit(1)
		}
		// Setting the pace stops every goroutine, so it is done only once after each collection.
		if live != pacedFor {
			debug.SetMemoryLimit(l.collectAt(live))
			pacedFor = live
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// collectAt returns the size at which to collect a heap of which live bytes were last in use.
// Rendering makes much garbage and keeps little, so Go's default would collect a small heap all the
// time, and let a large one double.
func (l limits) collectAt(live int64) int64 {
	const runtimeOwn = 16 << 20
	size := runtimeOwn + live + max(l.Garbage, live/4)
	// The collector must have its turn before the limit, or garbage alone would end the worker.
	return min(size, l.Memory/5*4)
}

// readMemory returns the bytes that the process holds, and those that the last collection found in use.
func readMemory() (held, live int64) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/gc/heap/live:bytes"},
	}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64()), int64(samples[2].Value.Uint64())
}
