package compat

import "testing"

const (
	looser  = "validation-loosened v1 .spec"
	tighter = "validation-tightened v1 .spec"
	other   = "other v1 .spec"
	hasA    = "type: object, properties: {a: {type: string}}"
	keeps   = ", x-kubernetes-preserve-unknown-fields: true"
)

func withRule(text string) string { return "x-kubernetes-validations: [{" + text + "}]" }

func TestShapeChanges(t *testing.T) {
	const (
		retyped     = "field-retyped v1 .spec"
		removed     = "field-removed v1 .spec"
		added       = "field-added v1 .spec"
		required    = "field-required v1 .spec.a"
		intOrString = "x-kubernetes-int-or-string: true"
		defaulted   = "properties: {a: {default: 1}}"
	)
	checkPairs(t, crdWithSpec, []pair{
		{"description", "description: a, type: string", "description: b, title: c, example: d, type: string", "", ""},
		{"field", hasA, "type: object", removed + ".a", added + ".a"},
		{"field named description", "properties: {description: {type: string}}", "properties: {}",
			removed + ".description", added + ".description"},
		{"field with dots", "properties: {a.b/c: {}}", "properties: {}", removed + `["a.b/c"]`, added + `["a.b/c"]`},
		{"field in a list", "items: {" + hasA + "}", "items: {type: object}", removed + "[*].a", added + "[*].a"},
		{"field in a map", "additionalProperties: {" + hasA + "}", "additionalProperties: {type: object}",
			removed + ".*.a", added + ".*.a"},
		{"field still preserved", hasA + keeps, "type: object" + keeps, looser + ".a", retyped + ".a"},
		{"object to map", hasA, "type: object, additionalProperties: {type: string}", added + ".*", removed + ".*"},
		{"unknown fields", "type: object" + keeps, "type: object", "unknown-fields-pruned v1 .spec", looser},
		{"type", hasA, "type: string", retyped, retyped},
		{"number", "type: number", "type: integer", retyped, looser},
		{"int or string", intOrString, "type: string", retyped, looser},
		{"int or string respelled", intOrString, intOrString + ", anyOf: [{type: integer}, {type: string}]", "", ""},
		{"required", hasA, hasA + ", required: [a]", required, looser + ".a"},
		{"new and required", "type: object", hasA + ", required: [a]", required + "; " + added + ".a", removed + ".a"},
		{"required with a default", defaulted, defaulted + ", required: [a]", "", ""},
		{"required loses its default", "required: [a], " + defaulted, "required: [a], properties: {a: {}}",
			required + "; default-changed v1 .spec.a", looser + ".a; default-changed v1 .spec.a"},
		{"required inside a new field", "type: object", "type: object, properties: {b: {" + hasA + ", required: [a]}}",
			added + ".b", removed + ".b"},
		{"embedded", "type: object", "type: object, x-kubernetes-embedded-resource: true",
			tighter, "unknown-fields-pruned v1 .spec; " + looser},
	})
}

func TestRetypingLosesOnlyFields(t *testing.T) {
	for _, test := range []struct {
		before, after string
		loses         bool
	}{
		{"type: string", "type: integer", false},
		{"type: string", hasA, false},
		{"type: array, items: {type: string}", "type: string", false},
		{hasA, "type: string", true},
		{"type: array, items: {" + hasA + "}", hasA, true},
		{"type: object" + keeps, hasA + keeps, false},
		{"type: object" + keeps, "type: object, properties: {b: {" + hasA + "}}" + keeps, true},
	} {
		change := mustCompare(t, crdWithSpec(test.before), crdWithSpec(test.after)).Changes[0]
		if change.Kind != FieldRetyped || change.LosesData != test.loses {
			t.Errorf("from %s to %s: got %+v", test.before, test.after, change)
		}
	}
}

