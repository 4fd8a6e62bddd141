package worker

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// defaultProcesses bounds the memory of a run on a machine with many cores.
	defaultProcesses = 3
	defaultMemory    = 2 << 30
	// A task may take baseTime, and timePerMiB more for each MiB of its input, up to longestTime.
	baseTime    = 30 * time.Second
	timePerMiB  = 20 * time.Second
	longestTime = 10 * time.Minute
	// sharedHeap is the size that the heaps of a pool's workers may always reach between them.
	sharedHeap = 200 << 20
)

// Options set the limits of a Pool. The zero value is ready to use.
type Options struct {
	// Processes is the most workers that run at once. Default: one for each core, up to 3.
	Processes int
	// Memory is the most bytes that one worker may use. Default: 2 GiB, or two thirds of the
	// memory of the container that the program runs in, if that is less.
	Memory int64
	// Time is the longest that one chart may take, or one step of a task that reports progress.
	// Default: 30 seconds and 20 more for each MiB of archive, up to 10 minutes.
	Time time.Duration
}

// A Pool is a set of worker processes. It is safe for concurrent use. Its workers end when it is
// closed, or when the program ends in any way.
type Pool struct {
	opts Options
	// turns holds a token for each task that is under way.
	turns chan struct{}
	// tasks counts those and the ones that wait for a turn.
	tasks atomic.Int64
	// started counts the workers that were ever started.
	started atomic.Int64

	mu     sync.Mutex
	idle   []*process
	closed bool
}

// NewPool returns a pool. It starts no process until there is a task.
func NewPool(opts Options) *Pool {
	if opts.Processes <= 0 {
		opts.Processes = min(runtime.GOMAXPROCS(0), defaultProcesses)
	}
	if opts.Memory <= 0 {
		opts.Memory = min(defaultMemory, containerMemory()/3*2)
	}
	return &Pool{opts: opts, turns: make(chan struct{}, opts.Processes)}
}

// Close ends the idle workers, and each of the others once its task is done.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, worker := range p.idle {
		worker.kill()
	}
	p.idle = nil
	p.closed = true
}

// run waits for a worker, and has it carry out a task.
func (p *Pool) run(ctx context.Context, task string, input []byte, progress Progress) ([][]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	p.tasks.Add(1)
	defer p.tasks.Add(-1)
	select {
	case p.turns <- struct{}{}:
		defer func() { <-p.turns }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	worker, err := p.take()
	if err != nil {
		return nil, err
	}

	req := request{Task: task, Limits: p.limits()}
	outcome, err := worker.call(ctx, req, input, cmp.Or(p.opts.Time, timeFor(len(input))), progress)
	if err != nil {
		worker.kill()
		return nil, err
	}
	p.put(worker)
	if outcome.Failure != nil {
		return nil, outcome.Failure.asError()
	}
	return outcome.payloads, nil
}

// limits divides the cores among the tasks. A worker with more than its share would render several
// modes at once, which takes more memory and repeats what they would share one after another.
func (p *Pool) limits() limits {
	busy := min(int(p.tasks.Load()), p.opts.Processes)
	return limits{
		Memory: p.opts.Memory,
		Heap:   sharedHeap / int64(p.opts.Processes),
		Alone:  p.started.Load() == 1 && busy == 1,
		Cores:  max(runtime.GOMAXPROCS(0)/busy, 1),
	}
}

func timeFor(inputBytes int) time.Duration {
	allowed := baseTime + timePerMiB/(1<<20)*time.Duration(inputBytes)
	return min(allowed, longestTime).Round(time.Second)
}

// take returns the worker that was used last, whose caches are the most likely to help, or a new one.
func (p *Pool) take() (*process, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errors.New("the workers are closed")
	}
	for len(p.idle) > 0 {
		last := len(p.idle) - 1
		worker := p.idle[last]
		p.idle = p.idle[:last]
		if !worker.hasEnded() {
			return worker, nil
		}
	}
	p.started.Add(1)
	return start()
}

func (p *Pool) put(worker *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		worker.kill()
		return
	}
	p.idle = append(p.idle, worker)
}
