package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// hint is the next step after one kind of error, in terms of a flag. The library's errors
// give the cause and wrap a reason; only this package knows about flags.
type hint struct {
	reason error
	// flag is the long name of the flag that text mentions. A command without it omits the hint.
	flag string
	text string
}

// hints holds what each command's file registers.
var hints []hint

func registerHints(more ...hint) { hints = append(hints, more...) }

// withAdvice returns an error's message, followed by the hints that fit it and the command.
func withAdvice(cmd *cobra.Command, err error) string {
	parts := []string{err.Error()}
	for _, h := range hints {
		fits := errors.Is(err, h.reason) && cmd.Flags().Lookup(h.flag) != nil
		if fits && !slices.Contains(parts, h.text) {
			parts = append(parts, h.text)
		}
	}
	return strings.Join(parts, "; ")
}
