package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/internal/keep"
)

// KeepCRDs puts the keep policy on each CRD in a stored revision's manifest, so that an uninstall leaves
// it and a rollback does not strip the policy from it. It also disarms the hooks that would delete a CRD.
//
// The CRDs stay in the manifest, because Helm 3 upgrades a CRD by the difference from its stored copy.
// Without one, the next upgrade would succeed and leave the CRD as it was.
func (r *Release) KeepCRDs(ctx context.Context, client *cluster.Client, revision *Revision) error {
	return r.rewrite(ctx, client, revision, keepInRecord)
}

// RemoveCRDs takes the CRDs out of a stored revision's manifest and hooks, so that neither a rollback
// nor an uninstall touches them.
func (r *Release) RemoveCRDs(ctx context.Context, client *cluster.Client, revision *Revision) error {
	return r.rewrite(ctx, client, revision, removeFromRecord)
}

// fields is a JSON object whose values keep their bytes, and so everything that crdsplit does not know.
type fields map[string]json.RawMessage

func (f fields) set(name string, value any) (err error) {
	f[name], err = json.Marshal(value)
	return err
}

func (r *Release) rewrite(
	ctx context.Context, client *cluster.Client, revision *Revision, edit func(record fields) error,
) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, err := r.fetch(ctx, client, revision.object)
		if err != nil {
			return err
		}
		if err := stored.edit(edit); err != nil {
			return err
		}
		options := metav1.UpdateOptions{FieldManager: cluster.FieldManager}
		updated, err := r.storage(client).Update(ctx, stored.Unstructured, options)
		if err != nil {
			return err
		}
		revision.resourceVersion = updated.GetResourceVersion()
		return nil
	})
	return cluster.Explain(fmt.Sprintf("rewriting revision %d of %s", revision.Number, r), err)
}

func (s storedObject) edit(edit func(record fields) error) error {
	data, err := s.unpack()
	if err != nil {
		return err
	}
	var record fields
	if err := json.Unmarshal(data, &record); err != nil {
		return err
	}
	if err := edit(record); err != nil {
		return err
	}
	data, err = json.Marshal(record)
	if err != nil {
		return err
	}
	return s.pack(data)
}

func keepInRecord(record fields) error {
	return errors.Join(record.editManifest(withKeepPolicy), record.editHooks(disarm))
}

func removeFromRecord(record fields) error {
	withoutCRDs := func(hook fields) ([]fields, error) { return []fields{hook}, hook.editManifest(drop) }
	return errors.Join(record.editManifest(drop), record.editHooks(withoutCRDs))
}

func drop([]byte) ([]byte, error) { return nil, nil }

// editManifest replaces each CRD in the field "manifest" with what edit makes of its JSON, or drops it
// where that is nil.
func (f fields) editManifest(edit func(crd []byte) ([]byte, error)) error {
	if f["manifest"] == nil {
		return nil
	}
	var manifest string
	if err := json.Unmarshal(f["manifest"], &manifest); err != nil {
		return err
	}
	var edited strings.Builder
	for _, document := range documents(manifest) {
		text, err := editDocument(document, edit)
		if err != nil {
			return err
		}
		edited.WriteString(text)
	}
	return f.set("manifest", edited.String())
}

var sourceComment = regexp.MustCompile(`(?m)^# Source: .*\n`)

// editDocument returns a document without a CRD as it is. The items of a List with a CRD become documents
// of their own, because an uninstall looks for the keep policy only at the top of a document.
func editDocument(document string, edit func(crd []byte) ([]byte, error)) (string, error) {
	if !strings.Contains(document, crdKind) {
		return document, nil
	}
	top, objects, err := parseDocument(document)
	if err != nil || !slices.ContainsFunc(objects, Object.isCRD) {
		return document, err
	}

	var edited strings.Builder
	for _, object := range objects {
		data := object.Document
		switch {
		case object.isCRD():
			data, err = edit(data)
		case top.kept():
			data, err = withKeepPolicy(data) // The List's policy covered this item too.
		}
		if err != nil {
			return "", err
		}
		if data == nil {
			continue
		}
		text, err := yaml.JSONToYAML(data)
		if err != nil {
			return "", err
		}
		edited.WriteString("---\n" + sourceComment.FindString(document) + string(text))
	}
	return edited.String(), nil
}

func withKeepPolicy(document []byte) ([]byte, error) {
	var object unstructured.Unstructured
	if err := object.UnmarshalJSON(document); err != nil {
		return nil, err
	}
	// A template may leave "annotations:" with nothing under it, which is null.
	annotations, _, _ := unstructured.NestedMap(object.Object, "metadata", "annotations")
	if annotations == nil {
		annotations = map[string]any{}
	}
	annotations[keep.PolicyAnnotation] = keep.Policy
	if err := unstructured.SetNestedMap(object.Object, annotations, "metadata", "annotations"); err != nil {
		return nil, err
	}
	return object.MarshalJSON()
}
