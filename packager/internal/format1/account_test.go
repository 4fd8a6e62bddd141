package format1_test

import (
	"errors"
	"maps"
	"os"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/prove"
	"github.com/crdsplit/crdsplit/packager/internal/splitter"
)

// Each edit shows only under values that the quick proof does not try.
func TestDormantEditsAreNotAccountedFor(t *testing.T) {
	source, err := txtar.ParseFile("testdata/app.txtar")
	if err != nil {
		t.Fatal(err)
	}
	upstream := testchart.FromTxtar(source).Pack(t)
	honest, err := os.ReadFile("testdata/app.tgz")
	if err != nil {
		t.Fatal(err)
	}
	quick := splitter.VerifyOptions{Quick: true}
	if _, err := splitter.Verify(t.Context(), upstream, honest, quick); err != nil {
		t.Fatal(err)
	}

	const (
		dormant   = "{{ if .Values.x }}{apiVersion: v1, kind: Secret, metadata: {name: added}}{{ end }}"
		companion = "charts/app-crds/"
		sources   = companion + "charts/crd-source/"
		optional  = sources + "static/cherries.three.io.yaml"
		define    = `{{ define "x" }}x{{ end }}`
		helpers   = "templates/_crdsplit.tpl"
	)
	parent := testchart.Unpack(t, honest)
	// An empty old appends to the file, which may be new.
	for name, edit := range map[string]struct{ file, old, text string }{
		"a generated name":    {"templates/crdsplit/more.yaml", "", dormant},
		"the last template":   {"templates/0-crdsplit.yaml", "", dormant},
		"a generated helper":  {helpers, "{{- $charts := dict", dormant + "{{- $charts := dict"},
		"text after the plan": {helpers, "", define},
		"the guard's command": {helpers, "example.com/m/app-crds", "example.org/m/app-crds"},
		"a hidden value":      {helpers, `\"added\":[`, `\"added\":[\"x\",`},
		"a stub":              {"templates/b.yaml", "", dormant},
		"a define in a stub":  {"templates/b.yaml", ".Values.extra.mode", `"x"`},
		"a reader of crds/":   {"templates/list.yaml", "name: list", "name: other"},
		"an action as text":   {"templates/list.yaml", "{{ base $path }}", "{ {{- /* */}}{base $path}}"},
		"a relocated file":    {"crds-upstream/a.yaml", "beside", "other"},
		"an added default":    {"values.yaml", "", "\nz: {a: 1}\n"},
		"an imported value":   {"Chart.yaml", "name: app-crds,", "name: app-crds, import-values: [x],"},
		"a CRD's moved text":  {sources + "templates/_b.yaml.tpl", "note: ", "other: "},
		"upstream's helpers":  {sources + "helpers.tpl", "", define},
		"upstream's values":   {sources + "upstream.json", `"plain"`, `"other"`},
		"another spelling":    {sources + "upstream.json", `{"values":`, `{"Values":{},"values":`},
		"an added partial":    {sources + "templates/_more.tpl", "", define},
		"an added template":   {companion + "templates/more.yaml", "", dormant},
		"the main template":   {companion + "templates/crds.yaml", "", dormant},
		"a label on a CRD":    {optional, "metadata:\n", "metadata:\n  labels: {a: b}\n"},
		"an added object":     {sources + "static/more.yaml", "", "{apiVersion: v1, kind: Pod, metadata: {name: a}}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files := maps.Clone(parent)
			if !strings.Contains(files[edit.file], edit.old) {
				t.Fatalf("%s has no %q", edit.file, edit.old)
			}
			if edit.old == "" {
				files[edit.file] += edit.text
			} else {
				files[edit.file] = strings.Replace(files[edit.file], edit.old, edit.text, 1)
			}
			_, err := splitter.Verify(t.Context(), upstream, files.Pack(t), quick)
			mismatch, ok := errors.AsType[*prove.MismatchError](err)
			if !ok || mismatch.Object != "app/"+edit.file {
				t.Errorf("got %v, want a difference in %s", err, edit.file)
			}
		})
	}
}
