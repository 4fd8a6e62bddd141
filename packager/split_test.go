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
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/split"
)

func samePair(t *testing.T, want, got *packager.Pair) {
	t.Helper()
	if !bytes.Equal(want.Parent.Data, got.Parent.Data) || !bytes.Equal(want.Companion.Data, got.Companion.Data) {
		t.Error("the archives differ")
	}
}

func TestSplittingAgainChangesNothing(t *testing.T) {
	pair := mustSplit(t, mixedChart().Pack(t), packager.SplitOptions{})
	samePair(t, pair, mustSplit(t, pair.Parent.Data, packager.SplitOptions{}))
	if again := mustSplit(t, pair.Companion.Data, packager.SplitOptions{}); !bytes.Equal(again.Parent.Data, pair.Companion.Data) || again.Companion != nil {
		t.Error("the companion was split")
	}
}

func TestValuesNeverEnterAChart(t *testing.T) {
	files := mixedChart()
	files["templates/c.yaml"] = testchart.CRD("c.two.io") + `  other: {{ required "ci is required" .Values.ci }}`
	withValue := func(value string) *packager.Pair {
		return mustSplit(t, files.Pack(t), packager.SplitOptions{Values: packager.Values{"ci": value}})
	}
	samePair(t, withValue("one-secret"), withValue("another"))
}

func TestCRDValuesChooseTheSet(t *testing.T) {
	upstream := mixedChart().Pack(t)
	pair := mustSplit(t, upstream, packager.SplitOptions{CRDValues: packager.Values{"install": false}})
	j := judge{T: t, upstream: upstream, pair: pair}
	j.alone([]string{"install=false"})
	j.alone(nil, "install=true")
	if len(pair.CRDs) != 1 {
		t.Errorf("got %v", pair.CRDs)
	}
}

func TestCompanionValues(t *testing.T) {
	files := mixedChart()
	files["templates/b.yaml"] = testchart.CRD("b.two.io") + "  service: {{ .Release.Namespace }}/{{ .Release.Name }}\n  caBundle: {{ if .Values.extra }}{{ (genCA \"a\" 1).Cert | b64enc }}{{ end }}\n"
	j := judge{T: t, pair: mustSplit(t, files.Pack(t), packager.SplitOptions{})}
	for sets, want := range map[string]string{
		"": "service:ns/rel ",
		"parent.releaseName=app parent.namespace=far":        "service:far/app ",
		"annotations.a=b labels.c=d":                         "annotations:map[a:b] labels:map[c:d]",
		`annotations.helm\.sh/resource-policy=delete`:        "service:", // j.split checks the protection
		"parent.values.extra=true caBundle=bWluZQ==":         "caBundle:bWluZQ== ",
		"parent.values.extra=true groups.two-io=false":       "a.one.io",
		"parent.values.extra=true groups.one-io=false":       "Set caBundle",
		"installOnce=true groups.two-io=false":               "a.one.io true",
		"installOnce=true groups.two-io=false enabled=false": "crdsplit:conditions",
		"installOnce=true":                                   "spec.service depends on the release",
		"installOnce=false groups.two-io=false guard=false":  "a.one.io false",
		"parent.value.extra=true":                            "'value' not allowed",
	} {
		var got string
		j.mayRefuse = func(err error) bool { got = err.Error(); return true }
		if crds, ok := j.split(j.pair.Companion.Data, "rel-crds", strings.Fields(sets)...); ok {
			got = fmt.Sprint(crds)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: want %q in %s", sets, want, got)
		}
	}
}

