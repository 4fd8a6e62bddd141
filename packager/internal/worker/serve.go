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

	parent := &replier{pipe: os.Stdout}
	os.Stdout = os.Stderr
	for {
		var req request
		payloads, err := receive(os.Stdin, &req)
		if err != nil {
			// The pipe closes however the parent ends, so no worker outlives it, even a busy one.
			os.Exit(0)
		}
		go carryOut(req, payloads[0], parent)
	}
}

// replier sends replies to the parent. It is safe for concurrent use.
type replier struct {
	mu   sync.Mutex
	pipe io.Writer
}

func (r *replier) reply(message reply, payloads ...[]byte) {
	r.mu.Lock()
	err := send(r.pipe, message, payloads...)
	r.mu.Unlock()
	if err != nil {
		os.Exit(0) // The parent is gone.
	}
}

func carryOut(req request, input []byte, parent *replier) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	cache.Age()
	runtime.GOMAXPROCS(req.Limits.Cores)
	limitAddressSpace(req.Limits.Memory)
	go watchMemory(ctx, req.Limits)

	payloads, err := tasks[req.Task](ctx, input, func(done, total int) {
		parent.reply(reply{Done: done, Total: total})
	})
	if err != nil {
		parent.reply(reply{Finished: true, Failure: newFailure(err)})
		return
	}
	parent.reply(reply{Finished: true}, payloads...)
}
