package packager_test

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/internal/prove"
)

func mixedChart() testchart.Files {
	return testchart.Files{
		"Chart.yaml":            testchart.Metadata("app"),
		"values.yaml":           "install: true\nextra: false\n",
		"values.schema.json":    `{"additionalProperties": false, "properties": {"install": {}, "extra": {}, "ci": {}}}`,
		"ci/more-values.yaml":   "ci: true\n",
		"crds/a.yaml":           testchart.CRD("a.one.io"),
		"templates/b.yaml":      "{{- if .Values.install }}\n" + testchart.CRD("b.two.io", "labels: {app: {{ .Release.Name }}}") + "{{- end }}\n",
		"templates/config.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: config}\ndata: {extra: \"{{ .Values.extra }}\", ci: \"{{ .Values.ci }}\"}\n",
		"templates/NOTES.txt":   "Welcome.\n",
	}
}

func TestProofRefusesDamage(t *testing.T) {
	upstream := mixedChart().Pack(t)
	parent := testchart.Unpack(t, mustSplit(t, upstream, packager.SplitOptions{}).Parent.Data)
	const (
		companion = "charts/app-crds/"
		source    = companion + "charts/crd-source/"
		folder    = companion + "charts/groups/charts/crds_one-io/crds/a.one.io.yaml"
	)
	for name, damage := range map[string]struct{ file, old, new, want string }{
		"nothing":                {"values.yaml", "install", "install", ""},
		"a field in crds/":       {folder, "Namespaced", "Cluster", `a.one.io spec.scope: upstream has "Namespaced", the split "Cluster" \(with the default values, the switches unset\)`},
		"a templated field":      {source + "templates/_b.yaml.tpl", "served: true", "served: false", `b.two.io spec.versions\[0\].served`},
		"a frozen label":         {source + "templates/_b.yaml.tpl", "{{ .Release.Name }}", "release-name", "metadata.labels.app.*another release"},
		"a frozen gate":          {source + "templates/_b.yaml.tpl", ".Values.install", "true", "b.two.io: it should not be.*install=false"},
		"a lost CRD":             {folder, "kind: CustomResourceDefinition", "kind: CustomResourceDefinition\nitems: []\nkind: List", "a.one.io"},
		"the copy for templates": {source + "static/a.one.io.yaml", "Namespaced", "Cluster", "spec.scope.*app-crds on its own"},
		"the copy for crds/":     {companion + "charts/once_two-io/crds/b.two.io.yaml", "Namespaced", "Cluster", "differs from the copy.*installOnce=true"},
		"no keep in crds/":       {folder, "resource-policy: keep", "other: x", "keep policy"},
		"no keep in templates":   {"templates/_crdsplit.tpl", `"helm.sh/resource-policy" "keep" }}`, `"helm.sh/resource-policy" "" }}`, "b.two.io metadata.annotations: it lacks the keep policy"},
		"no guard":               {"templates/_crdsplit.tpl", "if $exposed", "if false", "the guard lets an upgrade delete it"},
		"no condition":           {"Chart.yaml", "app-crds.enabled", "other.enabled", "app-crds.enabled=false"},
		"no group condition":     {companion + "charts/groups/Chart.yaml", "condition: one-io", "condition: other", "groups.one-io=false"},
		"a closed schema":        {"values.schema.json", `"app-crds"`, `"other"`, "values.schema.json.*app-crds"},
		"another object":         {"templates/config.yaml", "{{ .Values.extra }}", "false", "ConfigMap/config data.extra.*extra=true"},
		"a value from ci/":       {"templates/config.yaml", "{{ .Values.ci }}", "", "data.ci.*ci/more-values.yaml"},
		"the notes":              {"templates/NOTES.txt", "Welcome", "Hello", "NOTES.txt"},
		"the version":            {"Chart.yaml", "version: 1.0.0", "version: 1.0.1", "same version"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files := maps.Clone(parent)
			if !strings.Contains(files[damage.file], damage.old) {
				t.Fatalf("%s has no %q", damage.file, damage.old)
			}
			files[damage.file] = strings.Replace(files[damage.file], damage.old, damage.new, 1)
			result, err := packager.Verify(t.Context(), upstream, files.Pack(t), packager.VerifyOptions{})
			if damage.want == "" {
				if err != nil || result.ValueSets < 6 {
					t.Fatal(result, err)
				}
			} else if !errors.Is(err, packager.ErrProof) || !regexp.MustCompile(damage.want).MatchString(err.Error()) {
				t.Errorf("got %v, want %s", err, damage.want)
			}
		})
	}
}

func TestSplitRefusesWhatItCannotProve(t *testing.T) {
	files := mixedChart()
	files["templates/config.yaml"] += `subcharts: "{{ if .Values.extra }}{{ len .Subcharts }}{{ end }}"`
	upstream := files.Pack(t)
	mustSplit(t, upstream, packager.SplitOptions{})
	_, err := packager.Split(t.Context(), upstream, packager.SplitOptions{Values: packager.Values{"extra": true}})
	if m, ok := errors.AsType[*prove.MismatchError](err); !ok || m.Object != "ConfigMap/config" || m.Field != "subcharts" || m.Values != "your values" {
		t.Errorf("got %v", err)
	}
}

func TestVerifyComparesThePublishedCompanion(t *testing.T) {
	upstream := mixedChart().Pack(t)
	pair := mustSplit(t, upstream, packager.SplitOptions{})
	other := mustSplit(t, upstream, packager.SplitOptions{StripDescriptions: true})
	for published, wantErr := range map[*packager.Archive]error{pair.Companion: nil, other.Companion: packager.ErrProof} {
		_, err := packager.Verify(t.Context(), upstream, pair.Parent.Data, packager.VerifyOptions{
			Companion: func(context.Context, string, string) ([]byte, error) { return published.Data, nil },
		})
		if !errors.Is(err, wantErr) {
			t.Errorf("got %v, want %v", err, wantErr)
		}
	}
	if _, err := packager.Verify(t.Context(), upstream, pair.Companion.Data, packager.VerifyOptions{}); err != nil {
		t.Errorf("the companion by itself: %v", err)
	}
	if _, err := packager.Verify(t.Context(), upstream, upstream, packager.VerifyOptions{}); !errors.Is(err, packager.ErrProof) {
		t.Errorf("upstream in place of its split: %v", err)
	}
}
