package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// ErrCrashed marks a worker that ended in the middle of a task, though not at one of its limits.
var ErrCrashed = errors.New("the process that worked on the chart ended")

// tick is the unit in which a task's time is counted. Counting ticks, unlike a deadline, leaves
// out the time for which the program was suspended.
const tick = 50 * time.Millisecond

// process is a worker, as its parent sees it.
type process struct {
	cmd      *exec.Cmd
	requests io.Writer
	replies  chan received
	stderr   firstBytes
	// ended is closed once the process is gone. Only then may stderr and cmd.ProcessState be read.
	ended chan struct{}
}

// received is a reply and its payloads.
type received struct {
	reply
	payloads [][]byte
}

func start() (*process, error) {
	if !canServe.Load() {
		// A copy of such a program would do all of its work over again, and start copies of its own.
		return nil, errors.New("a program that uses workers must call ServeWorker at the start of main")
	}
	program, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("start a worker: %w", err)
	}
	p := &process{replies: make(chan received), ended: make(chan struct{})}
	p.cmd = exec.Command(program) //nolint:noctx // A worker outlives the task that starts it.
	p.cmd.Args[0] = os.Args[0]
	p.cmd.Env = append(os.Environ(), workerVariable+"=1")
	p.cmd.Stderr = &p.stderr
	stdin, err := p.cmd.StdinPipe()
	if err != nil {
		return nil, fmt.Errorf("start a worker: %w", err)
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, fmt.Errorf("start a worker: %w", err)
	}
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("start a worker: %w", err)
	}
	p.requests = stdin
	go p.listen(stdout)
	return p, nil
}

// listen passes on the worker's replies until it ends.
func (p *process) listen(stdout io.Reader) {
	for {
		var next reply
		payloads, err := receive(stdout, &next)
		if err != nil {
			break
		}
		p.replies <- received{next, payloads}
	}
	_ = p.cmd.Process.Kill() // It has ended already, unless it wrote something that is not a reply.
	_ = p.cmd.Wait()         // ProcessState says how it ended.
	close(p.ended)
}

// call returns the outcome of a request. After an error, the process is of no further use.
func (p *process) call(
	ctx context.Context, req request, input []byte, allowed time.Duration, progress Progress,
) (received, error) {
	// A worker that cannot be written to has ended, which the loop finds out.
	go func() { _ = send(p.requests, req, input) }()

	clock := time.NewTicker(tick)
	defer clock.Stop()
	for left := allowed; left > 0; {
		select {
		case next := <-p.replies:
			if next.Finished {
				return next, nil
			}
			progress(next.Done, next.Total)
			left = allowed
		case <-clock.C:
			left -= tick
		case <-p.ended:
			return received{}, p.whyEnded(req.Limits.Memory)
		case <-ctx.Done():
			return received{}, ctx.Err()
		}
	}
	return received{}, fmt.Errorf("%w within %s; look for a loop or a call that never ends", render.ErrLimit, allowed)
}

// whyEnded reads the last words of a worker, which the Go runtime writes where it cannot go on.
func (p *process) whyEnded(memoryLimit int64) error {
	said := string(p.stderr)
	switch {
	case strings.Contains(said, "stack overflow"):
		return fmt.Errorf("%w within %d MiB of stack; look for a value or a template that holds itself",
			render.ErrLimit, stackLimit>>20)
	case strings.Contains(said, outOfMemory), strings.Contains(said, "cannot allocate memory"):
		return fmt.Errorf("%w within %d MiB of memory; look for a template that builds a huge value",
			render.ErrLimit, memoryLimit>>20)
	case said == "":
		return fmt.Errorf("%w (%s); check that the machine has memory to spare", ErrCrashed, p.cmd.ProcessState)
	}
	firstLine, _, _ := strings.Cut(strings.TrimSpace(said), "\n")
	return fmt.Errorf("%w (%s); please report this chart to crdsplit", ErrCrashed, firstLine)
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// kill ends the process, and waits until its memory is free.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have ended by itself.
	for {
		select {
		case <-p.replies:
		case <-p.ended:
			return
		}
	}
}

// firstBytes keeps the start of what is written to it. A crash's cause comes before its long trace.
type firstBytes []byte

func (b *firstBytes) Write(data []byte) (int, error) {
	const most = 1 << 10
	room := most - len(*b)
	*b = append(*b, data[:min(len(data), room)]...)
	return len(data), nil
}
