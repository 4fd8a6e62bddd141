package split_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/split"
)

var update = flag.Bool("update", false, "rewrite the golden copies of the generated charts")

var digestInName = regexp.MustCompile(`@[0-9a-f]{10}/`)

// TestGolden keeps a copy of a few generated parents, so that every change to them shows in review.
func TestGolden(t *testing.T) {
	for _, name := range []string{"static", "templated", "umbrella"} {
		t.Run(name, func(t *testing.T) {
			upstream, err := txtar.ParseFile(filepath.Join("testdata", "upstream", name+".txtar"))
			check(t, err)
			options := split.Options{Repository: "oci://registry.example.com/charts"}
			var generated txtar.Archive
			for _, f := range mustSplit(t, testchart.FromTxtar(upstream), options).Parent.Flatten() {
				generated.Files = append(generated.Files, txtar.File{Name: f.Name, Data: f.Data})
			}
			// The digest would make any change show on every line that has a name.
			got := digestInName.ReplaceAll(txtar.Format(&generated), []byte("@DIGEST/"))

			path := filepath.Join("testdata", "golden", name+".txtar")
			if *update {
				check(t, os.WriteFile(path, got, 0o666))
			}
			want, err := os.ReadFile(path)
			check(t, err)
			if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(string(got), "\n")); diff != "" {
				t.Errorf("the generated chart changed; if that is meant, run this test with -update:\n%s", diff)
			}
		})
	}
}

func mustSplit(t *testing.T, files testchart.Files, options split.Options) *split.Charts {
	t.Helper()
	engine, err := render.NewEngine(render.Cluster{})
	check(t, err)
	chart, err := chartfile.Load(files.Pack(t))
	check(t, err)
	inventory, err := discover.Find(t.Context(), engine, chart, discover.Options{})
	check(t, err)
	charts, err := split.Split(t.Context(), engine, inventory, options)
	check(t, err)
	return charts
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
