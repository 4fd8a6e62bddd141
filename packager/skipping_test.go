package packager_test

import (
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager"
)

// skippingHelpers are the named templates that the tests below may include.
const skippingHelpers = `
{{ define "crd" }}CRD{{ end }}
{{ define "wanted" }}{{ if not .Values.off }}yes{{ end }}{{ end }}
{{ define "installed" }}{{ if SECRET }}yes{{ end }}{{ end }}
{{ define "detect" }}{{ if SECRET }}{{ $_ := set . "install" false }}{{ end }}{{ end }}
{{ define "unlessGiven" }}{{ if not . }}CRD{{ end }}{{ end }}
{{ define "unlessInstalled" }}{{ if not (SECRET) }}{{ . }}{{ end }}{{ end }}
{{ define "labels" }}{{ $all := merge (dict) .Values.crds }}{{ $_ := set $all "a" "b" }}{{ end }}
{{ define "cached" }}{{ $_ := set . "ca" (SECRET) }}{{ end }}
{{ define "unlessOff" }}{{ if not .Values.off }}CRD{{ end }}{{ end }}`

// skippingChart returns a chart with one template, in which CRD stands for a CRD and SECRET for a lookup.
func skippingChart(template string) testchart.Files {
	spell := strings.NewReplacer("CRD", "\n"+testchart.CRD("a.one.io"), "SECRET", `lookup "v1" "Secret" "ns" "a"`)
	return testchart.Files{
		"Chart.yaml": testchart.Metadata("app"),
		"values.yaml": `{prepared: true, crds: {install: true}, ` +
			`test: '{{ not (.Capabilities.APIVersions.Has "one.io/v1") }}'}`,
		"files/a.yaml":           testchart.CRD("a.one.io"),
		"templates/_helpers.tpl": spell.Replace(skippingHelpers),
		"templates/z.yaml":       `{{ if .Release.IsUpgrade }}{{ $_ := set .Values "prepared" false }}{{ end }}`,
		"templates/a.yaml":       spell.Replace(template),
	}
}

// A template may skip a CRD that the cluster has. The parent then reads the cluster on an upgrade, which
// a tenant may not do, so a template that only shapes its CRDs by the cluster must not count.
func TestSkippingTemplatesAreAnnounced(t *testing.T) {
	const (
		liveCRD = `lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" ""`
		file    = `.Files.Get "files/a.yaml"`
		shaped  = `{{ $ca := SECRET }}`
	)
	when := func(condition string) string { return "{{ if " + condition + " }}CRD{{ end }}" }
	skipping := []string{
		when(`not (.Capabilities.APIVersions.Has "one.io/v1")`),
		when(`not (.Capabilities.APIVersions.Has (print "one.io/v1/" "Thing"))`),
		when(`not (` + liveCRD + ` "a.one.io")`),
		when(`not (` + liveCRD + ` "").items`),
		when(`not (` + liveCRD + ` (` + file + ` | fromYaml).metadata.name).metadata`),
		when(`.Release.IsInstall`),
		when(`not (include "installed" .)`),
		when(`tpl .Values.test . | eq "true"`),
		when(`.Values.prepared`),
		`{{ $fresh := true }}{{ if SECRET }}{{ $fresh = false }}{{ end }}` + when(`$fresh`),
		`{{ $d := dict }}{{ $_ := set $d "old" .Release.IsUpgrade }}` + when(`not $d.old`),
		`{{ $_ := set . "old" .Release.IsUpgrade }}` + when(`not .old`),
		`{{ include "detect" .Values.crds }}` + when(`.Values.crds.install`),
		`{{ if .Values.force }}CRD{{ else if not (SECRET) }}CRD{{ end }}`,
		`{{ range list 1 }}{{ if SECRET }}{{ break }}{{ end }}CRD{{ end }}`,
		`{{ include "unlessGiven" (SECRET) }}`,
		`{{ $text := include "unlessInstalled" (` + file + `) }}{{ $text }}`,
		`{{ include "unlessOff" (dict "Values" (dict "off" .Release.IsUpgrade)) }}`,
		`{{ $_ := merge .Values.crds (SECRET) }}` + when(`.Values.crds.install`),
		`{{ ternary (` + file + `) "" .Release.IsInstall }}`,
	}
	steady := []string{
		when(`not (.Capabilities.APIVersions.Has "other.io/v1")`),
		`CRD{{ if .Capabilities.APIVersions.Has "one.io/v1" }}# It is there.{{ end }}`,
		`{{ include "cached" . }}` + when(`.Values.crds.install`),
		`{{ $_ := .Values.prepared }}` + when(`.Values.crds.install`),
		`{{ ` + file + ` | replace "CA" (SECRET | toJson) }}`,
		shaped + `{{ $_ := merge .Values.crds (dict "a" "b") }}` + when(`not .Values.off`),
		shaped + when(`.Capabilities.APIVersions.Has "v1"`),
		shaped + when(`not .Values.off`),
		shaped + when(`include "wanted" .`),
		shaped + `{{ include "detect" .Values.crds }}CRD`,
		shaped + `{{ $on := .Values.crds.install }}{{ $_ := include "labels" . }}` + when(`$on`),
		shaped + `{{ range $on := .Values.crds }}` + when(`$on`) + `{{ end }}`,
		shaped + `{{ if not .Values.off }}{{ tpl (` + file + `) (merge $ (dict "ca" $ca)) }}{{ end }}`,
	}
	for i, template := range append(skipping, steady...) {
		if want := i < len(skipping); announcesSkipping(t, skippingChart(template)) != want {
			t.Errorf("%s: want a caveat: %t", template, want)
		}
	}
}

func TestAnotherTemplatesHelperCanSkipACRD(t *testing.T) {
	for change, want := range map[string]bool{
		`set . "install" false`:                   true,
		`set . (print "inst" "all") false`:        true,
		`mergeOverwrite . (dict "install" false)`: true,
		`set . "ca" "text"`:                       false,
	} {
		files := skippingChart(`{{ if .Values.crds.install }}CRD{{ end }}`)
		files["templates/z.yaml"] = `{{ include "change" .Values.crds }}{{ define "change" }}` +
			`{{ if lookup "v1" "Secret" "ns" "a" }}{{ $_ := ` + change + ` }}{{ end }}{{ end }}`
		if announcesSkipping(t, files) != want {
			t.Errorf("%s: want a caveat: %t", change, want)
		}
	}
}

func announcesSkipping(t *testing.T, files testchart.Files) bool {
	t.Helper()
	pair := mustSplit(t, files.Pack(t), packager.SplitOptions{})
	return strings.Contains(testchart.Unpack(t, pair.Companion.Data)["README.md"], "guard=false")
}
