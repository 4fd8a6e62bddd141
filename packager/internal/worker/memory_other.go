//go:build !linux

package worker

import "math"

// limitAddressSpace does nothing here, so the regular checks of the memory are the only limit.
func limitAddressSpace(int64) {}

func containerMemory() int64 { return math.MaxInt64 }
