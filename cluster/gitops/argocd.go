package gitops

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v3/pkg/strvals"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/cluster/release"
)

const (
	// waveAnnotation orders the Applications of an app of apps. The default is 0, and lower ones go first.
	waveAnnotation = "argocd.argoproj.io/sync-wave"
	// companionAnnotation marks the Applications that the manual's health check makes an app of apps wait for.
	companionAnnotation = "crdsplit/companion"
)

// ChartOf returns the chart that an Application deploys, with the values that the Application itself holds.
// The name is empty if the Application cannot be read, takes no chart from a repository, or is a companion.
func ChartOf(r *release.Release) (name, version string, values map[string]any, err error) {
	if r.Declaration == nil {
		return "", "", nil, nil
	}
	source := release.ChartSource(r.Declaration)
	if source == nil {
		return "", "", nil, nil
	}
	name = cmp.Or(release.Field(source, "chart"), path.Base(release.Field(source, "repoURL")))
	if IsCompanion(r.Name) && IsCompanion(name) {
		return "", "", nil, nil
	}
	// The target may be a range. What was synced is a version, unless it is a digest.
	version = release.Field(r.Declaration, "status", "sync", "revision")
	if _, err := semver.NewVersion(version); err != nil {
		version = strings.ReplaceAll(release.Field(source, "targetRevision"), "_", "+")
	}
	values, err = valuesOf(source)
	return name, version, values, err
}

// IsCompanion reports whether the name of an Application's release or chart is that of a companion. Argo CD
// stores no chart to tell by.
func IsCompanion(name string) bool { return strings.HasSuffix(name, "-crds") }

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
	spec := child(parent, "spec")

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
	healItself(spec)

	if change.Companion == nil {
		return []object{parent}, nil
	}
	return []object{companionApplication(change, spec), parent}, nil
}

// healItself has an automated Application sync until the cluster matches it, unless its owner has said not to.
// If the parent ever runs ahead of the CRDs, the API server drops its new fields in silence, and Argo CD
// would otherwise not sync that version a second time.
func healItself(spec object) {
	policy, _ := spec["syncPolicy"].(object)
	automated, isAutomated := policy["automated"].(object)
	if isAutomated && automated["selfHeal"] == nil {
		automated["selfHeal"] = true
	}
}

// companionApplication returns an Application that an app of apps syncs one wave before the parent's.
func companionApplication(change Change, parentSpec object) object {
	parent := change.Release.Declaration
	source := ociSource(change, change.Companion.Chart)
	source["helm"] = object{"releaseName": change.Companion.Release, "valuesObject": change.Companion.Values}
	spec := pick(parentSpec, "project", "destination")
	spec["source"] = source
	spec["syncPolicy"] = object{"automated": object{"selfHeal": true}}

	// Argo CD too takes a wave that is no number for 0.
	parentWave, _ := strconv.Atoi(parent.GetAnnotations()[waveAnnotation])
	return object{
		"apiVersion": parent.GetAPIVersion(),
		"kind":       parent.GetKind(),
		"metadata": object{
			"name":        parent.GetName() + "-crds",
			"namespace":   parent.GetNamespace(),
			"annotations": object{waveAnnotation: strconv.Itoa(parentWave - 1), companionAnnotation: "true"},
		},
		"spec": spec,
	}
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
	return object{"repoURL": change.address(chart), "targetRevision": versionMark, "path": "."}
}
