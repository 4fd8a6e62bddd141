package split

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// rewrite returns a chart without its CRDs, and with the subcharts that it gains. A subchart that
// changes is unpacked.
func (s *splitter) rewrite(c *chartfile.Chart, entry string) (*draft, error) {
	d := &draft{upstream: c, entry: entry}
	for _, f := range c.Files {
		d.files = append(d.files, s.rewriteFile(discover.Ref{Chart: c, File: f.Name}, f)...)
	}
	for _, sub := range c.Subcharts {
		if !s.rewrites(sub) {
			d.subcharts = append(d.subcharts, sub)
			continue
		}
		// helm dependency build looks for a local subchart under its name.
		entry := freeName(sub.Name(), "", func(name string) bool {
			return slices.ContainsFunc(slices.Concat(c.Subcharts, d.subcharts), func(other *chartfile.Chart) bool {
				return other != sub && other.Entry == name
			})
		})
		edited, err := s.rewrite(sub, entry)
		if err != nil {
			return nil, err
		}
		built, err := edited.build()
		if err != nil {
			return nil, err
		}
		d.subcharts = append(d.subcharts, built)
	}
	if added := s.carriers.added[c]; added != nil {
		if err := s.addSubcharts(d, added); err != nil {
			return nil, err
		}
	}
	if s.wakes(c) {
		if err := s.keepDormant(d); err != nil {
			return nil, err
		}
	}
	return d, s.admitAddedValues(d)
}

// addSubcharts adds generated charts to a draft, and declares them.
func (s *splitter) addSubcharts(d *draft, added *additions) error {
	built, err := buildAll(added.charts)
	if err != nil {
		return err
	}
	d.subcharts = append(d.subcharts, built...)
	return s.declare(d, added)
}

// admitAddedValues has a draft's schema allow the keys that Helm adds to the values for generated
// subcharts: its own, and those of the charts below it.
func (s *splitter) admitAddedValues(d *draft) error {
	own := s.firstInstance(d.upstream)
	const why = "It admits the values of the added subcharts."
	return s.editFile(d, "values.schema.json", why, func(data []byte) (_ []byte, err error) {
		for _, n := range s.inv.Instances {
			path, above := namesDownTo(n), namesDownTo(own)
			isBelow := len(path) >= len(above) && slices.Equal(path[:len(above)], above)
			if !isBelow || s.carriers.added[n.Chart] == nil {
				continue
			}
			pattern := s.addedValues(n.Chart)
			if n.Parent == nil && slices.ContainsFunc(s.carriers.plan, func(c planCarrier) bool { return c.Tagged }) {
				pattern += "|^tags$"
			}
			if data, err = admit(data, path[len(above):], pattern); err != nil {
				return nil, err
			}
		}
		return data, nil
	})
}

// rewrites tells whether a subchart is written anew. That includes the undeclared archives of a
// chart that gains its first dependency, since helm dependency build would then delete them.
func (s *splitter) rewrites(c *chartfile.Chart) bool {
	if s.firstInstance(c) == nil {
		return false
	}
	for ref := range s.inv.FolderReaders {
		if ref.Chart == c {
			return true
		}
	}
	parent := s.inv.Chart
	declaresNone := len(parent.Helm.Metadata.Dependencies) == 0
	isUndeclared := declaresNone && c.Packed != nil && slices.Contains(parent.Subcharts, c)
	hasFolder := slices.ContainsFunc(s.folders, func(f *folder) bool { return f.instance.Chart == c })
	isEdited := isUndeclared || hasFolder || s.hasTemplates(c) || s.wakes(c)
	return isEdited || slices.ContainsFunc(c.Subcharts, s.rewrites)
}

// rewriteFile returns what takes a file's place.
func (s *splitter) rewriteFile(ref discover.Ref, f chartfile.File) []chartfile.File {
	switch {
	case strings.HasPrefix(f.Name, "crds/"):
		return s.rewriteFolderFile(ref, f)
	case strings.HasPrefix(f.Name, "templates/"):
		return []chartfile.File{s.rewriteTemplate(ref, f)}
	}
	return s.rewriteDataFile(ref, f)
}

