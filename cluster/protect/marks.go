package protect

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/internal/keep"
)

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
	return Marks{
		Keep:    crd.Annotations[keep.PolicyAnnotation] == keep.Policy,
		NoPrune: keep.HasOptions(crd.Annotations[keep.OptionsAnnotation]),
		Lock:    crd.Labels[LockLabel] == "true",
	}
}

// marking is how one CRD is to be marked.
type marking struct {
	// labels are those of the lock and of its holders. There are none if the CRD is not to be locked.
	labels []string
	// ownOptions is set if crdsplit stays the manager of Argo CD's options. Under Argo CD that keeps them
	// through a sync that lacks them. Under Helm 4 it would be a conflict as soon as a chart set others.
	ownOptions bool
}

// isDone reports whether a CRD is marked already. Another manager's keep policy does not count, because
// a rollback takes that away again.
func (m marking) isDone(crd *metav1.ObjectMeta) bool {
	marks := MarksOf(crd)
	isMissing := func(label string) bool { return crd.Labels[label] != "true" }
	return marks.Keep && marks.NoPrune && !slices.ContainsFunc(m.labels, isMissing) &&
		ownsAnnotation(crd, keep.PolicyAnnotation) && ownsAnnotation(crd, keep.OptionsAnnotation) == m.ownOptions
}

// apply marks the named CRD with a server-side apply, which no later write of another manager undoes
// merely by leaving the marks out.
func (m marking) apply(ctx context.Context, client *cluster.Client, name string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error { return m.applyOnce(ctx, client, name) })
}

func (m marking) applyOnce(ctx context.Context, client *cluster.Client, name string) error {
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
	marks.SetResourceVersion(crd.ResourceVersion)
	marks.SetUID(crd.UID)
	options := crd.Annotations[keep.OptionsAnnotation]
	annotations := map[string]string{keep.PolicyAnnotation: keep.Policy}
	if !MarksOf(&crd.ObjectMeta).NoPrune {
		annotations[keep.OptionsAnnotation] = keep.WithOptions(options, len(spec) > keep.ApplyLimit)
	} else if m.ownOptions || ownsAnnotation(&crd.ObjectMeta, keep.OptionsAnnotation) {
		annotations[keep.OptionsAnnotation] = options
	}
	marks.SetAnnotations(annotations)
	// An apply takes away what it applied before and now leaves out, so an earlier lock is repeated.
	labels := m.labels
	if MarksOf(&crd.ObjectMeta).Lock {
		labels = slices.Concat(labels, holderLabels(&crd.ObjectMeta), []string{LockLabel})
	}
	for _, label := range labels {
		if err := unstructured.SetNestedField(marks.Object, "true", "metadata", "labels", label); err != nil {
			return err
		}
	}

	force := true
	err = patchCRD(ctx, client, name, types.ApplyPatchType, marks.Object, &force)
	if err == nil && !m.ownOptions && annotations[keep.OptionsAnnotation] != "" {
		err = disownOptions(ctx, client, name)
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
	unstructured.RemoveNestedField(fields, annotationField(keep.OptionsAnnotation)...)
	data, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	entry.FieldsV1 = metav1.NewFieldsV1(string(data))
	metadata := map[string]any{"resourceVersion": crd.ResourceVersion, "managedFields": crd.ManagedFields}
	return patchCRD(ctx, client, name, types.MergePatchType, map[string]any{"metadata": metadata}, nil)
}

func removeLabels(ctx context.Context, client *cluster.Client, name string, labels []string) error {
	nulls := map[string]any{}
	for _, label := range labels {
		nulls[label] = nil
	}
	patch := map[string]any{"metadata": map[string]any{"labels": nulls}}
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
