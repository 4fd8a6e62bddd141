package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// firstCollection is the size that the process may reach before its garbage is first collected.
const firstCollection = 64 << 20

// postponeCollection spares a short command, such as a sync with nothing to do, the many collections
// that Go would make of its small heap. After the first one, Go's own pace is back.
func postponeCollection() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	percent := debug.SetGCPercent(-1)
	limit := debug.SetMemoryLimit(firstCollection)
	restore := func(struct{}) {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	}
	// A tiny object could share its memory with others, and then outlive the collection.
	runtime.AddCleanup(new([32]byte), restore, struct{}{})
}
