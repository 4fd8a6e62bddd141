package mirror

import (
	"context"
	"encoding/binary"
	"runtime"

	"github.com/crdsplit/crdsplit/internal/slots"
)

const (
	// destinationRequests is how many versions are looked up in the mirror at once.
	destinationRequests = 64
	// sourceRequests and sourceJobs bound what is under way for one repository, and seriesJobs for
	// one chart. A job that waits for the network holds only packed archives.
	sourceRequests = 32
	sourceJobs     = 32
	seriesJobs     = 16
	// cosignRuns is how many cosign programs run at once.
	cosignRuns = 8
	// unpackedBudget bounds the unpacked size of the charts that are being split or compared
	// together. Those steps take most of a run's memory, in proportion to that size.
	unpackedBudget = 40 << 20
	// leastWeight keeps small charts, too, from being admitted without end.
	leastWeight = unpackedBudget / 64
)

// limits bounds a run's connections, processes and memory, however many versions it has.
type limits struct {
	destination, cosign limit
	// These have slots for each repository, so that a slow one takes no room from the others.
	sourceRequests, sourceJobs limit
	// These have slots for each chart's name.
	series, seriesJobs limit
	// These are given out by a job's rank.
	cores, unpacked *queue
}

func newLimits() *limits {
	return &limits{
		destination: newLimit(destinationRequests),
		// The one more keeps a core busy while a result comes back from a worker process.
		cores:          newQueue(int64(runtime.GOMAXPROCS(0)) + 1),
		cosign:         newLimit(cosignRuns),
		sourceRequests: newLimit(sourceRequests),
		sourceJobs:     newLimit(sourceJobs),
		series:         newLimit(1),
		seriesJobs:     newLimit(seriesJobs),
		unpacked:       newQueue(unpackedBudget),
	}
}

// limit bounds how many goroutines do one thing at once. Waiting needs no context, since those who
// hold the slots end when theirs is cancelled.
type limit struct{ pool *slots.Pool }

func newLimit(size int) limit { return limit{slots.New(size)} }

func (l limit) take() (release func()) { return l.takeFor("") }

func (l limit) takeFor(key string) (release func()) {
	release, _ = l.pool.Take(context.Background(), key) // Only a context's end makes it fail.
	return release
}

// admit ranks a job, and waits until there is memory to work on its download. One that is larger
// than the budget runs alone. The previous job must have been admitted.
//
// The largest charts rank highest, so that a run does not end with one core on a large chart and
// the others idle. The versions of a chart share one rank, so that they reach the workers one after
// another, while those still have its files in their caches.
func (l *limits) admit(j *job) (release func()) {
	if j.previous != nil {
		j.rank = j.previous.rank
	}
	if j.download == nil {
		return func() {}
	}
	size := unpackedSize(j.download.Data)
	if j.rank == 0 {
		j.rank = size
	}
	return l.unpacked.take(j.rank, min(max(size, leastWeight), unpackedBudget))
}

// takeCore waits until a job may have a chart rendered.
func (l *limits) takeCore(j *job) (release func()) { return l.cores.take(j.rank, 1) }

// unpackedSize estimates an archive's size without unpacking it. A gzip stream ends with that
// size, but it counts a packed subchart as packed, so a usual ratio serves as the least.
func unpackedSize(archive []byte) int64 {
	const sizeField, usualRatio = 4, 8
	estimate := usualRatio * int64(len(archive))
	if len(archive) < sizeField {
		return estimate
	}
	stated := binary.LittleEndian.Uint32(archive[len(archive)-sizeField:])
	return max(estimate, int64(stated))
}
