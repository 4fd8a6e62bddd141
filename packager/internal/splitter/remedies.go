package splitter

import (
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// The notices of this file recommend a mode. They choose among those that no other notice rules out.

// usableModes tells of installOnce=true and of the companion on its own whether they would work.
func (w *work) usableModes(sizes []SecretSize, hasConflicts bool) map[Mode]bool {
	tooLarge := map[Mode]bool{}
	for _, size := range sizes {
		tooLarge[size.Mode] = !size.Fits
	}
	hasSet := len(render.CRDs(w.inv.Set.Objects)) > 0 && !hasConflicts
	return map[Mode]bool{
		ModeInstallOnce: hasSet && len(w.split.Tied) == 0 && !tooLarge[ModeInstallOnce],
		ModeCompanion:   hasSet && !tooLarge[ModeCompanion] && !tooLarge[ModeOff],
	}
}

func (w *work) noteTied(all *notices, usable map[Mode]bool) {
	if len(w.split.Tied) == 0 {
		return
	}
	var names []string
	for _, tied := range w.split.Tied {
		names = append(names, tied.Name)
	}
	remedy := ""
	if usable[ModeCompanion] {
		remedy = " Install " + w.split.Companion.Name() + " on its own instead."
	}
	all.add(NoticeTied, "installOnce=true cannot deliver %s: %s.%s", firstAndMore(names), w.split.Tied[0].Why, remedy)
}

func (w *work) noteResources(all *notices, usable map[Mode]bool) {
	resources := w.templatedResources()
	if len(resources) == 0 {
		return
	}
	name := w.split.Companion.Name()
	remedy := "Apply the CRDs before the first install."
	switch {
	case usable[ModeInstallOnce] && usable[ModeCompanion]:
		remedy = "Set " + name + ".installOnce=true, or install " + name + " first."
	case usable[ModeInstallOnce]:
		remedy = "Set " + name + ".installOnce=true."
	case usable[ModeCompanion]:
		remedy = "Install " + name + " first."
	}
	all.add(NoticeResources, "The chart templates a CRD and creates %s of its group, so a first install fails, "+
		"as upstream's does. %s", firstAndMore(resources), remedy)
}

// templatedResources returns, as KIND/NAME, the objects of the manifest that belong to the API
// group of a CRD in the same manifest.
func (w *work) templatedResources() []string {
	inManifest := func(o render.Object) bool { return !o.InFolder() && o.Hook() == "" }
	groups := map[string]bool{}
	for _, crd := range render.CRDs(w.inv.Set.Objects) {
		if inManifest(crd) {
			groups[crd.Group()] = true
		}
	}
	var resources []string
	for _, object := range w.inv.Set.Objects {
		if groups[apiGroup(object)] && inManifest(object) {
			resources = append(resources, object.Kind+"/"+object.Name())
		}
	}
	return resources
}

func (w *work) noteSecret(all *notices, sizes []SecretSize, usable map[Mode]bool) {
	subjects := map[Mode]string{
		ModeParent:    "The parent",
		ModeOff:       "The parent without its CRDs",
		ModeTemplates: "With installOnce=false, the parent",
		ModeCompanion: "On its own, " + w.split.Companion.Name(),
	}
	for _, size := range sizes {
		if size.Fits || subjects[size.Mode] == "" {
			continue
		}
		remedies := "No split can help with that; Helm's SQL storage backend has no such limit."
		if size.Mode != ModeOff {
			remedies = w.secretRemedies(usable)
		}
		all.add(NoticeSecret, "%s needs about %.2f MiB in Helm's release Secret, which holds 1 MiB. %s",
			subjects[size.Mode], float64(size.Bytes)/SecretLimit, remedies)
	}
}

func (w *work) secretRemedies(usable map[Mode]bool) string {
	var remedies []string
	if usable[ModeInstallOnce] {
		remedies = append(remedies, "installOnce=true keeps CRDs out of the Secret.")
	}
	if usable[ModeCompanion] {
		remedies = append(remedies, w.split.Companion.Name()+" fits as a release of its own.")
	}
	if w.opts.StripDescriptions {
		remedies = append(remedies, "Dividing the API groups among several releases makes room.")
	} else {
		remedies = append(remedies, "Leaving out API groups makes room, and so does stripping the descriptions.")
	}
	return strings.Join(remedies, " ")
}
