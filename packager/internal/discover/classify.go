package discover

import (
	"bytes"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover/analysis"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// findCandidates picks the templates that make a CRD or might, and those that prepare their values.
func (f *finder) findCandidates() {
	rendered := map[Ref]bool{}
	for _, crd := range render.CRDs(f.seen) {
		rendered[refOf(crd.From)] = true
	}
	valuesMentionCRD := anyMentionsCRD(valuetree.Strings(f.inv.Default.Values))

	f.candidates = map[Ref]*Template{}
	for _, script := range f.program.Scripts {
		mentions := script.Has(analysis.MentionsCRD) || valuesMentionCRD && anyMentionsCRD(script.DefaultStrings())
		if strings.HasSuffix(script.File, "NOTES.txt") || !mentions && !rendered[script.Ref] {
			continue
		}
		if t := newCandidate(script); len(t.sites) > 0 || t.opaque || rendered[script.Ref] {
			f.candidates[script.Ref] = t
		}
	}

	f.preparers = map[Ref]bool{}
	for _, script := range f.program.Scripts {
		for _, t := range f.candidates {
			if script.Affects(t.script) {
				f.preparers[script.Ref] = true
				break
			}
		}
	}
}

func anyMentionsCRD(texts []string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, manifest.CRDKind) })
}

func newTemplate(script *analysis.Script) *Template {
	return &Template{
		Ref:           script.Ref,
		Includes:      script.Includes,
		UsesFiles:     script.Has(analysis.UsesFiles),
		UsesRandom:    script.Has(analysis.UsesRandom),
		UsesSubcharts: script.Has(analysis.UsesSubcharts),
		script:        script,
	}
}

// newCandidate returns a template, with what its text shows that it can make.
func newCandidate(script *analysis.Script) *Template {
	sketch := script.Sketch()
	products := sketch.Products()
	t := newTemplate(script)
	t.sites = products.Sites
	t.makesOthers = products.Others
	t.opaque = products.Opaque
	t.hasWebhook = bytes.Contains(script.Source(), []byte("conversionReviewVersions"))
	if t.opaque {
		t.opaqueGuards = sketch.Guards()
	}
	t.DynamicNames = t.hasSiteNamed("")
	return t
}

func (t *Template) hasSiteNamed(name string) bool {
	return slices.ContainsFunc(t.sites, func(site analysis.Site) bool { return site.Name == name })
}

// classify decides, from all that was read and rendered, what can leave the parent.
func (f *finder) classify() {
	inv := f.inv
	madeCRD := f.learnFromRenders()
	var staying []*analysis.Script
	for _, script := range f.program.Scripts {
		if t := f.candidates[script.Ref]; t != nil && (len(t.sites) > 0 || madeCRD[script.Ref]) {
			t.opaque = t.opaque || len(t.sites) == 0
			inv.Templates = append(inv.Templates, t)
		} else {
			delete(f.candidates, script.Ref)
			staying = append(staying, script)
		}
	}
	for _, script := range staying {
		if slices.ContainsFunc(inv.Templates, func(t *Template) bool { return script.Affects(t.script) }) {
			inv.Preparers = append(inv.Preparers, newTemplate(script))
		}
	}
	staying = markStaying(inv.Templates, staying)
	inv.Helpers = f.program.Files
	inv.TopKeys = f.topKeys()
	inv.Exposure = f.program.Exposure()
	inv.findDataFiles(staying)
}

func (f *finder) topKeys() map[string]bool {
	keys := map[string]bool{}
	for _, script := range f.program.Scripts {
		if script.Chart != f.inv.Chart {
			continue
		}
		for path := range script.Reads() {
			keys[path[0]] = true
		}
	}
	return keys
}

// learnFromRenders adds to the candidates what their text did not show. It returns those that
// were seen to make a CRD.
func (f *finder) learnFromRenders() map[Ref]bool {
	madeCRD := map[Ref]bool{}
	for _, object := range f.seen {
		t := f.candidates[refOf(object.From)]
		switch {
		case t == nil:
		case object.IsCRD():
			madeCRD[t.Ref] = true
			t.DynamicNames = t.DynamicNames || !t.hasSiteNamed(object.Name())
		default:
			t.makesOthers = true
		}
	}
	return madeCRD
}

// markStaying sets Stays in each template whose text the parent must keep, and returns staying
// with their scripts added. It repeats, since a template that stays can make another stay.
func markStaying(templates []*Template, staying []*analysis.Script) []*analysis.Script {
	for {
		before := len(staying)
		for _, t := range templates {
			if t.Stays != "" {
				continue
			}
			t.Stays = whyStays(t, staying)
			if t.Stays != "" {
				staying = append(staying, t.script)
			}
		}
		if len(staying) == before {
			return staying
		}
	}
}

func whyStays(t *Template, staying []*analysis.Script) string {
	if t.makesOthers {
		return "it also makes objects that are not CRDs"
	}
	if t.opaque {
		return "part of its output is computed, and could be an object that is not a CRD"
	}
	for _, script := range staying {
		if slices.Contains(script.Includes, t.Ref) {
			return script.File + " includes it"
		}
		if t.script.Affects(script) {
			return "it sets values that " + script.File + " reads"
		}
	}
	return ""
}

// findDataFiles lists the files with CRDs that any template may read.
func (inv *Inventory) findDataFiles(staying []*analysis.Script) {
	inv.FolderReaders = map[Ref]bool{}
	for _, t := range inv.Templates {
		inv.addDataFiles(t.script, false)
	}
	for _, script := range staying {
		inv.addDataFiles(script, true)
	}
}

func (inv *Inventory) addDataFiles(script *analysis.Script, stays bool) {
	files := script.Files
	if stays && script.Has(analysis.MayReadAnyFile) {
		files = script.FilesInReach()
	}
	for _, ref := range files {
		file := inv.dataFile(ref)
		if file == nil {
			continue
		}
		if strings.HasPrefix(ref.File, "crds/") {
			for _, reader := range script.Readers {
				inv.FolderReaders[reader] = true
			}
		}
		switch {
		case !stays && ref.Chart == inv.Chart:
			// A template of the top chart that moves can be handed the companion's files.
		case script.Has(analysis.ReadsFiles):
			file.ReadBy = script.File
		default:
			file.ListedBy = script.File
		}
	}
}

// dataFile returns the entry of a file, which it adds if need be, or nil if the file has no CRDs.
func (inv *Inventory) dataFile(ref Ref) *DataFile {
	at := slices.IndexFunc(inv.DataFiles, func(file DataFile) bool { return file.Ref == ref })
	if at >= 0 {
		return &inv.DataFiles[at]
	}
	if !inv.holdsCRDs(ref) {
		return nil
	}
	inv.DataFiles = append(inv.DataFiles, DataFile{Ref: ref})
	return &inv.DataFiles[len(inv.DataFiles)-1]
}

func (inv *Inventory) holdsCRDs(ref Ref) bool {
	if strings.HasPrefix(ref.File, "crds/") {
		return slices.ContainsFunc(inv.Folders, func(folder *Folder) bool { return folder.Ref == ref })
	}
	return !strings.HasSuffix(ref.File, ".md") && mentionsCRD(ref.Data())
}
