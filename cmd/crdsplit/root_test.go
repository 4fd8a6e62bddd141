package main

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
)

func TestInterrupt(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt to a process")
	}
	asked := make(chan struct{})
	server := testserver.New(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(asked)
		<-r.Context().Done()
	}))
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "crdsplit", "package", "app", "--repo", server.URL)
	cmd.Dir, cmd.Stderr = t.TempDir(), &stderr
	must(cmd.Start())
	<-asked
	must(cmd.Process.Signal(os.Interrupt))
	exit, _ := errors.AsType[*exec.ExitError](cmd.Wait())
	if exit == nil || exit.ExitCode() != exitInterrupted || stderr.String() != "Error: interrupted\n" {
		t.Errorf("%v: %q", exit, &stderr)
	}
}

func TestProgressLine(t *testing.T) {
	var out bytes.Buffer
	p := &progress{out: &out, width: 41, transfers: map[string]oci.Transfer{}}
	p.hook()(oci.Transfer{Name: "app \x1b 1.0.0-with-a-long-tail", Upload: true, Done: 1 << 20, Total: 4 << 20})
	p.println("a notice")
	want := "\rUploading  25% of 4.0 MiB  app \ufffd 1.0.0-w\r" + strings.Repeat(" ", 40) + "\ra notice\n"
	if out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
	if newProgress(&out).hook() != nil {
		t.Error("there is progress off a terminal")
	}
}
