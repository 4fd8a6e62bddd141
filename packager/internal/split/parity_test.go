package split_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/split"
)

// Some logic must exist twice: in Go for the files of crds/, and in the generated templates for
// what upstream renders. Each table here runs against both.

// renderWithHelm returns the objects that Helm's own engine makes of a chart.
func renderWithHelm(t *testing.T, chart *chartfile.Chart) ([]testchart.Object, error) {
	t.Helper()
	files := testchart.Files{}
	for _, f := range chart.Flatten() {
		files[f.Name] = string(f.Data)
	}
	rendered, err := testchart.Helm(files.Pack(t), "rel", nil)
	if err != nil {
		return nil, err
	}
	return rendered.Objects()
}

// eachWay delivers a CRD from crds/, which Go edits, and from a template, which Helm edits.
func eachWay(t *testing.T, crd string, options split.Options, expect func(way string, got testchart.Object)) {
	t.Helper()
	for _, folder := range []string{"crds", "templates"} {
		files := testchart.Files{"Chart.yaml": testchart.Metadata("app"), folder + "/a.yaml": crd}
		objects, err := renderWithHelm(t, mustSplit(t, files, options).Parent)
		if err != nil || len(objects) != 1 {
			t.Fatalf("from %s: got %d objects, and the error %v", folder, len(objects), err)
		}
		expect(folder, objects[0])
	}
}

func TestProtectionIsTheSameInGoAndInTemplates(t *testing.T) {
	const usual, serverSide = "Prune=false,Delete=false", ",ServerSideApply=true"
	withOptions := func(options string) string {
		return testchart.CRD("a.one.io", "annotations:", "  "+manifest.SyncAnnotation+": "+options)
	}
	withField := func(text string) string { return testchart.CRD("a.one.io") + "  field: " + text + "\n" }
	deepAndShort := "|\n" + strings.Repeat(strings.Repeat(" ", 64)+"x\n", 4500)

	for name, test := range map[string]struct{ crd, options string }{
		"no annotations":       {testchart.CRD("a.one.io"), usual},
		"null annotations":     {testchart.CRD("a.one.io", "annotations:"), usual},
		"another policy":       {testchart.CRD("a.one.io", "annotations: {helm.sh/resource-policy: delete}"), usual},
		"other options stay":   {withOptions("Replace=true, Validate=false"), "Replace=true,Validate=false," + usual},
		"contrary options go":  {withOptions("Prune=true,Delete=confirm,Replace=true"), "Replace=true," + usual},
		"a similar name stays": {withOptions("PruneLast=true"), "PruneLast=true," + usual},
		"large":                {withField(strings.Repeat("x", 260<<10)), usual + serverSide},
		"huge and indented":    {withField(deepAndShort + strings.Repeat(deepAndShort[2:], 2)), usual + serverSide},
		"only deeply indented": {withField(deepAndShort), usual},
	} {
		eachWay(t, test.crd, split.Options{}, func(way string, got testchart.Object) {
			annotations := got.Annotations()
			if annotations[manifest.PolicyAnnotation] != "keep" ||
				annotations[manifest.SyncAnnotation] != test.options {
				t.Errorf("%s, from %s: got %v, want the options %s", name, way, annotations, test.options)
			}
		})
	}
}

func TestStrippingIsTheSameInGoAndInTemplates(t *testing.T) {
	for schema, want := range map[string]string{
		"properties: {description: {description: x}}":        "properties:map[description:map[]]",
		"items: {description: x, maximum: 9007199254740993}": "items:map[maximum:9007199254740993]",
		"anyOf: [{description: x}, {not: {description: x}}]": "anyOf:[map[] map[not:map[]]]",
		"additionalProperties: {description: x}":             "additionalProperties:map[]",
		"additionalProperties: true":                         "additionalProperties:true",
		"default: {description: data}":                       "default:map[description:data]",
	} {
		crd := testchart.CRD("a.one.io") + "        " + schema + "\n"
		eachWay(t, crd, split.Options{StripDescriptions: true}, func(way string, got testchart.Object) {
			if spec := fmt.Sprint(
				got.Fields["spec"],
			); !strings.Contains(
				spec,
				"openAPIV3Schema:map["+want+" type:object]",
			) {
				t.Errorf("%s, from %s: got %s, want %s", schema, way, spec, want)
			}
		})
	}
}

func TestCopiesCountTheSameInGoAndInTemplates(t *testing.T) {
	usual := testchart.CRD("a.one.io")
	annotated := func(annotation string) string { return testchart.CRD("a.one.io", "annotations:", "  "+annotation) }
	narrowed := strings.Replace(usual, "Namespaced", "Cluster", 1)
	deadHook := strings.Replace(annotated("helm.sh/hook: crd-install"), "Namespaced", "Cluster", 1)

	for name, test := range map[string]struct {
		other    string
		conflict bool
	}{
		"the same text":       {usual, false},
		"another spelling":    {strings.Replace(usual, "Namespaced", `"Namespaced" # quoted`, 1), false},
		"another annotation":  {annotated("a: b"), false},
		"another spec":        {narrowed, true},
		"a source for its CA": {annotated("cert-manager.io/inject-ca-from: a/b"), true},
		"a hook of Helm 2":    {deadHook, false},
	} {
		text := test.other + "---\n" + usual
		parsed, err := manifest.Parse(text, manifest.Whole)
		check(t, err)
		unique, conflicts := render.EachOnce([]render.Object{{Object: parsed[0]}, {Object: parsed[1]}})
		if len(unique) != 1 || test.conflict != (len(conflicts) > 0) {
			t.Errorf("%s, in Go: got %d CRDs and %d conflicts", name, len(unique), len(conflicts))
		}

		files := testchart.Files{"Chart.yaml": testchart.Metadata("app"), "templates/a.yaml": text}
		objects, err := renderWithHelm(t, mustSplit(t, files, split.Options{}).Companion)
		refused := err != nil && format.RefusalIn(err.Error()) == format.RefusalCopies
		keptUsual := len(objects) == 1 && strings.Contains(fmt.Sprint(objects[0].Fields), "scope:Namespaced")
		if test.conflict != refused || !refused && !keptUsual {
			t.Errorf("%s, in the templates: got %v, and the error %v", name, objects, err)
		}
	}
}

func TestCopiesOfOneCRDAreAppliedAlike(t *testing.T) {
	files := testchart.Files{
		"Chart.yaml":      testchart.Metadata("app"),
		"crds/large.yaml": testchart.CRD("a.one.io") + "  field: " + strings.Repeat("x", 260<<10) + "\n",
		"crds/other.yaml": testchart.CRD("b.one.io"),
		"crds/small.yaml": testchart.CRD("a.one.io"),
	}
	objects, err := renderWithHelm(t, mustSplit(t, files, split.Options{}).Parent)
	if err != nil || len(objects) != 3 {
		t.Fatalf("got %d objects, and the error %v", len(objects), err)
	}
	for _, crd := range objects {
		want := "Prune=false,Delete=false"
		if crd.Name == "a.one.io" {
			want += ",ServerSideApply=true"
		}
		if got := crd.Annotations()[manifest.SyncAnnotation]; got != want {
			t.Errorf("%s has the options %s, want %s", crd.Name, got, want)
		}
	}
}
