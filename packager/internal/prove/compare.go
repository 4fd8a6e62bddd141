package prove

import (
	"maps"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

func describe(o render.Object) string { return o.Kind + "/" + o.Name() }

func route(o render.Object) string {
	if o.InFolder() {
		return "crds/"
	}
	return "the templates' output"
}

// butForProtection sees all of a CRD but the annotations that protect it.
var butForProtection = manifest.View{Metadata: func(o manifest.Object) map[string]any {
	own, _ := o.Metadata["annotations"].(map[string]any)
	annotations := map[string]any{}
	maps.Copy(annotations, own)
	delete(annotations, manifest.PolicyAnnotation)
	annotations[manifest.SyncAnnotation] = strings.Join(o.OtherSyncOptions(), ",")
	metadata := map[string]any{}
	maps.Copy(metadata, o.Metadata)
	metadata["annotations"] = annotations
	return metadata
}}

func (t *trial) view(v manifest.View) manifest.View {
	v.NoDescriptions = t.companion.StripDescriptions
	return v
}

// sameTexts tells whether two lists have the same bytes in the same order, and arrive the same way.
func sameTexts(a, b []render.Object) bool {
	return slices.EqualFunc(a, b, func(a, b render.Object) bool {
		return a.Text == b.Text && a.InFolder() == b.InFolder()
	})
}

func sameCRDs(a, b rendering) bool { return sameTexts(render.CRDs(a.objects), render.CRDs(b.objects)) }

// objectKey says which object is meant, and how it arrives.
type objectKey struct {
	kind, namespace, name string
	inFolder              bool
}

func keyOf(o render.Object) objectKey {
	return objectKey{o.Kind, o.Namespace(), o.Name(), o.InFolder()}
}

// sameObjects matches each wanted object with one that was rendered and arrives the same way.
// Identical CRDs in crds/ may count once here; sameOrder counts them.
func sameObjects(view manifest.View, want, got []render.Object) *MismatchError {
	if sameTexts(want, got) {
		return nil
	}
	candidates := map[objectKey][]int{}
	for i, o := range got {
		candidates[keyOf(o)] = append(candidates[keyOf(o)], i)
	}
	matched := make([]bool, len(got))
	for _, o := range want {
		if mismatch := match(view, o, got, candidates[keyOf(o)], matched); mismatch != nil {
			return mismatch
		}
	}
	if extra := slices.Index(matched, false); extra >= 0 {
		return &MismatchError{Object: describe(got[extra]), Problem: "it should not be in " + route(got[extra])}
	}
	return nil
}

// match marks the candidate that equals want, or says how the last one differs.
func match(
	view manifest.View, want render.Object, got []render.Object, candidates []int, matched []bool,
) *MismatchError {
	mayRepeat := want.IsCRD() && want.InFolder()
	found := false
	var difference *MismatchError
	for _, i := range candidates {
		if !mayRepeat && (matched[i] || found) {
			continue
		}
		if mismatch := differ(view, want, got[i]); mismatch != nil {
			difference = mismatch
			continue
		}
		matched[i] = true
		found = true
	}
	switch {
	case found:
		return nil
	case difference != nil:
		return difference
	}
	return &MismatchError{Object: describe(want), Problem: "it is missing from " + route(want)}
}

func differ(view manifest.View, want, got render.Object) *MismatchError {
	difference, err := view.Compare(want.Object, got.Object)
	if err != nil {
		return &MismatchError{Object: describe(want), Problem: err.Error()}
	}
	if difference == nil {
		return nil
	}
	problem := "upstream has " + difference.A + ", the split " + difference.B
	return &MismatchError{Object: describe(want), Field: difference.Field, Problem: problem}
}

// sameTemplates holds got to be the wanted CRDs, as ordinary templates.
func (t *trial) sameTemplates(want, got []render.Object) *MismatchError {
	for _, crd := range got {
		if crd.Hook() != "" {
			return &MismatchError{Object: describe(crd), Problem: "it is still a hook"}
		}
	}
	aTemplate := &render.Output{}
	want = slices.Clone(want)
	for i := range want {
		want[i].From = aTemplate
	}
	return sameObjects(t.view(manifest.Essence), want, got)
}

// among holds a CRD to be in essence one of the copies.
func (t *trial) among(crd render.Object, copies []render.Object) *MismatchError {
	if len(copies) == 0 {
		return &MismatchError{Object: describe(crd), Problem: "it is missing from crds/"}
	}
	var mismatch *MismatchError
	for _, other := range copies {
		mismatch = differ(t.view(manifest.Essence), crd, other)
		if mismatch == nil {
			break
		}
	}
	return mismatch
}

// anyDiffers tells whether one of the CRDs is, in essence, not among the others.
func (t *trial) anyDiffers(crds, others []render.Object) bool {
	named := byName(others)
	return slices.ContainsFunc(crds, func(crd render.Object) bool { return t.among(crd, named[crd.Name()]) != nil })
}

func byName(crds []render.Object) map[string][]render.Object {
	named := map[string][]render.Object{}
	for _, crd := range crds {
		named[crd.Name()] = append(named[crd.Name()], crd)
	}
	return named
}

func unprotected(crds []render.Object) *MismatchError {
	for _, crd := range crds {
		if !crd.IsProtected() {
			const problem = "it lacks the keep policy or the sync options"
			return &MismatchError{Object: describe(crd), Field: "metadata.annotations", Problem: problem}
		}
	}
	return nil
}

// sameNotes compares each NOTES.txt. With refusals, it also holds the parent to fail where upstream does.
func (t *trial) sameNotes(got *render.Outputs, refusals bool) *MismatchError {
	for _, want := range t.upstream.Templates {
		isNotes := !want.IsManifest() && !t.noise[noiseKey{place: want.Path}]
		mustRefuse := refusals && want.Refusal != ""
		if !isNotes && !mustRefuse {
			continue
		}
		var output render.Output
		if at := slices.IndexFunc(got.Templates, func(o render.Output) bool { return o.Path == want.Path }); at >= 0 {
			output = got.Templates[at]
		}
		if isNotes && want.Text != output.Text {
			return &MismatchError{Object: want.Path, Problem: "its text differs"}
		}
		if mustRefuse && want.Refusal != output.Refusal {
			return &MismatchError{Object: want.Path, Problem: "upstream fails here, and the split does not"}
		}
	}
	return nil
}
