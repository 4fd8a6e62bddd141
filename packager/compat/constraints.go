package compat

import (
	"reflect"
	"slices"
	"strings"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/crdsplit/crdsplit/internal/apiserver"
)

// constraints compares what two schemas demand of one value.
func (w schemaWalk) constraints(before, after *schema) {
	w.enum(before, after)
	w.bounds(before, after)
	w.multipleOf(before.MultipleOf, after.MultipleOf)
	w.keyword(PatternChanged, "pattern", before.Pattern, after.Pattern, after.Pattern == "")
	w.format(before, after)
	w.rules(before, after)
	w.listType(before, after)
	w.mapType(before, after)
	w.combinations(before, after)
	w.nullable(before, after)
	w.refusal("repeated items", before.UniqueItems, after.UniqueItems)
	w.refusal("unknown fields", refusesUnknown(before), refusesUnknown(after))
	w.refusal("objects without apiVersion and kind", before.XEmbeddedResource, after.XEmbeddedResource)
	w.keyword(DefaultChanged, "default", canonical(before.Default), canonical(after.Default), false)
	w.defaultConflict(before, after)
}

// keyword reports a keyword whose value differs, as kind unless it is looser. No value is "".
func (f findings) keyword(kind Kind, name, was, is string, looser bool) {
	if was == is {
		return
	}
	if looser {
		kind = ValidationLoosened
	}
	f.add(kind, "%s", transition(name, was, is))
}

func transition(name, was, is string) string {
	switch {
	case was == "":
		return name + " " + is + " added"
	case is == "":
		return name + " " + was + " removed"
	}
	return name + " changed from " + was + " to " + is
}

// refusal reports a change in whether something is refused.
func (f findings) refusal(what string, was, is bool) {
	switch {
	case is && !was:
		f.add(ValidationTightened, "%s no longer allowed", what)
	case was && !is:
		f.add(ValidationLoosened, "%s now allowed", what)
	}
}

func refusesUnknown(s *schema) bool {
	return s.AdditionalProperties != nil && !s.AdditionalProperties.Allows
}

// canonical spells a value as JSON, so that equal values have equal text. No value is "".
func canonical(value *v1.JSON) string {
	switch {
	case value == nil:
		return ""
	case len(value.Raw) == 0:
		return "null"
	}
	// It was read from JSON, so neither step can fail.
	var decoded any
	_ = json.Unmarshal(value.Raw, &decoded)
	text, _ := json.Marshal(decoded)
	return string(text)
}

func (f findings) enum(before, after *schema) {
	was, is := enumOf(before), enumOf(after)
	lost, gained := missing(was, is), missing(is, was)
	switch {
	case len(was) == 0 && len(is) > 0:
		f.add(EnumNarrowed, "now limited to %s", strings.Join(is, ", "))
	case len(is) > 0 && len(lost) > 0:
		f.add(EnumNarrowed, "enum lost %s", strings.Join(lost, ", "))
	case len(lost) > 0:
		f.add(ValidationLoosened, "enum removed")
	case len(gained) > 0:
		f.add(ValidationLoosened, "enum gained %s", strings.Join(gained, ", "))
	}
}

func enumOf(s *schema) (values []string) {
	for i := range s.Enum {
		values = append(values, canonical(&s.Enum[i]))
	}
	return values
}

// widerFormats gives, for a format without its dashes, another that admits all its values.
var widerFormats = map[string]string{
	"uuid3":        "uuid",
	"uuid4":        "uuid",
	"uuid5":        "uuid",
	"isbn10":       "isbn",
	"isbn13":       "isbn",
	"k8sshortname": "k8slongname",
}

// format compares the formats that the API server enforces. It ignores all others.
func (f findings) format(before, after *schema) {
	if before.Format == after.Format {
		return
	}
	was := strings.ReplaceAll(apiserver.EnforcedFormat(before), "-", "")
	is := strings.ReplaceAll(apiserver.EnforcedFormat(after), "-", "")
	if was == is {
		f.add(OtherChange, "%s", transition("format", before.Format, after.Format))
		return
	}
	f.keyword(ValidationTightened, "format", before.Format, after.Format, is == "" || is == widerFormats[was])
}

// nullable compares what becomes of a null. Where a schema does not allow one, the API server
// treats the field as left out, and so refuses it only if it cannot be left out.
func (w schemaWalk) nullable(before, after *schema) {
	switch {
	case before.Nullable == after.Nullable:
	case after.Nullable && len(after.Enum) > 0 && !w.mustBeGiven(before):
		w.add(ValidationTightened, "null is no longer dropped, and the enum refuses it")
	case after.Nullable:
		w.add(ValidationLoosened, "null now kept")
	case w.mustBeGiven(after):
		w.add(ValidationTightened, "null no longer allowed")
	default:
		w.add(NullDropped, "null is now treated as if the field were left out")
	}
}

