package scaffold

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileSize is the largest file that is read.
const MaxFileSize = 64 << 20

const stdinName = "standard input"

var errUnrecognized = errors.New("it is no helmfile, and has no HelmRelease, Application or dependency")

// extensions are those of the files that are read in a folder.
var extensions = []string{".yaml", ".yml", ".json", ".gotmpl"}

// declaresReleases tells whether a file that cannot be parsed is worth naming. A folder holds many others.
var declaresReleases = regexp.MustCompile(
	`(?m)^["']?(releases|helmfiles|dependencies)["']?:|kind["']?: *["']?(HelmRelease|Application(Set)?)["',\s]`)

// readPath reads what the user named. Unlike a file that is found in a folder, it must be readable and of use.
func (s *survey) readPath(ctx context.Context, path string) error {
	name := path
	var text []byte
	var err error
	switch {
	case path == "-":
		name = stdinName
		text, err = readText(name, s.opts.Stdin)
	case isDir(path):
		return s.readFolder(ctx, path)
	case !s.firstVisit(path):
		return nil
	default:
		text, err = readFile(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; check the path", err)
	}
	if err != nil {
		return err
	}

	recognized, err := s.readDocuments(ctx, name, text)
	switch {
	case errors.Is(err, errTemplatedFile):
		s.leaveOut(Origin{File: name}, err)
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	case !recognized:
		s.leaveOut(Origin{File: name}, errUnrecognized)
	}
	return nil
}

func (s *survey) readFolder(ctx context.Context, root string) error {
	// With the separator, a root that is a link is followed.
	root = filepath.Clean(root) + string(filepath.Separator)
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return err
		case entry.IsDir() && path != root && isForeign(path):
			return fs.SkipDir
		case isFile(path) && slices.Contains(extensions, strings.ToLower(filepath.Ext(path))):
			s.readFound(ctx, path)
		}
		return nil
	})
}

// isForeign is true of a hidden folder, and of a chart's subcharts, whose dependencies are not the user's.
func isForeign(dir string) bool {
	name := filepath.Base(dir)
	return strings.HasPrefix(name, ".") || name == "charts" && isFile(filepath.Join(dir, "..", "Chart.yaml"))
}

// readFound reads a file that was found in a folder, or that another file refers to.
func (s *survey) readFound(ctx context.Context, path string) {
	if !s.firstVisit(path) {
		return
	}
	text, err := readFile(path)
	if err != nil {
		s.leaveOut(Origin{File: path}, err)
		return
	}
	if _, err := s.readDocuments(ctx, path, text); err != nil && declaresReleases.Match(text) {
		s.leaveOut(Origin{File: path}, err)
	}
}

// firstVisit keeps a file that is reached in two ways from being read twice.
func (s *survey) firstVisit(path string) bool {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	first := !s.visited[path]
	s.visited[path] = true
	return first
}

// readDocuments hands a file to the reader of each kind, and reports whether any of them knew it.
func (s *survey) readDocuments(ctx context.Context, file string, text []byte) (recognized bool, err error) {
	documents, err := parse(text)
	if err != nil {
		return false, err
	}
	for _, document := range documents {
		for _, object := range objectsOf(document) {
			recognized = s.readObject(file, object) || recognized
		}
		recognized = s.readUmbrella(ctx, file, document) || recognized
	}
	return s.readHelmfile(ctx, file, documents) || recognized, nil
}

// objectsOf returns the items of the List that `kubectl get` prints, or else the document itself.
func objectsOf(document *yaml.Node) []*yaml.Node {
	items := field(document, "items")
	if strings.HasSuffix(field(document, "kind").Value, "List") && items.Kind == yaml.SequenceNode {
		return items.Content
	}
	return []*yaml.Node{document}
}

// readObject reads a Kubernetes object, if it is one of Flux's or Argo CD's.
func (s *survey) readObject(file string, object *yaml.Node) bool {
	group, _, _ := strings.Cut(field(object, "apiVersion").Value, "/")
	kind := field(object, "kind").Value
	origin := Origin{File: file, Line: object.Line, Release: field(field(object, "metadata"), "name").Value}
	var err error
	switch {
	case group == "helm.toolkit.fluxcd.io" && kind == "HelmRelease":
		err = s.readHelmRelease(origin, object)
	case group == "source.toolkit.fluxcd.io":
		err = s.readFluxSource(file, object)
	case group == "argoproj.io" && (kind == "Application" || kind == "ApplicationSet"):
		err = s.readApplication(origin, object)
	case isKustomization(file, group):
		return s.readKustomization(file, object)
	default:
		return false
	}
	if err != nil {
		s.leaveOut(origin, err)
	}
	return true
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readText(path, file)
}

// readText returns UTF-8, also for the UTF-16 that PowerShell writes.
func readText(name string, r io.Reader) ([]byte, error) {
	decoded := transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	text, err := io.ReadAll(io.LimitReader(decoded, MaxFileSize+1))
	if len(text) > MaxFileSize {
		return nil, fmt.Errorf("%s is over the limit of %d MiB; divide it", name, MaxFileSize>>20)
	}
	return text, err
}

// parse returns the top node of each document.
func parse(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil && bytes.Contains(text, []byte("{{")):
			return nil, errTemplatedFile
		case err != nil:
			return nil, yamlError(err)
		}
		documents = append(documents, document.Content...)
	}
}

// parseFile is for the files that lie beside another, such as its lock.
func parseFile(path string) ([]*yaml.Node, error) {
	text, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return parse(text)
}

// beside returns the path of a file that another names. For standard input it starts at the current folder.
func beside(file, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), filepath.FromSlash(path))
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
