package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// Transfer is the state of one download or upload.
type Transfer struct {
	Name   string
	Upload bool
	// Done and Total count bytes. Total is -1 when the server does not say.
	Done, Total int64
	// Ended is set in the last report of an attempt, whether or not it succeeded.
	Ended bool
}

// slowestCommit is the rate, in bytes a second, that a server is allowed for
// hashing and storing an upload before it answers.
const slowestCommit = 10 << 20

// watchdog follows one attempt. It reports the progress, and cancels the attempt
// if the server keeps it waiting. Its timer runs only while it is the server's
// turn, so that a slow end of a copy is not blamed on the other end.
type watchdog struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	host   string
	stall  time.Duration
	timer  *time.Timer

	name     string
	progress func(Transfer)
	// mu orders the reports, since net/http may still read a request's body after the answer.
	mu    sync.Mutex
	ended bool
}

func newWatchdog(req *http.Request, stall time.Duration, name string, progress func(Transfer)) *watchdog {
	w := &watchdog{host: req.URL.Host, stall: stall, name: name, progress: progress}
	w.ctx, w.cancel = context.WithCancelCause(req.Context())
	w.timer = time.AfterFunc(stall, func() { w.cancel(errStalled) })
	// A stream may be abandoned by cancelling its context, and must still be reported as ended.
	context.AfterFunc(w.ctx, w.stop)
	return w
}

func (w *watchdog) arm(extra time.Duration) { w.timer.Reset(w.stall + extra) }

func (w *watchdog) disarm() { w.timer.Stop() }

func (w *watchdog) stop() {
	w.disarm()
	w.cancel(nil)
	w.report(Transfer{Ended: true})
}

func (w *watchdog) report(transfer Transfer) {
	if w.progress == nil || w.name == "" {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.ended {
		w.ended = transfer.Ended
		transfer.Name = w.name
		w.progress(transfer)
	}
}

// interruption returns the error of an attempt that failed with err.
func (w *watchdog) interruption(err error) error {
	if errors.Is(context.Cause(w.ctx), errStalled) {
		err = fmt.Errorf("%w for %s", errStalled, w.stall)
	}
	return &InterruptedError{Host: w.host, Err: err}
}

// upload is a request's body. It is the server's turn between two reads.
type upload struct {
	io.ReadCloser
	watch       *watchdog
	done, total int64
}

func (u *upload) Read(p []byte) (int, error) {
	u.watch.disarm()
	n, err := u.ReadCloser.Read(p)
	u.done += int64(n)
	var commit time.Duration
	if u.done == u.total {
		commit = time.Duration(u.total/slowestCommit) * time.Second
	}
	u.watch.arm(commit)
	u.watch.report(Transfer{Upload: true, Done: u.done, Total: u.total})
	return n, err
}

// download is a response's body. It is the server's turn during a read.
type download struct {
	body        io.ReadCloser
	watch       *watchdog
	done, total int64
	// limit is 0 for a stream.
	limit int64
	// err is why the transfer broke, which a consumer might not pass on.
	err error
}

func (d *download) Read(p []byte) (int, error) {
	if d.err != nil {
		return 0, d.err
	}
	d.watch.arm(0)
	n, err := d.body.Read(p)
	d.watch.disarm()
	d.done += int64(n)
	if n > 0 {
		d.watch.report(Transfer{Done: d.done, Total: d.total})
	}
	if d.limit > 0 && d.done > d.limit {
		err = d.tooLarge()
	}
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	d.err = d.watch.interruption(err)
	return n, d.err
}

func (d *download) Close() error {
	defer d.watch.stop()
	return d.body.Close()
}

func (d *download) tooLarge() error {
	const mebibyte = 1 << 20
	return fmt.Errorf("%w of %d MiB", errTooLarge, (d.limit+mebibyte-1)/mebibyte)
}
