package imagename_test

import (
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/imagename"
)

var pin = "@sha256:" + strings.Repeat("a", 64)

func TestParse(t *testing.T) {
	for text, want := range map[string]struct{ full, path string }{
		"nginx":                   {"docker.io/library/nginx:latest", "docker.io/library/nginx"},
		"team/app:1":              {"docker.io/team/app:1", "docker.io/team/app"},
		"index.docker.io/nginx:1": {"docker.io/library/nginx:1", "docker.io/library/nginx"},
		"Quay.io/a/b:V1":          {"quay.io/a/b:V1", "quay.io/a/b"},
		"localhost:5000/a" + pin:  {"localhost:5000/a" + pin, "localhost-5000/a"},
		"[::1]:5000/a:1" + pin:    {"[::1]:5000/a:1" + pin, "ip--1-5000/a"},
	} {
		name, err := imagename.Parse(text)
		if err != nil || name.String() != want.full || name.Path() != want.path {
			t.Errorf("Parse(%q) = %s at %s, %v; want %+v", text, name, name.Path(), err, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{"", "a:", "a@", "a/B", "a b", "h.io/../a", "https://h.io/a", "me:secret@h.io/a"} {
		_, err := imagename.Parse(text)
		if err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("Parse(%q): error = %v", text, err)
		}
	}
}

func FuzzFullNameParsesToItself(f *testing.F) {
	f.Add("nginx")
	f.Add("localhost:5000/a/b:1" + pin)
	f.Fuzz(func(t *testing.T, text string) {
		name, err := imagename.Parse(text)
		if err != nil {
			return
		}
		again, err := imagename.Parse(name.String())
		if err != nil || again != name {
			t.Errorf("%q is %+v, and then %+v, %v", text, name, again, err)
		}
	})
}