func TestConstraintChanges(t *testing.T) {
	const (
		bound   = "bound-tightened v1 .spec"
		merge   = "merge-changed v1 .spec"
		list    = "type: array, x-kubernetes-list-type: "
		keys    = list + "map, x-kubernetes-list-map-keys: "
		atomic  = ", x-kubernetes-map-type: atomic"
		textMap = "type: object, additionalProperties: {type: string}"
		a, b    = "{required: [a]}", "{required: [b]}"
	)
	checkPairs(t, crdWithSpec, []pair{
		{"enum", "enum: [a, b]", "enum: [a]", "enum-narrowed v1 .spec", looser},
		{"enum added", "type: string", "type: string, enum: [a]", "enum-narrowed v1 .spec", looser},
		{"enum reordered", "enum: [a, {x: 1, z: 2}]", `enum: [{z: 2, x: 1}, "a"]`, "", ""},
		{"minimum", "minimum: -1", "minimum: 0", bound, looser},
		{"minimum added", "type: number", "type: number, minimum: 0", bound, looser},
		{"maximum", "maximum: 10", "maximum: 9.5", bound, looser},
		{"exclusive", "maximum: 10", "maximum: 10, exclusiveMaximum: true", bound, looser},
		{"minLength", "minLength: 1", "minLength: 2", bound, looser},
		{"minLength of nothing", "type: string", "type: string, minLength: 0", "", ""},
		{"maxLength", "maxLength: 1", "maxLength: 0", bound, looser},
		{"minItems", "minItems: 1", "minItems: 2", bound, looser},
		{"maxItems", "type: array", "type: array, maxItems: 2", bound, looser},
		{"minProperties", "minProperties: 0", "minProperties: 1", bound, looser},
		{"maxProperties", "maxProperties: 9", "maxProperties: 1", bound, looser},
		{"multipleOf", "multipleOf: 0.1", "multipleOf: 0.3", bound, looser},
		{"pattern added", "type: string", "type: string, pattern: ^a", "pattern-changed v1 .spec", looser},
		{"pattern rewritten", "pattern: ^a", "pattern: ^b", "pattern-changed v1 .spec", "pattern-changed v1 .spec"},

		{"format of a number", "type: integer, format: int64", "type: integer, format: int32", other, other},
		{"format added", "type: string", "type: string, format: date-time", tighter, looser},
		{"format narrowed", "type: string, format: uuid", "type: string, format: uuid4", tighter, looser},
		{"unknown format", "type: string", "type: string, format: uri-reference", other, other},
		{"format of another type", "type: integer", "type: integer, format: date", other, other},

		{"nullable", "nullable: true", "nullable: false", "null-dropped v1 .spec", looser},
		{"nullable item", "items: {nullable: true}", "items: {}", tighter + "[*]", looser + "[*]"},
		{"nullable and required", "required: [a], properties: {a: {nullable: true}}",
			"required: [a], properties: {a: {}}", tighter + ".a", looser + ".a"},
		{"nullable enum", "enum: [a]", "enum: [a], nullable: true", tighter, "null-dropped v1 .spec"},

		{"set", list + "atomic", list + "set", tighter, merge},
		{"map list", "type: array", keys + "[a]", tighter, merge},
		{"map keys", keys + "[a, b]", keys + "[a]", tighter, looser},
		{"atomic map", textMap, textMap + atomic, merge, other},
		{"atomic object of one field", hasA, hasA + atomic, other, other},

		{"anyOf", "anyOf: [" + a + "," + b + "]", "anyOf: [" + b + "]", tighter, looser},
		{"allOf", "allOf: [" + b + "]", "allOf: [" + a + "," + b + "]", tighter, looser},
		{"oneOf", "oneOf: [" + b + "]", "oneOf: [" + a + "," + b + "]", tighter, tighter},
		{"not", "nullable: false", "not: " + a, tighter, looser},
		{"description in a branch", "oneOf: [{description: x}]", "oneOf: [{description: z}]", "", ""},
	})
}

func TestRuleChanges(t *testing.T) {
	const (
		none      = "nullable: false"
		added     = "rule-added v1 .spec"
		immutable = "field-immutable v1 .spec"
	)
	checkPairs(t, crdWithSpec, []pair{
		{"rule", none, withRule("rule: self > 1"), added, looser},
		{"rewrapped", withRule(`rule: "self >\n   1\n", message: a`), withRule("rule: self > 1, message: b"), "", ""},
		{"space in a string", withRule(`rule: "self == 'a  b'"`), withRule(`rule: "self == 'a b'"`),
			added + "; " + looser, added + "; " + looser},
		{"immutable", none, withRule("rule: self == oldSelf"), immutable, looser},
		{"may only grow", none, withRule("rule: self >= oldSelf"), immutable, looser},
		{"oldSelf in a string", none, withRule(`rule: "self != 'oldSelf'"`), added, looser},
		{"optional oldSelf", none, withRule("rule: oldSelf.hasValue(), optionalOldSelf: true"), added, looser},
	})
}

func TestDefaultsThatTripAnOuterCheck(t *testing.T) {
	const (
		changed  = "default-changed v1 .spec.b"
		conflict = "default-conflicts v1 .spec.b; " + changed
		plain    = ", type: object, properties: {a: {type: string}, b: {type: string}}"
		filled   = ", type: object, properties: {a: {type: string}, b: {type: string, default: x}}"
		oneOf    = "oneOf: [{required: [a]}, {required: [b]}]"
	)
	exclusive := withRule(`rule: "!(has(self.a) && has(self.b))"`)
	onlyA := withRule(`rule: "has(self.a)"`)
	admitsX := withRule(`rule: "!has(self.b) || self.b == 'x'"`)
	refusesX := withRule(`rule: "!has(self.b) || self.b != 'x'"`)
	outer := withRule(`rule: "!has(self.c.b)"`) + ", type: object, properties: {c: {nullable: false"
	checkPairs(t, crdWithSpec, []pair{
		{"no check", "default: 1", "default: 2", "default-changed v1 .spec", "default-changed v1 .spec"},
		{"a rule on two fields", exclusive + plain, exclusive + filled, conflict, conflict},
		{"a rule on another field", onlyA + plain, onlyA + filled, changed, changed},
		{"a rule that admits the default", admitsX + plain, admitsX + filled, changed, changed},
		{"a rule that refuses the default", refusesX + plain, refusesX + filled, conflict, changed},
		{"oneOf", oneOf + plain, oneOf + filled, conflict, conflict},
		{"maxProperties", "maxProperties: 1" + plain, "maxProperties: 1" + filled, conflict, changed},
		{"a rule further out", outer + plain + "}}", outer + filled + "}}",
			"default-conflicts v1 .spec.c.b; default-changed v1 .spec.c.b",
			"default-conflicts v1 .spec.c.b; default-changed v1 .spec.c.b"},
	})
}
