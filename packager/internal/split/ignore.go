package split

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/ignore"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
)

const ignoreFile = ".helmignore"

// spareFromIgnore turns into comments the rules of the parent's .helmignore that match a file which
// upstream lacks. Helm applies the rules whenever it reads the parent from a folder.
func (s *splitter) spareFromIgnore(parent *draft, companion *chartfile.Chart) {
	rules, exists := chartfile.Find(parent.files, ignoreFile)
	if !exists {
		return
	}
	companion.Files = slices.Concat(companion.Files, []chartfile.File{{Name: "Chart.yaml"}})
	edited := &chartfile.Chart{Files: parent.files, Subcharts: append(slices.Clip(parent.subcharts), companion)}
	added := addedPaths(s.inv.Chart, edited)

	var text strings.Builder
	for line := range strings.Lines(string(rules)) {
		if matchesAny(line, added) {
			text.WriteString("# Turned off by crdsplit, since it would hide a file of the split: ")
		}
		text.WriteString(line)
	}
	if text.Len() > len(rules) {
		parent.files.put(ignoreFile, []byte(text.String()))
		file := discover.Ref{Chart: s.inv.Chart, File: ignoreFile}
		s.noteEdit(file, "Rules that would hide an added file are turned off.")
	}
}

// addedPaths returns the files that only the edited chart has, and the folders above them.
func addedPaths(upstream, edited *chartfile.Chart) map[string]fs.FileInfo {
	known := nameSet{}
	for _, f := range upstream.Flatten() {
		known[f.Name] = true
	}
	added := map[string]fs.FileInfo{}
	for _, f := range edited.Flatten() {
		if known[f.Name] {
			continue
		}
		added[f.Name] = pathInfo{}
		for folder := path.Dir(f.Name); folder != "."; folder = path.Dir(folder) {
			added[folder] = pathInfo{isDir: true}
		}
	}
	return added
}

func matchesAny(rule string, paths map[string]fs.FileInfo) bool {
	rules, err := ignore.Parse(strings.NewReader(rule))
	if err != nil {
		// Helm refuses upstream's folder for such a rule too.
		return false
	}
	for path, info := range paths {
		if rules.Ignore(path, info) {
			return true
		}
	}
	return false
}

// pathInfo is the one thing that Helm's rules ask about a path.
type pathInfo struct {
	fs.FileInfo
	isDir bool
}

func (p pathInfo) IsDir() bool { return p.isDir }
