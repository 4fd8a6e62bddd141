package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/packager"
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

// noticeFlags has the flags that can remedy each kind of notice.
var noticeFlags = map[packager.NoticeKind][]string{
	packager.NoticeEmpty:    {"crd-values", "api-versions"},
	packager.NoticeConflict: {"crd-values"},
	packager.NoticeSecret:   {"strip-descriptions"},
}

// noticeWithAdvice returns a notice's message, followed by the command's flags that bear on it.
func noticeWithAdvice(cmd *cobra.Command, notice packager.Notice) string {
	var flags []string
	for _, name := range noticeFlags[notice.Kind] {
		if flag := cmd.Flags().Lookup(name); flag != nil && !flag.Changed {
			flags = append(flags, "--"+name)
		}
	}
	if len(flags) == 0 {
		return notice.Message
	}
	return notice.Message + " See " + strings.Join(flags, " and ") + "."
}
