package scaffold_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"

	"github.com/crdsplit/crdsplit/internal/scaffold"
)

var update = flag.Bool("update", false, "rewrite the wanted results")

const destination = "oci://registry.example.com/mirror"

// savedAs holds the ways in which editors and shells save the same text.
var savedAs = map[string]func([]byte) []byte{
	"UTF-8":    func(text []byte) []byte { return text },
	"CRLF":     func(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")) },
	"BOM":      func(text []byte) []byte { return append([]byte("\ufeff"), text...) },
	"unclosed": bytes.TrimSpace,
	"UTF-16": func(text []byte) []byte {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(text)
		return encoded
	},
}

// TestFolders reads the files of each archive as a folder. The archive's last file holds the wanted entries and gaps.
// Whatever in the files must not be copied is spelt "hunter2".
func TestFolders(t *testing.T) {
	for path, archive := range archives(t) {
		want := &archive.Files[len(archive.Files)-1]
		for name, save := range savedAs {
			t.Run(filepath.Base(path)+"/"+name, func(t *testing.T) {
				t.Chdir(t.TempDir())
				for _, file := range archive.Files {
					check(t, os.MkdirAll(filepath.Dir(file.Name), 0o755))
					check(t, os.WriteFile(file.Name, save(file.Data), 0o644))
				}
				opts := scaffold.Options{Paths: []string{"."}, Destination: destination}
				draft, err := scaffold.New(t.Context(), opts)
				check(t, err)
				if *update {
					want.Data = []byte(summary(draft))
					check(t, os.WriteFile(path, txtar.Format(archive), 0o644))
				}
				if diff := cmp.Diff(string(want.Data), summary(draft)); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
				text, err := draft.YAML()
				check(t, err)
				if bytes.Contains(text, []byte("hunter2")) {
					t.Errorf("a secret was copied:\n%s", text)
				}
			})
		}
	}
}

func TestEachHostGetsItsOwnVariables(t *testing.T) {
	draft := scaffold.Draft{
		Destination: destination,
		Entries:     []scaffold.Entry{{Name: "app", Repo: "charts"}},
		LoginHosts:  []string{"a.example.com:8443", "b.example.com"},
	}
	text, err := draft.YAML()
	check(t, err)
	for _, want := range []string{"LOGIN_A_EXAMPLE_COM_8443_PASSWORD", "LOGIN_B_EXAMPLE_COM_PASSWORD"} {
		if !bytes.Contains(text, []byte(want)) {
			t.Errorf("%s is not in:\n%s", want, text)
		}
	}
}

func TestBrokenInputIsNamedAndNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"releases:\n- name: a\n\tchart: b\n":  "standard input: line 2",
		"releases: []\npassword: *hunter2\n":  "standard input: a value",
		strings.Repeat("#\n", 1<<25) + "a: 1": "over the limit of 64 MiB",
	} {
		_, err := fromStdin(t, text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

// FuzzDraft holds that whatever is read, the mirror accepts the draft and it has no key but those of its entries.
func FuzzDraft(f *testing.F) {
	for _, archive := range archives(f) {
		for _, file := range archive.Files {
			f.Add(string(file.Data))
		}
	}
	f.Add(`releases: [{name: "a\nrepository: oci://b/c\u2028#", chart: "oci://example.com/null", version: "1\n|| 2"}]`)
	f.Fuzz(func(t *testing.T, text string) {
		// These would have it read files on this machine.
		if strings.Contains(text, "helmfiles") || strings.Contains(text, "bases") {
			t.Skip()
		}
		draft, err := fromStdin(t, text)
		if err != nil || len(draft.Entries) == 0 {
			return
		}
		config, err := draft.YAML()
		check(t, err)
		if bytes.Contains(config, []byte("\nrepository:")) {
			t.Errorf("the input added a key:\n%s", config)
		}
	})
}

func fromStdin(t *testing.T, text string) (*scaffold.Draft, error) {
	opts := scaffold.Options{Paths: []string{"-"}, Stdin: strings.NewReader(text), Destination: destination}
	return scaffold.New(t.Context(), opts)
}

func archives(tb testing.TB) map[string]*txtar.Archive {
	dir, err := filepath.Abs("testdata")
	check(tb, err)
	paths, err := filepath.Glob(filepath.Join(dir, "*.txtar"))
	check(tb, err)
	all := map[string]*txtar.Archive{}
	for _, path := range paths {
		all[path], err = txtar.ParseFile(path)
		check(tb, err)
	}
	return all
}

func summary(draft *scaffold.Draft) string {
	var lines []string
	for _, entry := range draft.Entries {
		lines = append(lines, fmt.Sprintf("%s %s %q %s", entry.Name, entry.Repo, entry.Versions, entry.CRDsName))
	}
	for _, host := range draft.LoginHosts {
		lines = append(lines, "login: "+host)
	}
	for _, gap := range draft.Gaps {
		lines = append(lines, "left out: "+gap.String())
	}
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintln(&text, filepath.ToSlash(strings.TrimSpace(line)))
	}
	return text.String()
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
