package compat

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/manifest"
)

// maxFileSize is the most that one file of CRDs may hold.
const maxFileSize = 128 << 20

// ErrNoCRDs marks a file or a folder that holds no CustomResourceDefinition.
var ErrNoCRDs = errors.New("no CustomResourceDefinition found")

// IsManifest reports whether a file's name says that it is YAML or JSON.
func IsManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// Read returns the CRDs in a stream of YAML or JSON objects of up to 128 MiB, such as kubectl
// prints. It looks inside Lists and passes over objects of other kinds. Errors start with name.
func Read(name string, stream io.Reader) (Set, error) {
	found := newCollection()
	if err := found.read(name, stream); err != nil {
		return nil, err
	}
	return found.result(name)
}

// ReadPath is [Read] for a file, or for every manifest at any depth of a folder.
// It passes over the files and folders inside whose names start with a dot.
func ReadPath(path string) (Set, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	found := newCollection()
	if info.IsDir() {
		err = found.readFolder(path)
	} else {
		err = found.readFile(path)
	}
	if err != nil {
		return nil, err
	}
	return found.result(path)
}

// collection gathers CRDs from files, and remembers which file each came from.
type collection struct {
	set    Set
	fileOf map[string]string
}

func newCollection() collection { return collection{set: Set{}, fileOf: map[string]string{}} }

func (c collection) result(name string) (Set, error) {
	if len(c.set) == 0 {
		return nil, fmt.Errorf("%s: %w", name, ErrNoCRDs)
	}
	return c.set, nil
}

func (c collection) readFolder(folder string) error {
	return fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("%s: %w", folder, err)
		}
		hidden := path != "." && strings.HasPrefix(entry.Name(), ".")
		switch {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir() || !IsManifest(path):
			return nil
		}
		return c.readFile(filepath.Join(folder, path))
	})
}

func (c collection) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return c.read(path, file)
}

func (c collection) read(name string, stream io.Reader) error {
	text, err := io.ReadAll(io.LimitReader(stream, maxFileSize+1))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if len(text) > maxFileSize {
		return fmt.Errorf("%s is larger than %d MiB", name, maxFileSize>>20)
	}
	objects, err := manifest.ParseFile(string(text), manifest.Whole)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for _, object := range objects {
		if !object.IsCRD() {
			continue
		}
		if err := c.add(name, object.Name(), []byte(object.Text+"\n")); err != nil {
			return err
		}
	}
	return nil
}

func (c collection) add(file, crd string, document []byte) error {
	if crd == "" {
		return fmt.Errorf("%s: a CustomResourceDefinition has no metadata.name", file)
	}
	if first, seen := c.set[crd]; seen && Fingerprint(first) != Fingerprint(document) {
		return fmt.Errorf("%s and %s hold different copies of %s; keep one of them", c.fileOf[crd], file, crd)
	}
	c.set[crd] = document
	c.fileOf[crd] = file
	return nil
}
