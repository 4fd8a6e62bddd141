package worker

import (
	"math"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// reservedBeyondUse covers what a process maps without using it, such as the stacks of its
// threads and the gaps in its heap.
const reservedBeyondUse = 1 << 30

// limitAddressSpace has the kernel refuse an allocation far past the limit, even one that comes
// between two checks of the memory. A lower limit that the process was started with stays.
func limitAddressSpace(limit int64) {
	var data syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_DATA, &data) != nil {
		return
	}
	data.Cur = min(data.Cur, uint64(limit)+reservedBeyondUse)
	_ = syscall.Setrlimit(syscall.RLIMIT_DATA, &data) // Where a sandbox forbids it, the checks remain.
}

// containerMemory returns the memory limit of the process's control group. Kubernetes ends every
// process of a container that passes it, so a worker must end before that.
func containerMemory() int64 {
	text, _ := os.ReadFile("/sys/fs/cgroup/memory.max") // It is absent outside a container.
	limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return math.MaxInt64
	}
	return limit
}
