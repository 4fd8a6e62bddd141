package render_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

const helpers = `
{{- define "x" }}{{ .x }}{{ end }}
{{- define "all" }}{{ toJson . }}{{ end }}
{{- define "scope" }}{{ .Values.b.x }}{{ end }}
{{- define "name" }}{{ .Template.Name }}{{ end }}
{{- define "viaName" }}{{ include "name" . }}{{ end }}
{{- define "wrapped" }}{{ .root.Values.a.y }}{{ include "x" .table }}{{ include "scope" .root }}{{ end }}
{{- define "listed" }}{{ (index . 0).x }}{{ end }}
{{- define "change" }}{{ $_ := set .table "x" "changed" }}{{ end }}`

// actions are the ways in which a template can get at a value, or change one that another reads.
var actions = []string{
	`{{ .Values.a.x }}`,
	`{{ .Values.b }}`,
	`{{ with .Values.a }}{{ .y }}{{ $.Values.flag }}{{ else }}empty{{ end }}`,
	`{{ if .Values.c }}full{{ end }}`,
	`{{ range $k, $v := .Values.b }}{{ $k }}{{ $v }}{{ end }}`,
	`{{ $t := .Values.a }}{{ if .Values.flag }}{{ $t = .Values.b }}{{ end }}{{ $t.x }}`,
	`{{ (.Values.c | default .Values.b).x }}`,
	`{{ (ternary .Values.a .Values.b .Values.flag).y }}`,
	`{{ index .Values "a" "x" }}{{ get .Values.b "y" }}{{ hasKey .Values.c "x" }}`,
	`{{ .Values.c.x | kindOf }}`,
	`{{ get .Values.c "x" | kindOf }}`,
	`{{ index .Values.a (ternary "x" "y" .Values.flag) }}`,
	`{{ .Values.AsMap.b.x }}{{ (.Values.Table "a").y }}`,
	`{{ include "x" .Values.a }}{{ template "x" .Values.b }}`,
	`{{ include (ternary "x" "all" .Values.flag) .Values.b }}`,
	`{{ include "scope" . }}{{ template "viaName" . }}`,
	`{{ include "all" (dict "in" (dict "table" .Values.a)) }}`,
	`{{ include "wrapped" (dict "root" $ "table" .Values.b) }}`,
	`{{ $d := dict "table" .Values.a }}{{ $d.table.y }}`,
	`{{ include "listed" (list .Values.a) }}`,
	`{{ include "scope" (merge (dict) .) }}`,
	`{{ include "scope" .Subcharts.sub }}{{ .Subcharts.sub.Template.Name }}`,
	`{{ tpl .Values.text . }}{{ tpl .Values.text (dict "Values" .Values) }}`,
	`{{ tpl "{{ define \"x\" }}own{{ end }}{{ include \"wrapped\" . }}" (dict "root" . "table" .Values.a) }}`,
	`{{ tpl "{{ define \"scope\" }}own{{ end }}{{ include \"scope\" . }}" . }}`,
	`{{ $_ := set .Values.a "x" .Values.b.y }}`,
	`{{ $_ := unset .Values.b "x" }}`,
	`{{ $_ := merge (dict) (dict "t" .Values.c) (dict "t" .Values.a) }}`,
	`{{ $_ := mergeOverwrite .Values.b .Values.a }}`,
	`{{ include "change" (dict "table" .Values.b) }}`,
	`{{ $old := .Values.b.x }}{{ $_ := set .Values.b "x" 7 }}{{ include "scope" . }}{{ $_ = set .Values.b "x" $old }}`,
	`{{ $_ := set . "note" .Values.flag }}`,
	`{{ .note }}`,
	`{{ (merge (dict) .Values.c .Values.b).x }}{{ $_ := merge .Values.c (dict "x" 6) }}`,
	`{{ $c := deepCopy . }}{{ include "wrapped" (dict "root" $c "table" $c.Values.a) }}`,
	`{{ $_ := set . "n" 1 }}{{ include "wrapped" (dict "root" . "table" .Values.a) }}{{ include "x" .Values.b }}`,
	`{{ $_ := set . "n" 1 }}{{ include "change" (dict "table" .Values.a) }}{{ .Values.a.x }}`,
	`{{ $long := repeat 9000 (toString .Values.a.x) }}a{{ $long }}b{{ template "x" dict "x" $long }}{{ $long }}`,
	`{{ include "x" (dict "x" (repeat 1000 "<no value>")) | len }}{{ template "x" dict }}`,
	strings.Repeat("long text ", 1000) + `{{ .Values.b.x }}`,
	`{{ .Release.IsUpgrade }}{{ kindOf .Chart }}{{ .Chart.Name }}{{ .Capabilities.HelmVersion.Version }}`,
}

