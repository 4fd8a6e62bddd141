package analysis

import (
	"bytes"
	"iter"
	"slices"
	"strings"
	"text/template/parse"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// Script is a template that Helm runs, and all that running it can come to do.
type Script struct {
	Ref
	// Includes are the template files that it includes by path.
	Includes []Ref
	// Files are those that it may read through .Files.
	Files []Ref
	// Readers are the template files that hold the code which reads Files.
	Readers []Ref
	// Helpers are the names of the named templates that it may include by a constant.
	Helpers []string

	program *Program
	body    *parse.Tree
	// used has the facts of its body and of each helper that it may include.
	used   []*facts
	traits Trait
	writes [][]string
}

// Has tells whether the script, or a helper of it, has a trait.
func (s *Script) Has(trait Trait) bool { return s.traits&trait != 0 }

// MayIncludeAny tells whether a value could make the script include a template that is not among its Helpers.
func (s *Script) MayIncludeAny() bool { return s.Has(usesTpl | computesNames) }

// Reads yields the paths of the values that the script may read. A path may come more than once.
func (s *Script) Reads() iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for _, f := range s.used {
			for _, path := range f.reads {
				if !yield(path) {
					return
				}
			}
		}
	}
}

// Affects tells whether the script may change a value that another script of its chart reads.
func (s *Script) Affects(other *Script) bool {
	if len(s.writes) == 0 || s.Chart != other.Chart {
		return false
	}
	for read := range other.Reads() {
		if s.mayWrite(read) {
			return true
		}
	}
	return false
}

// mayWrite tells whether the script may change what is at a path, or a part of it.
func (s *Script) mayWrite(path []string) bool {
	return slices.ContainsFunc(s.writes, func(written []string) bool {
		shared := min(len(written), len(path))
		return slices.Equal(written[:shared], path[:shared])
	})
}

// DefaultStrings returns the strings in the default values that the script reads.
func (s *Script) DefaultStrings() []string {
	var texts []string
	for path := range s.Reads() {
		texts = append(texts, valuetree.Strings(valuetree.At(s.Chart.Helm.Values, path))...)
	}
	return texts
}

// newScript follows every string constant that could name a template or a file.
func (p *Program) newScript(file *templateFile) *Script {
	s := &Script{Ref: file.Ref, program: p, body: file.parsed.Body}
	seen := map[*parse.Tree]bool{}
	s.follow(s.body, s.Ref, seen)
	if !s.Has(UsesFiles) {
		return s
	}

	texts := s.DefaultStrings()
	for _, f := range s.used {
		texts = append(texts, f.literals...)
	}
	s.Files = s.filesNamed(texts)
	for _, data := range s.Files {
		if bytes.Contains(data.Data(), []byte(manifest.CRDKind)) {
			s.traits |= MentionsCRD
			s.follow(s.asTemplate(data), Ref{}, seen)
		}
	}
	return s
}

// scriptOf returns what a tree in a file can come to do, though Helm does not run it by itself.
func (p *Program) scriptOf(tree *parse.Tree, file Ref) *Script {
	s := &Script{Ref: file, program: p}
	s.follow(tree, file, map[*parse.Tree]bool{})
	return s
}

// follow adds to the script a tree that stands in the file owner, and all that the tree may include.
func (s *Script) follow(tree *parse.Tree, owner Ref, seen map[*parse.Tree]bool) {
	if tree == nil || seen[tree] {
		return
	}
	seen[tree] = true
	f := factsOf(tree)
	s.used = append(s.used, f)
	s.traits |= f.traits
	s.writes = append(s.writes, f.writes...)
	if f.has(UsesFiles) {
		s.Readers = append(s.Readers, owner)
	}

	followDefine := func(name string) {
		if define := s.program.defines[name]; define != nil {
			if !seen[define] {
				s.Helpers = append(s.Helpers, name)
			}
			s.follow(define, s.program.owners[define], seen)
		}
	}
	if f.has(computesNames) {
		for _, name := range s.program.definesLike(f.literals) {
			if factsOf(s.program.defines[name]).has(MentionsCRD) {
				followDefine(name)
			}
		}
	}
	for _, literal := range f.literals {
		followDefine(literal)
		if other := s.program.fileNamed(literal, s.Chart); other != nil && other.Ref != s.Ref {
			s.Includes = append(s.Includes, other.Ref)
			s.follow(other.parsed.Body, other.Ref, seen)
		}
	}
}

// asTemplate parses a file that the script may pass to tpl. It returns nil for any other file.
func (s *Script) asTemplate(file Ref) *parse.Tree {
	if !s.Has(usesTpl) || !bytes.Contains(file.Data(), []byte("{{")) {
		return nil
	}
	parsed, err := s.program.engine.Parse(file.File, file.Data())
	if err != nil {
		return nil
	}
	return parsed.Body
}

// filesNamed returns the files within the script's reach that any of the texts could stand for.
func (s *Script) filesNamed(texts []string) []Ref {
	var tests []func(name string) bool
	for _, text := range slices.Compact(slices.Sorted(slices.Values(texts))) {
		tests = append(tests, nameTests(text)...)
	}
	return slices.DeleteFunc(s.FilesInReach(), func(file Ref) bool {
		return !slices.ContainsFunc(tests, func(matches func(string) bool) bool { return matches(file.File) })
	})
}

// FilesInReach returns all that the script could find in .Files: its chart's, and those of the
// subcharts if it looks into them.
func (s *Script) FilesInReach() []Ref {
	var refs []Ref
	for charts := []*chartfile.Chart{s.Chart}; len(charts) > 0; charts = charts[1:] {
		for _, file := range charts[0].Helm.Files {
			refs = append(refs, Ref{charts[0], file.Name})
		}
		if s.Has(UsesSubcharts) {
			charts = append(charts, charts[0].Subcharts...)
		}
	}
	return refs
}

// nameTests returns a test for each way in which a text could name files: as a name or a folder,
// and as a pattern or a printf format.
func nameTests(text string) []func(name string) bool {
	if text == "" || len(text) > 255 || strings.ContainsAny(text, " \n\\^$") {
		return nil
	}
	tests := []func(string) bool{func(name string) bool {
		rest, isPrefix := strings.CutPrefix(name, text)
		return isPrefix && (rest == "" || rest[0] == '/' || strings.Contains(text, "/"))
	}}
	if !strings.ContainsAny(text, "%*?{") {
		return tests
	}
	pattern := formatVerb.ReplaceAllString(text, "**")
	// A format such as "%s-%s" builds some other name, and as a pattern it would match most files.
	isBareFormat := pattern != text && strings.Trim(pattern, "*/-.:_@=") == ""
	if isGlob(pattern) && !isBareFormat {
		tests = append(tests, render.Matcher(pattern))
	}
	return tests
}

// isGlob tells a pattern from other text with such characters, which as a pattern would be
// invalid and so match everything.
func isGlob(pattern string) bool {
	balanced := func(opening, closing string) bool {
		return strings.Count(pattern, opening) == strings.Count(pattern, closing)
	}
	return strings.ContainsAny(pattern, "*?{") &&
		balanced("{", "}") && balanced("[", "]") && !strings.Contains(pattern, "{{")
}
