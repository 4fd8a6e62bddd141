package splitter

import (
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Where values name a skipped CRD, any CRD of the release could be that one. In an umbrella it may
// be another chart's, whose new spec an old copy must not replace.
func TestASkippedCRDOfAnyNameIsPrintedOnlyByATopChart(t *testing.T) {
	crd := strings.Replace(testchart.CRD("things.one.io"), "things", "{{ .Values.plural }}", 1)
	upstream := testchart.Files{
		"Chart.yaml":       testchart.Metadata("app"),
		"values.yaml":      "plural: things\n",
		"templates/a.yaml": "{{- if .Release.IsInstall }}\n" + crd + "{{- end }}",
	}
	pair, err := Split(t.Context(), upstream.Pack(t), SplitOptions{})
	if err != nil {
		t.Fatal(err)
	}
	umbrella := testchart.Files{"Chart.yaml": testchart.Metadata("top", "dependencies: [{name: app, version: 1.0.0}]")}
	for name, text := range testchart.Unpack(t, pair.Parent.Data) {
		umbrella["charts/app/"+name] = text
	}

	text, refusal := upgradeWithLiveCRD(t, pair.Parent.Data)
	if refusal != "" || !strings.Contains(text, "others.two.io") {
		t.Errorf("the parent says %q, and prints %s", refusal, text)
	}
	if _, refusal := upgradeWithLiveCRD(t, umbrella.Pack(t)); format.RefusalIn(refusal) != format.RefusalGuard {
		t.Errorf("the umbrella says %q", refusal)
	}
}

// upgradeWithLiveCRD renders an upgrade of a release that owns the CRD others.two.io.
func upgradeWithLiveCRD(t *testing.T, archive []byte) (text, refusal string) {
	t.Helper()
	chart, err := chartfile.Load(archive)
	if err != nil {
		t.Fatal(err)
	}
	engine, err := render.NewEngine(render.Cluster{})
	if err != nil {
		t.Fatal(err)
	}
	release := render.Installation{Name: "rel", Namespace: "ns", Upgrade: true}
	lookup := func(_, name string) map[string]any {
		owner := map[string]any{"meta.helm.sh/release-name": "rel", "meta.helm.sh/release-namespace": "ns"}
		live := map[string]any{"metadata": map[string]any{"name": "others.two.io", "annotations": owner}}
		answers := map[string]map[string]any{"": {"items": []any{live}}, "others.two.io": live}
		return answers[name]
	}
	outputs, err := engine.Render(t.Context(), chart, render.Request{Release: release, Lookup: lookup})
	if err != nil {
		t.Fatal(err)
	}
	last := outputs.Templates[len(outputs.Templates)-1]
	if last.Err != nil {
		t.Fatal(last.Err)
	}
	return last.Text, last.Refusal
}