// mustBeGiven reports whether the value at hand is a list's item or a required field, with no default.
func (w schemaWalk) mustBeGiven(s *schema) bool {
	if s.Default != nil {
		return false
	}
	parent, ok := w.parent()
	return strings.HasSuffix(w.path, "[*]") || ok && slices.Contains(parent.after.Required, parent.field)
}

// parent returns the object that the value at hand is a named field of.
func (w schemaWalk) parent() (ancestor, bool) {
	if len(w.above) == 0 {
		return ancestor{}, false
	}
	nearest := w.above[len(w.above)-1]
	return nearest, strings.HasSuffix(w.path, fieldStep(nearest.field))
}

// listType compares what makes two items of a list duplicates, and how server-side apply merges it.
func (f findings) listType(before, after *schema) {
	was, is := listTypeOf(before), listTypeOf(after)
	if was == is {
		return
	}
	keyed := len(before.XListMapKeys) > 0
	if is == "atomic" || keyed && is == "set" {
		f.keyword(MergeChanged, "list type", was, is, false)
		return
	}
	moreKeys := keyed && subset(before.XListMapKeys, after.XListMapKeys)
	if moreKeys {
		f.keyword(ValidationLoosened, "list type", was, is, true)
		return
	}
	f.add(ValidationTightened, "%s, which refuses duplicates", transition("list type", was, is))
}

func listTypeOf(s *schema) string {
	switch {
	case s.XListType == nil:
		return "atomic"
	case *s.XListType == "map":
		return "map by " + strings.Join(slices.Sorted(slices.Values(s.XListMapKeys)), ", ")
	}
	return *s.XListType
}

// mapType compares how server-side apply merges an object.
func (f findings) mapType(before, after *schema) {
	was, is := isAtomicMap(before), isAtomicMap(after)
	// An object of one field has no parts for two clients to set.
	hasParts := len(after.Properties) != 1 || keepsUnknown(after)
	switch {
	case is && !was && hasParts:
		f.add(MergeChanged, "map type changed from granular to atomic")
	case is && !was:
		f.add(OtherChange, "map type changed from granular to atomic")
	case was && !is:
		f.add(OtherChange, "map type changed from atomic to granular")
	}
}

func isAtomicMap(s *schema) bool { return s.XMapType != nil && *s.XMapType == "atomic" }

// combinations compares allOf, anyOf, oneOf and not by their branches.
func (f findings) combinations(before, after *schema) {
	oldBranches, newBranches := combinationsOf(before), combinationsOf(after)
	for _, name := range sortedKeys(oldBranches, newBranches) {
		was, is := oldBranches[name], newBranches[name]
		fewerDemands := name == "allOf" && subset(is, was)
		moreChoices := name == "anyOf" && len(was) > 0 && subset(was, is)
		switch {
		case slices.Equal(was, is):
		case len(is) == 0 || fewerDemands || moreChoices:
			f.add(ValidationLoosened, "%s loosened", name)
		default:
			f.add(ValidationTightened, "%s added or changed", name)
		}
	}
}

// combinationsOf returns the branches of each of a schema's combinations, sorted,
// and spelled so that equal ones have equal text.
func combinationsOf(s *schema) map[string][]string {
	texts := map[string][]string{}
	spell := func(name string, branches ...schema) {
		if len(branches) == 0 || isIntOrString(branches) {
			return
		}
		for i := range branches {
			branch := branches[i].DeepCopy()
			apiserver.Visit(branch, func(inner *schema) { inner.Description = "" })
			text, _ := json.Marshal(branch) // It was read from JSON, so this cannot fail.
			texts[name] = append(texts[name], string(text))
		}
		slices.Sort(texts[name])
	}
	spell("allOf", s.AllOf...)
	spell("anyOf", s.AnyOf...)
	spell("oneOf", s.OneOf...)
	if s.Not != nil {
		spell("not", *s.Not)
	}
	return texts
}

// isIntOrString reports whether branches spell the type that x-kubernetes-int-or-string stands for.
func isIntOrString(branches []schema) bool {
	integer, text := schema{Type: "integer"}, schema{Type: "string"}
	return reflect.DeepEqual(branches, []schema{integer, text}) || reflect.DeepEqual(branches, []schema{text, integer})
}
