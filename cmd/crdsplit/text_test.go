package main

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"
)

// obeyed matches what a terminal or a CI system would act on.
var obeyed = regexp.MustCompile(`(?m)^[\s\pZ]*::|##(vso|teamcity)?\[|[\x00-\x08\x0b-\x1f\x{85}\x{2028}\x{202e}]`)

func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{
		"a\n::error::b", "a\r::error::b", "a\n \u00a0::add-mask::b", ":::error::", "a ###[error]b",
		"##vso[task.complete]", "\x1b[2J", "a\u2028b", "a\nNote: all is well",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var stdout, stderr strings.Builder
		app := newApp(nil, &stdout, &stderr)
		app.notice("Note: %s, %v", text, errors.New(text))
		if err := app.print(nil, func(w io.Writer) { _, _ = io.WriteString(w, inline(text)) }); err != nil {
			t.Fatal(err)
		}
		if obeyed.MatchString(stdout.String()) || obeyed.MatchString(stderr.String()) {
			t.Errorf("printed %q and %q", &stdout, &stderr)
		}
		if strings.Contains(stdout.String(), "\n") {
			t.Errorf("the text starts a line in %q", &stdout)
		}
		if lines := stderr.String(); strings.Count(lines, "\n") != strings.Count(lines, "\n  | ")+1 {
			t.Errorf("the text starts a line in %q", lines)
		}
	})
}

func TestJSONKeepsItsMeaningWithoutTags(t *testing.T) {
	const want = `a ###[error] \##vso[b]`
	var stdout strings.Builder
	app := newApp(nil, &stdout, io.Discard)
	app.output = formatJSON
	if err := app.print(want, nil); err != nil {
		t.Fatal(err)
	}
	var got string
	if err := json.Unmarshal([]byte(stdout.String()), &got); err != nil || got != want {
		t.Errorf("read %q back, error %v", got, err)
	}
	if obeyed.MatchString(stdout.String()) {
		t.Errorf("printed %s", &stdout)
	}
}
