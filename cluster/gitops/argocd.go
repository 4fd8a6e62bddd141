package gitops

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v3/pkg/strvals"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/cluster/release"
)

// ChartOf returns the chart that an Application deploys, with the values that the Application itself holds.
// The name is empty if the Application cannot be read, or takes no chart from a repository.
func ChartOf(r *release.Release) (name, version string, values map[string]any, err error) {
	if r.Declaration == nil {
		return "", "", nil, nil
	}
	source := release.ChartSource(r.Declaration)
	if source == nil {
		return "", "", nil, nil
	}
	name = cmp.Or(release.Field(source, "chart"), path.Base(release.Field(source, "repoURL")))
	// The target may be a range. What was synced is a version, unless it is a digest.
	version = release.Field(r.Declaration, "status", "sync", "revision")
	if _, err := semver.NewVersion(version); err != nil {
		version = release.Field(source, "targetRevision")
	}
	values, err = valuesOf(source)
	return name, version, values, err
}

// valuesOf merges the values of an Application's source as Argo CD does.
func valuesOf(source *unstructured.Unstructured) (map[string]any, error) {
	values, found, _ := unstructured.NestedMap(source.Object, "helm", "valuesObject")
	if !found {
		if err := yaml.Unmarshal([]byte(release.Field(source, "helm", "values")), &values); err != nil {
			return nil, fmt.Errorf("the Application's values: %w", err)
		}
	}
	if values == nil {
		values = object{}
	}
	parameters, _, _ := unstructured.NestedSlice(source.Object, "helm", "parameters")
	for _, entry := range parameters {
		parameter, _ := entry.(object)
		set := strvals.ParseInto
		if parameter["forceString"] == true {
			set = strvals.ParseIntoString
		}
		if err := set(fmt.Sprintf("%v=%v", parameter["name"], parameter["value"]), values); err != nil {
			return nil, fmt.Errorf("the Application's parameter %v: %w", parameter["name"], err)
		}
	}
	return values, nil
}

// argoCDObjects returns an Application for the companion, and the release's own with the parent as its source.
func argoCDObjects(change Change) ([]object, error) {
	parent := asCommitted(change.Release.Declaration)
	metadata, spec := child(parent, "metadata"), child(parent, "spec")

	source := chartSourceIn(spec, release.ChartSource(change.Release.Declaration).Object)
	delete(source, "chart")
	maps.Copy(source, ociSource(change, change.Chart))
	helm := child(source, "helm")
	// Argo CD ignores values as text once there is a valuesObject.
	if text, ok := helm["values"].(string); ok && helm["valuesObject"] == nil {
		values := object{}
		if err := yaml.Unmarshal([]byte(text), &values); err != nil {
			return nil, err
		}
		helm["valuesObject"] = values
		delete(helm, "values")
	}
	if err := change.switchOff(helm, "valuesObject"); err != nil {
		return nil, err
	}
	// A field that the CRDs do not have yet is dropped in silence by a client-side apply. A server-side
	// one fails instead, and is tried again until the companion has caught up.
	retryOnServer(child(spec, "syncPolicy"))

	companion := change.Companion
	if companion == nil {
		return []object{parent}, nil
	}
	companionSource := ociSource(change, companion.Chart)
	companionSource["helm"] = object{"releaseName": companion.Release, "valuesObject": companion.Values}
	companionSpec := pick(spec, "project", "destination")
	companionSpec["source"] = companionSource
	companionSpec["syncPolicy"] = retryOnServer(object{"automated": object{}})
	return []object{{
		"apiVersion": parent["apiVersion"],
		"kind":       parent["kind"],
		"metadata": object{
			"name":        fmt.Sprint(metadata["name"], "-crds"),
			"namespace":   metadata["namespace"],
			"annotations": object{"argocd.argoproj.io/sync-wave": "-1"},
		},
		"spec": companionSpec,
	}, parent}, nil
}

// chartSourceIn returns the source in an Application's spec that equals the given one, to be edited in place.
func chartSourceIn(spec, source object) object {
	sources, _ := spec["sources"].([]any)
	if at := slices.IndexFunc(sources, func(other any) bool { return reflect.DeepEqual(other, source) }); at >= 0 {
		return sources[at].(object)
	}
	return child(spec, "source")
}

func ociSource(change Change, chart string) object {
	return object{"repoURL": change.address(chart), "targetRevision": change.tag(), "path": "."}
}

func retryOnServer(policy object) object {
	options, _ := policy["syncOptions"].([]any)
	if !slices.Contains(options, any("ServerSideApply=true")) {
		policy["syncOptions"] = append(options, "ServerSideApply=true")
	}
	if policy["retry"] == nil {
		policy["retry"] = object{"limit": -1}
	}
	return policy
}
