package export

import (
	"encoding/json"
	"slices"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

const draft7 = "http://json-schema.org/draft-07/schema#"

// jsonSchema is the part of JSON Schema that a CRD's schema can be told in.
type jsonSchema struct {
	Draft       string    `json:"$schema,omitempty"`
	Title       string    `json:"title,omitempty"`
	Description string    `json:"description,omitempty"`
	Type        typeList  `json:"type,omitempty"`
	Format      string    `json:"format,omitempty"`
	Default     *v1.JSON  `json:"default,omitempty"`
	Enum        []v1.JSON `json:"enum,omitempty"`
	Pattern     string    `json:"pattern,omitempty"`

	Minimum          *float64 `json:"minimum,omitempty"`
	Maximum          *float64 `json:"maximum,omitempty"`
	ExclusiveMinimum *float64 `json:"exclusiveMinimum,omitempty"`
	ExclusiveMaximum *float64 `json:"exclusiveMaximum,omitempty"`
	MultipleOf       *float64 `json:"multipleOf,omitempty"`
	MinLength        *int64   `json:"minLength,omitempty"`
	MaxLength        *int64   `json:"maxLength,omitempty"`
	MinItems         *int64   `json:"minItems,omitempty"`
	MaxItems         *int64   `json:"maxItems,omitempty"`
	MinProperties    *int64   `json:"minProperties,omitempty"`
	MaxProperties    *int64   `json:"maxProperties,omitempty"`
	UniqueItems      bool     `json:"uniqueItems,omitempty"`

	Required   []string               `json:"required,omitempty"`
	Properties map[string]*jsonSchema `json:"properties,omitempty"`
	Others     *otherFields           `json:"additionalProperties,omitempty"`
	Items      *jsonSchema            `json:"items,omitempty"`

	AllOf []*jsonSchema `json:"allOf,omitempty"`
	AnyOf []*jsonSchema `json:"anyOf,omitempty"`
	OneOf []*jsonSchema `json:"oneOf,omitempty"`
	Not   *jsonSchema   `json:"not,omitempty"`
}

// typeList is written as a string if it has one element.
type typeList []string

func (t typeList) MarshalJSON() ([]byte, error) {
	if len(t) == 1 {
		return json.Marshal(t[0])
	}
	return json.Marshal([]string(t))
}

// otherFields is the schema of the fields that an object does not name. Without one there may be none.
type otherFields struct{ schema *jsonSchema }

func (o otherFields) MarshalJSON() ([]byte, error) {
	if o.schema == nil {
		return []byte("false"), nil
	}
	return json.Marshal(o.schema)
}

// portableFormats are the formats that mean to validators what they mean to the API server.
// Its "duration", for one, is Go's and not ISO 8601's.
var portableFormats = []string{"date-time", "date", "ipv4", "ipv6"}

// rootSchema returns the schema of a whole object of one version.
func rootSchema(crd *v1.CustomResourceDefinitionSpec, version *v1.CustomResourceDefinitionVersion) *jsonSchema {
	var root v1.JSONSchemaProps
	declared := version.Schema != nil && version.Schema.OpenAPIV3Schema != nil
	if declared {
		root = *version.Schema.OpenAPIV3Schema
	}
	root.Type = "object"
	root.XEmbeddedResource = true
	out := converter{lenient: crd.PreserveUnknownFields || !declared}.convert(&root)
	out.Draft = draft7
	out.Properties["apiVersion"].Enum = only(crd.Group + "/" + version.Name)
	out.Properties["kind"].Enum = only(crd.Names.Kind)
	return out
}

func only(text string) []v1.JSON {
	raw, _ := json.Marshal(text) // A string cannot fail.
	return []v1.JSON{{Raw: raw}}
}

// converter turns a CRD's schema into a JSON schema.
type converter struct {
	// lenient lets objects have fields that their schemas do not name.
	lenient bool
}

func (c converter) convert(s *v1.JSONSchemaProps) *jsonSchema {
	out := valueConstraints(s)
	keepsUnknown := s.XPreserveUnknownFields != nil && *s.XPreserveUnknownFields
	c.addFields(out, s, keepsUnknown)
	if s.Items != nil && s.Items.Schema != nil {
		items := *s.Items.Schema
		if keepsUnknown {
			items.XPreserveUnknownFields = s.XPreserveUnknownFields // The server hands it on to a list's items.
		}
		out.Items = c.convert(&items)
	}
	if s.XEmbeddedResource {
		addResourceFields(out)
	}

	// A branch names only the fields that it tests.
	branch := converter{lenient: true}
	out.AllOf = branch.convertAll(s.AllOf)
	out.AnyOf = branch.convertAll(s.AnyOf)
	out.OneOf = branch.convertAll(s.OneOf)
	if s.Not != nil {
		out.Not = branch.convert(s.Not)
	}
	if s.Nullable {
		allowNull(out)
	}
	return out
}

func (c converter) convertAll(schemas []v1.JSONSchemaProps) (converted []*jsonSchema) {
	for i := range schemas {
		converted = append(converted, c.convert(&schemas[i]))
	}
	return converted
}

// valueConstraints converts the keywords that hold no further schema.
func valueConstraints(s *v1.JSONSchemaProps) *jsonSchema {
	out := &jsonSchema{
		Title:         s.Title,
		Description:   s.Description,
		Default:       s.Default,
		Enum:          s.Enum,
		Pattern:       s.Pattern,
		Minimum:       s.Minimum,
		Maximum:       s.Maximum,
		MultipleOf:    s.MultipleOf,
		MinLength:     s.MinLength,
		MaxLength:     s.MaxLength,
		MinItems:      s.MinItems,
		MaxItems:      s.MaxItems,
		MinProperties: s.MinProperties,
		MaxProperties: s.MaxProperties,
		UniqueItems:   s.XListType != nil && *s.XListType != "atomic",
	}
	switch {
	case s.XIntOrString:
		out.Type = typeList{"integer", "string"}
	case s.Type != "":
		out.Type = typeList{s.Type}
	}
	if slices.Contains(portableFormats, s.Format) {
		out.Format = s.Format
	}
	if s.ExclusiveMinimum {
		out.ExclusiveMinimum, out.Minimum = s.Minimum, nil
	}
	if s.ExclusiveMaximum {
		out.ExclusiveMaximum, out.Maximum = s.Maximum, nil
	}
	return out
}

// addFields converts an object's fields. Before it validates, the API server drops the nulls of
// fields and fills in their defaults, so a field is required only if it has no default.
func (c converter) addFields(out *jsonSchema, s *v1.JSONSchemaProps, keepsUnknown bool) {
	for _, name := range s.Required {
		if s.Properties[name].Default == nil && !slices.Contains(out.Required, name) {
			out.Required = append(out.Required, name)
		}
	}
	out.Properties = map[string]*jsonSchema{}
	for name, field := range s.Properties {
		field.Nullable = field.Nullable || !slices.Contains(out.Required, name)
		out.Properties[name] = c.convert(&field)
	}
	others := s.AdditionalProperties
	switch {
	case others != nil && others.Schema != nil:
		values := *others.Schema
		values.Nullable = true
		out.Others = &otherFields{c.convert(&values)}
	case others != nil && !others.Allows, others == nil && s.Type == "object" && !keepsUnknown && !c.lenient:
		out.Others = &otherFields{}
	}
}

// allowNull makes a schema accept null as well.
func allowNull(s *jsonSchema) {
	if len(s.Type) == 0 {
		return
	}
	s.Type = append(s.Type, "null")
	isNull := func(value v1.JSON) bool { return len(value.Raw) == 0 }
	if len(s.Enum) > 0 && !slices.ContainsFunc(s.Enum, isNull) {
		s.Enum = append(slices.Clone(s.Enum), v1.JSON{})
	}
	// The API server tests no null against a combination.
	if len(s.AllOf)+len(s.AnyOf)+len(s.OneOf) > 0 || s.Not != nil {
		combined := &jsonSchema{AllOf: s.AllOf, AnyOf: s.AnyOf, OneOf: s.OneOf, Not: s.Not}
		s.AllOf, s.OneOf, s.Not = nil, nil, nil
		s.AnyOf = []*jsonSchema{{Type: typeList{"null"}}, combined}
	}
}

// metadataFields gives the type of each field of Kubernetes' ObjectMeta.
var metadataFields = map[string]string{
	"name":                       "string",
	"generateName":               "string",
	"namespace":                  "string",
	"selfLink":                   "string",
	"uid":                        "string",
	"resourceVersion":            "string",
	"creationTimestamp":          "string",
	"deletionTimestamp":          "string",
	"generation":                 "integer",
	"deletionGracePeriodSeconds": "integer",
	"labels":                     "object",
	"annotations":                "object",
	"ownerReferences":            "array",
	"finalizers":                 "array",
	"managedFields":              "array",
}

// addResourceFields adds the fields that every Kubernetes object has, whether its schema names them or not.
func addResourceFields(object *jsonSchema) {
	for _, name := range []string{"apiVersion", "kind"} {
		if object.Properties[name] == nil {
			object.Properties[name] = &jsonSchema{}
		}
		object.Properties[name].Type = typeList{"string"}
		if !slices.Contains(object.Required, name) {
			object.Required = append(object.Required, name)
		}
	}
	metadata := object.Properties["metadata"]
	if metadata == nil {
		metadata = &jsonSchema{Type: typeList{"object", "null"}, Properties: map[string]*jsonSchema{}}
		object.Properties["metadata"] = metadata
	}
	metadata.Others = &otherFields{}
	for name, fieldType := range metadataFields {
		if metadata.Properties[name] != nil {
			continue
		}
		field := &jsonSchema{Type: typeList{fieldType, "null"}}
		if fieldType == "object" {
			field.Others = &otherFields{&jsonSchema{Type: typeList{"string", "null"}}}
		}
		metadata.Properties[name] = field
	}
}
