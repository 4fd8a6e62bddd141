package split

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// rewrite returns a chart's own files and its subcharts, without their CRDs.
// A subchart that changes is unpacked.
func (s *splitter) rewrite(c *chartfile.Chart) (files []chartfile.File, subcharts []*chartfile.Chart, err error) {
	for _, f := range c.Files {
		files = append(files, s.rewriteFile(discover.Ref{Chart: c, File: f.Name}, f)...)
	}
	for _, sub := range c.Subcharts {
		if s.edits(sub) {
			own, below, err := s.rewrite(sub)
			if err != nil {
				return nil, nil, err
			}
			// helm dependency build looks for a local subchart under its name.
			entry := freeName(sub.Name(), "", func(name string) bool {
				return slices.ContainsFunc(slices.Concat(c.Subcharts, subcharts), func(other *chartfile.Chart) bool { return other != sub && other.Entry == name })
			})
			if sub, err = chartfile.New(entry, own, below...); err != nil {
				return nil, nil, err
			}
		}
		subcharts = append(subcharts, sub)
	}
	return files, subcharts, nil
}

// edits tells whether a subchart is written anew. That includes the undeclared
// archives of a chart that gains its first dependency: helm dependency build
// would from then on delete them.
func (s *splitter) edits(c *chartfile.Chart) bool {
	for ref := range s.inv.FolderReaders {
		if ref.Chart == c {
			return true
		}
	}
	undeclared := len(s.inv.Chart.Helm.Metadata.Dependencies) == 0 && c.Packed != nil && slices.Contains(s.inv.Chart.Subcharts, c)
	return undeclared || s.holdsCRDs(c) || slices.ContainsFunc(c.Subcharts, s.edits)
}

// rewriteFile returns what takes a file's place.
func (s *splitter) rewriteFile(ref discover.Ref, f chartfile.File) []chartfile.File {
	if rest, ok := strings.CutPrefix(f.Name, "crds/"); ok {
		files := s.withoutCRDs(ref, f)
		if s.relocates(ref.Chart) {
			files = append(files, s.dataFile(ref, chartfile.File{Name: relocatedFolder + "/" + rest, Data: f.Data})...)
		}
		return files
	}
	if !strings.HasPrefix(f.Name, "templates/") {
		return s.dataFile(ref, f)
	}
	if at := slices.IndexFunc(s.inv.Templates, func(t *discover.Template) bool { return t.Ref == ref }); at >= 0 {
		f.Data = s.stub(s.inv.Templates[at])
	} else if s.inv.FolderReaders[ref] {
		f.Data = []byte(s.templateText(ref))
	}
	if render.IsPartial(f.Name) && bytes.Contains(f.Data, []byte("kind: "+manifest.CRDKind)) {
		s.keep(ref, "a named template in it holds a CRD, and any template may include that")
	}
	return []chartfile.File{f}
}

// withoutCRDs returns what stays of a file in crds/: its other objects.
func (s *splitter) withoutCRDs(ref discover.Ref, f chartfile.File) []chartfile.File {
	at := slices.IndexFunc(s.inv.Folders, func(folder *discover.Folder) bool { return folder.Ref == ref })
	if at < 0 {
		return []chartfile.File{f}
	}
	var rest []byte
	for _, object := range s.inv.Folders[at].Objects {
		if !object.IsCRD() {
			rest = fmt.Appendf(rest, "---\n%s\n", object.Text)
		}
	}
	if rest == nil {
		return nil
	}
	return []chartfile.File{{Name: f.Name, Data: rest}}
}

// dataFile returns what stays of a file that templates may read.
func (s *splitter) dataFile(ref discover.Ref, f chartfile.File) []chartfile.File {
	at := slices.IndexFunc(s.inv.DataFiles, func(d discover.DataFile) bool { return d.Ref == ref })
	switch {
	case at < 0:
	case s.inv.DataFiles[at].ReadBy != "":
		s.keep(ref, s.inv.DataFiles[at].ReadBy+" reads it")
	case s.inv.DataFiles[at].ListedBy != "":
		f.Data = []byte("# This file's CRDs are in the " + s.name + " subchart. A template here lists its name.\n")
	default:
		return nil
	}
	return []chartfile.File{f}
}

// stub returns the template that runs in place of one that makes CRDs.
func (s *splitter) stub(t *discover.Template) []byte {
	body, defines := hoistDefines(s.templateText(t.Ref))
	note := "The text of this template is in the " + s.name + " subchart. An empty define does not replace it."
	if t.Stays == "" {
		body = ""
	} else {
		note = "Upstream's template follows, as a define, so that the " + s.name + " switches apply to its CRDs."
		s.keep(t.Ref, t.Stays)
	}
	source := strconv.Quote(s.sourceName(t.Ref))
	out := bytes.NewBufferString("{{- /* " + note + " */ -}}\n")
	out.Write(wrap(source, body))
	for _, define := range defines {
		out.WriteString(define.text + "\n")
	}
	args := fmt.Sprintf(`"scope" . "file" %s "source" %s`, strconv.Quote(t.File), source)
	if t.Chart == s.inv.Chart {
		if args += ` "top" true`; t.Stays == "" && t.UsesFiles {
			args += ` "files" ` + strconv.Quote(s.fileChartName(t.Chart))
		}
	}
	fmt.Fprintf(out, "{{- template %s dict %s -}}\n", s.define("divert"), args)
	return out.Bytes()
}

func (s *splitter) keep(ref discover.Ref, why string) {
	s.kept = append(s.kept, Kept{s.firstInstance(ref.Chart).Location(ref.File), why})
}
