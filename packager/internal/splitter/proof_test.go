package splitter

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/prove"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/split"
)

// formatOne returns a chart of testdata/format1, and the parent that the last release of format 1 made of it.
func formatOne(t *testing.T, name string) (upstream, parent []byte) {
	t.Helper()
	files, err := txtar.ParseFile("testdata/format1/" + name + ".txtar")
	if err != nil {
		t.Fatal(err)
	}
	parent, err = os.ReadFile("testdata/format1/" + name + ".tgz")
	if err != nil {
		t.Fatal(err)
	}
	return testchart.FromTxtar(files).Pack(t), parent
}

// proveAsIfSplit makes the proof of Split on a parent that Split did not make.
func proveAsIfSplit(t *testing.T, upstream, parent []byte) error {
	t.Helper()
	w, err := begin(upstream, SplitOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if err := w.discover(t.Context(), false); err != nil {
		t.Fatal(err)
	}
	chart, err := chartfile.Load(parent)
	if err != nil {
		t.Fatal(err)
	}
	w.split = &split.Charts{Parent: chart, Companion: chartfile.CompanionOf(chart).Chart}
	_, err = w.proveSplit(t.Context())
	return err
}

func TestEachFaultOfFormatOneFailsTheProof(t *testing.T) {
	for name, want := range map[string]string{
		"empty-key":         `a.one.io: it is missing from crds/ .*app-crds=null`,
		"order":             `a.one.io: .* another place in the order .*the switches unset`,
		"nested-conditions": `with mid.[\w.]+=false, the switches unset`,
		"second-document":   `ConfigMap/config data.size: upstream has "large", the split "small" .*Helm 4`,
		"null-default":      `spec.names.categories.* categories.ours=null, app-crds on its own`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			upstream, parent := formatOne(t, name)
			err := proveAsIfSplit(t, upstream, parent)
			if !errors.Is(err, ErrProof) || !regexp.MustCompile(want).MatchString(err.Error()) {
				t.Errorf("got %v, want %s", err, want)
			}
			if _, err := Split(t.Context(), upstream, SplitOptions{}); err != nil {
				t.Errorf("today's split: %v", err)
			}
		})
	}
}

func TestTheSwitchIsProvedOnEveryTemplateThatASubchartBringsIn(t *testing.T) {
	config := func(name string) string {
		return "{{ if .Values.sub.enabled }}{kind: ConfigMap, apiVersion: v1, metadata: {name: " + name + "} }{{ end }}"
	}
	dependencies := "dependencies: [{name: sub, version: 1.0.0, condition: sub.enabled}]"
	upstream := testchart.Files{
		"Chart.yaml":                  testchart.Metadata("app", dependencies),
		"values.yaml":                 "sub: {enabled: false}\n",
		"crds/a.yaml":                 testchart.CRD("a.one.io"),
		"templates/config.yaml":       config("a"),
		"charts/sub/Chart.yaml":       testchart.Metadata("sub"),
		"charts/sub/templates/b.yaml": testchart.CRD("b.two.io"),
	}.Pack(t)
	pair, err := Split(t.Context(), upstream, SplitOptions{})
	if err != nil {
		t.Fatal(err)
	}
	parent := testchart.Unpack(t, pair.Parent.Data)
	const isOff = `eq (toJson (index .Values "app-crds").enabled) "false"`
	parent["templates/config.yaml"] = config("a{{ if " + isOff + " }}b{{ end }}")
	err = proveAsIfSplit(t, upstream, parent.Pack(t))
	if !errors.Is(err, ErrProof) || !strings.Contains(err.Error(), "with sub.enabled=true, app-crds.enabled=false") {
		t.Errorf("got %v", err)
	}
}

func TestVerifyTellsTheGapsOfFormatOneFromItsFaults(t *testing.T) {
	upstream, parent := formatOne(t, "empty-key")
	for _, quick := range []bool{false, true} {
		result, err := Verify(t.Context(), upstream, parent, VerifyOptions{Quick: quick})
		if err != nil || result.Format != "1" || !slices.Contains(result.Gaps, prove.GapEmptyKey) {
			t.Errorf("got %+v, %v", result, err)
		}
	}
	for _, name := range []string{"order", "nested-conditions", "second-document", "null-default"} {
		upstream, parent := formatOne(t, name)
		if _, err := Verify(t.Context(), upstream, parent, VerifyOptions{}); !errors.Is(err, ErrProof) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestGeneratedChartsRenderAlikeOnEveryEngine(t *testing.T) {
	for seed := range uint64(4) {
		files, _ := testchart.Random(seed)
		pair, err := Split(t.Context(), files.Pack(t), SplitOptions{})
		if err != nil {
			t.Fatal(err)
		}
		parent, err := chartfile.Load(pair.Parent.Data)
		if err != nil {
			t.Fatal(err)
		}
		engine, err := render.NewEngine(render.Cluster{})
		if err != nil {
			t.Fatal(err)
		}
		companion := chartfile.CompanionOf(parent)
		for _, switches := range []Values{{}, {"enabled": false}, {"installOnce": true}, {"installOnce": false}} {
			for _, helm := range render.Helms {
				rendersAlike(t, engine.For(helm), parent, Values{companion.Name(): switches})
				rendersAlike(t, engine.For(helm), companion.Chart, switches)
			}
		}
	}
}

// rendersAlike holds an engine to print what Helm's own does, or to refuse where that does.
func rendersAlike(t *testing.T, engine *render.Engine, chart *chartfile.Chart, values Values) {
	t.Helper()
	request := render.Request{Values: values, Release: render.Probe}
	want, helmErr := engine.Native().Render(t.Context(), chart, request)
	got, err := engine.Render(t.Context(), chart, request)
	if err != nil {
		t.Fatal(err)
	}
	refuses := slices.ContainsFunc(got.Templates, func(o render.Output) bool { return o.Refusal != "" })
	sameText := func(a, b render.Output) bool { return a.Text == b.Text }
	if refuses != (helmErr != nil) || !refuses && !slices.EqualFunc(want.Templates, got.Templates, sameText) {
		t.Errorf("%s with %v differs from %s, which says %v", chart.Name(), values, engine.Helm(), helmErr)
	}
}
