package git

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for address, want := range map[string]struct{ url, path string }{
		"git+https://git.example.com/app.git//deploy/chart/": {"https://git.example.com/app.git", "deploy/chart"},
		"git+https://me:secret@git.example.com/app":          {"https://git.example.com/app", "."},
		"git+ssh://git:secret@git.example.com:22/app//chart": {"ssh://git@git.example.com:22/app", "chart"},
		"git+git@git.example.com:team/app.git//./chart":      {"git@git.example.com:team/app.git", "chart"},
		"git+file:///srv/app//chart":                         {"file:///srv/app", "chart"},
	} {
		remote, err := Parse(address)
		if err != nil || remote.url != want.url || remote.Path != want.path {
			t.Errorf("Parse(%q) = %v, %v; want %+v", address, remote, err, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, address := range []string{
		"git+--option=a:b",
		"git+ssh://-option/app",
		"git+ssh://-option@git.example.com/app",
		"git+git.example.com:-option",
		"git+ext::program",
		"git+helper://git.example.com/app",
		"git+https://git.example.com/app//../chart",
		"git+https://git.example.com/app///chart",
		"git+https://git.example.com/app//chart?ref=main",
		"git+https://me:sec//secret@git.example.com/app",
		"git+https://me:secret%@git.example.com/app",
		"git+me:secret@git.example.com:app",
	} {
		if _, err := Parse(address); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("Parse(%q): error = %v", address, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("git+https://me:secret@git.example.com/app.git//chart")
	f.Add("git+git@git.example.com:app.git//chart")
	f.Fuzz(func(t *testing.T, address string) {
		remote, err := Parse(address)
		if err == nil && (strings.HasPrefix(remote.url, "-") || !filepath.IsLocal(remote.Path)) {
			t.Errorf("Parse(%q) = %q in %q", address, remote.Path, remote.url)
		}
	})
}
