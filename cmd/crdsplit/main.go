// Command crdsplit moves the CRDs of a Helm chart into a companion chart, and
// publishes the pair.
package main

import (
	"context"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/crdsplit/crdsplit/packager"
)

// grace is how long an interrupted command has to stop by itself.
const grace = 2 * time.Second

// workers render every chart. They are copies of this process, so there is one set for all of it.
var workers *packager.Workers

func main() {
	packager.ServeWorker()
	postponeCollection()

	// Helm's packages write warnings to the standard logger, once for every render.
	log.SetOutput(io.Discard)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		stop() // A second Ctrl-C ends the program at once.
		time.Sleep(grace)
		os.Exit(exitInterrupted)
	})
	workers = packager.NewWorkers(packager.WorkerOptions{})
	code := newApp(os.Stdin, os.Stdout, os.Stderr).run(ctx, os.Args[1:])
	workers.Close()
	os.Exit(code)
}
