package compat

import (
	"math/rand/v2"
	"strings"
	"testing"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crdsplit/crdsplit/internal/apiserver"
)

// rejectionsOf is like "v1  .spec.a  type: Required value: ...", with a line for each reason.
func rejectionsOf(report *Report) string {
	var lines []string
	for _, change := range report.Changes {
		if change.Kind == CRDInvalid && change.Rejected {
			lines = append(lines, flatten("  ", change.Version, change.Path, change.Detail))
		}
	}
	return strings.Join(lines, "\n")
}

func TestWhatTheAPIServerRejects(t *testing.T) {
	const (
		unique = `x-kubernetes-validations: [{rule: "self.all(a, self.exists_one(b, a == b))"}], `
		names  = "type: array, items: {type: string, maxLength: 30}"
		items  = "type: array, items: {type: object, required: [a], properties: {a: {type: string}, " +
			"b: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: self == oldSelf}]}}}, maxItems: 9"
		keyed = ", x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [a]"
	)
	readsA := withRule(`rule: "has(self.a)"`) + ", "
	for _, test := range []struct{ name, before, after, want string }{
		{"a valid change", hasA, hasA + ", required: [a]", ""},
		{"a field without a type", "type: object", "type: object, properties: {a: {}}", "v1  .spec.a  type: Required"},
		{"an old fault", "properties: {a: {type: string}}", "properties: {b: {type: string}}", ""},
		{"a broken pattern", "type: string", "type: string, pattern: (", "v1  .spec  pattern: Invalid"},
		{"a default out of bounds", "type: integer, default: 5", "type: integer, default: 5, maximum: 4",
			"v1  .spec  default: Invalid"},
		{"a default with a field that is gone", hasA + ", default: {a: b}", "type: object, default: {a: b}",
			"v1  .spec  default: Invalid"},
		{"a rule loses its bound", unique + names + ", maxItems: 9", unique + names, "exceeds budget"},
		{"a rule loses its field", readsA + hasA, readsA + "type: object, properties: {b: {type: string}}",
			"undefined field 'a'"},
		{"a rule loses its old value", items + keyed, items, "v1  .spec[*].b  x-kubernetes-validations[0].rule"},
		{"a key becomes optional", items + keyed, strings.Replace(items, "required: [a], ", "", 1) + keyed,
			"v1  .spec[*].a  default: Required"},
		{"a description in a branch", hasA + ", not: {required: [a]}", hasA + ", not: {description: b, required: [a]}",
			"v1  .spec  not.description: Forbidden"},
	} {
		before, after := crdWithSpec(test.before), crdWithSpec(test.after)
		whole := rejectionsOf(mustCompare(t, before, after))
		folded := rejectionsOf(mustCompare(t, inBlocks(t, before), inBlocks(t, after)))
		if folded != whole || !strings.Contains(whole, test.want) || test.want == "" && whole != "" {
			t.Errorf("%s: want %q, got\n%s\nand, in block YAML,\n%s", test.name, test.want, whole, folded)
		}
	}
}

func TestAnAddedCRDIsValidated(t *testing.T) {
	for document, want := range map[string]string{
		crdWithSpec("type: string"): "",
		crdWithSpec("type: array"):  "v1  .spec[*]  Required value: must be specified",
	} {
		report, err := Compare(nil, Set{widgets: []byte(inBlocks(t, document))})
		if err != nil || rejectionsOf(report) != want {
			t.Errorf("got %+v and %v, want %q", report, err, want)
		}
	}
}

func TestTheServersDefaultsAreFilledIn(t *testing.T) {
	plain := versions(withRoot(stored, "{type: object}"))
	const withoutPort = ", conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], " +
		"clientConfig: {service: {name: a, namespace: b}}}}"
	if got := rejectionsOf(mustCompare(t, crdWith(plain), crdWith(plain+withoutPort))); got != "" {
		t.Error(got)
	}
}

