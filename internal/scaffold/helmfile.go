package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/oci"
)

var errIncluded = errors.New("it includes a file that is not here; give the output of `helmfile build`")

// helmfile is one file with its bases, all documents merged.
type helmfile struct {
	path         string
	repositories map[word]helmfileRepository
	templates    map[word]helmfileRelease
	releases     []helmfileRelease
	// defaultInherit names the templates that every release inherits from.
	defaultInherit []word
	// bases holds the paths of the files that were merged in.
	bases map[string]bool
}

// helmfileDocument is what is read of one YAML document of a helmfile.
type helmfileDocument struct {
	Bases        []word
	Repositories []helmfileRepository
	Templates    map[word]helmfileRelease
	// Releases are decoded one by one, so that a fault in one costs no other.
	Releases []yaml.Node
	// Helmfiles are paths, or mappings with a path.
	Helmfiles []yaml.Node
	// DefaultInherit is a name, or a list of names.
	DefaultInherit yaml.Node `yaml:"defaultInherit"`
}

type helmfileRepository struct {
	Name, URL, OCI word
	// Username is only looked at to see whether there is a login.
	Username word
}

type helmfileRelease struct {
	Name, Chart, Version, Installed word
	Inherit                         []inheritance

	origin Origin
}

type inheritance struct {
	Template word
	Except   []word
}

// isHelmfile tells a helmfile from other YAML, such as a kustomization with its own "bases".
func isHelmfile(file string, documents []*yaml.Node) bool {
	return slices.ContainsFunc(documents, func(document *yaml.Node) bool {
		has := func(key string) bool { return field(document, key).Kind == yaml.SequenceNode }
		named := strings.Contains(filepath.Base(file), "helmfile")
		return field(document, "kind").IsZero() &&
			(has("releases") || has("repositories") || has("helmfiles") || named && has("bases"))
	})
}

func (s *survey) readHelmfile(ctx context.Context, file string, documents []*yaml.Node) bool {
	if !isHelmfile(file, documents) {
		return false
	}
	h := &helmfile{
		path:         filepath.Clean(file),
		repositories: map[word]helmfileRepository{},
		templates:    map[word]helmfileRelease{},
		bases:        map[string]bool{},
	}
	s.helmfiles = append(s.helmfiles, h)
	s.merge(ctx, h, file, documents)
	return true
}

// merge adds the documents of a file, which is the helmfile or one of its bases, to h.
func (s *survey) merge(ctx context.Context, h *helmfile, file string, documents []*yaml.Node) {
	for _, node := range documents {
		var document helmfileDocument
		if err := decode(node, &document); err != nil {
			s.leaveOut(Origin{File: file, Line: node.Line}, err)
			continue
		}
		for _, base := range document.Bases {
			s.mergeBase(ctx, h, beside(h.path, string(base)))
		}
		for _, repository := range document.Repositories {
			h.repositories[repository.Name] = repository
		}
		maps.Copy(h.templates, document.Templates)
		for _, name := range append(document.DefaultInherit.Content, &document.DefaultInherit) {
			if name.Value != "" {
				h.defaultInherit = append(h.defaultInherit, word(name.Value))
			}
		}
		for _, item := range document.Releases {
			release := helmfileRelease{origin: Origin{File: file, Line: item.Line}}
			if err := decode(&item, &release); err != nil {
				s.leaveOut(release.origin, err)
				continue
			}
			release.origin.Release = string(release.Name)
			h.releases = append(h.releases, release)
		}
		for _, item := range document.Helmfiles {
			s.readNested(ctx, Origin{File: file, Line: item.Line}, cmp.Or(item.Value, field(&item, "path").Value))
		}
	}
}

func (s *survey) mergeBase(ctx context.Context, h *helmfile, path string) {
	if h.bases[path] || path == h.path {
		return
	}
	h.bases[path] = true
	if !isFile(path) {
		s.leaveOut(Origin{File: h.path}, errIncluded)
		return
	}
	text, err := readFile(path)
	if err != nil {
		s.leaveOut(Origin{File: path}, err)
		return
	}
	// A base that cannot be parsed is named only if it may hide releases. If it hides a repository, the releases that
	// need that are named.
	documents, err := parse(text)
	if err != nil && s.firstVisit(path) && declaresReleases.Match(text) {
		s.leaveOut(Origin{File: path}, err)
	}
	s.merge(ctx, h, path, documents)
}

// readNested reads the helmfiles that an item of "helmfiles" matches.
func (s *survey) readNested(ctx context.Context, origin Origin, pattern string) {
	paths, err := filepath.Glob(beside(origin.File, pattern))
	if err != nil || len(paths) == 0 || pattern == "" {
		s.leaveOut(origin, errIncluded)
		return
	}
	for _, path := range paths {
		if isFile(path) {
			s.readFound(ctx, path)
		} else if err := s.readFolder(ctx, path); err != nil {
			s.leaveOut(origin, err)
		}
	}
}

