package packager_test

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager"
)

// TestPrintsBehindAValue puts an action into a branch that no render of the proof takes.
func TestPrintsBehindAValue(t *testing.T) {
	const (
		context      = "the whole context of"
		dependencies = "the dependencies in the .Chart of"
	)
	helpers := `{{ define "dot" }}{{ toJson . }}{{ end }}` +
		`{{ define "member" }}{{ toJson .root.Chart }}{{ end }}` +
		`{{ define "chart" }}{{ .Chart }}{{ end }}` +
		`{{ define "item" }}{{ $root := index . 1 }}{{ toJson $root.Chart }}{{ end }}` +
		`{{ define "either" }}{{ if kindIs "string" . }}{{ . }}{{ else }}{{ .Chart.Name }}{{ end }}{{ end }}` +
		`{{ define "down" }}{{ with .next }}{{ include "down" . }}{{ end }}{{ toJson .Files }}{{ end }}`
	for action, refusal := range map[string]string{
		`{{ toJson .Chart }}`:                                    dependencies + " app",
		`{{ $c := $.Chart }}{{ printf "%v" $c }}`:                dependencies + " app",
		`{{ toJson (dict "chart" (index . "Chart")) }}`:          dependencies + " app",
		`{{ range .Chart.Dependencies }}{{ toJson . }}{{ end }}`: dependencies + " app",
		`{{ include "member" (dict "root" $) }}`:                 dependencies + " app",
		`{{ template "dot" .Chart }}`:                            dependencies + " app",
		`{{ . | toJson | sha256sum }}`:                           context + " app",
		`{{ include "dot" (merge (dict) $) }}`:                   context + " app",
		`{{ range .Subcharts }}{{ toJson . }}{{ end }}`:          context + " edited",
		`{{ include "item" (list 1 $) }}`:                        dependencies + " app",
		`{{ coalesce .Values.none .Chart | toJson }}`:            dependencies + " app",
		`{{ include (print "dow" .Values.end) . }}`:              "the file .helmignore",
		`{{ $c := dict }}{{ $c = .Chart }}{{ toJson $c }}`:       dependencies + " app",
		`{{ omit . "Files" | toJson }}`:                          context + " app",
		`{{ range $name, $_ := .Files }}{{ $name }}{{ end }}`:    "the file .helmignore",
		`{{ toJson .Files }}`:                                    "the file .helmignore",
		`{{ include "down" . }}`:                                 "the file .helmignore",
		`{{ toJson .Subcharts.edited.Files }}`:                   "the file charts/edited/crds/b.yaml",
		`{{ .Files.Get ".helmignore" }}`:                         "the file .helmignore",
		`{{ (.Files.Glob ".*").AsConfig }}`:                      "the file .helmignore",
		`{{ .Files.AsSecrets }}`:                                 "the file .helmignore",

		`{{ toJson .Chart.Annotations }} {{ toJson .Release }}`:                           "",
		`{{ range .Chart.Dependencies }}{{ .Repository }}{{ end }}`:                       "",
		`{{ range $name, $_ := .Subcharts }}{{ $name }}{{ end }}`:                         "",
		`{{ toJson .Subcharts.plain }} {{ toJson .Subcharts.edited.Chart }}`:              "",
		`{{ include "dot" .Values.text }} {{ include "dot" .Chart.Name }}`:                "",
		`{{ include "chart" (dict "Chart" .Chart.Name) }}`:                                "",
		`{{ .Files.Get "crds/a.yaml" }} {{ .Files.Get "other.txt" }}`:                     "",
		`{{ tpl .Values.text . }} {{ include "either" . }}`:                               "",
		`{{ pick . "Release" | toJson }} {{ (toYaml . | fromYaml).Values }}`:              "",
		`{{ include (print $.Template.BasePath "/_helpers.tpl") . }}`:                     "",
		`{{ required (toJson .Chart) .Values.text }}`:                                     "",
		`{{ range $n, $_ := .Files }}{{ if hasPrefix "o" $n }}{{ $n }}{{ end }}{{ end }}`: "",
		`{{ if eq (kindOf .) "string" }}{{ . }}{{ end }}`:                                 "",
		`{{ $v := . }}{{ range list "Values" }}{{ $v = get $v . }}{{ end }}{{ $v }}`:      "",
		`{{ fail (printf "%v" .) }}`:                                                      "",
	} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			files := exposedChart(action)
			files["templates/_helpers.tpl"] = helpers
			checkRefusal(t, files, refusal)
		})
	}
}

