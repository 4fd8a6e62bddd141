package analysis_test

import (
	"fmt"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover/analysis"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

const helpers = `
{{- define "wanted" }}{{ if .Values.viaHelper }}true{{ else }}false{{ end }}{{ end }}
{{- define "password" }}{{ randAlpha 8 }}{{ end }}
{{- define "loop" }}{{ include "loop" . }}{{ end }}`

// readScript returns the one script of a chart that also has helpers and files. It returns nil
// if the source does not parse.
func readScript(tb testing.TB, source string) *analysis.Script {
	tb.Helper()
	chart, err := chartfile.New("", []chartfile.File{
		{Name: "Chart.yaml", Data: []byte(testchart.Metadata("app"))},
		{Name: "files/a.yaml", Data: []byte(testchart.CRD("as.example.com"))},
		{Name: "other/b.txt", Data: []byte("text")},
		{Name: "templates/_helpers.tpl", Data: []byte(helpers)},
		{Name: "templates/script.yaml", Data: []byte(source)},
	})
	if err != nil {
		tb.Fatal(err)
	}
	engine, err := render.NewEngine(render.Cluster{})
	if err != nil {
		tb.Fatal(err)
	}
	program, err := analysis.Read(engine, []analysis.Folder{{Chart: chart, Path: "app"}})
	if err != nil {
		return nil
	}
	return program.Scripts[0]
}

func TestWaysToACRD(t *testing.T) {
	for opening, want := range map[string]string{
		`{{ if .Values.a.b }}`:                             `[[a.b=true]]`,
		`{{ if .Values.a }}{{ else }}`:                     `[[a=false]]`,
		`{{ if and .Values.a (not .Values.b) }}`:           `[[a=true b=false]]`,
		`{{ if or .Values.a .Values.b }}`:                  `[[a=true] [b=true]]`,
		`{{ if not (or .Values.a .Values.b) }}`:            `[[a=false b=false]]`,
		`{{ if eq "all" .Values.mode }}`:                   `[[mode="all"]]`,
		`{{ if has "x" .Values.list }}`:                    `[[list=["x"]]]`,
		`{{ if dig "a" "b" false .Values }}`:               `[[a.b=true]]`,
		`{{ $v := index .Values "a-b" }}{{ with $v.on }}`:  `[[a-b.on=true]]`,
		`{{ if eq (include "wanted" .) "true" }}`:          `[[viaHelper=true] [] []]`,
		`{{ if .Capabilities.APIVersions.Has "a.io/v1" }}`: `[[]]`,
	} {
		script := readScript(t, opening+"\n"+testchart.CRD("as.example.com")+"{{ end }}")
		sites := script.Sketch().Products().Sites
		if len(sites) != 1 {
			t.Fatalf("%s: the sites are %v", opening, sites)
		}
		if got := fmt.Sprint(script.WaysTo(sites[0].Guard)); got != want {
			t.Errorf("%s: got %s, want %s", opening, got, want)
		}
	}
}

func TestProducts(t *testing.T) {
	crd := testchart.CRD("as.example.com")
	for source, want := range map[string]string{
		crd:                                    `["as.example.com"] others=false opaque=false`,
		testchart.CRD("{{ lower `A` }}.io"):    `[""] others=false opaque=false`,
		crd + "---\nkind: Role":                `["as.example.com"] others=true opaque=false`,
		crd + "---\n{{ toYaml .Values.more }}": `["as.example.com"] others=false opaque=true`,
		`{{ .Files.Get "files/a.yaml" }}`:      `["as.example.com"] others=false opaque=false`,
		`{{ include "loop" . }}`:               `[] others=false opaque=true`,
		`{kind: CustomResourceDefinition, metadata: {name: b.io}}`: `["b.io"] others=false opaque=false`,
	} {
		products := readScript(t, source).Sketch().Products()
		var names []string
		for _, site := range products.Sites {
			names = append(names, site.Name)
		}
		if got := fmt.Sprintf("%q others=%t opaque=%t", names, products.Others, products.Opaque); got != want {
			t.Errorf("%s\ngot %s, want %s", source, got, want)
		}
	}
}

func TestTraits(t *testing.T) {
	for _, test := range []struct {
		source   string
		has, not analysis.Trait
	}{
		{`{{ include "password" . }}`, analysis.UsesRandom, analysis.UsesFiles},
		{`{{ range $name, $_ := .Files.Glob "files/*" }}{{ end }}`, analysis.MentionsCRD, analysis.ReadsFiles},
		{`{{ .Files.Get "other/b.txt" }}`, analysis.ReadsFiles, analysis.MentionsCRD},
		{`{{ toYaml .Values }}`, analysis.UsesAllValues, analysis.UsesSubcharts},
		{`{{ index .Values "a" }}{{ $.Subcharts.b }}`, analysis.UsesSubcharts, analysis.UsesAllValues},
	} {
		if script := readScript(t, test.source); !script.Has(test.has) || script.Has(test.not) {
			t.Errorf("%s has the wrong traits", test.source)
		}
	}
}

// FuzzAnyTemplateCanBeRead holds each guard of any template that parses to have a way.
func FuzzAnyTemplateCanBeRead(f *testing.F) {
	f.Add(`{{ if and (.Values.a | default 1) (has) }}kind: {{ dig . }}{{ else with .Files }}{{ . }}{{ end }}`)
	f.Fuzz(func(t *testing.T, source string) {
		script := readScript(t, source)
		if script == nil {
			return
		}
		sketch := script.Sketch()
		sketch.Products()
		for _, guard := range sketch.Guards() {
			if len(script.WaysTo(guard)) == 0 {
				t.Errorf("%q has a guard with no way", source)
			}
		}
	})
}
