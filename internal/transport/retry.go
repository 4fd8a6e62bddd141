package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

// Retry bounds the attempts at one request.
type Retry struct {
	// Attempts is the most times a request is sent. Default 9. A server that
	// refuses connections or stalls gets at most 3.
	Attempts int
	// Backoff is the first pause, which doubles up to 100 times itself. Default 50 ms.
	Backoff time.Duration
	// Stall is how long a transfer may make no progress. Default 30 s.
	Stall time.Duration
}

const (
	// attemptsWhenDown keeps the wait for a server that is not there short.
	attemptsWhenDown = 3
	maxRetryAfter    = 2 * time.Minute
)

func (r Retry) withDefaults() Retry {
	return Retry{
		Attempts: cmp.Or(r.Attempts, 9),
		Backoff:  cmp.Or(r.Backoff, 50*time.Millisecond),
		Stall:    cmp.Or(r.Stall, 30*time.Second),
	}
}

// Repeat calls try until it returns anything but an [InterruptedError]. When the
// attempts are used up, the last interruption becomes an [Error].
func (r Retry) Repeat(ctx context.Context, try func() error) error {
	r = r.withDefaults()
	for attempt := 1; ; attempt++ {
		err := try()
		interruption, ok := errors.AsType[*InterruptedError](err)
		if !ok {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		pause := r.pause(attempt)
		if busy, ok := errors.AsType[*busyError](interruption.Err); ok {
			pause = max(pause, busy.wait)
		}
		if attempt >= min(r.Attempts, judge(interruption.Err).attempts) || pause > maxRetryAfter {
			return &Error{Host: interruption.Host, Attempts: attempt, Err: interruption.Err}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// pause has jitter, so that requests that failed together do not return together.
func (r Retry) pause(attempt int) time.Duration {
	doublings := min(attempt-1, 7)
	longest := min(r.Backoff<<doublings, 100*r.Backoff)
	return longest/2 + rand.N(longest/2+1)
}

// busyError is a response that invites another attempt.
type busyError struct {
	status int
	wait   time.Duration
}

func (e *busyError) Error() string {
	if e.wait > maxRetryAfter {
		return fmt.Sprintf("%s, and asks for a wait of %s", StatusText(e.status), e.wait.Round(time.Second))
	}
	return StatusText(e.status)
}

func isBusy(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented
}

// retryAfter reads both forms of the header: seconds, and a date.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseInt(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	return 0
}
