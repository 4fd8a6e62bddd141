package packager_test

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager"
)

const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: config}\n"

func mixedChart() testchart.Files {
	templated := testchart.CRD("b.two.io", "labels: {app: {{ .Release.Name }}}")
	return testchart.Files{
		"Chart.yaml":            testchart.Metadata("app"),
		"README.md":             "An app.\n",
		"values.yaml":           "install: true\nextra: false\nunused: 1\n",
		"ci/more-values.yaml":   "ci: true\n",
		"crds/a.yaml":           testchart.CRD("a.one.io"),
		"templates/b.yaml":      "{{- if .Values.install }}\n" + templated + "{{- end }}\n",
		"templates/config.yaml": configMap + `data: {extra: "{{ .Values.extra }}", ci: "{{ .Values.ci }}"}` + "\n",
		"templates/NOTES.txt":   "Welcome.\n",
		"values.schema.json": `{"additionalProperties": false,
			"properties": {"install": {}, "extra": {}, "unused": {}, "ci": {}}}`,
	}
}

// damage replaces old with text in the one file of a parent whose path ends in file. It adds a file if old is empty.
type damage struct {
	file, old, text string
	// want matches the error.
	want string
}

func (d damage) apply(t *testing.T, parent testchart.Files) []byte {
	t.Helper()
	files := maps.Clone(parent)
	if d.old == "" {
		files[d.file] = d.text
		return files.Pack(t)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if (name == d.file || strings.HasPrefix(d.file, "*") && strings.HasSuffix(name, d.file[1:])) &&
			strings.Contains(files[name], d.old) {
			files[name] = strings.Replace(files[name], d.old, d.text, 1)
			return files.Pack(t)
		}
	}
	t.Fatalf("%s has no %q", d.file, d.old)
	return nil
}

// addedIf returns a template that adds an object under a condition.
func addedIf(condition string) string {
	return "{{ if " + condition + " }}{apiVersion: v1, kind: Secret, metadata: {name: added}}{{ end }}"
}

func TestVerifyRefusesDamage(t *testing.T) {
	upstream := mixedChart().Pack(t)
	parent := testchart.Unpack(t, mustSplit(t, upstream, packager.SplitOptions{}).Parent.Data)
	const (
		inFolder  = "*/crds/1-a.one.io.yaml"
		templated = "*_b.yaml.tpl"
		added     = "templates/crdsplit/added.yaml"
		// The type of .Files tells the engines apart.
		onHelmsOwn = `ne (typeOf .Files) "render.files"`
		onHelm4    = `hasPrefix "v4" .Capabilities.HelmVersion.Version`
		switches   = `(index .Values "app-crds")`
	)
	failIf := func(condition, code string) string {
		return "{{ if " + condition + ` }}{{ fail "[crdsplit:` + code + `] --set app-crds.guard=false" }}{{ end }}`
	}
	for name, d := range map[string]damage{
		"a field in crds/": {inFolder, "Namespaced", "Cluster", `a.one.io spec.scope: upstream has "Namespaced", ` +
			`the split "Cluster" \(with the default values, the switches unset; an install by Helm 3\)`},
		"a templated field":      {templated, "served: true", "served: false", `b.two.io spec.versions\[0\].served`},
		"a frozen label":         {templated, "{{ .Release.Name }}", "release-name", "labels.app.*another release"},
		"a frozen gate":          {templated, ".Values.install", "true", "b.two.io: it should not be.*install="},
		"a lost CRD":             {inFolder, "kind: Custom", "kind: Other", "a.one.io"},
		"the copy for templates": {"*static/a.one.io.yaml", "Namespaced", "Cluster", "spec.scope.*installOnce=false"},
		"the copy for crds/":     {"*/crds/1-b.two.io.yaml", "Namespaced", "Cluster", "fixed-set.*installOnce=true"},
		"no keep in crds/":       {inFolder, "resource-policy: keep", "other: x", "a.one.io .*keep policy"},
		"no keep in templates":   {"*_write.tpl", `policy" "keep"`, `policy" ""`, "b.two.io .*keep policy"},
		"no guard":               {"*_guard.tpl", "if $exposed", "if false", "the guard lets an upgrade delete it"},
		"no exclude":             {"*crds/templates/_switches.tpl", ".exclude", ".other", "exclude="},
		"no condition":           {"Chart.yaml", "app-crds.enabled", "other.enabled", "app-crds.enabled=false"},
		"no group condition":     {"*groups/Chart.yaml", "condition: one-io", "condition: x", "groups.one-io=false"},
		"a closed schema":        {"values.schema.json", "app-crds", "other", "values.schema.json.*app-crds"},
		"another object":         {"templates/config.yaml", "{{ .Values.extra }}", "false", "data.extra.*extra=true"},
		"a value from ci/":       {"templates/config.yaml", "{{ .Values.ci }}", "", "data.ci.*ci/more-values.yaml"},
		"the notes":              {"templates/NOTES.txt", "Welcome", "Hello", "NOTES.txt"},
		"the version":            {"Chart.yaml", "version: 1.0.0", "version: 1.0.1", "same version"},
		"the metadata":           {"Chart.yaml", "name: app\n", "name: app\nhome: x\n", "app/Chart.yaml"},
		"an unused default":      {"values.yaml", "unused: 1", "unused: 2", "values.yaml unused"},
		"an untouched file":      {"README.md", "An app", "A trap", "app/README.md"},
		"a dormant edit":         {"templates/config.yaml", "data:", "{{ .Values.x }}data:", "config.yaml"},
		"a dormant template":     {"templates/more.yaml", "", addedIf(".Values.x"), "app/templates/more.yaml"},
		"on upgrade only":        {added, "", addedIf(".Release.IsUpgrade"), "Secret/added.*an upgrade"},
		"under Helm 4 only":      {added, "", addedIf(onHelm4), "Secret/added.*Helm 4"},
		"on Helm's engine only":  {added, "", addedIf(onHelmsOwn), "Secret/added.*own engine"},
		"a refused drop-in":      {added, "", failIf("true", "conditions"), "conditions.*the switches unset"},
		"a refused switch": {added, "", failIf(`eq (toString `+switches+`.enabled) "false"`, "conditions"),
			"conditions.*enabled=false"},
		"copies that agree": {added, "", failIf(`eq (toString `+switches+`.installOnce) "false"`, "copies"),
			"copies.*installOnce=false"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := packager.Verify(t.Context(), upstream, d.apply(t, parent), packager.VerifyOptions{})
			if !errors.Is(err, packager.ErrProof) || !regexp.MustCompile(d.want).MatchString(err.Error()) {
				t.Errorf("got %v, want %s", err, d.want)
			}
		})
	}
}

