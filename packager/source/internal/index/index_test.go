package index

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	sigsyaml "sigs.k8s.io/yaml"
)

var wantApp = map[string]bool{"app": true}

const regular = `apiVersion: v1
entries:
  aaa:
  - description: |
      app:
      - version: 9.9.9
    version: 0.1.0
  app:
  - annotations:
      changes: |
        - version: 8.8.8
        # not a comment
    dependencies:
    - name: other
      version: 7.7.7
    description: 'Folded over
      version: two lines'
    digest: abc
    urls:
    - app-1.10.tgz
    version: "1.10"
  - version: 1.0.0
    urls:
    - https://example.com/app-1.0.0.tgz
  zzz: []
generated: "2020-01-01T00:00:00Z"
`

const regularJSON = `{"apiVersion":"v1","entries":{"aaa":[{"description":"\"app\":[{ \\"}],
 "app" : [ {"version":"1.10","digest":"abc","urls":["app-1.10.tgz"]}, null, {"version":["bad"]},
 {"version":"1.0.0","urls":["https://example.com/app-1.0.0.tgz"]} ], "zzz":null}, "generated":1}`

var expected = &Index{Names: []string{"aaa", "app", "zzz"}, Entries: map[string][]Entry{"app": {
	{Version: "1.10", Digest: "abc", URLs: []string{"app-1.10.tgz"}},
	{Version: "1.0.0", URLs: []string{"https://example.com/app-1.0.0.tgz"}},
}}}

func edit(old, replacement string) string { return strings.ReplaceAll(regular, old, replacement) }

func TestScan(t *testing.T) {
	for name, text := range map[string]string{
		"as Helm writes it":      regular,
		"BOM and CRLF":           "\ufeff" + edit("\n", "\r\n"),
		"comments and markers":   "# index\n---\n" + edit("\n  app:\n", "\n\n# note\n  'app': # ours\n\n") + "...",
		"no final newline":       strings.TrimSuffix(regular, " []\ngenerated: \"2020-01-01T00:00:00Z\"\n"),
		"unquoted number":        edit(`"1.10"`, "1.10"),
		"flow list":              edit("urls:\n    - app-1.10.tgz", "urls: [app-1.10.tgz]"),
		"dash on its own line":   edit("  - version: 1.0.0", "  -\n    version: 1.0.0"),
		"another chart's broken": edit("    version: 0.1.0", "    version: [\"\n\t}{\n   : :"),
		"a mistyped version":     edit("  - version: 1.0.0", "  - version: {a: b}\n  - null\n  - version: 1.0.0"),
		"very long lines":        edit("    digest:", "    icon: "+strings.Repeat("x", 3*bufferSize)+"\n    digest:"),
		"JSON":                   regularJSON,
		"JSON with a BOM":        "\ufeff\n" + regularJSON,
	} {
		for _, reader := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			got, err := Scan(reader, wantApp)
			if diff := cmp.Diff(expected, got); err != nil || diff != "" {
				t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
			}
		}
	}
}

