package packager_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/internal/split"
)

// bothWays returns a chart with one CRD in crds/ and one as a template, under a closed schema.
func bothWays() testchart.Files {
	labelled := testchart.CRD("b.two.io", "labels: {app.kubernetes.io/instance: {{ .Release.Name }}}")
	return testchart.Files{
		"Chart.yaml":         testchart.Metadata("app"),
		"values.yaml":        "install: true\nextra: false\n",
		"values.schema.json": `{"additionalProperties": false, "properties": {"install": {}, "extra": {}, "ci": {}}}`,
		"crds/a.yaml":        testchart.CRD("a.one.io"),
		"templates/b.yaml":   "{{- if .Values.install }}\n" + labelled + "{{- end }}\n",
	}
}

func samePair(t *testing.T, want, got *packager.Pair) {
	t.Helper()
	if !bytes.Equal(want.Parent.Data, got.Parent.Data) || !bytes.Equal(want.Companion.Data, got.Companion.Data) {
		t.Error("the archives differ")
	}
}

func TestSplittingAgainChangesNothing(t *testing.T) {
	pair := mustSplit(t, bothWays().Pack(t), packager.SplitOptions{})
	samePair(t, pair, mustSplit(t, pair.Parent.Data, packager.SplitOptions{}))
	again := mustSplit(t, pair.Companion.Data, packager.SplitOptions{})
	if !bytes.Equal(again.Parent.Data, pair.Companion.Data) || again.Companion != nil {
		t.Error("the companion was split")
	}
}

func TestValuesNeverEnterAChart(t *testing.T) {
	files := bothWays()
	files["templates/c.yaml"] = testchart.CRD("c.two.io") + `  other: {{ required "ci is required" .Values.ci }}`
	withValue := func(value string) *packager.Pair {
		return mustSplit(t, files.Pack(t), packager.SplitOptions{Values: packager.Values{"ci": value}})
	}
	samePair(t, withValue("one-secret"), withValue("another"))
}

func TestCRDValuesChooseTheSet(t *testing.T) {
	upstream := bothWays().Pack(t)
	pair := mustSplit(t, upstream, packager.SplitOptions{CRDValues: packager.Values{"install": false}})
	j := judge{T: t, upstream: upstream, pair: pair}
	j.alone([]string{"install=false"})
	j.mayRefuse = func(err error) bool { return strings.Contains(err.Error(), "not in the fixed set") }
	j.alone(nil, "install=true")
	if len(pair.CRDs) != 1 {
		t.Errorf("got %v", pair.CRDs)
	}
}

func TestCompanionValues(t *testing.T) {
	files := bothWays()
	files["templates/b.yaml"] = testchart.CRD("b.two.io", "labels: {app.kubernetes.io/instance: x}") + `  conversion:
    webhook:
      clientConfig:
        url: {{ .Release.Namespace }}/{{ .Release.Name }}
        caBundle: {{ if .Values.extra }}{{ (genCA "a" 1).Cert | b64enc }}{{ end }}
`
	j := judge{T: t, pair: mustSplit(t, files.Pack(t), packager.SplitOptions{})}
	for sets, want := range map[string]string{
		"": "url:ns/rel]",
		"parent.releaseName=app parent.namespace=far": "url:far/app]",
		"guard=true":                 "labels:map[app.kubernetes.io/instance:rel-crds]",
		"annotations.a=b labels.c=d": "annotations:map[a:b] labels:map[c:d]",
		// The judge checks the protection of whatever renders.
		`annotations.helm\.sh/resource-policy=delete`:        "url:",
		"parent.values.extra=true caBundle=bWluZQ==":         "caBundle:bWluZQ== ",
		"parent.values.extra=true groups.two-io=false":       "[a.one.io]",
		"parent.values.extra=true exclude={b.two.io}":        "[a.one.io]",
		"parent.values.extra=true groups.one-io=false":       "Set caBundle",
		"installOnce=true groups.two-io=false":               "a.one.io true",
		"installOnce=true groups.two-io=false enabled=false": "crdsplit:conditions",
		"installOnce=true exclude={b.two.io}":                "crdsplit:exclude",
		"installOnce=true":                                   "clientConfig.url depends on the release",
		"installOnce=false groups.two-io=false guard=false":  "a.one.io false",
		"parent.value.extra=true":                            "'value' not allowed",
	} {
		var got string
		j.mayRefuse = func(err error) bool {
			got = err.Error()
			return true
		}
		if crds, ok := j.split(j.pair.Companion.Data, "rel-crds", strings.Fields(sets)...); ok {
			got = fmt.Sprint("["+crds.names()+"]", crds)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: want %q in %s", sets, want, got)
		}
	}
}