func TestStripDescriptions(t *testing.T) {
	files := mixedChart()
	const more = "        properties:\n          description: {type: string, description: Gone., default: {description: data}, maximum: 9007199254740993}\n"
	files["crds/a.yaml"] += more
	files["templates/b.yaml"] = testchart.CRD("b.two.io") + more
	j := judge{T: t, pair: mustSplit(t, files.Pack(t), packager.SplitOptions{StripDescriptions: true})}
	for _, once := range []string{"guard=true", "installOnce=true", "installOnce=false"} {
		parent, _ := j.split(j.pair.Parent.Data, "rel", "app-crds."+once)
		alone, _ := j.split(j.pair.Companion.Data, "rel", once)
		const want = "openAPIV3Schema:map[properties:map[description:map[default:map[description:data] maximum:9007199254740993 type:string]] type:object]"
		if got := fmt.Sprint(parent, alone); strings.Count(got, want) != 4 {
			t.Errorf("%s: got %s", once, got)
		}
	}
}

// Flux appends +digest to the version, and an umbrella may hold the parent twice.
func TestParentInOtherHands(t *testing.T) {
	pair := mustSplit(t, mixedChart().Pack(t), packager.SplitOptions{})
	umbrella := testchart.Files{"Chart.yaml": testchart.Metadata("top", "dependencies: [{name: app, version: 1.x, alias: one}, {name: app, version: 1.x, alias: two}]")}
	for name, text := range testchart.Unpack(t, pair.Parent.Data) {
		if name == "Chart.yaml" {
			text = strings.Replace(text, "version: 1.0.0", "version: 1.0.0+0123abcd", 1)
		} else if name == "values.schema.json" {
			continue // it does not admit global
		}
		umbrella["charts/app/"+name] = text
	}
	for sets, want := range map[string]string{
		"":                                    "a.one.io a.one.io b.two.io b.two.io",
		"one.app-crds=null two.app-crds=null": "a.one.io a.one.io b.two.io b.two.io",
		"one.app-crds.enabled=false":          "a.one.io b.two.io",
		"one.app-crds.enabled=false two.app-crds.groups.one-io=false": "b.two.io",
	} {
		judge{T: t}.eachHelm(func(j judge) {
			got, _ := j.split(umbrella.Pack(t), "rel", strings.Fields(sets)...)
			j.same("the CRDs", strings.Fields(sets), want, got.crds().names())
		})
	}
}

func TestChartTextStaysText(t *testing.T) {
	files := mixedChart()
	const hostile = "x\"`}}{{ fail 1 }}*/|$(id)"
	files["Chart.yaml"] = testchart.Metadata("app", fmt.Sprintf("description: %q", hostile), fmt.Sprintf("appVersion: %q", hostile))
	files["templates/"+strings.ReplaceAll(hostile, "/", "")+".yaml"] = testchart.CRD("c.two.io")
	files["crds/"+hostile+".yaml"] = testchart.CRD("d.two.io")
	upstream := files.Pack(t)
	j := judge{T: t, upstream: upstream, pair: mustSplit(t, upstream, packager.SplitOptions{Repository: "oci://host/" + strings.ReplaceAll(hostile, " ", "")})}
	j.parent()
	j.alone(nil)
	if readme := testchart.Unpack(t, j.pair.Companion.Data)["README.md"]; !strings.Contains(readme, "-crds 'oci://host/x") {
		t.Errorf("the repository is not quoted:\n%s", readme)
	}
}

func TestCompanionNames(t *testing.T) {
	for _, name := range []string{"a.b", "app", "install", "global", "a b"} {
		if _, err := packager.Split(t.Context(), mixedChart().Pack(t), packager.SplitOptions{CRDsName: name}); !errors.Is(err, split.ErrName) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	upstream := mixedChart().Pack(t)
	judge{T: t, upstream: upstream, pair: mustSplit(t, upstream, packager.SplitOptions{CRDsName: "apis"})}.parent()
}

func TestSchemaReferencesAreNotFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the schema was fetched") }))
	defer server.Close()
	files := mixedChart()
	files["values.schema.json"] = `{"additionalProperties": false, "properties": {"install": {"$ref": "` + server.URL + `/a.json#/b"}, "extra": {"$ref": "` + server.URL + `"}}}`
	mustSplit(t, files.Pack(t), packager.SplitOptions{})
}

