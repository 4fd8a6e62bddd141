package cluster

import (
	"context"
	"fmt"
	"path"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// CRD is a CustomResourceDefinition as the API server holds it.
type CRD = apiextensionsv1.CustomResourceDefinition

// CRDResource is the API resource of CRDs themselves.
var CRDResource = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

// CRDPath is the API path of the list of CRDs.
const CRDPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

// CRD returns the CRD of that name, or nil if the cluster has none.
func (c *Client) CRD(ctx context.Context, name string) (*CRD, error) {
	var crd CRD
	err := c.GetJSON(ctx, path.Join(CRDPath, name), &crd)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, Explain("reading the CRD "+name, err)
	}
	return &crd, nil
}

// EachCRD calls visit for every CRD, in the order of their names. It reads a few at a time, because the
// schemas of a large cluster take gigabytes.
func (c *Client) EachCRD(ctx context.Context, visit func(*CRD) error) error {
	const pageSize = "25"
	next := ""
	for {
		var page apiextensionsv1.CustomResourceDefinitionList
		request := c.REST.Get().AbsPath(CRDPath).Param("limit", pageSize).Param("continue", next)
		if err := decode(request.Do(ctx), &page); err != nil {
			return Explain("listing CRDs", err)
		}
		for i := range page.Items {
			if err := visit(&page.Items[i]); err != nil {
				return err
			}
		}
		next = page.Continue
		if next == "" {
			return nil
		}
	}
}

// Explain says what was being done when a request failed. A refusal also wraps [ErrDenied].
// It returns nil if err is nil.
func Explain(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w for %s: %w", ErrDenied, doing, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// ResourceOf returns the API resource of a CRD's objects. Its version is the storage version if that is
// served, so that reading them needs a conversion webhook as rarely as can be.
func ResourceOf(crd *CRD) schema.GroupVersionResource {
	resource := schema.GroupVersionResource{Group: crd.Spec.Group, Resource: crd.Spec.Names.Plural}
	for _, version := range crd.Spec.Versions {
		if version.Served && (version.Storage || resource.Version == "") {
			resource.Version = version.Name
		}
	}
	return resource
}
