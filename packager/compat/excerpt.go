package compat

import (
	"cmp"
	"reflect"
	"slices"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crdsplit/crdsplit/internal/apiserver"
)

// surelyAccepted reports whether the API server accepts the part of a CRD that an upgrade can
// have made invalid. If it does, it has no new reason to reject the whole.
//
// That part, the excerpt, is usually a few fields and no CEL rule. It may have faults that the
// whole has not, so only a yes counts. Without it, a diff of two versions of kube-prometheus-stack
// takes a quarter more time.
func (f findings) surelyAccepted(before, after *definition) bool {
	if apiserver.IsV1beta1(before) {
		return false
	}
	oldVersions := versionsOf(&before.Spec)
	excerpt := f.withSchemas(after, func(v *version) *schema {
		was := schemaOf(cmp.Or(oldVersions[v.Name], apiserver.StorageVersion(&before.Spec)))
		is := schemaOf(v)
		switch {
		case was == nil || f.folds.affectsRules(was, is, nil):
			return f.folds.expand(is)
		case len(v.SelectableFields) > 0:
			return withoutRules(f.folds.expand(is))
		}
		return f.folds.changedPart(was, is, nil)
	})
	// The server relaxes its checks for what an old schema got wrong, so a blank one keeps them strict.
	blank := f.withSchemas(before, func(*version) *schema { return &schema{Type: "object"} })
	reasons, err := reasonsAgainst(blank, excerpt)
	return err == nil && len(reasons) == 0
}

// changedPart returns after without its CEL rules, and without the fields that are as they were.
// The fields in listKeys stay, because the list above refers to them.
func (f *folds) changedPart(before, after *schema, listKeys []string) *schema {
	if before == nil {
		return withoutRules(f.expand(after))
	}
	was, is := f.open(before), f.open(after)
	// A default or a combination must agree with every field below it.
	readsFields := is.Default != nil || len(combinationsOf(is)) > 0 || is.XEmbeddedResource
	if !sameKeywords(was, is) || readsFields {
		return withoutRules(f.expand(after))
	}
	part := *is
	part.XValidations = nil
	part.Properties = map[string]schema{}
	for name, field := range is.Properties {
		old := fieldOf(was, name)
		if !sameFold(old, &field) || slices.Contains(listKeys, name) {
			part.Properties[name] = *f.changedPart(old, &field, nil)
		}
	}
	if items := itemsOf(is); items != nil {
		part.Items = &v1.JSONSchemaPropsOrArray{Schema: f.changedPart(itemsOf(was), items, is.XListMapKeys)}
	}
	if values := is.AdditionalProperties; values != nil && values.Schema != nil {
		changed := f.changedPart(valuesOf(was), values.Schema, nil)
		part.AdditionalProperties = &v1.JSONSchemaPropsOrBool{Allows: true, Schema: changed}
	}
	return &part
}

// affectsRules reports whether a difference between two schemas can change whether a CEL rule
// compiles, or what it costs. A rule depends on the fields below it that it reads or that are
// required, and on the lists and maps above it. The rules of outer objects that may depend on
// the value at hand are in readers.
func (f *folds) affectsRules(before, after *schema, readers []v1.ValidationRule) bool {
	if sameFold(before, after) || len(readers) == 0 && !f.mayHaveRules(after) {
		return false
	}
	if before == nil {
		return f.mayHaveRules(after)
	}
	was, is := f.open(before), f.open(after)
	if !sameKeywords(was, is) {
		return true
	}
	readers = slices.Concat(readers, is.XValidations)
	for _, name := range sortedKeys(was.Properties, is.Properties) {
		old, field := fieldOf(was, name), fieldOf(is, name)
		if sameFold(old, field) {
			continue
		}
		fieldReaders := filter(readers, func(rule v1.ValidationRule) bool {
			read := mentions(rule.Rule+" "+rule.MessageExpression, name)
			return read || rule.FieldPath != "" || slices.Contains(is.Required, name)
		})
		if field == nil && len(fieldReaders) > 0 || field != nil && f.affectsRules(old, field, fieldReaders) {
			return true
		}
	}
	for _, elementsOf := range []func(*schema) *schema{itemsOf, valuesOf} {
		if elements := elementsOf(is); elements != nil && f.affectsRules(elementsOf(was), elements, readers) {
			return true
		}
	}
	return false
}

// sameKeywords reports whether two schemas are equal, but for the schemas of their fields and elements.
func sameKeywords(a, b *schema) bool {
	return reflect.DeepEqual(ownKeywords(*a), ownKeywords(*b))
}

func ownKeywords(s schema) schema {
	s.Properties = nil
	if itemsOf(&s) != nil {
		s.Items = &v1.JSONSchemaPropsOrArray{}
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		s.AdditionalProperties = &v1.JSONSchemaPropsOrBool{Schema: anything}
	}
	return s
}

// fieldOf returns the schema of an object's field, or nil if it has no such field.
func fieldOf(object *schema, name string) *schema {
	if field, ok := object.Properties[name]; ok {
		return &field
	}
	return nil
}

// withoutRules removes the CEL rules from a schema and all that it holds.
func withoutRules(s *schema) *schema {
	apiserver.Visit(s, func(inner *schema) { inner.XValidations = nil })
	return s
}