func TestOverflowIsKnownBeforeThePush(t *testing.T) {
	noise := make([]byte, 900<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	files := mixedChart()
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
	if notices := mustSplit(t, files.Pack(t), packager.SplitOptions{StripDescriptions: true}).Notices; len(notices) > 0 {
		t.Errorf("without descriptions: %v", notices)
	}
}

func TestShared(t *testing.T) {
	upstream := mixedChart().Pack(t)
	for group, want := range map[string]string{"one.io": "a.one.io", "two.io": "b.two.io"} {
		shared, err := packager.Shared(t.Context(), upstream, "common", []string{group}, packager.SplitOptions{})
		if err != nil {
			t.Fatal(err)
		}
		for _, once := range []string{"installOnce=false", "installOnce=true"} {
			if crds, _ := (judge{T: t}).split(shared.Data, "rel", once); len(crds) != 1 || crds[0].Name != want {
				t.Errorf("%s, %s: got %v", group, once, crds)
			}
		}
	}
	if _, err := packager.Shared(t.Context(), upstream, "common", []string{"three.io"}, packager.SplitOptions{}); err == nil {
		t.Error("a group that the chart lacks was accepted")
	}
}

// A template may skip a CRD that the cluster has. The companion must not, or it
// could neither adopt nor upgrade it.
func TestCompanionRendersCRDsThatExist(t *testing.T) {
	files := testchart.Files{
		"Chart.yaml":       testchart.Metadata("app"),
		"templates/a.yaml": `{{- if not (.Capabilities.APIVersions.Has "one.io/v1") }}` + "\n" + testchart.CRD("a.one.io") + "{{- end }}",
		"templates/b.yaml": `{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "b.one.io" }}{{ if empty $live }}` + "\n" + testchart.CRD("b.one.io") + "{{- end }}",
		"templates/c.yaml": "{{- if .Release.IsInstall }}\n" + testchart.CRD("c.one.io") + "{{- end }}",
	}
	pair := mustSplit(t, files.Pack(t), packager.SplitOptions{})
	engine, _ := render.NewEngine(render.Cluster{APIVersions: []string{"one.io/v1"}})
	for archive, want := range map[*packager.Archive]int{&pair.Parent: 0, pair.Companion: 3} {
		chart, err := chartfile.Load(archive.Data)
		if err != nil {
			t.Fatal(err)
		}
		got, err := discover.Render(t.Context(), engine, chart, render.Request{
			Release: render.Release{Name: "rel", Upgrade: true},
			Lookup:  func(_, name string) map[string]any { return map[string]any{"metadata": map[string]any{"name": name}} },
		}, manifest.Whole)
		if err != nil || len(got.Objects) != want {
			t.Errorf("%s has %d CRDs, want %d: %v", archive.Metadata.Name, len(got.Objects), want, err)
		}
	}
}

func TestLargeCRDsAskForServerSideApply(t *testing.T) {
	files := mixedChart()
	large := "  text: " + strings.Repeat("x", 260<<10) + "\n"
	files["crds/c.yaml"], files["templates/d.yaml"] = testchart.CRD("c.large.io")+large, testchart.CRD("d.large.io")+large
	j := judge{T: t, pair: mustSplit(t, files.Pack(t), packager.SplitOptions{})}
	for _, once := range []string{"guard=true", "installOnce=true", "installOnce=false"} {
		all, err := j.render(j.pair.Parent.Data, "rel", "app-crds."+once)
		crds := all.crds()
		if err != nil || len(crds) != 4 {
			t.Fatal(len(crds), err)
		}
		for _, crd := range crds {
			want := "Prune=false,Delete=false"
			if strings.HasSuffix(crd.Name, "large.io") {
				want += ",ServerSideApply=true"
			}
			j.same(crd.Name, []string{once}, want, crd.Annotations()["argocd.argoproj.io/sync-options"])
		}
	}
}
