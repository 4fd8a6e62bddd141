package render_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

func renderArchive(ctx context.Context, archive []byte, seed int, values map[string]any) (*render.Result, error) {
	chart, err := chartfile.Load(archive)
	if err != nil {
		return nil, err
	}
	engine, _ := render.NewEngine(render.Cluster{})
	return engine.Render(ctx, chart, render.Request{Values: values, Release: render.Release{Name: "rel", Namespace: "ns", Seed: seed}})
}

func oneTemplate(t *testing.T, text string) []byte {
	t.Helper()
	return testchart.Files{"Chart.yaml": testchart.Metadata("app"), "templates/a.yaml": text}.Pack(t)
}

// sameAsHelm compares each template's output, but for what a seed changes.
func sameAsHelm(t *testing.T, archive []byte, values map[string]any) {
	t.Helper()
	got, err := renderArchive(t.Context(), archive, 0, values)
	if err != nil {
		t.Fatal(err)
	}
	reseeded, _ := renderArchive(t.Context(), archive, 1, values)
	want, helmErr := testchart.Helm(archive, "rel", values)
	texts, failed := map[string]string{}, false
	for i, output := range got.Templates {
		texts[output.Path], failed = output.Text, failed || output.Err != nil || output.Refusal != ""
		if helmErr == nil && output.Text != reseeded.Templates[i].Text {
			want.Templates[output.Path] = output.Text
		}
	}
	if failed != (helmErr != nil) {
		t.Fatalf("Helm says %v, but failed is %t", helmErr, failed)
	}
	if helmErr == nil {
		if diff := cmp.Diff(want.Templates, texts); diff != "" || len(want.Folder) != len(got.CRDFiles) {
			t.Errorf("%d and %d files in crds/ (-Helm +render):\n%s", len(want.Folder), len(got.CRDFiles), diff)
		}
	}
}

func TestFunctionsAreHelms(t *testing.T) {
	for _, text := range []string{
		`{{ toYaml .Values }} {{ toJson .Values }} {{ toYamlPretty .Values }} {{ toToml .Values.m }} {{ .Values.big }} {{ .Values.missing }}`,
		`{{ fromYaml "a: [1, yes]" }} {{ fromYaml "[" }} {{ fromJson "{\"a\": 1e3}" }} {{ fromJson "[" }} {{ fromToml "a = 1" }}`,
		`{{ fromYamlArray "[1, a]" }} {{ fromYamlArray "a: b" }} {{ fromJsonArray "[1]" }} {{ fromJsonArray "{" }}`,
		`{{ $a := fromYaml "a: {b: 1}" }}{{ $_ := set $a.a "b" 2 }}{{ fromYaml "a: {b: 1}" }} {{ deepCopy .Values }} {{ deepCopy .Release }}`,
		`{{ .Files.Get "f/a.txt" }} {{ .Files.Lines "f/a.txt" }} {{ (.Files.Glob "f/*").AsConfig }} {{ (.Files.Glob "**.txt").AsSecrets }} {{ .Files.GetBytes "no" }} {{ len (.Files.Glob "[") }}`,
		`{{ tpl "{{ define \"x\" }}in{{ end }}{{ include \"x\" . }}{{ .Values.no }}" . }} {{ include "x" . }} {{ tpl "{{/**/}}" . }} {{ tpl "" . }}{{ define "x" }}out{{ end }}`,
		`{{ .Chart.Name }} {{ .Chart.IsRoot }} {{ .Template }} {{ .Release }} {{ .Values.AsMap }} {{ .Subcharts.alias.Chart.Name }} {{ .Subcharts.alias.Values }} {{ kindOf .Values }}`,
		`{{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions.Has "apps/v1" }} {{ lookup "v1" "Pod" "" "" }} {{ getHostByName "localhost" }}`,
		`{{ until 3 }} {{ seq 2 4 }} {{ untilStep 9 0 -4 }} {{ repeat 2 "a" | replace "a" "bb" | nindent 2 }} {{ keys .Values.m }} {{ values .Values.m }} {{ printf "%s %d" "a" 1 }} {{ cat 1 nil }}`,
		`{{ required "x" false }} {{ default 1 .Values.no }} {{ list 1 nil | compact }} {{ coalesce nil }} {{ quote .Values.no }}`,
		`{{ required "needed" .Values.no }}`, `{{ fail "no" }}`, `{{ .Values.no.deeper }}`, `{{ include "missing" . }}`, `{{ tpl "{{" . }}`,
	} {
		t.Run(text, func(t *testing.T) {
			sameAsHelm(t, testchart.Files{
				"Chart.yaml":             testchart.Metadata("app", "dependencies: [{name: sub, version: 1.0.0, alias: alias, import-values: [data]}]"),
				"values.yaml":            "m: {k: v}\nbig: 12345678\nnothing: null\ngone: 1\nglobal: {g: {a: 1}}\nalias: {gone: null}",
				"f/a.txt":                "one\ntwo\n",
				"templates/a.yaml":       text,
				"charts/sub/Chart.yaml":  testchart.Metadata("sub"),
				"charts/sub/values.yaml": "gone: 1\nglobal: {g: {b: 2}}\nexports: {data: {imported: true}}",
			}.Pack(t), map[string]any{"gone": nil, "m": map[string]any{"k": "given"}})
		})
	}
}

