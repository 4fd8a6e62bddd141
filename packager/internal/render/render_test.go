package render_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

type values = map[string]any

func load(t testing.TB, files testchart.Files) *chartfile.Chart {
	t.Helper()
	chart, err := chartfile.Load(files.Pack(t))
	if err != nil {
		t.Fatal(err)
	}
	return chart
}

func oneTemplate(t testing.TB, text string) *chartfile.Chart {
	t.Helper()
	return load(t, testchart.Files{"Chart.yaml": testchart.Metadata("app"), "templates/a.yaml": text})
}

func newEngine(t testing.TB) *render.Engine {
	t.Helper()
	engine, err := render.NewEngine(render.Cluster{})
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

// nested returns values with one value at a dotted path.
func nested(path string, value any) values {
	for _, key := range slices.Backward(strings.Split(path, ".")) {
		value = values{key: value}
	}
	return value.(values)
}

func textsOf(outputs *render.Outputs) map[string]string {
	texts := map[string]string{}
	for _, output := range outputs.Templates {
		texts[output.Path] = output.Text
	}
	for _, output := range outputs.CRDFiles {
		texts[output.Path] = string(output.Data)
	}
	return texts
}

func fails(output render.Output) bool { return output.Err != nil || output.Refusal != "" }

// sameAsHelm holds the engine to each Helm's own, but for the templates that a seed changes.
func sameAsHelm(t *testing.T, engine *render.Engine, chart *chartfile.Chart, given values) {
	t.Helper()
	for _, helm := range render.Helms {
		request := render.Request{Values: given, Release: render.Probe}
		want, helmErr := engine.For(helm).Native().Render(t.Context(), chart, request)
		got, err := engine.For(helm).Render(t.Context(), chart, request)
		if failed := err != nil || slices.ContainsFunc(got.Templates, fails); failed != (helmErr != nil) {
			t.Fatalf("with %v, %s says %v, but failed is %t (%v)", given, helm, helmErr, failed, err)
		}
		if helmErr != nil {
			continue
		}
		request.Release.Seed = 1
		reseeded, err := engine.For(helm).Render(t.Context(), chart, request)
		if err != nil {
			t.Fatal(err)
		}
		wantTexts, gotTexts := textsOf(want), textsOf(got)
		for path, text := range textsOf(reseeded) {
			if text != gotTexts[path] {
				wantTexts[path] = gotTexts[path]
			}
		}
		if !maps.Equal(wantTexts, gotTexts) {
			t.Errorf("with %v (-%s +render):\n%s", given, helm, cmp.Diff(wantTexts, gotTexts))
		}
	}
}

func TestTemplatesRunAsInHelm(t *testing.T) {
	for _, text := range []string{
		`{{ toYaml .Values }} {{ toJson .Values }} {{ toYamlPretty .Values }} {{ toToml .Values.m }}`,
		`{{ .Values.big }} {{ .Values.missing }} {{ hasKey .Values "nothing" }} {{ .Values.second }}`,
		`{{ fromYaml "a: [1, yes]" }} {{ fromYaml "[" }} {{ fromJson "{\"a\": 1e3}" }} {{ fromJson "[" }}`,
		`{{ fromYamlArray "[1, a]" }} {{ fromYamlArray "a: b" }} {{ fromJsonArray "[1]" }} {{ fromJsonArray "{" }}`,
		`{{ $a := fromYaml "a: {b: 1}" }}{{ $_ := set $a.a "b" 2 }}{{ fromYaml "a: {b: 1}" }} {{ fromToml "a = 1" }}`,
		`{{ deepCopy .Values }} {{ deepCopy .Release }} {{ (deepCopy .Values).AsMap.m }} {{ mustToJson .Values.m }}`,
		`{{ .Files.Get "f/a.txt" }} {{ .Files.Lines "f/a.txt" }} {{ .Files.GetBytes "no" }}`,
		`{{ (.Files.Glob "f/*").AsConfig }} {{ (.Files.Glob "**.txt").AsSecrets }} {{ len (.Files.Glob "[") }}`,
		`{{ tpl "{{ define \"x\" }}in{{ end }}{{ include \"x\" . }}" . }}` +
			`{{ include "x" . }}{{ define "x" }}out{{ end }}`,
		`{{ tpl "{{/**/}}" . }} {{ tpl "" . }} {{ tpl "{{ .Values.no }}" . }}`,
		`{{ define "x" }}[{{ . }}]{{ end }}{{ template "x" }}{{ template "x" .Values.no }}{{ template "x" 1 | add1 }}`,
		`{{ block "b" .Values.m }}{{ .k }}{{ end }} {{ range until 3 }}{{ if . }}{{ break }}{{ end }}x{{ end }}`,
		`{{ .Chart.Name }} {{ .Chart.IsRoot }} {{ .Template }} {{ .Release }} {{ .Values.AsMap }} {{ kindOf .Values }}`,
		`{{ .Subcharts.alias.Chart.Name }} {{ .Subcharts.alias.Values }}`,
		`{{ toYaml .Chart }} {{ kindOf .Chart }}`,
		`{{ .Chart.Unknown }}`,
		`{{ index .Chart "Name" }}`,
		`{{ .Capabilities.KubeVersion.GitVersion }} {{ .Capabilities.APIVersions.Has "apps/v1" }}`,
		`{{ .Capabilities.HelmVersion.Version }} {{ lookup "v1" "Pod" "" "" }} {{ getHostByName "localhost" }}`,
		`{{ durationSeconds "5m" }} {{ durationRoundTo "61s" "1m" }} {{ durationDays nil }} {{ mustToYaml .Values.m }}`,
		`{{ tpl "{{ durationHours 3600 }}" . }}`,
		`{{ mustToDuration "soon" }}`,
		`{{ keys .Values.m }} {{ values .Values.m }} {{ required "x" false }} {{ quote .Values.no }}`,
		`{{ $c := merge . (dict "root" $) }}{{ (set (dict) "top" $c.root).top.root.Chart.Name }}`,
		`{{ $d := dict "a" 1 }}{{ $_ := set $d "self" $d }}{{ $_ = set $d "a" 2 }}{{ $d.self.self.a }}`,
		`{{ $s := repeat 999 "a b c" }}{{ replace " " "" $s | sha1sum }} {{ replace " " "-" $s | sha1sum }}`,
		`{{ regexMatch "a+" "baa" }} {{ regexMatch "(" "(" }} {{ regexFind "a+" "baa" }}`,
		`{{ $s := repeat 999 "z,b,c" }}{{ range 2 }}{{ $l := splitList "," $s }}{{ $l }}{{ sortAlpha $l }}{{ end }}`,
		`{{ regexFind "(" "(" }}`,
		`{{ $c := deepCopy . }}{{ $_ := set $c.Values "big" 1 }}{{ .Values.big }} {{ $c.Files.Get "f/a.txt" }}`,
		`{{ required "needed" .Values.no }}`,
		`{{ fail "no" }}`,
		`{{ .Values.no.deeper }}`,
		`{{ include "missing" . }}`,
		`{{ template "missing" . }}`,
		`{{ tpl "{{" . }}`,
	} {
		t.Run(text, func(t *testing.T) {
			const dependency = "dependencies: [{name: sub, version: 1.0.0, alias: alias, import-values: [data]}]"
			chart := load(t, testchart.Files{
				"Chart.yaml": testchart.Metadata("app", dependency),
				"values.yaml": "m: {k: v}\nbig: 12345678\nnothing: null\ngone: 1\nglobal: {g: {a: 1}}\n" +
					"alias: {gone: null}\n---\nsecond: document\n",
				"f/a.txt":                "one\ntwo\n",
				"templates/a.yaml":       text,
				"charts/sub/Chart.yaml":  testchart.Metadata("sub"),
				"charts/sub/values.yaml": "gone: 1\nglobal: {g: {b: 2}}\nexports: {data: {imported: true}}",
			})
			sameAsHelm(t, newEngine(t), chart, values{"gone": nil, "m": values{"k": "given"}})
		})
	}
}

func TestGeneratedChartsRenderAsInHelm(t *testing.T) {
	for seed := range uint64(25) {
		files, booleans := testchart.Random(seed)
		engine, chart := newEngine(t), load(t, files)
		sameAsHelm(t, engine, chart, nil)
		for _, path := range booleans {
			sameAsHelm(t, engine, chart, nested(path, seed%2 == 0))
		}
	}
}

// corpus returns the charts in the folder named by CORPUS.
func corpus(t testing.TB) map[string]*chartfile.Chart {
	t.Helper()
	if os.Getenv("CORPUS") == "" {
		t.Skip("set CORPUS to a folder of charts")
	}
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("CORPUS"), "*.tgz"))
	charts := map[string]*chartfile.Chart{}
	for _, path := range paths {
		archive, err := os.ReadFile(path)
		if err == nil {
			charts[filepath.Base(path)], err = chartfile.Load(archive)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return charts
}

func TestRealChartsRenderAsInHelm(t *testing.T) {
	for name, chart := range corpus(t) {
		t.Run(name, func(t *testing.T) { sameAsHelm(t, newEngine(t), chart, nil) })
	}
}

func TestForChartPicksTheHelmThatRenders(t *testing.T) {
	for text, want := range map[string]render.Helm{
		`plain`:                         render.Helm3,
		`{{ durationSeconds "1m" }}`:    render.Helm4,
		`{{ index .Chart "Name" }}`:     render.Helm4,
		`{{ required "x" .Values.no }}`: render.Helm3,
		`{{ .Values.no.deeper }}`:       render.Helm3,
		`{{ if hasPrefix "v3" .Capabilities.HelmVersion.Version }}{{ fail "too old" }}{{ end }}`: render.Helm4,
	} {
		engine, err := newEngine(t).ForChart(t.Context(), oneTemplate(t, text), nil)
		if err != nil || engine.Helm() != want {
			t.Errorf("%s: got %v, %v", text, engine, err)
		}
	}
}

func TestErrorsNameTheFileOfThisChart(t *testing.T) {
	for _, name := range []string{"first", "second"} {
		chart := load(t, testchart.Files{
			"Chart.yaml":                  testchart.Metadata(name),
			"templates/_" + name + ".tpl": `{{ define "helper" }}` + "\n{{ .Values.no.deeper }}{{ end }}",
			"templates/a.yaml":            `{{ template "helper" . }}`,
		})
		outputs, err := newEngine(t).Render(t.Context(), chart, render.Request{})
		if err != nil {
			t.Fatal(err)
		}
		want := name + "/templates/_" + name + ".tpl:2:"
		err = outputs.Templates[0].Err
		if !errors.Is(err, render.ErrTemplate) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestRandomFunctionsFollowTheSeed(t *testing.T) {
	for _, call := range []string{
		"randAlphaNum 9", "randNumeric 9", "randBytes 9", "randInt 0 999999", "uuidv4", "now", `(genCA "a" 1).Cert`,
		`genPrivateKey "rsa"`, `(genSignedCert "a" nil nil 1 (genCA "a" 1)).Key`, `htpasswd "a" "b"`,
		`shuffle "abcdefghij"`,
	} {
		chart, fast := oneTemplate(t, "{{ "+call+" }}"), newEngine(t)
		for _, engine := range []*render.Engine{fast, fast.For(render.Helm4).Native()} {
			var texts []string
			for i, seed := range []int{0, 0, 1} {
				request := render.Request{Release: render.Installation{Name: strconv.Itoa(i), Seed: seed}}
				outputs, err := engine.Render(t.Context(), chart, request)
				if err != nil || outputs.Templates[0].Err != nil {
					t.Fatal(call, outputs, err)
				}
				texts = append(texts, outputs.Templates[0].Text)
			}
			if texts[0] != texts[1] || texts[0] == texts[2] {
				t.Errorf("%s: got %q", call, texts)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	for _, text := range []string{
		`{{ $s := repeat 9999999 "a" }}{{ range 99 }}{{ $s }}{{ end }}`,
		`{{ define "a" }}{{ tpl "{{ include \"a\" . }}" . }}{{ end }}{{ include "a" . }}`,
		`{{ define "a" }}{{ template "a" 1 }}{{ end }}{{ template "a" }}`,
	} {
		_, err := newEngine(t).Render(t.Context(), oneTemplate(t, text), render.Request{})
		if !errors.Is(err, render.ErrLimit) || len(err.Error()) > 300 {
			t.Errorf("%s: got %.300v", text, err)
		}
	}
}

func TestLoopsThatPrintNothingCanBeStopped(t *testing.T) {
	const twice = `{{ template "a" (add1 .) }}{{ template "a" (add1 .) }}`
	for _, text := range []string{
		`{{ range 9999999999999 }}{{ end }}`,
		`{{ define "a" }}{{ if lt . 60 }}` + twice + `{{ end }}{{ end }}{{ template "a" 0 }}`,
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		_, err := newEngine(t).Render(ctx, oneTemplate(t, text), render.Request{})
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: got %v", text, err)
		}
		cancel()
	}
}