func (s *splitter) rewriteFolderFile(ref discover.Ref, f chartfile.File) []chartfile.File {
	var files []chartfile.File
	if s.moves(ref) {
		s.noteEdit(ref, "Its objects moved to generated subcharts, in the same order, where the switches reach them.")
	} else {
		files = append(files, f)
	}
	if s.relocates(ref.Chart) {
		f.Name = format.RelocatedFolder + strings.TrimPrefix(f.Name, "crds")
		files = append(files, s.rewriteDataFile(ref, f)...)
	}
	return files
}

// rewriteDataFile returns what stays of a file that templates may read.
func (s *splitter) rewriteDataFile(ref discover.Ref, f chartfile.File) []chartfile.File {
	at := slices.IndexFunc(s.inv.DataFiles, func(d discover.DataFile) bool { return d.Ref == ref })
	switch {
	case at < 0:
	case s.inv.DataFiles[at].ReadBy != "":
		s.keep(ref, s.inv.DataFiles[at].ReadBy+" reads it")
	case s.inv.DataFiles[at].ListedBy != "":
		s.noteEdit(ref, "Its CRDs moved to the companion. A file of that name stays, since a template lists it.")
		f.Data = []byte("# Edited by crdsplit: this file's CRDs are in the " + s.name + " subchart.\n")
	default:
		s.noteEdit(ref, "It moved to the companion, with the templates that read it.")
		return nil
	}
	return []chartfile.File{f}
}

func (s *splitter) rewriteTemplate(ref discover.Ref, f chartfile.File) chartfile.File {
	at := slices.IndexFunc(s.inv.Templates, func(t *discover.Template) bool { return t.Ref == ref })
	if at >= 0 {
		f.Data = s.stub(s.inv.Templates[at])
	} else if s.inv.FolderReaders[ref] {
		s.noteEdit(ref, "It reads the files of crds/ from "+format.RelocatedFolder+
			"/, where Helm does not install them.")
		f.Data = []byte(s.templateText(ref))
	}
	if render.IsPartial(f.Name) && bytes.Contains(f.Data, []byte("kind: "+manifest.CRDKind)) {
		s.keep(ref, "a named template in it holds a CRD, and any template may include that")
	}
	return f
}

// stub returns the template that runs in place of one that makes CRDs.
func (s *splitter) stub(t *discover.Template) []byte {
	body, defines := hoistDefines(s.templateText(t.Ref))
	var out bytes.Buffer
	if t.Stays == "" {
		s.noteEdit(t.Ref, "Its text moved to the companion, and it runs that text from its old place.")
		fmt.Fprintf(&out, "{{- /* Edited by crdsplit: this template's text is in the %s subchart, "+
			"and replaces the empty define. */ -}}\n", s.name)
		body = ""
	} else {
		s.noteEdit(t.Ref, "Its text is wrapped in a define, so that the switches apply to its CRDs.")
		s.keep(t.Ref, t.Stays)
		fmt.Fprintf(&out, "{{- /* Edited by crdsplit: upstream's text follows as a define, "+
			"so that the %s switches apply to its CRDs. */ -}}\n", s.name)
	}
	out.Write(wrap(s.sourceName(t.Ref), body))
	for _, define := range defines {
		out.WriteString(define.text + "\n")
	}

	arguments := `"scope" . "file" ` + strconv.Quote(t.File) + ` "source" ` + strconv.Quote(s.sourceName(t.Ref))
	if t.Chart != s.inv.Chart {
		out.WriteString("{{- /* The parent's define replaces this one, which is for helm lint. */ -}}\n")
		out.Write(wrap(s.defineName("divert"), ""))
	} else {
		arguments += ` "top" true`
		if t.Stays == "" && t.UsesFiles {
			arguments += ` "files" ` + strconv.Quote(s.fileChartName(t.Chart))
		}
	}
	fmt.Fprintf(&out, "{{- template %q dict %s -}}\n", s.defineName("divert"), arguments)
	return out.Bytes()
}

// keep records that a file still holds CRD text in the parent.
func (s *splitter) keep(ref discover.Ref, why string) {
	s.kept = append(s.kept, Kept{File: s.location(ref), Why: why})
}
