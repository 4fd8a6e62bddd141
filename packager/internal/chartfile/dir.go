package chartfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/ignore"

	"github.com/crdsplit/crdsplit/internal/format"
)

// PackDir is PackFolder for a folder whose links need no attention.
func PackDir(dir string) ([]byte, error) {
	archive, _, err := PackFolder(dir)
	return archive, err
}

// PackFolder packs a chart folder as helm package would: it honours .helmignore and follows links.
// The archive does not depend on times or permissions.
//
// It also returns the name of each packed link that leads out of the folder, since such a link
// publishes whatever it points at.
func PackFolder(dir string) (archive []byte, outsideLinks []string, err error) {
	if _, err := os.Stat(filepath.Join(dir, "Chart.yaml")); err != nil {
		return nil, nil, fmt.Errorf("%w: %s has no Chart.yaml; give the chart's top folder", ErrInvalid, dir)
	}
	reader, err := newDirReader(dir)
	if err != nil {
		return nil, nil, err
	}
	if err := reader.read("."); err != nil {
		return nil, nil, err
	}
	metadata, err := metadataOf(reader.files)
	if err != nil {
		return nil, nil, err
	}
	archive, err = Pack(metadata.Name, withoutOutput(reader.files, metadata.Name))
	return archive, reader.outsideLinks, err
}

// withoutOutput drops the archives of the chart itself and of its companion,
// which a run from inside its folder leaves there.
func withoutOutput(files []File, name string) []File {
	isOutput := map[string]bool{}
	for _, f := range files {
		if path.Ext(f.Name) != ".tgz" || strings.HasPrefix(f.Name, "charts/") {
			continue
		}
		metadata, err := ReadMetadata(f.Data)
		if err == nil {
			isOutput[f.Name] = metadata.Name == name || metadata.Annotations[format.ParentAnnotation] == name
		}
	}
	return slices.DeleteFunc(files, func(f File) bool { return isOutput[strings.TrimSuffix(f.Name, ".prov")] })
}

type dirReader struct {
	// top is the chart's folder, as an absolute path without links.
	top   string
	rules *ignore.Rules
	left  *budget

	files        []File
	outsideLinks []string
}

func newDirReader(dir string) (*dirReader, error) {
	top, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	top, err = filepath.EvalSymlinks(top)
	if err != nil {
		return nil, err
	}
	rules, err := ignore.ParseFile(filepath.Join(top, ignore.HelmIgnore))
	if errors.Is(err, fs.ErrNotExist) {
		rules = ignore.Empty()
	} else if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrInvalid, ignore.HelmIgnore, err)
	}
	rules.AddDefaults()
	return &dirReader{top: top, rules: rules, left: newBudget()}, nil
}

func (r *dirReader) read(dir string) error {
	root := os.DirFS(r.top)
	entries, err := fs.ReadDir(root, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		info, err := fs.Stat(root, name)
		if err != nil {
			return fmt.Errorf("%w: %w; mend or remove the link", ErrInvalid, err)
		}
		if r.rules.Ignore(name, info) {
			continue
		}
		if entry.Type()&fs.ModeSymlink != 0 && r.leadsOutside(name) {
			r.outsideLinks = append(r.outsideLinks, name)
		}
		if err := r.add(root, name, info); err != nil {
			return err
		}
	}
	return nil
}

func (r *dirReader) leadsOutside(link string) bool {
	target, err := filepath.EvalSymlinks(filepath.Join(r.top, link))
	if err != nil {
		return true
	}
	relative, err := filepath.Rel(r.top, target)
	return err != nil || !filepath.IsLocal(relative)
}

func (r *dirReader) add(root fs.FS, name string, info fs.FileInfo) error {
	if info.IsDir() {
		// An OCI layout inside the chart's folder is a destination, not a part of the chart.
		if _, err := fs.Stat(root, name+"/oci-layout"); err == nil {
			return nil
		}
		// Folders count against the limit on files, which ends a cycle of links.
		if err := r.left.spend(name, 0); err != nil {
			return err
		}
		return r.read(name)
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%w: %q is not a regular file; list it in .helmignore", ErrInvalid, name)
	}
	if err := r.left.spend(name, info.Size()); err != nil {
		return err
	}
	data, err := fs.ReadFile(root, name)
	r.files = append(r.files, File{Name: name, Data: data})
	return err
}