func TestStripDescriptionsInEveryMode(t *testing.T) {
	j := judge{T: t, pair: mustSplit(t, bothWays().Pack(t), packager.SplitOptions{StripDescriptions: true})}
	for _, mode := range []string{"guard=true", "installOnce=true", "installOnce=false"} {
		parent, _ := j.split(j.pair.Parent.Data, "rel", "app-crds."+mode)
		alone, _ := j.split(j.pair.Companion.Data, "rel", mode)
		if got := fmt.Sprint(parent, alone); strings.Count(got, "openAPIV3Schema:map[type:object]") != 4 {
			t.Errorf("%s: got %s", mode, got)
		}
	}
}

// inUmbrella returns a chart that declares an inner one twice, under the aliases one and two.
func inUmbrella(name string, inner testchart.Files, innerName string) testchart.Files {
	entry := "- {name: " + innerName + ", version: 1.x, alias: "
	umbrella := testchart.Files{"Chart.yaml": testchart.Metadata(name, "dependencies:", entry+"one}", entry+"two}")}
	for path, text := range inner {
		umbrella["charts/"+innerName+"/"+path] = text
	}
	return umbrella
}

// Flux appends +digest to the version, and an umbrella may hold the parent several times.
func TestParentInOtherHands(t *testing.T) {
	upstream := bothWays()
	delete(upstream, "values.schema.json") // It does not admit global.
	parent := testchart.Unpack(t, mustSplit(t, upstream.Pack(t), packager.SplitOptions{}).Parent.Data)
	parent["Chart.yaml"] = strings.Replace(parent["Chart.yaml"], "version: 1.0.0", "version: 1.0.0+0123abcd", 1)
	umbrella := inUmbrella("top", parent, "app").Pack(t)

	for sets, want := range map[string]string{
		"":                                    "a.one.io a.one.io b.two.io b.two.io",
		"one.app-crds=null two.app-crds=null": "a.one.io a.one.io b.two.io b.two.io",
		"one.app-crds.enabled=false":          "a.one.io b.two.io",
		"one.app-crds.enabled=false two.app-crds.groups.one-io=false": "b.two.io",
	} {
		judge{T: t}.eachHelm(func(j judge) {
			got, _ := j.split(umbrella, "rel", strings.Fields(sets)...)
			j.same("the CRDs", strings.Fields(sets), want, got.crds().names())
		})
	}

	j := judge{T: t, helm: "helm4"}
	_, err := j.render(umbrella, "rel", "two.app-crds.groups.two-io=true")
	if want := "--set two.app-crds.groups.two-io=null"; err == nil || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got the error %v, want one that ends in %s", err, want)
	}

	// Below a second alias, Helm's conditions see none of the parent's default values.
	nested := inUmbrella("outer", inUmbrella("top", parent, "app"), "top").Pack(t)
	got, _ := j.split(nested, "rel")
	j.same("the CRDs", nil, strings.Repeat("a.one.io ", 4)+strings.Repeat("b.two.io ", 4), got.crds().names()+" ")
}

// An umbrella's templates can run between any two of the parent's, and must always see its own values.
func TestUmbrellaSeesTheSwitches(t *testing.T) {
	upstream := testchart.Files{
		"Chart.yaml":       testchart.Metadata("app"),
		"crds/a.yaml":      testchart.CRD("a.one.io"),
		"templates/a.yaml": `{{ $_ := set .Values "made" (tpl "{{ len .Values }}" .) }}`,
	}
	parent := testchart.Unpack(t, mustSplit(t, upstream.Pack(t), packager.SplitOptions{}).Parent.Data)
	umbrella := inUmbrella("top", parent, "app")
	const check = `{{ if not (index .Values.one "app-crds" "enabled") }}{{ fail "the switch is hidden" }}{{ end }}`
	for depth := range 5 {
		umbrella["templates/"+strings.Repeat("in/", depth)+"check.yaml"] = check
	}
	umbrella["templates/made.yaml"] = `{{ if ne .Values.one.made "1" }}{{ fail "it saw more than global" }}{{ end }}`
	judge{T: t}.eachHelm(func(j judge) { j.split(umbrella.Pack(t), "rel", "one.app-crds.enabled=true") })
}

