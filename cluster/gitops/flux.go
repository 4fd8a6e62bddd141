package gitops

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ErrValuesFiles means that a HelmRelease takes values from files in its chart, which Flux cannot do for a
// chart from an OCIRepository.
var ErrValuesFiles = errors.New("the HelmRelease has valuesFiles, which an OCIRepository would ignore")

// versionAnnotation tells companionIsReady which version the parent's HelmRelease is about to get.
const versionAnnotation = "crdsplit/version"

// companionIsReady is a CEL expression that holds once a dependency is ready at the parent's version. By
// itself, dependsOn is content with a companion that is ready at the version before. Flux puts a digest in
// place of a version's build metadata, so that part is left out on both sides.
const companionIsReady = `dep.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True') &&
dep.status.history[0].chartVersion.split('+')[0] ==
self.metadata.annotations['` + versionAnnotation + `'].split('_')[0]
`

// fluxObjects returns a source and a HelmRelease for the companion, and the same for the parent.
//
// Each chart comes through an OCIRepository, whose digest Flux adds to the chart's version. Through a
// HelmRepository the parent would have upstream's name and version, and Flux would see nothing to upgrade.
func fluxObjects(change Change) ([]object, error) {
	parent := helmReleaseOf(change)
	metadata, spec := child(parent, "metadata"), child(parent, "spec")
	name, namespace := fmt.Sprint(metadata["name"]), fmt.Sprint(metadata["namespace"])
	sourceName, companionName := name+"-mirror", name+"-crds"

	if files, _, _ := unstructured.NestedStringSlice(spec, "chart", "spec", "valuesFiles"); len(files) > 0 {
		return nil, fmt.Errorf("%w; move what they set into its values first", ErrValuesFiles)
	}
	delete(spec, "chart")
	spec["chartRef"] = object{"kind": "OCIRepository", "name": sourceName}
	retryOnFailure(spec, "upgrade")
	if err := change.switchOff(spec, "values"); err != nil {
		return nil, err
	}

	var objects []object
	if change.Companion != nil {
		objects = append(objects,
			ociRepository(change, namespace, companionName, change.Companion.Chart),
			object{
				"apiVersion": parent["apiVersion"],
				"kind":       "HelmRelease",
				"metadata":   object{"name": companionName, "namespace": namespace},
				"spec":       companionReleaseSpec(change.Companion, companionName, spec),
			})
		child(metadata, "annotations")[versionAnnotation] = versionMark
		dependOn(spec, companionName)
	}
	// The parent comes before its source, so that it knows of a new version before that can be fetched.
	return append(objects, parent, ociRepository(change, namespace, sourceName, change.Chart)), nil
}

// companionReleaseSpec puts the companion in the parent's cluster and namespaces, with the parent's rights.
func companionReleaseSpec(companion *Companion, sourceName string, parentSpec object) object {
	spec := pick(parentSpec, "interval", "targetNamespace", "storageNamespace", "serviceAccountName", "kubeConfig")
	spec["releaseName"] = companion.Release
	spec["chartRef"] = object{"kind": "OCIRepository", "name": sourceName}
	spec["values"] = companion.Values
	retryOnFailure(spec, "install")
	retryOnFailure(spec, "upgrade")
	return spec
}

// dependOn makes a HelmRelease wait for its companion, in place of any way in which it did so before.
func dependOn(spec object, companionName string) {
	dependencies, _ := spec["dependsOn"].([]any)
	dependencies = slices.DeleteFunc(dependencies, func(entry any) bool {
		dependency, _ := entry.(object)
		return dependency["name"] == companionName && dependency["namespace"] == nil
	})
	spec["dependsOn"] = append(dependencies, object{"name": companionName, "readyExpr": companionIsReady})
}

// helmReleaseOf returns the release's HelmRelease, or a new one if that cannot be read.
func helmReleaseOf(change Change) object {
	r := change.Release
	if r.Declaration != nil {
		return asCommitted(r.Declaration)
	}
	return object{
		"apiVersion": "helm.toolkit.fluxcd.io/v2",
		"kind":       "HelmRelease",
		"metadata":   object{"name": r.Name, "namespace": r.Namespace},
		"spec":       object{"interval": "1h", "releaseName": r.Name, "targetNamespace": r.Target()},
	}
}

func ociRepository(change Change, namespace, name, chart string) object {
	spec := object{
		"interval": "1h",
		"url":      change.address(chart),
		"ref":      object{"tag": versionMark},
		"layerSelector": object{
			"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
			"operation": "copy",
		},
	}
	if change.PlainHTTP {
		spec["insecure"] = true
	}
	return object{
		"apiVersion": "source.toolkit.fluxcd.io/v1",
		"kind":       "OCIRepository",
		"metadata":   object{"name": name, "namespace": namespace},
		"spec":       spec,
	}
}

// retryOnFailure has Flux try a failed install or upgrade again, instead of rolling it back or giving up.
func retryOnFailure(spec object, action string) {
	delete(child(spec, action), "remediation")
	child(spec, action)["strategy"] = object{"name": "RetryOnFailure"}
}
