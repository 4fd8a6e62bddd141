// Package worker runs the work on a chart in another process, which can be capped and killed.
//
// A chart's templates are a program that someone else wrote. Go cannot recover from a full
// stack or a full heap, nor stop a function that never returns, so no guard inside a process
// can hold against all of them.
//
// A task is a function whose argument and result can be sent between processes. A worker is a
// copy of the running program that has called [Serve], and runs one task at a time. A [Pool]
// starts workers as they are needed and reuses them.
package worker

import (
	"context"
	"fmt"
)

// Progress is told that a task has finished some of its steps. It may be called from any goroutine.
type Progress func(done, total int)

// A Task is a function that a worker can run.
//
// In and Out travel as CBOR, which keeps exported fields and follows their json tags. A field
// that JSON omits needs a cbor tag of its own, and a function or a pool needs the tag `cbor:"-"`.
type Task[In, Out any] struct {
	name string
	run  func(context.Context, In, Progress) (Out, error)
}

// Bulky is an output with long byte slices. Those travel beside it, so neither process has to copy them.
type Bulky interface {
	// Bulk returns their places, in an order that does not depend on what they hold.
	Bulk() []*[]byte
}

func bulkOf(out any) []*[]byte {
	if bulky, ok := out.(Bulky); ok {
		return bulky.Bulk()
	}
	return nil
}

// tasks holds every defined task by name, in a form that takes and returns encoded values.
var tasks = map[string]func(ctx context.Context, input []byte, progress Progress) (payloads [][]byte, err error){}

// Define makes a function known to workers. Call it to initialise a package-level variable, so
// that the program and its workers know the same tasks.
func Define[In, Out any](name string, run func(context.Context, In, Progress) (Out, error)) Task[In, Out] {
	tasks[name] = func(ctx context.Context, input []byte, progress Progress) ([][]byte, error) {
		var in In
		if err := decoding.Unmarshal(input, &in); err != nil {
			return nil, fmt.Errorf("the input of %s: %w", name, err)
		}
		out, err := run(ctx, in, progress)
		if err != nil {
			return nil, err
		}
		var bulk [][]byte
		for _, place := range bulkOf(out) {
			bulk = append(bulk, *place)
			*place = nil
		}
		rest, err := encoding.Marshal(out)
		return append([][]byte{rest}, bulk...), err
	}
	return Task[In, Out]{name: name, run: run}
}

// Run runs the task in one of the pool's workers, or in this process if pool is nil. Progress may
// be nil. An error from a worker has the text of the task's error, and answers [errors.Is] as that
// one does. For [errors.As], see [KeepErrorType].
func (t Task[In, Out]) Run(ctx context.Context, pool *Pool, in In, progress Progress) (Out, error) {
	if progress == nil {
		progress = func(int, int) {}
	}
	var out Out
	input, err := encoding.Marshal(in)
	if err != nil {
		return out, fmt.Errorf("the options cannot be sent to a worker: %w", err)
	}
	if pool == nil {
		// The task gets a copy, as in a worker. Its caches know long texts by their place in memory,
		// which does not work for a caller's constants or for bytes that the caller changes later.
		var copied In
		if err := decoding.Unmarshal(input, &copied); err != nil {
			return out, fmt.Errorf("the input of %s: %w", t.name, err)
		}
		return t.run(ctx, copied, progress)
	}
	payloads, err := pool.run(ctx, t.name, input, progress)
	if err != nil {
		return out, err
	}
	if err := decoding.Unmarshal(payloads[0], &out); err != nil {
		return out, err
	}
	for i, place := range bulkOf(out) {
		*place = payloads[1+i]
	}
	return out, nil
}
