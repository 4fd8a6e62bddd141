package compat

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/internal/apiserver"
)

var (
	trickyNames  = []string{"description", "default", "enum", "metadata", "type", "y", "items", "size"}
	descriptions = []string{
		"", "Plain.", "It's: \"quoted\"", "one\n\ndescription: two\ntype: three\n", " indented\n- item",
		strings.Repeat("long words # ", 20),
	}
)

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// randomSchema draws its shape from r, and its descriptions from prose.
func randomSchema(r, prose *rand.Rand, depth int) schema {
	s := schema{Description: pick(prose, descriptions)}
	switch r.IntN(2 + 3*min(depth, 1)) {
	case 0:
		s.Type, s.MaxLength = "string", new(r.Int64N(9)+9)
	case 1:
		s.Type, s.Default = "object", &v1.JSON{Raw: fmt.Appendf(nil, `{"description":"%d","z":1}`, r.IntN(3))}
		s.XPreserveUnknownFields = new(true)
	case 2:
		s.Type, s.Items = "array", &v1.JSONSchemaPropsOrArray{Schema: new(randomSchema(r, prose, depth-1))}
	default:
		s.Type, s.Properties = "object", map[string]schema{}
		for range 1 + r.IntN(4) {
			s.Properties[pick(r, trickyNames)] = randomSchema(r, prose, depth-1)
		}
	}
	return s
}

func documentOf(t testing.TB, spec schema, label string) string {
	t.Helper()
	var crd definition
	crd.APIVersion = v1.SchemeGroupVersion.String()
	crd.Labels = map[string]string{"chart": label}
	crd.Spec.Group = "example.com"
	crd.Spec.Scope = v1.NamespaceScoped
	crd.Spec.Names = v1.CustomResourceDefinitionNames{Kind: "Widget", Plural: "widgets"}
	root := &schema{Type: "object", Properties: map[string]schema{"spec": spec}}
	crd.Spec.Versions = []version{
		{Name: "v1", Served: true, Storage: true, Schema: &v1.CustomResourceValidation{OpenAPIV3Schema: root}},
	}
	text, err := yaml.Marshal(crd)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func seeded(seed, stream uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, stream)) }

func TestDescriptionsAndSpellingNeverCount(t *testing.T) {
	for seed := range uint64(60) {
		before := documentOf(t, randomSchema(seeded(seed, 0), seeded(seed, 1), 4), "1")
		after := documentOf(t, randomSchema(seeded(seed, 0), seeded(seed, 2), 4), "2")
		asJSON, err := yaml.YAMLToJSON([]byte(after))
		if err != nil {
			t.Fatal(err)
		}
		fromWindows := "# a\n---\n" + strings.ReplaceAll(after, "\n", "\r\n")
		for _, spelled := range []string{after, string(asJSON), "\ufeff" + after, fromWindows} {
			if got := mustCompare(t, before, spelled).Changes; len(got) > 0 {
				t.Fatalf("seed %d: %v", seed, got)
			}
			if Fingerprint([]byte(before)) != Fingerprint([]byte(spelled)) {
				t.Fatalf("seed %d: the fingerprints differ:\n%s\n%s", seed, before, spelled)
			}
		}
	}
}

// tighten puts a bound on one random value inside s, and returns its path.
func tighten(r *rand.Rand, s *schema) string {
	switch {
	case s.Items != nil:
		return "[*]" + tighten(r, s.Items.Schema)
	case len(s.Properties) > 0:
		name := pick(r, sortedKeys(s.Properties, nil))
		field := s.Properties[name]
		path := tighten(r, &field)
		s.Properties[name] = field
		return "." + name + path
	}
	s.MaxLength = new(int64(1))
	return ""
}

func TestOneTighteningIsFoundWhereItIs(t *testing.T) {
	for seed := range uint64(60) {
		before := documentOf(t, randomSchema(seeded(seed, 0), seeded(seed, 1), 4), "1")
		changed := randomSchema(seeded(seed, 0), seeded(seed, 2), 4)
		path := " v1 .spec" + tighten(seeded(seed, 3), &changed)
		after := documentOf(t, changed, "2")
		got := []string{brief(mustCompare(t, before, after).Changes), brief(mustCompare(t, after, before).Changes)}
		if want := []string{"bound-tightened" + path, "validation-loosened" + path}; !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %q, want %q", seed, got, want)
		}
		if Fingerprint([]byte(before)) == Fingerprint([]byte(after)) {
			t.Fatalf("seed %d: the fingerprints are equal", seed)
		}
	}
}

