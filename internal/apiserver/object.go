package apiserver

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// Schema prunes, defaults and validates the objects of one version of a CRD.
// It is safe for concurrent use.
type Schema struct {
	shape  *structural.Structural
	values validation.SchemaValidator
	// rules is nil if the schema has no CEL rule.
	rules *cel.Validator
}

// NewSchema compiles the schema of a version.
func NewSchema(crd *v1.CustomResourceDefinitionSpec, v *v1.CustomResourceDefinitionVersion) (*Schema, error) {
	return Compile(Root(crd, v))
}

// Root returns the schema of a version. For a CRD that prunes nothing, as those of v1beta1 did by
// default, or a version without a schema, the result accepts and keeps everything.
func Root(crd *v1.CustomResourceDefinitionSpec, v *v1.CustomResourceDefinitionVersion) *v1.JSONSchemaProps {
	if crd.PreserveUnknownFields || v.Schema == nil || v.Schema.OpenAPIV3Schema == nil {
		return &v1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	}
	return v.Schema.OpenAPIV3Schema
}

// Compile is [NewSchema] for a schema by itself.
func Compile(root *v1.JSONSchemaProps) (*Schema, error) { return compile(root, root) }

// compile takes the shape and the rules from root, and all other checks of values from checked.
func compile(root, checked *v1.JSONSchemaProps) (*Schema, error) {
	var whole, part apiextensions.JSONSchemaProps
	convert := v1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps
	if err := errors.Join(convert(root, &whole, nil), convert(checked, &part, nil)); err != nil {
		return nil, err
	}
	shape, err := structural.NewStructural(&whole)
	if err != nil {
		return nil, err
	}
	values, _, err := validation.NewSchemaValidator(&part)
	if err != nil {
		return nil, err
	}
	return &Schema{shape: shape, values: values, rules: cel.NewValidator(shape, true, celconfig.PerCallLimit)}, nil
}

// Prune removes from an object the fields that the schema does not keep, and returns their
// sorted paths, like "spec.ports[0].name". It then drops nulls and fills in defaults, as every
// read and write of an object does.
func (s *Schema) Prune(object map[string]any) []string {
	options := structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
	lost := pruning.PruneWithOptions(object, s.shape, true, options)
	defaulting.PruneNonNullableNullsWithoutDefaults(object, s.shape)
	defaulting.Default(object, s.shape)
	return lost
}

// Validate returns the server's reasons to refuse to create a pruned object.
func (s *Schema) Validate(ctx context.Context, object map[string]any) field.ErrorList {
	reasons := validation.ValidateCustomResource(nil, object, s.values)
	reasons = append(reasons, objectmeta.Validate(ctx, nil, object, s.shape, false)...)
	reasons = append(reasons, listtype.ValidateListSetsAndMaps(nil, s.shape, object)...)
	if s.rules == nil || slices.ContainsFunc(reasons, blocksRules) {
		return reasons
	}
	broken, _ := s.rules.Validate(ctx, nil, s.shape, object, nil, celconfig.RuntimeCELCostBudget)
	return append(reasons, broken...)
}

// blocksRules reports whether an error leaves an object in a state that CEL rules cannot rely on.
func blocksRules(err *field.Error) bool {
	switch err.Type {
	case field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong,
		field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid:
		return true
	}
	return false
}

// numberFormatsSince is the first version of the server that enforces the formats of numbers.
var numberFormatsSince = version.MajorMinor(1, 36)

// DropIgnoredFormats removes from a CRD the formats that a server of this version ignores,
// and that [Schema] would enforce.
func DropIgnoredFormats(crd *v1.CustomResourceDefinitionSpec, serverVersion string) {
	server, err := version.ParseGeneric(serverVersion)
	if err != nil || server.AtLeast(numberFormatsSince) {
		return
	}
	for _, v := range crd.Versions {
		if v.Schema == nil {
			continue
		}
		Visit(v.Schema.OpenAPIV3Schema, func(schema *v1.JSONSchemaProps) {
			if isNumber(schema) {
				schema.Format = ""
			}
		})
	}
}

func isNumber(schema *v1.JSONSchemaProps) bool {
	return schema.Type == "integer" || schema.Type == "number"
}

// EnforcedFormat returns a schema's format if every supported server enforces it, and otherwise "".
func EnforcedFormat(schema *v1.JSONSchemaProps) string {
	if schema.Format == "" || schema.Format == "password" || isNumber(schema) {
		return ""
	}
	var probe spec.Schema
	probe.Type = spec.StringOrArray{schema.Type}
	probe.Format = schema.Format
	if len(validation.GetUnrecognizedFormats(&probe, environment.DefaultCompatibilityVersion())) > 0 {
		return ""
	}
	return schema.Format
}
