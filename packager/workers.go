package packager

import "github.com/crdsplit/crdsplit/packager/internal/worker"

type (
	// Workers are processes that render charts under limits of memory, stack and time. A chart that
	// runs away fails with [ErrRunaway], and the program goes on. Close them when done.
	Workers = worker.Pool
	// WorkerOptions set the number of workers and their limits. The zero value is ready to use.
	WorkerOptions = worker.Options
)

// ServeWorker must be the first call in the main function of a program that uses [Workers], which
// are copies of that program. In such a copy it never returns. Otherwise it returns at once.
func ServeWorker() { worker.Serve() }

// NewWorkers returns workers for the Workers field of the options. They start when first needed,
// are reused from chart to chart, and end with the program at the latest.
func NewWorkers(opts WorkerOptions) *Workers { return worker.NewPool(opts) }