// FuzzMemosChangeNothing renders one chart with many values on one engine, and each time with Helm's own.
func FuzzMemosChangeNothing(f *testing.F) {
	for seed := range uint64(60) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		files := testchart.Files{
			"Chart.yaml":                  testchart.Metadata("app"),
			"values.yaml":                 `{a: {x: 1, "y": 2}, b: {x: 3, "y": 4}, c: {}, flag: true, text: plain}`,
			"templates/_helpers.tpl":      helpers,
			"charts/sub/Chart.yaml":       testchart.Metadata("sub"),
			"charts/sub/values.yaml":      "b: {x: 5}",
			"charts/sub/templates/a.yaml": `{{ include "scope" . }}`,
		}
		for i := range 6 {
			second := pick(random, "", pick(random, actions...))
			files[fmt.Sprintf("templates/%d.yaml", i)] = pick(random, actions...) + second
		}
		engine, chart := newEngine(t), load(t, files)
		for range 12 {
			given := pick(random,
				nested(pick(random, "a.x", "a.y", "b.x", "b.y", "c.x", "sub.b.x"), pick[any](random, 8, "nine", nil)),
				nested("flag", false),
				nested("text", pick(random, "{{ .Values.a.x }}", "{{ .Values.b }}")),
			)
			if random.IntN(2) == 0 {
				given = render.Merge(given, nested("text", "{{ .Values.a.x }}"))
			}
			request := render.Request{Values: given, Release: render.Installation{Upgrade: random.IntN(2) == 0}}
			reading := engine.For(pick(random, render.Helms...))
			want, helmErr := reading.Native().Render(t.Context(), chart, request)
			got, err := reading.Render(t.Context(), chart, request)
			if err != nil || helmErr != nil {
				t.Fatal(err, helmErr)
			}
			if diff := cmp.Diff(textsOf(want), textsOf(got)); diff != "" {
				t.Fatalf("with %v in %q (-Helm +render):\n%s", given, files, diff)
			}
		}
	})
}

// TestMemosChangeNothingInRealCharts flips some booleans on one engine, and each on an engine of its own.
func TestMemosChangeNothingInRealCharts(t *testing.T) {
	for name, chart := range corpus(t) {
		t.Run(name, func(t *testing.T) {
			flips := flipsOf(chart.Helm.Values, "")
			shared := newEngine(t)
			for i := 0; i < len(flips); i += 1 + len(flips)/8 {
				request := render.Request{Values: flips[i], Release: render.Probe}
				want, wantErr := newEngine(t).Render(t.Context(), chart, request)
				got, err := shared.Render(t.Context(), chart, request)
				if err != nil || wantErr != nil {
					t.Fatal(err, wantErr)
				}
				if !maps.Equal(textsOf(want), textsOf(got)) {
					t.Errorf("with %v (-fresh +shared):\n%s", flips[i], cmp.Diff(textsOf(want), textsOf(got)))
				}
			}
		})
	}
}

func flipsOf(table values, prefix string) []values {
	var flips []values
	for _, key := range slices.Sorted(maps.Keys(table)) {
		switch value := table[key].(type) {
		case bool:
			flips = append(flips, nested(prefix+key, !value))
		case values:
			flips = append(flips, flipsOf(value, prefix+key+".")...)
		}
	}
	return flips
}

// BenchmarkRender renders a chart of 200 templates, each with a flag of its own and the same labels.
func BenchmarkRender(b *testing.B) {
	const templates = 200
	files := testchart.Files{
		"Chart.yaml":             testchart.Metadata("app"),
		"templates/_helpers.tpl": `{{ define "labels" }}app: {{ .Chart.Name | trunc 63 | quote }}{{ end }}`,
	}
	for i := range templates {
		files["values.yaml"] += fmt.Sprintf("part%d: {enabled: true, data: {a: 1, b: 2}}\n", i)
		files[fmt.Sprintf("templates/%d.yaml", i)] = fmt.Sprintf("{{ if .Values.part%d.enabled }}", i) +
			strings.Repeat(fmt.Sprintf(`{{ include "labels" . }}{{ toYaml .Values.part%d.data }}`, i), 5) + "{{ end }}"
	}
	chart, shared := load(b, files), newEngine(b)
	for name, engine := range map[string]func() *render.Engine{
		"helm3": shared.Native,
		"helm4": shared.For(render.Helm4).Native,
		"first": func() *render.Engine { return newEngine(b) },
		"again": func() *render.Engine { return shared },
	} {
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				flip := nested(fmt.Sprintf("part%d.enabled", i%templates), false)
				// A new seed keeps the engine from returning an earlier render whole.
				request := render.Request{Values: flip, Release: render.Installation{Seed: i}}
				if _, err := engine().Render(b.Context(), chart, request); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
