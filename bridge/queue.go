package bridge

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// A queue admits callers in order of arrival, a limited number at a time. One
// whose session is busy keeps its place, and does not hold up those behind it.
type queue struct {
	width, length int

	mu      sync.Mutex
	running []*ticket
	waiting []*ticket
}

type ticket struct {
	session  string
	admitted chan struct{}
}

// enter waits for the caller's turn.
func (q *queue) enter(ctx context.Context, session string) (leave func(), err error) {
	t := &ticket{session: session, admitted: make(chan struct{})}
	leave = func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		same := func(other *ticket) bool { return other == t }
		q.running, q.waiting = slices.DeleteFunc(q.running, same), slices.DeleteFunc(q.waiting, same)
		q.admit()
	}
	if !q.join(t) {
		return nil, fmt.Errorf("%w (%d); try again when one has finished", ErrQueueFull, q.length)
	}
	select {
	case <-t.admitted:
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

func (q *queue) join(t *ticket) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, t)
	q.admit()
	if len(q.waiting) > q.length {
		q.waiting = q.waiting[:q.length]
		return false
	}
	return true
}

func (q *queue) admit() {
	q.waiting = slices.DeleteFunc(q.waiting, func(t *ticket) bool {
		busy := t.session != "" && slices.ContainsFunc(q.running, func(r *ticket) bool { return r.session == t.session })
		if busy || len(q.running) >= q.width {
			return false
		}
		q.running = append(q.running, t)
		close(t.admitted)
		return true
	})
}
