package apiserver

import (
	"reflect"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// CompileChanges is [Compile], but the result does not validate the fields whose schema is the same in
// other. An object fails there under both schemas or under neither, and most of a CRD stays the same.
func CompileChanges(root, other *v1.JSONSchemaProps) (*Schema, error) {
	root, other = undescribed(root), undescribed(other)
	changed := separate(root, other)
	if changed == nil {
		changed = &v1.JSONSchemaProps{}
	}
	return compile(root, changed)
}

func undescribed(schema *v1.JSONSchemaProps) *v1.JSONSchemaProps {
	schema = schema.DeepCopy()
	Visit(schema, func(part *v1.JSONSchemaProps) { part.Description = "" })
	return schema
}

// separate returns a schema without the fields that are the same in other, or nil if all of it is.
// In the schema itself those fields lose only their rules, because the rules above them need their types.
func separate(schema, other *v1.JSONSchemaProps) *v1.JSONSchemaProps {
	if schema == nil || other == nil {
		return schema
	}
	if reflect.DeepEqual(schema, other) {
		Visit(schema, func(part *v1.JSONSchemaProps) { part.XValidations = nil })
		return nil
	}

	changed := *schema
	changed.Properties = map[string]v1.JSONSchemaProps{}
	for name, property := range schema.Properties {
		part := &property
		if counterpart, found := other.Properties[name]; found {
			part = separate(&property, &counterpart)
		}
		if part != nil {
			changed.Properties[name] = *part
		}
		schema.Properties[name] = property
	}
	if schema.Items != nil && other.Items != nil {
		changed.Items = &v1.JSONSchemaPropsOrArray{Schema: separate(schema.Items.Schema, other.Items.Schema)}
	}
	if values := schema.AdditionalProperties; values != nil && other.AdditionalProperties != nil {
		part := separate(values.Schema, other.AdditionalProperties.Schema)
		changed.AdditionalProperties = &v1.JSONSchemaPropsOrBool{Allows: values.Allows, Schema: part}
	}
	return &changed
}
