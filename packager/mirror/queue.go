package mirror

import (
	"slices"
	"sync"
)

// queue shares out a fixed amount of room. Those who wait for it go by rank, the highest first,
// and those of one rank in the order of their arrival. Nobody is passed by a lower rank, even one
// that would fit, or a stream of small charts would keep a large one waiting to the end.
//
// Waiting needs no context, since those who hold the room end when theirs is cancelled.
type queue struct {
	mu      sync.Mutex
	free    int64
	waiting []waiter
}

type waiter struct {
	rank, room int64
	// turn is closed once the waiter has its room.
	turn chan struct{}
}

func newQueue(room int64) *queue { return &queue{free: room} }

// take waits for room, which must be no more than the queue has in all.
func (q *queue) take(rank, room int64) (release func()) {
	turn := make(chan struct{})
	q.mu.Lock()
	place := slices.IndexFunc(q.waiting, func(other waiter) bool { return other.rank < rank })
	if place < 0 {
		place = len(q.waiting)
	}
	q.waiting = slices.Insert(q.waiting, place, waiter{rank: rank, room: room, turn: turn})
	q.serve()
	q.mu.Unlock()

	<-turn
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.free += room
		q.serve()
	}
}

// serve gives room to the waiters at the front, as long as there is enough.
func (q *queue) serve() {
	for len(q.waiting) > 0 && q.waiting[0].room <= q.free {
		q.free -= q.waiting[0].room
		close(q.waiting[0].turn)
		q.waiting = q.waiting[1:]
	}
}
