package scaffold

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errKustomized = errors.New("this may change a chart, its version or its source; " +
	"give the output of `kustomize build`")

// editKeys hold the lists of edits in kustomize's file, and in the spec of Flux's Kustomization.
var editKeys = []string{"patches", "patchesJson6902", "patchesStrategicMerge", "replacements"}

var (
	// chartKinds matches the kinds of object that name a chart or its source.
	chartKinds = regexp.MustCompile(`\b(Helm(Release|Chart|Repository)|OCIRepository|Application(Set)?)\b`)
	// chartFields matches the fields that do so, as a key or as a step of a path.
	chartFields = regexp.MustCompile(
		`\bspec[/.](chart|chartRef|ref|url|version|sources?)\b|\b(chart|chartRef|ref|url|targetRevision|repoURL)"?:`)
	// hasKind matches a patch that is an object of its own.
	hasKind = regexp.MustCompile(`(?m)^kind:`)
)

// isKustomization goes by the file's name too, since kustomize needs no apiVersion.
func isKustomization(file, group string) bool {
	name := strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	return strings.HasPrefix(group, "kustomize.") || group == "" && name == "kustomization"
}

// readKustomization names each edit that could change a chart, since only kustomize can apply it.
// It reports whether there is one.
func (s *survey) readKustomization(file string, object *yaml.Node) (found bool) {
	for _, key := range editKeys {
		for _, edit := range slices.Concat(field(object, key).Content, field(field(object, "spec"), key).Content) {
			if text := textOfEdit(file, edit); chartKinds.MatchString(text) && chartFields.MatchString(text) {
				s.leaveOut(Origin{File: file, Line: edit.Line}, errKustomized)
				found = true
			}
		}
	}
	return found
}

// textOfEdit returns an edit, with the file that it names unless that is an object, which is read like any other.
func textOfEdit(file string, edit *yaml.Node) string {
	text, _ := yaml.Marshal(edit) // It was decoded a moment ago.
	path := field(edit, "path").Value
	if path == "" {
		return string(text)
	}
	named, err := readFile(beside(file, path))
	if err != nil || hasKind.Match(named) {
		return string(text)
	}
	return string(text) + string(named)
}
