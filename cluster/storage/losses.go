package storage

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/internal/objects"
	"github.com/crdsplit/crdsplit/internal/apiserver"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// survey counts a CRD's objects, finds what they would lose, and tries one rewrite in a dry run.
func (p *Plan) survey(ctx context.Context, m *Migration) error {
	if !apiserver.Serves(&m.crd.Spec, m.To) {
		return unserved(m, m.To, "objects cannot be written in it")
	}
	if err := p.awaitStorageVersion(ctx, m); err != nil {
		return err
	}
	target := p.collection(m, m.To)
	var err error
	m.Objects, err = target.EachRef(ctx, func(context.Context, objects.Ref) error { return nil })
	if err != nil || m.Objects == 0 {
		return err
	}
	sample, err := target.Sample(ctx)
	if err != nil {
		return err
	}
	if sample.Name != "" {
		_, err = touch(ctx, target, sample, dryRun)
		if err != nil && !concernsOneObject(err) {
			return cluster.Explain("trying to rewrite "+m.Name+" "+sample.String(), err)
		}
	}

	var losses objects.Tally
	err = p.eachLoss(ctx, m, func(loss loss) error {
		losses.Add(loss.ref, loss.fields)
		return nil
	})
	m.Losses = losses.Findings()
	return err
}

func unserved(m *Migration, version, consequence string) error {
	return fmt.Errorf("%s: %w: %s has served: false, so %s; set that to true for the time of the migration",
		m.Name, ErrUnserved, version, consequence)
}

// loss is an object as an old version shows it, and the fields that a rewrite would take from it.
type loss struct {
	ref      objects.Ref
	original []byte
	fields   []objects.Problem
}

// eachLoss calls found, from several goroutines, for each object that would lose a field.
// Only an old version shows such fields, so the objects are read in each of those.
func (p *Plan) eachLoss(ctx context.Context, m *Migration, found func(loss) error) error {
	for _, version := range m.From {
		old := p.collection(m, version)
		served := apiserver.Serves(&m.crd.Spec, version)
		var err error
		switch {
		case served && apiserver.HasWebhook(&m.crd.Spec):
			err = lossesByWebhook(ctx, old, found)
		case served:
			err = lossesByPruning(ctx, old, m.To, found)
		case hasFieldsBeyond(m.crd, version, m.To):
			err = unserved(m, version, "the fields that "+m.To+" lacks cannot be read")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// hasFieldsBeyond reports whether objects of one version can have fields that another does not keep.
func hasFieldsBeyond(crd *cluster.CRD, from, to string) bool {
	alone := func(name string) compat.Set {
		single := *crd
		single.Spec.Versions = []v1.CustomResourceDefinitionVersion{
			{Name: from, Served: true, Storage: true, Schema: apiserver.Version(&crd.Spec, name).Schema},
		}
		return compat.Set{crd.Name: apiserver.Encode(&single)}
	}
	report, err := compat.Compare(alone(from), alone(to))
	return err != nil || len(report.Severe().Changes) > 0
}

// lossesByPruning converts each object here, as the API server does without a webhook.
func lossesByPruning(ctx context.Context, old objects.Collection, to string, found func(loss) error) error {
	schema, err := apiserver.NewSchema(&old.CRD.Spec, apiserver.Version(&old.CRD.Spec, to))
	if err != nil {
		return fmt.Errorf("%s: %w", old.CRD.Name, err)
	}
	const workers = 2
	_, err = old.Each(ctx, workers, func(text []byte) error {
		object, err := objects.Decode(text)
		if err != nil {
			return err
		}
		return reportLoss(found, objects.RefOf(object), text, schema.Prune(object))
	})
	return err
}

// lossesByWebhook has the API server convert each object to the storage version and back, which
// it does for the answer to a dry run.
func lossesByWebhook(ctx context.Context, old objects.Collection, found func(loss) error) error {
	_, err := old.EachRef(ctx, func(ctx context.Context, ref objects.Ref) error {
		original, lost, err := roundTrip(ctx, old, ref)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return cluster.Explain("trying the conversion of "+old.CRD.Name+" "+ref.String(), err)
		}
		return reportLoss(found, ref, original, lost)
	})
	return err
}

// roundTrip returns an object's JSON, and the paths that it loses on the way there and back.
func roundTrip(ctx context.Context, old objects.Collection, ref objects.Ref) ([]byte, []string, error) {
	original, err := bodyOf(old.Client.REST.Get().AbsPath(old.Path(ref)).Do(ctx))
	if err != nil {
		return nil, nil, err
	}
	converted, err := touch(ctx, old, ref, dryRun)
	if err != nil {
		return nil, nil, err
	}
	before, err := objects.Decode(original)
	if err != nil {
		return nil, nil, err
	}
	after, err := objects.Decode(converted)
	if err != nil {
		return nil, nil, err
	}
	if resourceVersion(before) != resourceVersion(after) {
		return nil, nil, nil // Another client has just written the object, and so has migrated it.
	}
	delete(before, "metadata")
	return original, missingPaths("", before, after), nil
}

func resourceVersion(object map[string]any) string {
	metadata, _ := object["metadata"].(map[string]any)
	version, _ := metadata["resourceVersion"].(string)
	return version
}

// missingPaths returns the paths, like "spec.ports[0].name", of what before has and after lacks.
// A converter may respell a value or leave out an empty one, so neither counts.
func missingPaths(path string, before, after any) (missing []string) {
	if after == nil {
		if isEmpty(before) {
			return nil
		}
		return []string{path[1:]}
	}
	switch before := before.(type) {
	case map[string]any:
		fields, _ := after.(map[string]any)
		for name, value := range before {
			missing = append(missing, missingPaths(path+"."+name, value, fields[name])...)
		}
	case []any:
		items, _ := after.([]any)
		for i, value := range before {
			var item any
			if i < len(items) {
				item = items[i]
			}
			missing = append(missing, missingPaths(fmt.Sprintf("%s[%d]", path, i), value, item)...)
		}
	}
	slices.Sort(missing)
	return missing
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == ""
}

func reportLoss(found func(loss) error, ref objects.Ref, original []byte, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	fields := make([]objects.Problem, len(paths))
	for i, path := range paths {
		fields[i].Path = objects.FieldPath(path)
	}
	return found(loss{ref: ref, original: original, fields: fields})
}
