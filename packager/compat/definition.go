package compat

import (
	"reflect"
	"slices"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crdsplit/crdsplit/internal/apiserver"
)

// definition compares the specs of two copies of one CRD.
func (f findings) definition(before, after *spec) {
	if before.Scope != after.Scope {
		f.add(ScopeChanged, "scope changed from %s to %s", before.Scope, after.Scope)
	}
	f.names(before.Names, after.Names)
	f.conversion(before, after)

	oldVersions, newVersions := versionsOf(before), versionsOf(after)
	for _, name := range sortedKeys(oldVersions, newVersions) {
		here := f.in(name)
		was, is := oldVersions[name], newVersions[name]
		switch {
		case was == nil:
			here.add(VersionAdded, "version added")
		case is == nil && was.Storage:
			here.add(StorageVersionRemoved, "storage version removed")
		case is == nil:
			here.add(VersionRemoved, "version removed")
		default:
			here.serving(was, is)
			// A version that held no objects and took no requests had no users to break.
			if (was.Served || was.Storage) && (is.Served || is.Storage) {
				here.object(view{before, was}, view{after, is})
			}
		}
	}
	f.storage(before, after)
	f.gaps(before, after)
}

func (f findings) names(before, after v1.CustomResourceDefinitionNames) {
	if before.Kind != after.Kind {
		f.add(KindChanged, "kind changed from %s to %s", before.Kind, after.Kind)
	}
	if before.ListKind != after.ListKind {
		f.add(NameRemoved, "list kind changed from %s to %s", before.ListKind, after.ListKind)
	}
	if before.Singular != after.Singular {
		f.add(NameRemoved, "singular name changed from %s to %s", before.Singular, after.Singular)
	}
	for _, name := range missing(before.ShortNames, after.ShortNames) {
		f.add(NameRemoved, "short name %s removed", name)
	}
	for _, name := range missing(after.ShortNames, before.ShortNames) {
		f.add(OtherChange, "short name %s added", name)
	}
	if !subset(before.Categories, after.Categories) || !subset(after.Categories, before.Categories) {
		f.add(OtherChange, "categories changed from %v to %v", before.Categories, after.Categories)
	}
}

func (f findings) conversion(before, after *spec) {
	switch {
	case apiserver.HasWebhook(before) == apiserver.HasWebhook(after):
		return
	case apiserver.HasWebhook(after):
		f.add(OtherChange, "conversion webhook added")
		return
	}
	injected := apiserver.NeedsInjectedCA(before)
	if injected {
		f.add(WebhookRemoved, "conversion webhook removed, whose CA bundle the chart did not set")
	}
	if len(after.Versions) > 1 {
		f.add(ConversionRemoved, "conversion webhook removed")
	} else if !injected {
		f.add(OtherChange, "conversion webhook removed")
	}
}

// serving compares how one version is offered to clients.
func (f findings) serving(before, after *version) {
	switch {
	case before.Served && !after.Served && before.Storage:
		f.add(VersionUnserved, "storage version no longer served")
	case before.Served && !after.Served:
		f.add(VersionUnserved, "version no longer served")
	case !before.Served && after.Served:
		f.add(VersionAdded, "version now served")
	}
	if !before.Served || !after.Served {
		return
	}
	if !before.Deprecated && after.Deprecated {
		f.add(VersionDeprecated, "version deprecated")
	}
	f.subresources(before, after)
	was, is := selectableFieldsOf(before), selectableFieldsOf(after)
	for _, path := range missing(was, is) {
		f.at(path).add(SelectableFieldRemoved, "no longer selectable")
	}
	for _, path := range missing(is, was) {
		f.at(path).add(OtherChange, "now selectable")
	}
	if !slices.EqualFunc(before.AdditionalPrinterColumns, after.AdditionalPrinterColumns, sameColumn) {
		f.add(OtherChange, "printer columns changed")
	}
}

func (f findings) subresources(before, after *version) {
	was, is := subresourcesOf(before), subresourcesOf(after)
	switch {
	case was.Status != nil && is.Status == nil:
		f.add(SubresourceRemoved, "status subresource removed")
	case was.Status == nil && is.Status != nil && f.mayHaveStatus(before):
		f.add(StatusSubresourceAdded, "status subresource added")
	case was.Status == nil && is.Status != nil:
		f.add(OtherChange, "status subresource added")
	}
	switch {
	case was.Scale != nil && is.Scale == nil:
		f.add(SubresourceRemoved, "scale subresource removed")
	case !reflect.DeepEqual(was.Scale, is.Scale):
		f.add(OtherChange, "scale subresource added or changed")
	}
}

// mayHaveStatus reports whether a version's objects could hold a status.
func (f findings) mayHaveStatus(v *version) bool {
	root := f.rootOf(v)
	_, declared := root.Properties["status"]
	return declared || keepsUnknown(root) || schemaOf(v) == nil
}

// view is one version of one copy of a CRD.
type view struct {
	crd *spec
	*version
}

// object compares the schemas of two versions.
func (f findings) object(before, after view) {
	walk := schemaWalk{
		findings:  f.at("."),
		oldPrunes: !before.crd.PreserveUnknownFields,
		newPrunes: !after.crd.PreserveUnknownFields,
	}
	oldRoot, newRoot := f.rootOf(before.version), f.rootOf(after.version)
	keepsAll := keepsUnknown(newRoot) && len(newRoot.Properties) == 0
	if !walk.oldPrunes && walk.newPrunes && !keepsAll {
		walk.add(UnknownFieldsPruned, "unknown fields no longer preserved (spec.preserveUnknownFields)")
	}
	walk.compare(oldRoot, newRoot)
}

// rootOf returns a version's schema. The root is an object with apiVersion,
// kind and metadata, whether the schema says so or not.
func (f findings) rootOf(v *version) *schema {
	var root schema
	if declared := schemaOf(v); declared != nil {
		root = *f.folds.open(declared)
	}
	root.Type = "object"
	root.XEmbeddedResource = true
	return &root
}

// schemaOf returns a version's schema as it was written, or nil if there is none.
func schemaOf(v *version) *schema {
	if v == nil || v.Schema == nil {
		return nil
	}
	return v.Schema.OpenAPIV3Schema
}

func versionsOf(crd *spec) map[string]*version {
	versions := make(map[string]*version, len(crd.Versions))
	for i := range crd.Versions {
		versions[crd.Versions[i].Name] = &crd.Versions[i]
	}
	return versions
}

func subresourcesOf(v *version) v1.CustomResourceSubresources {
	if v.Subresources == nil {
		return v1.CustomResourceSubresources{}
	}
	return *v.Subresources
}

func selectableFieldsOf(v *version) (paths []string) {
	for _, field := range v.SelectableFields {
		paths = append(paths, field.JSONPath)
	}
	return paths
}

func sameColumn(a, b v1.CustomResourceColumnDefinition) bool {
	a.Description = b.Description
	return a == b
}
