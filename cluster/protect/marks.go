package protect

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/release"
)

// syncOptionsAnnotation holds Argo CD's options for one object, with commas between them.
const syncOptionsAnnotation = "argocd.argoproj.io/sync-options"

// largeCRD is the size of a CRD's spec, as JSON, from which Argo CD must apply it on the server's side.
// A client-side apply copies the object into an annotation, and those hold 256 KiB in all.
const largeCRD = 240 << 10

// Marks says which protections a CRD's own metadata asks for.
type Marks struct {
	// Keep is set if Helm's upgrades and rollbacks will not delete the CRD.
	Keep bool `json:"keep"`
	// NoPrune is set if Argo CD will not delete the CRD.
	NoPrune bool `json:"noPrune"`
	// Lock is set if the CRD has the lock's label.
	Lock bool `json:"lock"`
}

// MarksOf reads the marks of a CRD.
func MarksOf(crd *metav1.ObjectMeta) Marks {
	options := splitOptions(crd.Annotations[syncOptionsAnnotation])
	return Marks{
		Keep:    crd.Annotations[release.KeepAnnotation] == release.KeepValue,
		NoPrune: slices.Contains(options, "Prune=false") && slices.Contains(options, "Delete=false"),
		Lock:    crd.Labels[LockLabel] == "true",
	}
}

func splitOptions(annotation string) []string {
	var options []string
	for option := range strings.SplitSeq(annotation, ",") {
		if trimmed := strings.TrimSpace(option); trimmed != "" {
			options = append(options, trimmed)
		}
	}
	return options
}

// syncOptions returns an annotation's options with ours in place of any of the same names.
func syncOptions(annotation string, isLarge bool) string {
	wanted := []string{"Prune=false", "Delete=false"}
	if isLarge {
		wanted = append(wanted, "ServerSideApply=true")
	}
	others := slices.DeleteFunc(splitOptions(annotation), func(option string) bool {
		name, _, _ := strings.Cut(option, "=")
		return slices.ContainsFunc(wanted, func(ours string) bool { return strings.HasPrefix(ours, name+"=") })
	})
	return strings.Join(append(others, wanted...), ",")
}

// marking is how one CRD is to be marked.
type marking struct {
	lock bool
	// ownOptions is set if crdsplit stays the manager of Argo CD's options. Under Argo CD that keeps them
	// through a sync that lacks them. Under Helm 4 it would be a conflict as soon as a chart set others.
	ownOptions bool
}

// isDone reports whether a CRD is marked already. Another manager's keep policy does not count, because
// a rollback takes that away again.
func (m marking) isDone(crd *metav1.ObjectMeta) bool {
	marks := MarksOf(crd)
	return marks.Keep && marks.NoPrune && (marks.Lock || !m.lock) &&
		ownsAnnotation(crd, release.KeepAnnotation) && ownsAnnotation(crd, syncOptionsAnnotation) == m.ownOptions
}

// apply marks the named CRD with a server-side apply, which no later write of another manager undoes
// merely by leaving the marks out.
func (m marking) apply(ctx context.Context, client *cluster.Client, name string) error {
	crd, err := client.CRD(ctx, name)
	if err != nil || crd == nil {
		return err
	}
	spec, err := json.Marshal(crd.Spec)
	if err != nil {
		return err
	}

	var marks unstructured.Unstructured
	marks.SetGroupVersionKind(crd.GroupVersionKind())
	marks.SetName(name)
	marks.SetUID(crd.UID)
	options := crd.Annotations[syncOptionsAnnotation]
	annotations := map[string]string{release.KeepAnnotation: release.KeepValue}
	if !MarksOf(&crd.ObjectMeta).NoPrune {
		annotations[syncOptionsAnnotation] = syncOptions(options, len(spec) > largeCRD)
	} else if m.ownOptions || ownsAnnotation(&crd.ObjectMeta, syncOptionsAnnotation) {
		annotations[syncOptionsAnnotation] = options
	}
	marks.SetAnnotations(annotations)
	// An apply takes away what it applied before and now leaves out, so an earlier lock is repeated.
	if m.lock || MarksOf(&crd.ObjectMeta).Lock {
		marks.SetLabels(map[string]string{LockLabel: "true"})
	}

	force := true
	err = patchCRD(ctx, client, name, types.ApplyPatchType, marks.Object, &force)
	if err == nil && !m.ownOptions && annotations[syncOptionsAnnotation] != "" {
		err = retry.RetryOnConflict(retry.DefaultRetry, func() error { return disownOptions(ctx, client, name) })
	}
	return cluster.Explain("protecting the CRD "+name, err)
}

// disownOptions leaves Argo CD's options on a CRD, but no longer as crdsplit's.
func disownOptions(ctx context.Context, client *cluster.Client, name string) error {
	crd, err := client.Metadata.Resource(cluster.CRDResource).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	entry, fields := ownFields(&crd.ObjectMeta)
	if entry == nil {
		return nil
	}
	unstructured.RemoveNestedField(fields, annotationField(syncOptionsAnnotation)...)
	data, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	entry.FieldsV1 = metav1.NewFieldsV1(string(data))
	metadata := map[string]any{"resourceVersion": crd.ResourceVersion, "managedFields": crd.ManagedFields}
	return patchCRD(ctx, client, name, types.MergePatchType, map[string]any{"metadata": metadata}, nil)
}

func unlock(ctx context.Context, client *cluster.Client, name string) error {
	patch := map[string]any{"metadata": map[string]any{"labels": map[string]any{LockLabel: nil}}}
	return cluster.Explain("unlocking the CRD "+name, patchCRD(ctx, client, name, types.MergePatchType, patch, nil))
}

func patchCRD(
	ctx context.Context, client *cluster.Client, name string, kind types.PatchType, patch map[string]any, force *bool,
) error {
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: cluster.FieldManager, Force: force}
	_, err = client.Metadata.Resource(cluster.CRDResource).Patch(ctx, name, kind, data, options)
	return err
}

// ownFields returns the entry of a CRD's managed fields that crdsplit's applies keep, and its set of fields.
func ownFields(crd *metav1.ObjectMeta) (*metav1.ManagedFieldsEntry, map[string]any) {
	for i, entry := range crd.ManagedFields {
		isApply := entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
		isOurs := isApply && entry.Manager == cluster.FieldManager
		var fields map[string]any
		if isOurs && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil {
			return &crd.ManagedFields[i], fields
		}
	}
	return nil, nil
}

func ownsAnnotation(crd *metav1.ObjectMeta, key string) bool {
	_, fields := ownFields(crd)
	_, found, _ := unstructured.NestedFieldNoCopy(fields, annotationField(key)...)
	return found
}

// annotationField is the path of an annotation in a set of managed fields.
func annotationField(key string) []string { return []string{"f:metadata", "f:annotations", "f:" + key} }