// The default proof leaves a chart's other templates out of most modes, and must still see each of these.
func TestTheDefaultProofRefusesDamageToOneMode(t *testing.T) {
	upstream := mixedChart().Pack(t)
	parent := testchart.Unpack(t, mustSplit(t, upstream, packager.SplitOptions{}).Parent.Data)
	is := func(key, value string) string {
		return `eq (toString (index .Values "app-crds").` + key + `) "` + value + `"`
	}
	const added = "templates/crdsplit/added.yaml"
	for name, d := range map[string]damage{
		"the copy for templates": {"*static/a.one.io.yaml", "Namespaced", "Cluster", "spec.scope.*installOnce=false"},
		"the copy for crds/":     {"*/crds/1-b.two.io.yaml", "Namespaced", "Cluster", "fixed-set.*installOnce=true"},
		"a new object":           {added, "", addedIf(is("installOnce", "true")), "Secret/added.*installOnce=true"},
		"an object that sees the switch": {"templates/config.yaml", "data: {",
			"data: { {{ if " + is("enabled", "false") + " }}seen: a, {{ end }}", "data.seen.*enabled=false"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := packager.Verify(t.Context(), upstream, d.apply(t, parent), packager.VerifyOptions{Quick: true})
			if !errors.Is(err, packager.ErrProof) || !regexp.MustCompile(d.want).MatchString(err.Error()) {
				t.Errorf("got %v, want %s", err, d.want)
			}
		})
	}
}

func TestVerifyFollowsTheAdviceOfARefusal(t *testing.T) {
	const dependency = "dependencies: [{name: sub, version: 1.0.0, condition: sub.on}]"
	upstream := testchart.Files{
		"Chart.yaml":             testchart.Metadata("app", dependency),
		"values.yaml":            `sub: {"on": false}`,
		"crds/a.yaml":            testchart.CRD("a.one.io"),
		"charts/sub/Chart.yaml":  testchart.Metadata("sub"),
		"charts/sub/crds/b.yaml": testchart.CRD("b.two.io"),
	}.Pack(t)
	pair := mustSplit(t, upstream, packager.SplitOptions{})
	if _, err := packager.Verify(t.Context(), upstream, pair.Parent.Data, packager.VerifyOptions{}); err != nil {
		t.Fatal(err)
	}
	wrongAdvice := damage{file: "templates/crdsplit/_carriers.tpl", old: `$carrier.folder "=false"`, text: `"x=false"`}
	parent := wrongAdvice.apply(t, testchart.Unpack(t, pair.Parent.Data))
	_, err := packager.Verify(t.Context(), upstream, parent, packager.VerifyOptions{})
	if !errors.Is(err, packager.ErrProof) || !strings.Contains(err.Error(), "folders.x=false") {
		t.Errorf("got %v", err)
	}
}

