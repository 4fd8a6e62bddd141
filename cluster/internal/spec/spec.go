// Package spec compares a chart's copy of a CRD with the live one.
package spec

import (
	"encoding/json"
	"fmt"
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/internal/apiserver"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// Applied returns the live CRD as it would be once a chart's copy, in JSON, is applied over it. What the
// copy leaves out stays, such as a CA that a controller has injected, but its versions replace all others.
func Applied(live *cluster.CRD, document []byte) (*cluster.CRD, error) {
	applied := live.DeepCopy()
	applied.Spec.Versions = nil
	overlay := struct {
		Spec *apiextensionsv1.CustomResourceDefinitionSpec `json:"spec"`
	}{&applied.Spec}
	if err := json.Unmarshal(document, &overlay); err != nil {
		return nil, fmt.Errorf("the chart's copy of the CRD %s: %w", live.Name, err)
	}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(applied)
	return applied, nil
}

// Same reports whether two CRDs have the same spec.
func Same(a, b *cluster.CRD) bool {
	return reflect.DeepEqual(a.Spec, b.Spec) || reflect.DeepEqual(plain(a), plain(b))
}

// plain returns a spec as maps and lists, because defaults and enums are raw JSON, whose spelling may differ.
func plain(crd *cluster.CRD) any {
	var value any
	data, _ := json.Marshal(crd.Spec) // It came from JSON.
	_ = json.Unmarshal(data, &value)
	return value
}

// SameWebhook reports whether two CRDs convert their objects in the same way, and trust the same CA.
func SameWebhook(a, b *cluster.CRD) bool {
	return reflect.DeepEqual(a.Spec.Conversion, b.Spec.Conversion)
}

// CA returns the certificate that a CRD's conversion webhook is checked with, or nil.
func CA(crd *cluster.CRD) []byte {
	if config := apiserver.WebhookConfig(&crd.Spec); config != nil {
		return config.CABundle
	}
	return nil
}

// Set returns CRDs in the form that package compat compares, without what only a cluster adds to them.
func Set(crds ...*cluster.CRD) compat.Set {
	set := compat.Set{}
	for _, crd := range crds {
		set[crd.Name] = apiserver.Encode(crd)
	}
	return set
}
