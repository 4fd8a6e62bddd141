package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/crdsplit/crdsplit/internal/transport"
)

// app is one run of the program: its streams, and the flags that all commands share.
type app struct {
	name           string
	stdin          io.Reader
	stdout, stderr io.Writer
	output         format
	progress       *progress
	// started is set once the command line has been accepted, and printed once there is a result.
	started, printed bool
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	return &app{
		name:     programName(),
		stdin:    stdin,
		stdout:   stdout,
		stderr:   stderr,
		output:   formatText,
		progress: newProgress(stderr),
	}
}

// format is the value of --output.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
	// moreFormats is a command's annotation that lists, with spaces, the formats it adds.
	moreFormats = "formats"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "string" }

func (f *format) Set(value string) error {
	*f = format(value)
	return nil
}

func (f *format) check(known []string) error {
	if !slices.Contains(known, string(*f)) {
		return fmt.Errorf("--output takes %s, not %q", strings.Join(known, " or "), *f)
	}
	return nil
}

func formatsOf(cmd *cobra.Command) []string {
	return append([]string{string(formatText), string(formatJSON)}, strings.Fields(cmd.Annotations[moreFormats])...)
}

// print writes a command's result: value with -o json, and otherwise what text writes. Text from a
// chart or a server that text does not put in a table must pass through inline.
func (a *app) print(value any, text func(w io.Writer)) error {
	a.progress.stop()
	a.printed = true
	var out strings.Builder
	if a.output != formatJSON {
		text(&out)
		_, err := io.WriteString(a.stdout, printable(out.String()))
		return err
	}

	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(a.stdout, printableJSON(out.String()))
	return err
}

// notice writes a line to standard error. Only format can start another line, never one of args.
// It is safe for concurrent use.
func (a *app) notice(format string, args ...any) {
	args = slices.Clone(args)
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			args[i] = continued(arg)
		case error:
			args[i] = continued(arg.Error())
		}
	}
	a.progress.println(printable(fmt.Sprintf(format, args...)))
}

// fail reports why the command failed, and returns its exit code.
func (a *app) fail(message string, code int) int {
	// A message may repeat any argument, and any argument may be a URL with a password.
	message = transport.Redact(message, os.Args[1:])
	a.notice("Error: %s", message)
	if a.output == formatJSON && !a.printed {
		failure := struct {
			Error    string `json:"error"`
			ExitCode int    `json:"exitCode"`
		}{message, code}
		_ = a.print(failure, nil) // A failure to print the failure changes nothing.
	}
	return code
}

// terminal returns the file descriptor of a stream that is a terminal.
func terminal(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}
