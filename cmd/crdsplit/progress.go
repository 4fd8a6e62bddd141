package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/crdsplit/crdsplit/oci"
)

const (
	// quietStart keeps a quick run from flickering.
	quietStart     = 300 * time.Millisecond
	redrawInterval = 100 * time.Millisecond
)

// progress owns standard error. On a terminal it keeps the last line for the
// transfers under way.
type progress struct {
	out io.Writer
	// width is that of the terminal, and 0 if there is none.
	width int

	mu        sync.Mutex
	transfers map[string]oci.Transfer
	nextDraw  time.Time
	drawn     bool
}

func newProgress(out io.Writer) *progress {
	p := &progress{out: out, transfers: map[string]oci.Transfer{}, nextDraw: time.Now().Add(quietStart)}
	if fd, ok := terminal(out); ok && os.Getenv("TERM") != "dumb" {
		p.width, _, _ = term.GetSize(fd) // Without a size there is no progress line.
	}
	return p
}

// hook returns the progress hook of a connection, which is nil off a terminal.
func (p *progress) hook() func(oci.Transfer) {
	if p.width <= 1 {
		return nil
	}
	return p.report
}

func (p *progress) report(transfer oci.Transfer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if transfer.Ended {
		delete(p.transfers, transfer.Name)
		if len(p.transfers) == 0 {
			p.erase()
		}
		return
	}
	p.transfers[transfer.Name] = transfer
	p.draw(p.line)
}

// steps returns a hook that counts steps, which is nil off a terminal.
func (p *progress) steps(what string) func(done, total int) {
	if p.width <= 1 {
		return nil
	}
	return func(done, total int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.draw(func() string { return fmt.Sprintf("%s: %d of %d", what, done, total) })
	}
}

func (p *progress) draw(line func() string) {
	now := time.Now()
	if now.Before(p.nextDraw) {
		return
	}
	p.nextDraw = now.Add(redrawInterval)
	p.drawn = true
	// The line is padded and cut to the width, so that it covers the last one and never wraps.
	fmt.Fprintf(p.out, "\r%-*.*s", p.width-1, p.width-1, printable(inline(line())))
}

// line shows the largest transfer, which is likely to be the one waited for.
func (p *progress) line() string {
	var shown oci.Transfer
	for _, transfer := range p.transfers {
		if max(transfer.Total, transfer.Done) >= max(shown.Total, shown.Done) {
			shown = transfer
		}
	}
	verb, amount := "Downloading", byteSize(shown.Done)
	if shown.Upload {
		verb = "Uploading"
	}
	if shown.Total > 0 {
		amount = fmt.Sprintf("%3d%% of %s", shown.Done*100/shown.Total, byteSize(shown.Total))
	}
	line := fmt.Sprintf("%s %s  %s", verb, amount, shown.Name)
	if others := len(p.transfers) - 1; others > 0 {
		line += fmt.Sprintf(" (and %d more)", others)
	}
	return line
}

func (p *progress) erase() {
	if p.drawn {
		fmt.Fprintf(p.out, "\r%*s\r", p.width-1, "")
		p.drawn = false
	}
}

func (p *progress) println(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	fmt.Fprintln(p.out, line)
}

func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
}
