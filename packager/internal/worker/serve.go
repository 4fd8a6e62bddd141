package worker

import (
	"context"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
)

// workerVariable is set in the environment of a worker.
const workerVariable = "CRDSPLIT_WORKER"

// stackLimit is over ten times what the deepest nesting of includes that Helm allows takes.
const stackLimit = 64 << 20

// canServe is set once the program has shown that a copy of it would become a worker.
var canServe atomic.Bool

// Serve makes this process a worker if a Pool started it, and then never returns. In any other
// process it returns at once.
func Serve() {
	if os.Getenv(workerVariable) == "" {
		canServe.Store(true)
		return
	}
	// A terminal sends Ctrl-C to the workers too, but it is for the parent to decide when they end.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	// Helm's packages log warnings at every render. Standard error is kept for the cause of a crash.
	log.SetOutput(io.Discard)
	debug.SetMaxStack(stackLimit)

	send := replyTo(os.Stdout)
	os.Stdout = os.Stderr
	requests := decoding.NewDecoder(os.Stdin)
	for {
		var req request
		if requests.Decode(&req) != nil {
			// The pipe closes however the parent ends, so no worker outlives it, even a busy one.
			os.Exit(0)
		}
		go func() { send(carryOut(req, send)) }()
	}
}

// replyTo returns a function that sends a reply, and is safe for concurrent use.
func replyTo(parent io.Writer) func(reply) {
	var mu sync.Mutex
	replies := encoding.NewEncoder(parent)
	return func(r reply) {
		mu.Lock()
		defer mu.Unlock()
		if replies.Encode(r) != nil {
			os.Exit(0) // The parent is gone.
		}
	}
}

func carryOut(req request, send func(reply)) reply {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	cache.Age()
	runtime.GOMAXPROCS(req.Limits.Cores)
	limitAddressSpace(req.Limits.Memory)
	go watchMemory(ctx, req.Limits)

	output, err := tasks[req.Task](ctx, req.Input, func(done, total int) {
		send(reply{Done: done, Total: total})
	})
	if err != nil {
		return reply{Finished: true, Failure: newFailure(err)}
	}
	return reply{Finished: true, Output: output}
}
