package blockyaml_test

import (
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/packager/internal/manifest/blockyaml"
)

func sample(tb testing.TB) string {
	tb.Helper()
	data, err := os.ReadFile("../testdata/sample.yaml")
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

func TestWellFormedTakesGeneratedYAML(t *testing.T) {
	if !blockyaml.WellFormed(sample(t)) {
		t.Error("the sample needs the parser, which is the slow way")
	}
}

// FuzzWellFormed holds the scanner never to accept what the parser refuses.
func FuzzWellFormed(f *testing.F) {
	f.Add(sample(f))
	for _, seed := range []string{
		"a: b: c", "a:\n  - b\n c: d", "a: 'open", "a: |\n  \n x", "a: [b, c", "a: {b: c, d}",
		"a: [{b: [c, 'd']}, - e]", "a: 1\na: 2", "a: &x 1\nb: *x", "a:\n- - b\n  - c\n-\n  d: e",
		"a: b\n  c: d", "a: .inf", "a: \"\\q\"", "a:\n\tb: c", "a: >+ # c\n   x\n  y\nb: {}", "null: 1",
		"a: - b", "a: b #c\n  d", "\"a b\": c\nk:\n  'x': \"y\" # z", "a: \xff", "a:\n  b: c\n  - d",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, doc string) {
		if !blockyaml.WellFormed(doc) {
			return
		}
		parsed, err := yaml.YAMLToJSON([]byte(doc + "\n"))
		if err != nil || !strings.HasPrefix(string(parsed), "{") {
			t.Errorf("accepted %q, but the parser gives %s, %v", doc, parsed, err)
		}
	})
}
