package compat

import (
	"slices"
	"strconv"
	"strings"
)

// schemaWalk compares the shape of two schemas, field by field.
type schemaWalk struct {
	findings
	// oldPrunes and newPrunes say whether each CRD drops the fields that its schemas do not name.
	oldPrunes, newPrunes bool
	// above holds the objects that the value lies in, outermost first.
	above []ancestor
}

// ancestor is an object that the walk has entered, and the field that it entered it by.
type ancestor struct {
	before, after *schema
	field         string
}

// anything is the schema of a value that was kept without being described.
var anything = &schema{XPreserveUnknownFields: new(true), Nullable: true}

func (w schemaWalk) compare(before, after *schema) {
	if sameFold(before, after) {
		return
	}
	before, after = w.folds.open(before), w.folds.open(after)
	if was, is := typeOf(before), typeOf(after); was != is {
		if !slices.Contains(widerTypes[was], is) && is != typeAny {
			w.retyped(before, after)
			return // What lies below belongs to another type.
		}
		w.add(ValidationLoosened, "type widened from %s to %s", was, is)
	}
	w.unknownFields(before, after)
	w.constraints(before, after)
	w.required(before, after)
	w.fields(before, after)
	w.below(".*").elements(valuesOf, before, after)
	w.below("[*]").elements(itemsOf, before, after)
}

// retyped reports a value whose old type is no longer valid. The server keeps such a value,
// but prunes every field inside it that the new schema does not name.
func (w schemaWalk) retyped(before, after *schema) {
	meaning := verdictOf(FieldRetyped)
	// A value that was not described most likely had the type that it is now given.
	wasScalar := !w.hasFields(before) || before == anything && !w.hasFields(after)
	if w.newPrunes && !wasScalar && !keepsUnknown(after) && (typeOf(before) != typeAny || valuesOf(after) == nil) {
		meaning = loses(effectPruned)
	}
	w.addAs(FieldRetyped, meaning, "type changed from "+typeOf(before)+" to "+typeOf(after))
}

// hasFields reports whether a schema's values can be objects, or lists of them.
func (w schemaWalk) hasFields(s *schema) bool {
	if items := itemsOf(s); items != nil {
		return w.hasFields(w.folds.open(items))
	}
	return typeOf(s) == "object" || typeOf(s) == typeAny
}

func (w schemaWalk) unknownFields(before, after *schema) {
	prunes := w.newPrunes && !keepsUnknown(after)
	switch {
	case keepsUnknown(before) && prunes && valuesOf(after) == nil && w.hasFields(after):
		w.add(UnknownFieldsPruned, "unknown fields no longer preserved")
	case !keepsUnknown(before) && keepsUnknown(after):
		w.add(ValidationLoosened, "unknown fields now preserved")
	}
	if before.XEmbeddedResource && !after.XEmbeddedResource && prunes {
		w.add(UnknownFieldsPruned, "apiVersion, kind and metadata no longer preserved")
	}
}

func (w schemaWalk) fields(before, after *schema) {
	for _, name := range sortedKeys(before.Properties, after.Properties) {
		field := w.field(name)
		field.above = append(slices.Clip(w.above), ancestor{before, after, name})
		was, existed := before.Properties[name]
		is, exists := after.Properties[name]
		switch {
		case isBuiltIn(before, name) && isBuiltIn(after, name):
			field.builtIn(&was, &is)
		case existed && exists:
			field.compare(&was, &is)
		case existed && valuesOf(after) != nil:
			field.compare(&was, valuesOf(after))
		case existed && (keepsUnknown(after) || !w.newPrunes):
			field.add(ValidationLoosened, "field no longer described, but still preserved")
		case existed:
			field.add(FieldRemoved, "field removed")
		case valuesOf(before) != nil:
			field.compare(valuesOf(before), &is)
		case keepsUnknown(before) || !w.oldPrunes:
			field.compare(anything, &is)
		default:
			field.add(FieldAdded, "field added")
			field.defaultConflict(&schema{}, w.folds.open(&is))
		}
	}
}