func TestVerifyPassesHonestSplits(t *testing.T) {
	const passOn = "{{ range .Values.objects }}---\n{{ . }}{{ end }}"
	both, off := []int{3, 4}, packager.Values{"enabled": false}
	for name, test := range map[string]struct {
		template string
		values   packager.Values
		onlyHelm int
		engines  []int
	}{
		"both Helms":             {configMap, nil, 0, both},
		"a function of Helm 4":   {configMap + `x: {{ durationHours "1h" }}`, nil, 4, []int{4}},
		".Chart as in Helm 4":    {configMap + `x: {{ index .Chart "Name" }}`, nil, 4, []int{4}},
		".Chart as in Helm 3":    {configMap + `x: {{ .Chart.Metadata.Name }}`, nil, 3, []int{3}},
		"a required value":       {configMap + `x: {{ required "x is needed" .Values.x }}`, nil, 0, nil},
		"random output":          {configMap + `x: {{ randAlpha 9 }}{{ keys .Release }}`, nil, 0, both},
		"a scope within itself":  {configMap + `x: {{ (set . "me" .).me.me.Chart.Name }}`, nil, 0, both},
		"the switch as a value":  {configMap, packager.Values{"app-crds": off}, 0, both},
		"a CRD among the values": {passOn, packager.Values{"objects": []any{testchart.CRD("c.own.io")}}, 0, both},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			upstream := testchart.Files{
				"Chart.yaml":       testchart.Metadata("app"),
				"crds/a.yaml":      testchart.CRD("a.one.io"),
				"templates/b.yaml": test.template,
			}.Pack(t)
			pair := mustSplit(t, upstream, packager.SplitOptions{Values: test.values})
			opts := packager.VerifyOptions{Values: test.values}
			result, err := packager.Verify(t.Context(), upstream, pair.Parent.Data, opts)
			if err != nil {
				t.Fatal(err)
			}
			if pair.Proof.OnlyHelm != test.onlyHelm || !slices.Equal(result.Engines, test.engines) {
				t.Errorf("the split says %+v, and verify %+v", pair.Proof, result)
			}
		})
	}
}

func TestSplitRefusesWhatItCannotProve(t *testing.T) {
	files := mixedChart()
	// The text does not show that this counts the files.
	files["templates/config.yaml"] += `files: "{{ if .Values.extra }}{{ len (get . (title "files")) }}{{ end }}"`
	upstream := files.Pack(t)
	mustSplit(t, upstream, packager.SplitOptions{})
	_, err := packager.Split(t.Context(), upstream, packager.SplitOptions{Values: packager.Values{"extra": true}})
	m, ok := errors.AsType[*packager.MismatchError](err)
	if !ok || m.Object != "ConfigMap/config" || m.Field != "files" || m.Values != "your values" {
		t.Errorf("got %v", err)
	}
}

func TestVerifyComparesThePublishedCompanion(t *testing.T) {
	upstream := mixedChart().Pack(t)
	pair := mustSplit(t, upstream, packager.SplitOptions{})
	other := mustSplit(t, upstream, packager.SplitOptions{StripDescriptions: true})
	wantErrs := map[*packager.Archive]error{pair.Companion: nil, other.Companion: packager.ErrProof}
	for published, wantErr := range wantErrs {
		result, err := packager.Verify(t.Context(), upstream, pair.Parent.Data, packager.VerifyOptions{
			Quick:     true,
			Companion: func(context.Context, string, string) ([]byte, error) { return published.Data, nil },
		})
		if !errors.Is(err, wantErr) || err == nil && !result.PublishedCompanion {
			t.Errorf("got %+v and %v, want %v", result, err, wantErr)
		}
	}
	if _, err := packager.Verify(t.Context(), upstream, pair.Companion.Data, packager.VerifyOptions{}); err != nil {
		t.Errorf("the companion by itself: %v", err)
	}
	_, err := packager.Verify(t.Context(), upstream, upstream, packager.VerifyOptions{})
	if !errors.Is(err, packager.ErrProof) {
		t.Errorf("upstream in place of its split: %v", err)
	}
}
