package prove

import (
	"maps"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

func describe(o render.Object) string { return o.Kind + "/" + o.Name() }

// divide returns the chart's CRDs and the other objects. A CRD that the values
// themselves hold, as an extra manifest, is the user's: it is in neither.
func (t *trial) divide(objects []render.Object) (crds, others []render.Object) {
	valuesHoldCRDs := strings.Contains(t.given, manifest.CRDKind)
	for _, o := range objects {
		switch {
		case !o.IsCRD():
			others = append(others, o)
		case !valuesHoldCRDs || o.InFolder() || !strings.Contains(t.given, o.Name()):
			crds = append(crds, o)
		}
	}
	return crds, others
}

// asUpstream is a CRD but for the annotations that protect it.
var asUpstream = manifest.View{Metadata: func(o manifest.Object) map[string]any {
	metadata := maps.Clone(o.Metadata)
	if metadata == nil {
		metadata = map[string]any{}
	}
	own, _ := metadata["annotations"].(map[string]any)
	annotations := map[string]any{}
	maps.Copy(annotations, own)
	delete(annotations, manifest.PolicyAnnotation)
	annotations[manifest.SyncAnnotation] = strings.Join(o.OtherSyncOptions(), ",")
	metadata["annotations"] = annotations
	return metadata
}}

func (t *trial) view(v manifest.View) manifest.View {
	v.NoDescriptions = t.companion.StripDescriptions
	return v
}

// sameObjects matches each wanted object with one that was rendered, the same
// way. Identical CRDs in crds/ may count once.
func sameObjects(view manifest.View, want, got []render.Object) *MismatchError {
	type key struct {
		kind, namespace, name string
		inFolder              bool
	}
	keyOf := func(o render.Object) key { return key{o.Kind, o.Namespace(), o.Name(), o.InFolder()} }
	candidates, matched := map[key][]int{}, make([]bool, len(got))
	for i, o := range got {
		candidates[keyOf(o)] = append(candidates[keyOf(o)], i)
	}
	for _, o := range want {
		mismatch := &MismatchError{Object: describe(o), Problem: "it is missing from " + route(o)}
		for _, i := range candidates[keyOf(o)] {
			reusable := o.IsCRD() && o.InFolder()
			if matched[i] && !reusable {
				continue
			}
			if m := differ(view, o, got[i]); m == nil {
				if mismatch, matched[i] = nil, true; !reusable {
					break
				}
			} else if mismatch != nil {
				mismatch = m
			}
		}
		if mismatch != nil {
			return mismatch
		}
	}
	if extra := slices.Index(matched, false); extra >= 0 {
		return &MismatchError{Object: describe(got[extra]), Problem: "it should not be in " + route(got[extra])}
	}
	return nil
}

func route(o render.Object) string {
	if o.InFolder() {
		return "crds/"
	}
	return "the templates' output"
}

func differ(view manifest.View, want, got render.Object) *MismatchError {
	difference, err := view.Compare(want.Object, got.Object)
	if err != nil {
		return &MismatchError{Object: describe(want), Problem: err.Error()}
	}
	if difference == nil {
		return nil
	}
	return &MismatchError{Object: describe(want), Field: difference.Field, Problem: "upstream has " + difference.A + ", the split " + difference.B}
}

// sameTemplates holds got to be the wanted CRDs as ordinary templates.
func (t *trial) sameTemplates(want, got []render.Object) *MismatchError {
	want = slices.Clone(want)
	for i := range want {
		want[i].From = &render.Output{}
	}
	for _, crd := range got {
		if crd.Hook() != "" {
			return &MismatchError{Object: describe(crd), Problem: "it is still a hook"}
		}
	}
	return sameObjects(t.view(manifest.Essence), want, got)
}

func unprotected(crds []render.Object) *MismatchError {
	for _, crd := range crds {
		if !crd.IsProtected() {
			return &MismatchError{Object: describe(crd), Field: "metadata.annotations", Problem: "it lacks the keep policy or the sync options"}
		}
	}
	return nil
}

// newFailure returns the first template of a render that fails where upstream does not.
func newFailure(upstream, got *render.Result) *MismatchError {
	known := map[string]bool{}
	for _, output := range upstream.Templates {
		known[output.Refusal] = true
	}
	for _, output := range got.Templates {
		if output.Refusal != "" && !known[output.Refusal] {
			return &MismatchError{Object: output.Path, Problem: "rendering fails: " + strings.Join(strings.Fields(output.Refusal), " ")}
		}
		if output.Refusal == "" && output.Err != nil {
			return &MismatchError{Object: output.Path, Problem: output.Err.Error()}
		}
	}
	return nil
}

// sameNotes compares NOTES.txt and, with refusals, that the split fails where upstream does.
func sameNotes(upstream, got *render.Result, refusals bool) *MismatchError {
	outputs := map[string]render.Output{}
	for _, output := range got.Templates {
		outputs[output.Path] = output
	}
	for _, want := range upstream.Templates {
		if !want.IsManifest() && want.Text != outputs[want.Path].Text {
			return &MismatchError{Object: want.Path, Problem: "its text differs"}
		}
		if refusals && want.Refusal != outputs[want.Path].Refusal {
			return &MismatchError{Object: want.Path, Problem: "upstream fails here, and the split does not"}
		}
	}
	return nil
}
