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
	// The collector must have its turn before the limit, or garbage alone would end the worker.
	debug.SetMemoryLimit(l.Memory / 5 * 4)
	ticks := time.Tick(memoryCheckInterval)
	pacedFor := int64(-1)
	for {
		used := readUsage()
		if used.held > l.Memory {
			fmt.Fprintln(os.Stderr, outOfMemory)
			os.Exit(1)
		}
		// Setting the pace stops every goroutine, so it is done only once after each collection.
		if used.live != pacedFor {
			debug.SetGCPercent(l.garbagePercent(used))
			pacedFor = used.live
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// garbagePercent returns how much garbage may gather, as a share of what is in use. Rendering makes much
// and keeps little, so Go's default would collect a small heap all the time, and let one that is full
// of text double.
func (l limits) garbagePercent(used usage) int {
	// A collection takes time for the objects with pointers and next to none for text, so a heap of many
	// such objects is collected less often.
	garbage := max(used.live/4, min(used.withPointers, used.live))
	if l.Alone {
		garbage *= 3
	}
	garbage = max(garbage, l.Heap-used.live)
	// Go applies the percentage to at least this much.
	const leastHeap = 4 << 20
	return int(100 * garbage / max(used.live, leastHeap))
}

// usage is the memory of the process, in bytes.
type usage struct {
	// held is all that it has from the system.
	held int64
	// live is what the last collection found in use.
	live int64
	// withPointers is the part of the heap that a collection has to read.
	withPointers int64
}

func readUsage() usage {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/gc/heap/live:bytes"},
		{Name: "/gc/scan/heap:bytes"},
	}
	metrics.Read(samples)
	return usage{
		held:         int64(samples[0].Value.Uint64() - samples[1].Value.Uint64()),
		live:         int64(samples[2].Value.Uint64()),
		withPointers: int64(samples[3].Value.Uint64()),
	}
}