// builtIn compares a field that the API server types and keeps whether the
// schema declares it or not. The schema can only constrain it.
func (w schemaWalk) builtIn(before, after *schema) {
	before, after = w.folds.open(before), w.folds.open(after)
	w.constraints(before, after)
	w.required(before, after)
	for _, name := range sortedKeys(before.Properties, after.Properties) {
		was, is := before.Properties[name], after.Properties[name]
		w.field(name).builtIn(&was, &is)
	}
}

// elements compares the values of two maps, or the items of two lists.
func (w schemaWalk) elements(elementsOf func(*schema) *schema, before, after *schema) {
	was, is := elementsOf(before), elementsOf(after)
	switch {
	case was != nil && is != nil:
		w.compare(was, is)
	case was != nil && w.newPrunes && !keepsUnknown(after):
		w.add(FieldRemoved, "entries no longer kept")
	case was != nil:
		w.add(ValidationLoosened, "entries no longer described, but still preserved")
	case is != nil && (keepsUnknown(before) || !w.oldPrunes):
		w.compare(anything, is)
	case is != nil:
		w.add(FieldAdded, "entries added")
	}
}

// required compares the fields that a manifest must give.
func (w schemaWalk) required(before, after *schema) {
	was, is := w.mandatory(before), w.mandatory(after)
	for _, name := range missing(is, was) {
		w.field(name).add(FieldRequired, "newly required")
	}
	for _, name := range missing(was, is) {
		if _, exists := after.Properties[name]; exists {
			w.field(name).add(ValidationLoosened, "no longer required")
		}
	}
}

// mandatory returns the required fields of an object. The API server fills in a default before
// it validates, so a field that has one is optional.
func (w schemaWalk) mandatory(object *schema) []string {
	required := slices.Compact(slices.Sorted(slices.Values(object.Required)))
	return filter(required, func(name string) bool {
		field := object.Properties[name]
		alwaysThere := isBuiltIn(object, name) && name != "metadata"
		return w.folds.open(&field).Default == nil && !alwaysThere
	})
}

func (w schemaWalk) field(name string) schemaWalk { return w.below(fieldStep(name)) }

func (w schemaWalk) below(step string) schemaWalk {
	w.path = joinPath(w.path, step)
	return w
}

// fieldStep spells a field's name as a step of a path.
func fieldStep(name string) string {
	if name == "" || strings.ContainsAny(name, ".[]*\" ") {
		return "[" + strconv.Quote(name) + "]"
	}
	return "." + name
}

func joinPath(path, step string) string {
	if path == "." && step[0] == '.' {
		return step
	}
	return path + step
}

// The types that a schema spells without the keyword "type".
const (
	typeAny         = "any"
	typeIntOrString = "integer or string"
)

// widerTypes lists, for a type, the others that admit all its values.
var widerTypes = map[string][]string{
	"integer": {"number", typeIntOrString},
	"string":  {typeIntOrString},
}

func typeOf(s *schema) string {
	switch {
	case s.XIntOrString || s.Type == "" && isIntOrString(s.AnyOf):
		return typeIntOrString
	case s.Type == "":
		return typeAny
	}
	return s.Type
}

// isBuiltIn reports whether a field is one that every Kubernetes object has.
func isBuiltIn(parent *schema, name string) bool {
	return parent.XEmbeddedResource && (name == "apiVersion" || name == "kind" || name == "metadata")
}

func keepsUnknown(s *schema) bool {
	return s.XPreserveUnknownFields != nil && *s.XPreserveUnknownFields
}

// valuesOf returns the schema of a map's values, or nil if s is not a map.
func valuesOf(s *schema) *schema {
	values := s.AdditionalProperties
	switch {
	case values == nil || !values.Allows:
		return nil
	case values.Schema == nil:
		return &schema{Nullable: true}
	}
	return values.Schema
}

// itemsOf returns the schema of a list's items, or nil if s is not a list.
func itemsOf(s *schema) *schema {
	if s.Items == nil {
		return nil
	}
	return s.Items.Schema
}