// TestChartsRenderAsInHelm takes real charts too, from the folder named by CORPUS.
func TestChartsRenderAsInHelm(t *testing.T) {
	for seed := range uint64(40) {
		files, booleans := testchart.Random(seed)
		sameAsHelm(t, files.Pack(t), nil)
		for _, path := range booleans {
			var value any = seed%2 == 0
			for steps := strings.Split(path, "."); len(steps) > 0; steps = steps[:len(steps)-1] {
				value = map[string]any{steps[len(steps)-1]: value}
			}
			sameAsHelm(t, files.Pack(t), value.(map[string]any))
		}
	}
	if corpus := os.Getenv("CORPUS"); corpus != "" {
		paths, _ := filepath.Glob(filepath.Join(corpus, "*.tgz"))
		for _, path := range paths {
			archive, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			t.Run(filepath.Base(path), func(t *testing.T) { sameAsHelm(t, archive, nil) })
		}
	}
}

func TestRandomFunctionsFollowTheSeed(t *testing.T) {
	for _, call := range []string{
		"randAlphaNum 9", "randNumeric 9", "randBytes 9", "randInt 0 999999", "uuidv4", "now", `(genCA "a" 1).Cert`, `genPrivateKey "rsa"`,
		`(genSignedCert "a" nil nil 1 (genCA "a" 1)).Key`, `htpasswd "a" "b"`, `shuffle "abcdefghij"`,
	} {
		var texts [3]string
		for i := range texts {
			result, err := renderArchive(t.Context(), oneTemplate(t, "{{ "+call+" }}"), i/2, nil)
			if err != nil || result.Templates[0].Err != nil {
				t.Fatal(call, err, result.Templates[0].Err)
			}
			texts[i] = result.Templates[0].Text
		}
		if texts[0] != texts[1] || texts[0] == texts[2] {
			t.Errorf("%s: got %q", call, texts)
		}
	}
}

func TestLimits(t *testing.T) {
	for _, text := range []string{
		`{{ until 2000000000 }}`, `{{ untilStep 0 -2000000000 -1 }}`, `{{ seq 2000000000 }}`, `{{ repeat 2000000000 "ab" }}`, `{{ indent 2000000000 "" }}`, `{{ randAlpha 2000000000 }}`,
		`{{ $s := repeat 99999 "a" }}{{ replace "a" $s $s }}`, `{{ $s := repeat 9999999 "a" }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}`,
		`{{ $s := repeat 9999999 "a" }}{{ range 99 }}{{ $s }}{{ end }}`, `{{ $l := until 999999 }}{{ range 99 }}{{ $l = concat $l $l }}{{ end }}`,
		`{{ $l := list }}{{ range 999 }}{{ $l = append $l (repeat 99999999 "a") }}{{ end }}`,
		`{{ define "a" }}{{ tpl "{{ include \"a\" . }}" . }}{{ end }}{{ include "a" . }}`,
	} {
		if _, err := renderArchive(t.Context(), oneTemplate(t, text), 0, nil); !errors.Is(err, render.ErrLimit) || len(err.Error()) > 300 {
			t.Errorf("%s: got %.300v", text, err)
		}
	}
}

func TestADictCannotHoldItself(t *testing.T) {
	result, err := renderArchive(t.Context(), oneTemplate(t, `{{ $d := dict "a" 1 }}{{ set $d "self" (list $d) }} {{ (set . "top" .).top.Chart.Name }}`), 0, nil)
	if err != nil || result.Templates[0].Text != "map[a:1 self:[map[a:1]]] app" {
		t.Error(result, err)
	}
}

func TestLoopsThatPrintNothingCanBeStopped(t *testing.T) {
	for _, text := range []string{
		`{{ range 9999999999999 }}{{ end }}`,
		`{{ define "a" }}{{ if lt . 60 }}{{ template "a" (add1 .) }}{{ template "a" (add1 .) }}{{ end }}{{ end }}{{ template "a" 0 }}`,
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		if _, err := renderArchive(ctx, oneTemplate(t, text), 0, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: got %v", text, err)
		}
		cancel()
	}
}
