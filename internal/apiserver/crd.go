// Package apiserver does with CRDs and their objects what the Kubernetes API
// server does with them, by calling the server's own code. It needs no cluster.
package apiserver

import (
	"context"
	stdjson "encoding/json"
	"encoding/pem"
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"
)

// Decode reads a YAML or JSON document of apiextensions.k8s.io/v1 or v1beta1 as the server would
// hold it: in the form of v1, with its defaults. APIVersion stays what the document said.
func Decode(document []byte) (*v1.CustomResourceDefinition, error) {
	text, err := toJSON(document)
	if err != nil {
		return nil, err
	}
	crd := new(v1.CustomResourceDefinition)
	if err := json.Unmarshal(text, crd); err != nil {
		return nil, err
	}
	switch crd.APIVersion {
	case v1.SchemeGroupVersion.String():
		v1.SetObjectDefaults_CustomResourceDefinition(crd)
		return crd, nil
	case v1beta1.SchemeGroupVersion.String():
		crd.Spec, err = decodeV1beta1(text)
		return crd, err
	}
	return nil, fmt.Errorf("apiVersion %q is neither %s nor %s",
		crd.APIVersion, v1.SchemeGroupVersion, v1beta1.SchemeGroupVersion)
}

// toJSON spares JSON the YAML parser, which is many times slower and lacks some of JSON's escapes.
func toJSON(document []byte) ([]byte, error) {
	if stdjson.Valid(document) {
		return document, nil
	}
	return yaml.YAMLToJSON(document)
}

// Encode writes a CRD's name, annotations and spec as a JSON document of apiextensions.k8s.io/v1.
func Encode(crd *v1.CustomResourceDefinition) []byte {
	var bare v1.CustomResourceDefinition
	bare.SetGroupVersionKind(v1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	bare.Name = crd.Name
	bare.Annotations = crd.Annotations
	bare.Spec = crd.Spec
	document, _ := json.Marshal(&bare) // It was read from JSON, so this cannot fail.
	return document
}

func decodeV1beta1(text []byte) (spec v1.CustomResourceDefinitionSpec, err error) {
	var crd v1beta1.CustomResourceDefinition
	if err := json.Unmarshal(text, &crd); err != nil {
		return spec, err
	}
	v1beta1.SetObjectDefaults_CustomResourceDefinition(&crd)
	var internal apiextensions.CustomResourceDefinition
	err = v1beta1.Convert_v1beta1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(
		&crd, &internal, nil)
	if err != nil {
		return spec, err
	}
	err = v1.Convert_apiextensions_CustomResourceDefinitionSpec_To_v1_CustomResourceDefinitionSpec(
		&internal.Spec, &spec, nil)
	return spec, err
}

// IsV1beta1 reports whether a CRD was written in the API that Kubernetes 1.22 removed.
func IsV1beta1(crd *v1.CustomResourceDefinition) bool {
	return crd.APIVersion == v1beta1.SchemeGroupVersion.String()
}

// StorageVersion returns the version that a CRD's objects are stored in, or nil if it marks none.
func StorageVersion(spec *v1.CustomResourceDefinitionSpec) *v1.CustomResourceDefinitionVersion {
	for i := range spec.Versions {
		if spec.Versions[i].Storage {
			return &spec.Versions[i]
		}
	}
	return nil
}

// Version returns the named version of a CRD, or nil if it has none.
func Version(spec *v1.CustomResourceDefinitionSpec, name string) *v1.CustomResourceDefinitionVersion {
	for i := range spec.Versions {
		if spec.Versions[i].Name == name {
			return &spec.Versions[i]
		}
	}
	return nil
}

// Serves reports whether a CRD has the named version and takes requests for it.
func Serves(spec *v1.CustomResourceDefinitionSpec, name string) bool {
	version := Version(spec, name)
	return version != nil && version.Served
}

// HasWebhook reports whether a webhook converts a CRD's objects. Without one, the server
// converts an object by pruning it to the schema of the other version.
func HasWebhook(spec *v1.CustomResourceDefinitionSpec) bool {
	return spec.Conversion != nil && spec.Conversion.Strategy == v1.WebhookConverter
}

// NeedsInjectedCA reports whether a CRD's webhook works only once a program in the cluster has
// given it a CA bundle. No public authority signs for a Service's name.
func NeedsInjectedCA(spec *v1.CustomResourceDefinitionSpec) bool {
	config := WebhookConfig(spec)
	if config == nil || config.Service == nil {
		return false
	}
	certificate, _ := pem.Decode(config.CABundle)
	return certificate == nil
}

// WebhookConfig returns how a CRD's webhook is reached, or nil if it does not say.
func WebhookConfig(spec *v1.CustomResourceDefinitionSpec) *v1.WebhookClientConfig {
	if !HasWebhook(spec) || spec.Conversion.Webhook == nil {
		return nil
	}
	return spec.Conversion.Webhook.ClientConfig
}

// Validate returns the server's reasons to reject a CRD, as an update of the established CRD
// before, or as a new one if before is nil. It leaves out the check of status.storedVersions,
// which depends on a cluster's past.
func Validate(ctx context.Context, before, after *v1.CustomResourceDefinition) (field.ErrorList, error) {
	next, err := asStored(after)
	if err != nil {
		return nil, err
	}
	if before == nil {
		return validation.ValidateCustomResourceDefinition(ctx, next), nil
	}
	current, err := asStored(before)
	if err != nil {
		return nil, err
	}
	return validation.ValidateCustomResourceDefinitionUpdate(ctx, next, current), nil
}

// asStored converts a CRD to the form that the server validates, and fills in what the server owns.
func asStored(crd *v1.CustomResourceDefinition) (*apiextensions.CustomResourceDefinition, error) {
	stored := new(apiextensions.CustomResourceDefinition)
	err := v1.Convert_v1_CustomResourceDefinitionSpec_To_apiextensions_CustomResourceDefinitionSpec(
		&crd.Spec, &stored.Spec, nil)
	if err != nil {
		return nil, err
	}
	stored.Name = crd.Name
	stored.Annotations = crd.Annotations
	stored.ResourceVersion = "1"
	stored.Status.Conditions = []apiextensions.CustomResourceDefinitionCondition{
		{Type: apiextensions.Established, Status: apiextensions.ConditionTrue},
	}
	if storage := StorageVersion(&crd.Spec); storage != nil {
		stored.Status.StoredVersions = []string{storage.Name}
	}
	return stored, nil
}

// Visit calls edit for a schema and then for each schema inside it, and keeps what edit changes.
func Visit(schema *v1.JSONSchemaProps, edit func(*v1.JSONSchemaProps)) {
	if schema == nil {
		return
	}
	edit(schema)
	for name, property := range schema.Properties {
		Visit(&property, edit)
		schema.Properties[name] = property
	}
	for _, branches := range [][]v1.JSONSchemaProps{schema.AllOf, schema.AnyOf, schema.OneOf} {
		for i := range branches {
			Visit(&branches[i], edit)
		}
	}
	Visit(schema.Not, edit)
	if schema.Items != nil {
		Visit(schema.Items.Schema, edit)
	}
	if schema.AdditionalProperties != nil {
		Visit(schema.AdditionalProperties.Schema, edit)
	}
}
