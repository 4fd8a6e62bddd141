package discover

import (
	"bytes"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// findCandidates picks the templates that make a CRD, or might.
func (f *finder) findCandidates() {
	f.candidates, f.preparers = map[Ref]*Template{}, map[Ref]bool{}
	rendered := map[Ref]bool{}
	for _, crd := range render.CRDs(f.seen) {
		rendered[Ref{crd.From.Chart, crd.From.File}] = true
	}
	runnable := f.program.runnable()
	valuesMention := strings.Contains(render.JSON(f.defaults), manifest.CRDKind)
	for _, u := range runnable {
		mentions := u.has(mentionsCRD) || valuesMention && strings.Contains(strings.Join(u.defaultTexts(u.Chart), " "), manifest.CRDKind)
		if strings.HasSuffix(u.File, "NOTES.txt") || !mentions && !rendered[u.Ref] {
			continue
		}
		t := newTemplate(u)
		k := f.program.skeletonOf(u, u.parsed.Body, term{top: true})
		t.sites, t.mixed = k.read()
		if t.opaque = k.opaque; t.opaque {
			for _, piece := range k.pieces {
				t.opaqueGuards = append(t.opaqueGuards, piece.guard)
			}
			t.opaqueGuards = slices.Compact(t.opaqueGuards)
		}
		for _, site := range t.sites {
			v := &solver{program: f.program, unit: u}
			v.reach(site.guard)
			t.AsksIfPresent = t.AsksIfPresent || v.metLookup
		}
		t.DynamicNames = slices.ContainsFunc(t.sites, func(s site) bool { return s.name == "" })
		if len(t.sites) > 0 || k.opaque || rendered[u.Ref] {
			f.candidates[u.Ref] = t
		}
	}
	for _, u := range runnable {
		for _, t := range f.candidates {
			if len(u.writes) > 0 && u.Chart == t.Chart && u.affects(&t.unit.facts) {
				f.preparers[u.Ref] = true
			}
		}
	}
}

func newTemplate(u *unit) *Template {
	t := &Template{
		Ref: u.Ref, unit: u, APIChecks: u.apiChecks,
		UsesFiles: u.has(usesFiles), UsesRandom: u.has(usesRandom), UsesSubcharts: u.has(usesSubcharts),
	}
	for _, included := range u.includes {
		t.Includes = append(t.Includes, included.Ref)
	}
	return t
}

// classify decides, from all that was read and rendered, what can leave the parent.
func (f *finder) classify(inv *Inventory) {
	confirmed := map[Ref]bool{}
	for _, object := range f.seen {
		t := f.candidates[Ref{object.From.Chart, object.From.File}]
		if t == nil {
			continue
		}
		t.mixed = t.mixed || !object.IsCRD()
		if object.IsCRD() {
			confirmed[t.Ref] = true
			t.DynamicNames = t.DynamicNames || !slices.ContainsFunc(t.sites, func(s site) bool { return s.name == object.Name() })
		}
	}
	var others []*unit // the templates that stay in the parent
	for _, u := range f.program.runnable() {
		if t := f.candidates[u.Ref]; t != nil && (len(t.sites) > 0 || confirmed[u.Ref]) {
			t.opaque = t.opaque || len(t.sites) == 0
			inv.Templates = append(inv.Templates, t)
		} else {
			delete(f.candidates, u.Ref)
			others = append(others, u)
		}
		inv.HidesValues = inv.HidesValues || u.Chart == f.chart && u.has(usesAllValues)
	}
	for _, u := range others {
		if slices.ContainsFunc(inv.Templates, func(t *Template) bool { return u.Chart == t.Chart && u.affects(&t.unit.facts) }) {
			inv.Preparers = append(inv.Preparers, newTemplate(u))
		}
	}
	// A template that stays can make another stay.
	for grew := true; grew; {
		grew = false
		for _, t := range inv.Templates {
			if t.Stays == "" {
				if t.Stays = whyStays(t, others); t.Stays != "" {
					others, grew = append(others, t.unit), true
				}
			}
		}
	}
	for _, u := range f.program.units {
		inv.Helpers = append(inv.Helpers, u.Ref)
	}
	inv.findDataFiles(others)
}

func whyStays(t *Template, others []*unit) string {
	if t.mixed {
		return "it also makes objects that are not CRDs"
	}
	if t.opaque {
		return "part of its output is computed, and could be an object that is not a CRD"
	}
	for _, u := range others {
		if slices.Contains(u.includes, t.unit) {
			return u.File + " includes it"
		}
		if u.Chart == t.Chart && t.unit.affects(&u.facts) {
			return "it sets values that " + u.File + " reads"
		}
	}
	return ""
}

// findDataFiles lists the files with CRDs that any template may read.
func (inv *Inventory) findDataFiles(staying []*unit) {
	var files []DataFile
	at := map[Ref]int{}
	inv.FolderReaders = map[Ref]bool{}
	note := func(u *unit, stays bool) {
		for _, ref := range u.files {
			if _, seen := at[ref]; !seen {
				if !holdsCRDs(inv, ref) {
					continue
				}
				at[ref], files = len(files), append(files, DataFile{Ref: ref})
			}
			if strings.HasPrefix(ref.File, "crds/") {
				for _, reader := range u.readers {
					inv.FolderReaders[reader] = true
				}
			}
			// Only the top chart's templates can be handed the companion's files.
			needed := stays || ref.Chart != inv.Chart
			if file := &files[at[ref]]; needed && u.has(readsFiles) {
				file.ReadBy = u.File
			} else if needed {
				file.ListedBy = u.File
			}
		}
	}
	for _, t := range inv.Templates {
		note(t.unit, false)
	}
	for _, u := range staying {
		note(u, true)
	}
	inv.DataFiles = files
}

func holdsCRDs(inv *Inventory, ref Ref) bool {
	if strings.HasPrefix(ref.File, "crds/") {
		return slices.ContainsFunc(inv.Folders, func(folder *Folder) bool { return folder.Ref == ref })
	}
	return !strings.HasSuffix(ref.File, ".md") && bytes.Contains(ref.data(), []byte(manifest.CRDKind))
}
