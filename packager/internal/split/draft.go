package split

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
)

// fileSet is a chart's files while they are edited.
type fileSet []chartfile.File

// put replaces a file, or adds it at the end.
func (f *fileSet) put(name string, data []byte) {
	at := slices.IndexFunc(*f, func(file chartfile.File) bool { return file.Name == name })
	if at < 0 {
		*f = append(*f, chartfile.File{Name: name, Data: data})
		return
	}
	(*f)[at].Data = data
}

func (f *fileSet) has(name string) bool {
	_, ok := chartfile.Find(*f, name)
	return ok
}

func (f *fileSet) hasFolder(folder string) bool {
	return slices.ContainsFunc(*f, func(file chartfile.File) bool { return strings.HasPrefix(file.Name, folder+"/") })
}

// draft is one of upstream's charts while it is edited.
type draft struct {
	upstream *chartfile.Chart
	// entry is the chart's folder in its parent's charts/.
	entry     string
	files     fileSet
	subcharts []*chartfile.Chart
}

// build returns the edited chart, with these subcharts besides its own.
func (d *draft) build(more ...*chartfile.Chart) (*chartfile.Chart, error) {
	return chartfile.New(d.entry, d.files, slices.Concat(d.subcharts, more)...)
}

// edit is a kind of change, and the files of upstream that had it. The companion's README lists them.
type edit struct {
	Files []string
	Why   string
}

// noteEdit records that a file of upstream was changed or moved.
func (s *splitter) noteEdit(ref discover.Ref, why string) {
	at := slices.IndexFunc(s.edits, func(e edit) bool { return e.Why == why })
	if at < 0 {
		at = len(s.edits)
		s.edits = append(s.edits, edit{Why: why})
	}
	s.edits[at].Files = append(s.edits[at].Files, s.location(ref))
}

// editedFiles spares the costly edits of files that the last version of a chart had too.
var editedFiles = cache.New[cache.Key, []byte](4 << 20)

// editFile changes a file of a draft, which is empty if it is missing, and records why.
func (s *splitter) editFile(d *draft, name, why string, change func(data []byte) ([]byte, error)) error {
	ref := discover.Ref{Chart: d.upstream, File: name}
	before, _ := chartfile.Find(d.files, name)
	after, err := change(before)
	if err != nil {
		return fmt.Errorf("%w: %s: %w; correct that file", chartfile.ErrInvalid, s.location(ref), err)
	}
	if !slices.Equal(before, after) {
		d.files.put(name, after)
		s.noteEdit(ref, why)
	}
	return nil
}
