// Package slots bounds how much runs at once for each of many keys, such as hosts or tags.
package slots

import (
	"context"
	"sync"
)

// Pool has the same number of slots for every key. It is safe for concurrent use.
type Pool struct {
	size int

	mu    sync.Mutex
	taken map[string]chan struct{}
}

// New returns a pool with size slots for each key. A size of 1 makes it a set of locks.
func New(size int) *Pool {
	return &Pool{size: size, taken: map[string]chan struct{}{}}
}

// Take waits for one of key's slots, and returns the function that gives it back.
func (p *Pool) Take(ctx context.Context, key string) (release func(), err error) {
	p.mu.Lock()
	taken, ok := p.taken[key]
	if !ok {
		taken = make(chan struct{}, p.size)
		p.taken[key] = taken
	}
	p.mu.Unlock()

	select {
	case taken <- struct{}{}:
		return func() { <-taken }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