// TestWhatAValueCanReach renders the branch with Helm, which the proof did not.
func TestWhatAValueCanReach(t *testing.T) {
	for _, action := range []string{
		`{{ tpl .Values.given . }}`,
		`{{ template "dot" .Values }}`,
		`{{ or .Values.none .Values | toJson }}`,
		`{{ .Values.AsMap | toJson }}`,
		`{{ $v := dict }}{{ $v = .Values }}{{ toJson $v }}`,
		`{{ set dict "v" .Values | toJson }}`,
		`{{ len .Files }}`,
		`{{ .Files.Get .Values.path | sha256sum }}`,
		`{{ (.Files.Glob (printf "%s/*" .Values.folder)).AsSecrets | sha256sum }}`,
	} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			upstream := testchart.Files{
				"Chart.yaml":             testchart.Metadata("app"),
				"crds/a.yaml":            testchart.CRD("a.one.io"),
				"templates/_helpers.tpl": `{{ define "dot" }}{{ toJson . }}{{ end }}`,
				"templates/config.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shown}\n" +
					"{{ if .Values.given }}data:\n  shown: |\n    " + action + "{{ end }}",
			}.Pack(t)
			j := judge{T: t, upstream: upstream, pair: mustSplit(t, upstream, packager.SplitOptions{})}
			j.eachHelm(func(j judge) {
				j.parent(`given=\{\{toJson .Values}}`, "path=crds/a.yaml", "folder=crds")
			})
		})
	}
}

func TestPrintsInDefaultValues(t *testing.T) {
	files := exposedChart(`{{ tpl .Values.text . }}`)
	files["values.yaml"] = `text: "{{ toJson .Chart }}"`
	checkRefusal(t, files, "values.yaml: it can print the dependencies")
}

func TestImportOfValuesThatGainKeys(t *testing.T) {
	files := testchart.Files{
		"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, dependencies: " +
			"[{name: op, version: 1.0.0, condition: op.enabled, import-values: [{child: defs, parent: copy}]}]}",
		"charts/op/Chart.yaml": "{apiVersion: v2, name: op, version: 1.0.0, dependencies: " +
			"[{name: defs, version: 1.0.0, condition: installCRDs}]}",
		"charts/op/charts/defs/Chart.yaml":  "{apiVersion: v2, name: defs, version: 1.0.0}",
		"charts/op/charts/defs/values.yaml": "port: {number: 80}",
		"charts/op/charts/defs/crds/a.yaml": testchart.CRD("a.one.io"),
	}
	checkRefusal(t, files, "it imports all the values of op.defs")

	narrow := maps.Clone(files)
	narrow["Chart.yaml"] = strings.Replace(files["Chart.yaml"], "child: defs", "child: defs.port", 1)
	checkRefusal(t, narrow, "")
}

// exposedChart returns a chart whose split edits .helmignore and one of two subcharts.
func exposedChart(action string) testchart.Files {
	return testchart.Files{
		"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, dependencies: " +
			"[{name: edited, version: 1.0.0, repository: 'https://charts.example.com'}]}",
		"values.yaml":               `text: "{{ .Chart.Name }} {{ . }}"`,
		".helmignore":               "*-crds\n",
		"other.txt":                 "Hello.\n",
		"crds/a.yaml":               testchart.CRD("a.one.io"),
		"templates/NOTES.txt":       `{{ if eq (toString .Values.mode) "dump" }}` + action + `{{ end }}`,
		"charts/edited/Chart.yaml":  "{apiVersion: v2, name: edited, version: 1.0.0}",
		"charts/edited/crds/b.yaml": testchart.CRD("b.one.io"),
		"charts/plain/Chart.yaml":   "{apiVersion: v2, name: plain, version: 1.0.0}",
	}
}

// checkRefusal holds the proof to refuse a chart with these words, or without any to pass it.
func checkRefusal(t *testing.T, files testchart.Files, words string) {
	t.Helper()
	_, err := packager.Split(t.Context(), files.Pack(t), packager.SplitOptions{})
	if words == "" && err != nil {
		t.Fatal(err)
	}
	if words != "" && (!errors.Is(err, packager.ErrProof) || !strings.Contains(err.Error(), words)) {
		t.Fatalf("got error %v, want a failed proof that says %q", err, words)
	}
}
