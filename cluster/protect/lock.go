package protect

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/cluster"
)

// The names of the lock. They are also in lock.yaml.
const (
	// LockLabel with the value "true" marks the CRDs that the lock holds.
	LockLabel = "crdsplit/locked"
	// PolicyName is the name of the admission policy and of its binding.
	PolicyName = "crdsplit-lock"
)

// ErrNoLock means that the API server does not enforce admission policies.
var ErrNoLock = errors.New("the cluster cannot lock CRDs")

// lockTimeout is how long the API server has to load the policy, which takes it about a second.
const lockTimeout = 30 * time.Second

//go:embed lock.yaml
var lockManifest string

// lockPart is the policy or its binding.
type lockPart struct {
	resource schema.GroupVersionResource
	object   *unstructured.Unstructured
}

// lockParts returns the policy and then its binding.
func lockParts() []lockPart {
	resources := []string{"validatingadmissionpolicies", "validatingadmissionpolicybindings"}
	var parts []lockPart
	for i, document := range strings.Split(lockManifest, "---\n") {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(document), &object); err != nil {
			panic(err) // The file is embedded, so every test would fail.
		}
		parts = append(parts, lockPart{object.GroupVersionKind().GroupVersion().WithResource(resources[i]), &object})
	}
	return parts
}

// narrowingFields are the paths, under spec, at which an addition can exempt CRDs from the lock.
var narrowingFields = [][]string{
	{"matchConditions"},
	{"matchResources"},
	{"paramKind"},
	{"paramRef"},
	{"matchConstraints", "objectSelector"},
	{"matchConstraints", "resourceRules"},
	{"matchConstraints", "excludeResourceRules"},
}

// isWhole reports whether the cluster's copy of a part still does its job. Elsewhere than in
// narrowingFields it may have more than ours, because the API server adds defaults.
func (p lockPart) isWhole(live *unstructured.Unstructured) bool {
	for _, field := range narrowingFields {
		path := append([]string{"spec"}, field...)
		want, _, _ := unstructured.NestedFieldNoCopy(p.object.Object, path...)
		got, _, _ := unstructured.NestedFieldNoCopy(live.Object, path...)
		if !reflect.DeepEqual(want, got) {
			return false
		}
	}
	return equality.Semantic.DeepDerivative(p.object.Object["spec"], live.Object["spec"])
}

// install creates or mends a part.
func (p lockPart) install(ctx context.Context, client *cluster.Client) error {
	objects := client.Dynamic.Resource(p.resource)
	options := metav1.ApplyOptions{FieldManager: cluster.FieldManager, Force: true}
	live, err := objects.Apply(ctx, PolicyName, p.object, options)
	if err != nil || p.isWhole(live) {
		return err
	}
	// An apply leaves what another manager has added.
	patch, err := json.Marshal([]map[string]any{{"op": "replace", "path": "/spec", "value": p.object.Object["spec"]}})
	if err != nil {
		return err
	}
	patchOptions := metav1.PatchOptions{FieldManager: cluster.FieldManager}
	_, err = objects.Patch(ctx, PolicyName, types.JSONPatchType, patch, patchOptions)
	return err
}

// LockState says how much of the lock is in a cluster.
type LockState int

// The states of the lock.
const (
	LockAbsent LockState = iota
	// LockDamaged means that the policy or its binding is missing, or was edited.
	LockDamaged
	LockInstalled
)

// ReadLock returns the state of the lock in a cluster.
func ReadLock(ctx context.Context, client *cluster.Client) (LockState, error) {
	parts := lockParts()
	present, whole := 0, 0
	for _, part := range parts {
		live, err := client.Dynamic.Resource(part.resource).Get(ctx, PolicyName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return LockAbsent, cluster.Explain("reading the admission policy "+PolicyName, err)
		}
		present++
		if part.isWhole(live) {
			whole++
		}
	}
	switch {
	case whole == len(parts):
		return LockInstalled, nil
	case present > 0:
		return LockDamaged, nil
	}
	return LockAbsent, nil
}

// requirePolicies fails if the API server is too old for the lock.
func requirePolicies(ctx context.Context, client *cluster.Client) error {
	policies := lockParts()[0].resource
	served, err := client.Resources(ctx, policies.GroupVersion().String())
	if err != nil {
		return err
	}
	isPolicies := func(resource metav1.APIResource) bool { return resource.Name == policies.Resource }
	if !slices.ContainsFunc(served, isPolicies) {
		return fmt.Errorf("%w: admission policies need Kubernetes 1.30, and it runs %s", ErrNoLock, client.Version)
	}
	return nil
}

func lockRights(verbs ...string) []cluster.Right {
	var rights []cluster.Right
	for _, part := range lockParts() {
		resource := part.resource.GroupResource()
		for _, verb := range verbs {
			rights = append(rights, cluster.Right{Verb: verb, Resource: resource, Name: PolicyName})
		}
	}
	return rights
}

func installLock(ctx context.Context, client *cluster.Client) error {
	for _, part := range lockParts() {
		if err := part.install(ctx, client); err != nil {
			return cluster.Explain("installing the admission policy "+PolicyName, err)
		}
	}
	return nil
}

func removeLock(ctx context.Context, client *cluster.Client) error {
	for _, part := range slices.Backward(lockParts()) {
		err := client.Dynamic.Resource(part.resource).Delete(ctx, PolicyName, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return cluster.Explain("removing the admission policy "+PolicyName, err)
		}
	}
	return nil
}

// awaitLock returns once the API server refuses a dry run of deleting a locked CRD. Until then the lock
// is only stored, and a command that followed at once could still delete the CRD.
func awaitLock(ctx context.Context, client *cluster.Client, name string) error {
	dryRun := metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
	isRefused := func(ctx context.Context) (bool, error) {
		err := client.Metadata.Resource(cluster.CRDResource).Delete(ctx, name, dryRun)
		switch {
		case err == nil:
			return false, nil
		case strings.Contains(err.Error(), PolicyName):
			return true, nil
		case apierrors.IsForbidden(err) || apierrors.IsInvalid(err):
			return true, nil // Something else forbids it first, so there is nothing to wait for.
		}
		return false, err
	}
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, lockTimeout, true, isRefused)
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("%w: after %v the API server still does not enforce the admission policy %s",
			ErrNoLock, lockTimeout, PolicyName)
	}
	return cluster.Explain("trying the lock", err)
}