// topHelmfiles leaves out the files that are a base of another. In a folder they are also read by themselves, but
// only the helmfile that merges them gives them their meaning.
func (s *survey) topHelmfiles() []*helmfile {
	isBase := map[string]bool{}
	for _, h := range s.helmfiles {
		// Skipping the bases keeps one of two files that name each other.
		if !isBase[h.path] {
			maps.Copy(isBase, h.bases)
		}
	}
	return slices.DeleteFunc(slices.Clone(s.helmfiles), func(h *helmfile) bool { return isBase[h.path] })
}

func (s *survey) resolveHelmfiles(ctx context.Context) {
	for _, h := range s.topHelmfiles() {
		stem := strings.TrimSuffix(filepath.Base(h.path), ".gotmpl")
		pins := s.readPins(h.path, strings.TrimSuffix(stem, filepath.Ext(stem))+".lock")
		for _, release := range h.releases {
			if err := s.addHelmfileRelease(ctx, h, h.inherited(release), pins); err != nil {
				s.leaveOut(release.origin, err)
			}
		}
	}
}

// inherited fills in what a release leaves to its templates, and these to theirs.
func (h *helmfile) inherited(release helmfileRelease) helmfileRelease {
	var pending []inheritance
	for _, name := range h.defaultInherit {
		pending = append(pending, inheritance{Template: name})
	}
	pending = append(pending, release.Inherit...)
	seen := map[word]bool{}
	// A later template wins over an earlier one, so the list is worked off from its end.
	for len(pending) > 0 {
		from := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if seen[from.Template] {
			continue
		}
		seen[from.Template] = true
		template := h.templates[from.Template]
		inherit := func(key word, own *word, value word) {
			if *own == "" && !slices.Contains(from.Except, key) {
				*own = value
			}
		}
		inherit("chart", &release.Chart, template.Chart)
		inherit("version", &release.Version, template.Version)
		inherit("installed", &release.Installed, template.Installed)
		pending = append(pending, template.Inherit...)
	}
	return release
}

func (s *survey) addHelmfileRelease(ctx context.Context, h *helmfile, r helmfileRelease, pins []dependency) error {
	chart := string(r.Chart)
	prefix, name, _ := strings.Cut(chart, "/")
	repository, declared := h.repositories[word(prefix)]
	local := beside(h.path, chart)
	var ref reference
	switch {
	case isFalse(r.Installed):
		return errors.New("it has installed: false")
	case chart == "":
		return errors.New("it names no chart")
	case templated(r.Chart):
		return errTemplated
	case strings.HasPrefix(chart, oci.Scheme):
		ref = inRegistry(r.Chart)
	case strings.Contains(chart, ":") && !declared && !filepath.IsAbs(chart):
		return errors.New("its chart is an address and not in a repository; split it with `crdsplit package`")
	case declared:
		ref = repository.reference(name)
	case strings.HasPrefix(chart, ".") || filepath.IsAbs(chart) || name == "" || isDir(local):
		return s.addLocal(ctx, r.origin, local)
	default:
		repository, err := s.repositoryElsewhere(prefix)
		if err != nil {
			return err
		}
		ref = repository.reference(name)
	}
	ref.wanted = cmp.Or(r.Version, ref.wanted)
	ref.running = pinOf(pins, dependency{Name: ref.chart, Version: ref.wanted}).Version
	return s.add(r.origin, ref)
}

// repositoryElsewhere finds a repository that a helmfile uses and does not declare. That works in helmfile when
// another helmfile, or the user, has added it to Helm.
func (s *survey) repositoryElsewhere(name string) (helmfileRepository, error) {
	var found helmfileRepository
	for _, h := range s.helmfiles {
		repository, ok := h.repositories[word(name)]
		if ok && found.URL != "" && found.URL != repository.URL {
			return found, fmt.Errorf("other helmfiles disagree on the URL of its repository %q; declare it", name)
		}
		if ok {
			found = repository
		}
	}
	found.URL = cmp.Or(found.URL, word(s.opts.HelmRepository(name)))
	if found.URL == "" {
		return found, unknownRepository(name)
	}
	return found, nil
}

func (r helmfileRepository) reference(chart string) reference {
	ref := reference{chart: word(chart), repo: r.URL}
	if r.OCI != "" && !isFalse(r.OCI) || strings.HasPrefix(string(r.URL), oci.Scheme) {
		ref = inRegistry(asRegistry(word(strings.TrimRight(string(r.URL), "/") + "/" + chart)))
	}
	ref.login = r.Username != ""
	return ref
}

func isFalse(w word) bool {
	return slices.Contains([]string{"false", "no", "off"}, strings.ToLower(string(w)))
}
