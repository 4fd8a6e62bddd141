package render_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/Masterminds/sprig/v3"

	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// quotedInHelm returns each word that stands in quotes in the source of either Helm's engine.
// Helm does not export the names of its functions, but they are among those.
func quotedInHelm(t *testing.T) []string {
	t.Helper()
	list := []string{"list", "-f", "{{.Dir}}", "helm.sh/helm/v3/pkg/engine", "helm.sh/helm/v4/pkg/engine"}
	folders, err := exec.CommandContext(t.Context(), "go", list...).Output()
	if err != nil {
		t.Fatal(err)
	}
	quoted := regexp.MustCompile(`"([a-z]\w+)"`)
	var words []string
	for folder := range strings.Lines(string(folders)) {
		paths, _ := filepath.Glob(filepath.Join(strings.TrimSpace(folder), "*.go"))
		for _, path := range slices.DeleteFunc(paths, func(p string) bool { return strings.HasSuffix(p, "_test.go") }) {
			source, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range quoted.FindAllStringSubmatch(string(source), -1) {
				words = append(words, match[1])
			}
		}
	}
	return words
}

func TestHasExactlyTheFunctionsOfEachHelm(t *testing.T) {
	names := quotedInHelm(t)
	if !slices.Contains(names, "toYaml") || !slices.Contains(names, "durationSeconds") {
		t.Fatalf("Helm's functions are no longer among the words that its engine quotes: %v", names)
	}
	names = slices.AppendSeq(names, maps.Keys(sprig.TxtFuncMap()))
	slices.Sort(names)
	engine := newEngine(t)
	for _, name := range slices.Compact(names) {
		t.Run(name, func(t *testing.T) {
			// A template that names an unknown function does not parse, even where it is never called.
			chart := oneTemplate(t, "{{ if false }}{{ "+name+" }}{{ end }}")
			for _, helm := range render.Helms {
				_, want := engine.For(helm).Native().Render(t.Context(), chart, render.Request{})
				_, got := engine.For(helm).Render(t.Context(), chart, render.Request{})
				if (want == nil) != (got == nil) {
					t.Errorf("%s says %v, and render says %v", helm, want, got)
				}
			}
		})
	}
}