func TestUntouchedRulesAreNotCompiled(t *testing.T) {
	crd := func(fieldB string) string {
		return inBlocks(t, crdWithSpec(withRule(`rule: "has(self.a)"`)+", type: object, properties: {"+
			"a: {type: string, "+withRule("rule: self != 'x'")+"}, b: {"+fieldB+"}}"))
	}
	for fieldB, want := range map[string]bool{
		"type: string, maxLength: 3":                     false,
		"type: string, " + withRule("rule: self != 'y'"): true,
	} {
		folds := newFolds()
		var roots []*schema
		for _, text := range []string{crd("type: string"), crd(fieldB)} {
			parsed, err := folds.document([]byte(text))
			if err != nil {
				t.Fatal(err)
			}
			roots = append(roots, schemaOf(&parsed.Spec.Versions[0]))
		}
		if got := folds.affectsRules(roots[0], roots[1], nil); got != want {
			t.Errorf("%s: the rules are affected: %v", fieldB, got)
		}
	}
}

// edits are changes to one schema, of which many make a CRD invalid in some places and not in others.
var edits = []func(*rand.Rand, *schema){
	func(_ *rand.Rand, s *schema) { s.MaxItems, s.MaxLength = nil, nil },
	func(_ *rand.Rand, s *schema) { s.Required = sortedKeys(s.Properties, nil) },
	func(_ *rand.Rand, s *schema) { s.Required = nil },
	func(_ *rand.Rand, s *schema) { s.Nullable = true },
	func(_ *rand.Rand, s *schema) { s.XListType, s.XListMapKeys = nil, nil },
	func(_ *rand.Rand, s *schema) { s.XListType = new("set") },
	func(_ *rand.Rand, s *schema) { s.XMapType = new("atomic") },
	func(_ *rand.Rand, s *schema) { s.Default = &v1.JSON{Raw: []byte(`{"a":"x"}`)} },
	func(_ *rand.Rand, s *schema) { *s = schema{Type: "integer"} },
	func(r *rand.Rand, s *schema) { *s = ruledSchema(r, 1) },
	func(r *rand.Rand, s *schema) { delete(s.Properties, pick(r, []string{"a", "b", "c"})) },
}

// ruledSchema returns a valid schema whose rules, defaults and list keys depend on their surroundings.
func ruledSchema(r *rand.Rand, depth int) schema {
	text := schema{Type: "string", MaxLength: new(int64(20))}
	rule := func(s schema, text string) schema {
		if r.IntN(3) == 0 {
			s.XValidations = v1.ValidationRules{{Rule: text}}
		}
		return s
	}
	if depth == 0 {
		return rule(text, pick(r, []string{"self == oldSelf", "self.matches('^[a-z]+(-[a-z]+)*$')"}))
	}
	object := rule(schema{Type: "object", Required: []string{"a"}, Properties: map[string]schema{
		"a": text,
		"b": ruledSchema(r, depth-1),
		"c": ruledSchema(r, depth-1),
	}}, "has(self.b) || self.a.contains('x')")
	if r.IntN(2) == 0 {
		return object
	}
	return rule(schema{
		Type:         "array",
		MaxItems:     new(int64(5)),
		XListType:    new("map"),
		XListMapKeys: []string{"a"},
		Items:        &v1.JSONSchemaPropsOrArray{Schema: &object},
	}, "self.all(x, self.exists_one(y, x.a == y.a))")
}

// FuzzExcerpt checks that the excerpt of a CRD never passes where the whole is rejected.
func FuzzExcerpt(f *testing.F) {
	for seed := range uint64(60) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		r := seeded(seed, 0)
		spec := ruledSchema(r, 2)
		before := documentOf(t, spec, "1")
		places := 0
		apiserver.Visit(&spec, func(*schema) { places++ })
		place := r.IntN(places)
		apiserver.Visit(&spec, func(s *schema) {
			if place == 0 {
				pick(r, edits)(r, s)
			}
			place--
		})
		after := documentOf(t, spec, "2")

		whole := findings{folds: newFolds(), crd: widgets}
		reasons, err := whole.newReasons(mustDecode(t, before), mustDecode(t, after))
		if got := rejectionsOf(mustCompare(t, before, after)); err != nil || (got == "") != (len(reasons) == 0) {
			t.Fatalf("got %q, but the whole gives %v and %v, from\n%s\nto\n%s", got, reasons, err, before, after)
		}
	})
}

func mustDecode(t *testing.T, document string) *definition {
	t.Helper()
	crd, err := apiserver.Decode([]byte(document))
	if err != nil {
		t.Fatal(err)
	}
	return crd
}