func TestFingerprintIsStable(t *testing.T) {
	for _, document := range []string{
		"\ufeffspec:\n  a:\n  - b: 1\n    c: x z\n  - d\n  e: {}\n",
		"metadata:\n  name: other\nspec:\n    e: {}\n    a:\n        - c: >-\n            x\n            z\n" +
			"          b: 1 # one\n        - 'd'\nstatus: {}",
		"spec:\n  a: [{b: 1, c: 'x z'}, d] # flow\n  e: {}\n",
		"spec:\n  a:\n  - {b: 1,\n     c: x z}\n  - d\n  e: { }\n",
		`{"spec": {"a": [{"b": 1, "c": "x z"}, "d"], "e": {}}}`,
	} {
		if got, want := Fingerprint([]byte(document)), "60dd173f4c968d91"; got != want {
			t.Errorf("got %s, want %s, for:\n%s", got, want, document)
		}
	}
}

func TestFingerprintTellsValuesApart(t *testing.T) {
	seen := map[string]string{}
	for _, value := range []string{
		"80", `"80"`, "true", "'true'", "a b", "'a  b'", "'a b '", "{}", "null", "[80]", "[80, 81]", "[81, 80]",
		"{description: a}", "{description: b}",
	} {
		fingerprint := Fingerprint([]byte("spec:\n  type: x\n  default: " + value + "\n"))
		if twin, ok := seen[fingerprint]; ok {
			t.Errorf("%s and %s have one fingerprint", twin, value)
		}
		seen[fingerprint] = value
	}
}

func TestTrim(t *testing.T) {
	const document = `metadata:
  name: a
# a comment
  labels: {}

spec:
  description: |
    text

    type: no
  default:
    description: a value
    z: 1
  properties:
    description:
      description: 'it''s
        long'
      type: string
    last:
      description: stays, or last would be null
`
	const want = `metadata:
  name: a
  labels: {}

spec:
  default:
    description: a value
    z: 1
  properties:
    description:
      type: string
    last:
      description: stays, or last would be null
`
	got, _ := trim([]byte(document))
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Error(diff)
	}
}

// FuzzScanner checks that the scanner's users get what they would from a parser.
func FuzzScanner(f *testing.F) {
	for seed := range uint64(20) {
		f.Add(documentOf(f, randomSchema(seeded(seed, 0), seeded(seed, 1), 3), "1"))
	}
	const head = "apiVersion: apiextensions.k8s.io/v1\nspec:\n  versions:\n  - name: v1\n    served: true\n" +
		"    schema:\n      openAPIV3Schema:\n"
	for _, root := range []string{
		"        description: &a text\n        pattern: *a\n",
		"        description: \"a\n        pattern: b\"\n        type: object\n",
		"        not: {\n          description: a, pattern: b,\n          type: object }\n",
		"        enum:\n        - a: 1\n          description: b\n          c: 2\n",
		"        pattern: |\n          description: a\n          b: c\n",
		"        pattern: |2\n            a\n        maximum: 0x10\n        default: yes\n        title:\n",
		"        pattern:\n          a\n        description: b\n        type: object\n",
	} {
		f.Add(head + root)
	}
	f.Fuzz(func(t *testing.T, document string) {
		scanned, ok := scannedSum([]byte(document))
		whole, err := apiserver.Decode([]byte(document))
		if _, repeatsKey := yaml.YAMLToJSONStrict([]byte(document)); err != nil || repeatsKey != nil {
			return
		}
		if ok && scanned != parsedSum([]byte(document)) {
			t.Fatalf("scanning gives another fingerprint than parsing:\n%s", document)
		}
		found := findings{changes: new([]Change), folds: newFolds()}
		trimmed, err := found.folds.document([]byte(document))
		if err != nil {
			t.Fatalf("%v, after trimming:\n%s", err, document)
		}
		found.definition(&whole.Spec, &trimmed.Spec)
		if len(*found.changes) > 0 || found.folds.err != nil {
			t.Fatalf("trimming gave %q and %v in:\n%s", brief(*found.changes), found.folds.err, document)
		}
	})
}

func BenchmarkCompare(b *testing.B) {
	large := func(prose uint64) schema {
		s := schema{Type: "object", Properties: map[string]schema{}}
		for i := range uint64(300) {
			s.Properties[fmt.Sprint("field", i)] = randomSchema(seeded(i, 0), seeded(i, prose), 4)
		}
		return s
	}
	changed := large(2)
	tighten(seeded(0, 0), &changed)
	before, after := documentOf(b, large(1), "1"), documentOf(b, changed, "2")
	b.SetBytes(int64(len(before) + len(after)))
	for b.Loop() {
		mustCompare(b, before, after)
	}
}

func BenchmarkFingerprint(b *testing.B) {
	document := []byte(documentOf(b, randomSchema(seeded(3, 0), seeded(3, 1), 12), "1"))
	b.SetBytes(int64(len(document)))
	for b.Loop() {
		Fingerprint(document)
	}
}