func TestIrregularIsParsed(t *testing.T) {
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + regular)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"alias":      "base: &v 1.0.0\n" + edit("- version: 1.0.0", "- version: *v"),
		"merge":      "base: &b {version: 1.0.0}\n" + edit("- version: 1.0.0", "- <<: *b"),
		"anchor":     edit("  app:\n  - ann", "  app: &app\n  - ann"),
		"flow style": strings.ReplaceAll(regularJSON, `"entries":`, "entries: "),
		"UTF-16":     string(wide),
	} {
		if _, err := Scan(strings.NewReader(text), wantApp); !errors.Is(err, ErrIrregular) {
			t.Errorf("%s: Scan gave %v", name, err)
		}
		got, err := Parse(strings.NewReader(text), wantApp)
		if diff := cmp.Diff(expected, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestNotAnIndex(t *testing.T) {
	for _, text := range []string{"", "<html>\n<body>Log in: here</body>", `{"error":"no"}`, regularJSON[:90]} {
		_, scanErr := Scan(strings.NewReader(text), wantApp)
		_, parseErr := Parse(strings.NewReader(text), wantApp)
		if scanErr == nil || parseErr == nil {
			t.Errorf("%q: Scan gave %v and Parse %v", text, scanErr, parseErr)
		}
	}
}

// wantAgreement writes an index with text in its free fields, as three libraries
// would, and requires Scan to read each as Parse does.
func wantAgreement(t *testing.T, versions int, text func() string) {
	type object = map[string]any
	entries := object{}
	for _, name := range []string{"a.b", "app", "app-crds", "123"} {
		list := []object{}
		for i := range versions {
			list = append(list, object{
				"version":     fmt.Sprint("1.", i),
				"urls":        []string{"a.tgz"},
				"description": text(),
				"more":        []object{{"version": text()}},
			})
		}
		entries[name] = list
	}
	for _, marshal := range []func(any) ([]byte, error){yaml.Marshal, sigsyaml.Marshal, json.Marshal} {
		data, err := marshal(object{"apiVersion": "v1", "entries": entries, "note": text()})
		if err != nil {
			continue
		}
		want, err := Parse(bytes.NewReader(data), wantApp)
		if err != nil {
			continue // A writer may write control characters that no YAML parser takes.
		}
		got, err := Scan(bytes.NewReader(data), wantApp)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("%v (-Parse +Scan):\n%s\n%s", err, diff, data)
		}
	}
}

func TestScanAgreesWithParse(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{
		"\n", "app:", "- version: 6.6.6", "#", " ", "'", `"`, `\`, "}", "entries:", strings.Repeat("long ", 30),
	}
	for range 100 {
		wantAgreement(t, random.IntN(3), func() string {
			text := []byte("x")
			for range random.IntN(8) {
				text = append(text, pieces[random.IntN(len(pieces))]...)
			}
			return string(text)
		})
	}
}

func FuzzScanAgreesWithParse(f *testing.F) {
	f.Add(regular)
	f.Fuzz(func(t *testing.T, text string) { wantAgreement(t, 1, func() string { return "x" + text }) })
}

func FuzzScanOfAnyText(f *testing.F) {
	f.Add(regular)
	f.Add(regularJSON)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Scan(strings.NewReader(text), wantApp)
		if err != nil {
			return
		}
		for name := range got.Entries {
			if !wantApp[name] {
				t.Errorf("kept %q", name)
			}
		}
	})
}

// large returns an index of about size bytes whose last chart is app.
func large(size int) []byte {
	data := []byte("apiVersion: v1\nentries:\n")
	entry := "  - annotations:\n      licenses: Apache-2.0\n    description: " + strings.Repeat("word ", 40) +
		"\n    digest: " + strings.Repeat("0", 64) + "\n    keywords:\n" + strings.Repeat("    - keyword\n", 12) +
		"    urls:\n    - a.tgz\n    version: 1.0.0\n"
	for i := 0; len(data) < size; i++ {
		data = fmt.Appendf(data, "  chart%d:\n%s", i, strings.Repeat(entry, 200))
	}
	return append(data, "  app:\n"+entry...)
}

func TestMemoryDoesNotFollowTheIndex(t *testing.T) {
	data := large(16 << 20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got, err := Scan(bytes.NewReader(data), wantApp)
	runtime.ReadMemStats(&after)
	if err != nil || len(got.Entries["app"]) != 1 {
		t.Fatal(got, err)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4<<20 {
		t.Errorf("allocated %d bytes for an index of %d", allocated, len(data))
	}
}

func BenchmarkScan60MB(b *testing.B) {
	data := large(60_000_000)
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Scan(bytes.NewReader(data), wantApp); err != nil {
			b.Fatal(err)
		}
	}
}
