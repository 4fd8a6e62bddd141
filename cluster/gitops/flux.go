package gitops

import (
	"fmt"
	"maps"
	"strings"
)

// fluxObjects returns a source and a HelmRelease for the companion, and then for the parent.
//
// Each chart comes through an OCIRepository, whose digest Flux adds to the chart's version. Through a
// HelmRepository the parent would have upstream's name and version, and Flux would see nothing to upgrade.
func fluxObjects(change Change) ([]object, error) {
	parent := helmReleaseOf(change)
	metadata, spec := child(parent, "metadata"), child(parent, "spec")
	name, namespace := fmt.Sprint(metadata["name"]), fmt.Sprint(metadata["namespace"])

	var objects []object
	if companion := change.Companion; companion != nil {
		companionName := name + "-crds"
		companionSpec := pick(spec, "interval", "targetNamespace", "storageNamespace", "serviceAccountName", "kubeConfig")
		maps.Copy(companionSpec, object{
			"releaseName": companion.Release,
			"chartRef":    object{"kind": "OCIRepository", "name": companionName},
			"values":      companion.Values,
		})
		retryOnFailure(companionSpec, "install")
		retryOnFailure(companionSpec, "upgrade")
		objects = append(objects, ociRepository(change, namespace, companionName, companion.Chart), object{
			"apiVersion": parent["apiVersion"],
			"kind":       "HelmRelease",
			"metadata":   object{"name": companionName, "namespace": namespace},
			"spec":       companionSpec,
		})

		dependencies, _ := spec["dependsOn"].([]any)
		spec["dependsOn"] = append(dependencies, object{"name": companionName, "readyExpr": readyAt(change.Version)})
	}

	delete(spec, "chart")
	spec["chartRef"] = object{"kind": "OCIRepository", "name": name + "-mirror"}
	retryOnFailure(spec, "upgrade")
	if err := change.switchOff(spec, "values"); err != nil {
		return nil, err
	}
	return append(objects, ociRepository(change, namespace, name+"-mirror", change.Chart), parent), nil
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
		"ref":      object{"tag": change.tag()},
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

// readyAt returns the CEL expression that holds once a dependency is ready at a version. By itself,
// dependsOn is content with a companion that is ready at the version before.
func readyAt(version string) string {
	withoutBuild, _, _ := strings.Cut(version, "+")
	return fmt.Sprintf("dep.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True') && "+
		"dep.status.history[0].chartVersion.split('+')[0] == '%s'", withoutBuild)
}
