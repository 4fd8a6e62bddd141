package manifest

import (
	_ "embed"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

//go:embed testdata/sample.yaml
var sample string

// FuzzProtect holds a head to say what the whole document does, and Protect to
// change two annotations and nothing else.
func FuzzProtect(f *testing.F) {
	f.Add(sample)
	f.Add("kind: CustomResourceDefinition\nmetadata: {name: &n a.b.c, annotations: ~}\nspec: *n")
	f.Add(`{"kind": "CustomResourceDefinition", "metadata": {"name": "a.b.c"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		objects, _ := ParseFile(text, Whole)
		for _, o := range objects {
			want, err := o.Decode()
			if err != nil || scalar(want["kind"]) != o.Kind {
				t.Fatalf("the head of %q says %q; the parser %v, %v", o.Text, o.Kind, want, err)
			}
			_, isMap := o.Metadata["annotations"].(map[string]any)
			if !o.IsCRD() || o.Name() == "" || !isMap && o.Metadata["annotations"] != nil {
				continue
			}
			data, err := o.Protect(nil)
			if err != nil {
				t.Fatal(err)
			}
			protected, err := ParseFile(string(data), Whole)
			if err != nil || len(protected) != 1 || !protected[0].IsProtected() {
				t.Fatalf("%q became %q: %v", o.Text, data, err)
			}
			view := View{Metadata: func(o Object) map[string]any {
				annotations := o.Section("annotations")
				delete(annotations, PolicyAnnotation)
				delete(annotations, SyncAnnotation)
				return map[string]any{
					"name": o.Name(), "annotations": scalar(annotations), "labels": scalar(o.Section("labels")),
				}
			}}
			if d, err := view.Compare(o, protected[0]); d != nil || err != nil {
				t.Fatalf("%q became %q: %v %v", o.Text, data, d, err)
			}
		}
	})
}

func parseOne(t *testing.T, text string) Object {
	t.Helper()
	objects, err := ParseFile(text, Whole)
	if err != nil || len(objects) != 1 {
		t.Fatalf("got %d objects, %v", len(objects), err)
	}
	return objects[0]
}

func TestProtectKeepsTheRest(t *testing.T) {
	got, err := parseOne(t, sample).Protect(nil)
	want := strings.Replace(sample, "Prune=confirm,Replace=true\n",
		"Replace=true,Prune=false,Delete=false\n    helm.sh/resource-policy: keep\n", 1)
	if diff := cmp.Diff(want, string(got)); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestProtectAsksForServerSideApplyPastTheLimit(t *testing.T) {
	for size, want := range map[int]bool{200 << 10: false, 260 << 10: true} {
		got, _ := parseOne(t, sample+"  big: "+strings.Repeat("x", size)).Protect(nil)
		if strings.Contains(string(got), "Delete=false,ServerSideApply=true") != want {
			t.Errorf("%d bytes: want ServerSideApply %t", size, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"crlf":             strings.ReplaceAll(sample, "\n", "\r\n"),
		"cr":               strings.ReplaceAll(sample, "\n", "\r"),
		"bom":              "\ufeff" + sample,
		"utf-16":           utf16,
		"no final newline": strings.TrimSpace(sample),
		"dashes":           "\n---\n---  \n" + sample + "---\n\n",
	} {
		if got := parseOne(t, text).Text; got != strings.TrimSpace(sample) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestJSONStream(t *testing.T) {
	objects, err := ParseFile(`{"kind": "A", "metadata": {"name": "a\/\ud83d\ude00"}} {"kind": "B"}`, Whole)
	if err != nil || len(objects) != 2 || objects[0].Name() != "a/😀" || objects[1].Kind != "B" {
		t.Errorf("got %v, %v", objects, err)
	}
}

func TestSyntaxErrorsCountLinesFromTheTop(t *testing.T) {
	_, err := Parse("\n---\nkind: A\n---\n\nkind: B\nmetadata: {}\nspec:\n  a: b: c\n", Whole)
	if !errors.Is(err, ErrSyntax) || !strings.HasPrefix(err.Error(), "line 9: ") {
		t.Errorf("got %v", err)
	}
}

func TestStripDescriptions(t *testing.T) {
	stripped, err := parseOne(t, sample).StripDescriptions()
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{
		"A thing": false, "plain scalar": false,
		"description:\n": true, "description: data": true, "9223372036854775807": true,
	} {
		if strings.Contains(stripped.Text, text) != want {
			t.Errorf("want %q %t in\n%s", text, want, stripped.Text)
		}
	}
}

func TestCompareNamesTheField(t *testing.T) {
	got, err := View{}.Compare(parseOne(t, sample), parseOne(t, strings.Replace(sample, "807", "806", 1)))
	want := &Difference{
		Field: "spec.versions[0].schema.openAPIV3Schema.properties.description.maximum",
		A:     "9223372036854775807",
		B:     "9223372036854775806",
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestReadSpec(t *testing.T) {
	got, err := ReadSpec(sample + "  - {name: v0}\n" +
		"  conversion: {strategy: Webhook, webhook: {clientConfig: {service: {name: svc, namespace: ns}}}}\n")
	want := Spec{Versions: []string{"v1"}, Storage: "v1", Webhook: "ns/svc"}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestASpecOnTheLineOfTheMetadataIsNotTakenForAnother(t *testing.T) {
	for _, version := range []string{"v1", "v2"} {
		got, err := ReadSpec("{\nkind: A,\nmetadata: {name: a}, spec: {version: " + version + "}}")
		if got.Storage != version || err != nil {
			t.Errorf("got %v, %v; want %s", got, err, version)
		}
	}
}

func TestACallerMayChangeASpec(t *testing.T) {
	for range 3 {
		got, err := ReadSpec(sample)
		if err != nil || got.Versions[0] != "v1" {
			t.Fatalf("got %v, %v", got, err)
		}
		got.Versions[0] = "changed"
	}
}

// FuzzReadSpec holds the spec of a CRD without its schemas to be that of the whole.
func FuzzReadSpec(f *testing.F) {
	f.Add(sample)
	f.Add("spec:\n  validation:\n    openAPIV3Schema:\n      title: &v v1\n  version: *v")
	f.Fuzz(func(t *testing.T, doc string) {
		want, err := parseSpec(doc)
		if err != nil {
			return
		}
		got, err := ReadSpec(doc)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%q: %s %v", doc, diff, err)
		}
	})
}

// What was learnt about one document must never be taken for another that is much like it.
func TestCachesTellDocumentsApart(t *testing.T) {
	first := parseOne(t, sample)
	if _, err := Parse(sample+"  broken: [", Whole); !errors.Is(err, ErrSyntax) {
		t.Errorf("a broken body under a known head gave %v", err)
	}
	described := parseOne(t, strings.Replace(sample, "A thing.", "Another.", 1))
	for view, differs := range map[*View]bool{{}: true, {NoDescriptions: true}: false, {SpecOnly: true}: true} {
		if difference, err := view.Compare(first, described); (difference != nil) != differs || err != nil {
			t.Errorf("%+v: got %v, %v", *view, difference, err)
		}
	}
}