// Below an umbrella that declares nothing, Helm obeys no condition. That must never pass in silence.
func TestUmbrellaWithoutDependencies(t *testing.T) {
	static := testchart.Files{"Chart.yaml": testchart.Metadata("app"), "crds/a.yaml": testchart.CRD("a.one.io")}
	templated := testchart.Files{"Chart.yaml": testchart.Metadata("app"), "templates/a.yaml": testchart.CRD("a.one.io")}
	for _, test := range []struct {
		upstream testchart.Files
		set      string
		refused  bool
	}{
		{static, "other=1", false},
		{static, "app.app-crds.enabled=false", true},
		{static, "app.app-crds.installOnce=false", true},
		{static, "app.app-crds.groups.one-io=false", true},
		{templated, "other=1", true},
	} {
		umbrella := testchart.Files{"Chart.yaml": testchart.Metadata("top")}
		umbrella["charts/app.tgz"] = string(mustSplit(t, test.upstream.Pack(t), packager.SplitOptions{}).Parent.Data)
		_, err := judge{T: t}.render(umbrella.Pack(t), "rel", test.set)
		if refused := err != nil && strings.Contains(err.Error(), "[crdsplit:undeclared]"); refused != test.refused {
			t.Errorf("%s: got the error %v", test.set, err)
		}
	}
}

func TestChartTextStaysText(t *testing.T) {
	files := bothWays()
	const hostile = "x\"`}}{{ fail 1 }}*/|$(id)"
	quoted := fmt.Sprintf("%q", hostile)
	files["Chart.yaml"] = testchart.Metadata("app", "description: "+quoted, "appVersion: "+quoted)
	files["templates/"+strings.ReplaceAll(hostile, "/", "")+".yaml"] = testchart.CRD("c.two.io")
	files["crds/"+hostile+".yaml"] = testchart.CRD("d.two.io")
	upstream := files.Pack(t)
	options := packager.SplitOptions{Repository: "oci://host/" + strings.ReplaceAll(hostile, " ", "")}
	j := judge{T: t, upstream: upstream, pair: mustSplit(t, upstream, options)}
	j.parent()
	j.alone(nil)
	if readme := testchart.Unpack(t, j.pair.Companion.Data)["README.md"]; !strings.Contains(
		readme,
		"-crds 'oci://host/x",
	) {
		t.Errorf("the repository is not quoted:\n%s", readme)
	}
}

func TestCompanionNames(t *testing.T) {
	upstream := bothWays().Pack(t)
	for _, name := range []string{"a.b", "app", "install", "global", "a b"} {
		_, err := packager.Split(t.Context(), upstream, packager.SplitOptions{CRDsName: name})
		if !errors.Is(err, split.ErrName) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	judge{T: t, upstream: upstream, pair: mustSplit(t, upstream, packager.SplitOptions{CRDsName: "apis"})}.parent()
}

func TestSchemaReferencesAreNotFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("the schema was fetched")
	}))
	defer server.Close()
	files := bothWays()
	files["values.schema.json"] = `{"additionalProperties": false, "properties": {` +
		`"install": {"$ref": "` + server.URL + `/a.json#/b"}, "extra": {"$ref": "` + server.URL + `"}}}`
	mustSplit(t, files.Pack(t), packager.SplitOptions{})
}

func TestOverflowIsKnownBeforeThePush(t *testing.T) {
	noise := make([]byte, 900<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	files := bothWays()
	files["crds/a.yaml"] = strings.Replace(files["crds/a.yaml"], "A thing.", fmt.Sprintf("x%x", noise), 1)
	var got []string
	for _, notice := range mustSplit(t, files.Pack(t), packager.SplitOptions{}).Notices {
		if notice.Kind == packager.NoticeSecret && strings.Contains(notice.Message, "descriptions") {
			mode, _, _ := strings.Cut(notice.Message, " needs")
			got = append(got, mode)
		}
	}
	if want := []string{"With installOnce=false, the parent", "On its own, app-crds"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if notices := mustSplit(
		t,
		files.Pack(t),
		packager.SplitOptions{StripDescriptions: true},
	).Notices; len(
		notices,
	) > 0 {
		t.Errorf("without descriptions: %v", notices)
	}
}

func TestShared(t *testing.T) {
	upstream := bothWays().Pack(t)
	for group, want := range map[string]string{"one.io": "a.one.io", "two.io": "b.two.io"} {
		shared, err := packager.Shared(t.Context(), upstream, "common", []string{group}, packager.SplitOptions{})
		if err != nil {
			t.Fatal(err)
		}
		for _, mode := range []string{"installOnce=false", "installOnce=true"} {
			if crds, _ := (judge{T: t}).split(shared.Data, "rel", mode); crds.names() != want {
				t.Errorf("%s, %s: got %v", group, mode, crds)
			}
		}
	}
	if _, err := packager.Shared(
		t.Context(),
		upstream,
		"common",
		[]string{"three.io"},
		packager.SplitOptions{},
	); err == nil {
		t.Error("a group that the chart lacks was accepted")
	}
}
