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
)

// PackDir packs a chart folder as helm package would: it honours .helmignore
// and follows links. The result does not depend on times or permissions.
func PackDir(dir string) ([]byte, error) {
	if _, err := os.Stat(filepath.Join(dir, "Chart.yaml")); err != nil {
		return nil, fmt.Errorf("%w: %s has no Chart.yaml; give the chart's top folder", ErrInvalid, dir)
	}
	rules, err := ignore.ParseFile(filepath.Join(dir, ignore.HelmIgnore))
	if errors.Is(err, fs.ErrNotExist) {
		rules, err = ignore.Empty(), nil
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrInvalid, ignore.HelmIgnore, err)
	}
	rules.AddDefaults()
	reader := dirReader{root: os.DirFS(dir), rules: rules, left: newBudget()}
	if err := reader.read("."); err != nil {
		return nil, err
	}
	metadata, err := metadataOf(reader.files)
	if err != nil {
		return nil, err
	}
	return Pack(metadata.Name, withoutOutput(reader.files, metadata.Name))
}

// CompanionAnnotation names the parent in a companion's Chart.yaml.
const CompanionAnnotation = "crdsplit/companion-of"

// withoutOutput drops the archives of the chart itself and of its companion,
// which a run from inside its folder leaves there.
func withoutOutput(files []File, name string) []File {
	output := map[string]bool{}
	for _, f := range files {
		if path.Ext(f.Name) != ".tgz" || strings.HasPrefix(f.Name, "charts/") {
			continue
		}
		m, err := ReadMetadata(f.Data)
		output[f.Name] = err == nil && (m.Name == name || m.Annotations[CompanionAnnotation] == name)
	}
	return slices.DeleteFunc(files, func(f File) bool { return output[strings.TrimSuffix(f.Name, ".prov")] })
}

type dirReader struct {
	root  fs.FS
	rules *ignore.Rules
	left  *budget
	files []File
}

func (r *dirReader) read(dir string) error {
	entries, err := fs.ReadDir(r.root, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		info, err := fs.Stat(r.root, name)
		if err != nil {
			return fmt.Errorf("%w: %w; mend or remove the link", ErrInvalid, err)
		}
		if r.rules.Ignore(name, info) {
			continue
		}
		if err := r.add(name, info); err != nil {
			return err
		}
	}
	return nil
}

func (r *dirReader) add(name string, info fs.FileInfo) error {
	if info.IsDir() {
		if _, err := fs.Stat(r.root, name+"/oci-layout"); err == nil {
			return nil // a destination, not a part of the chart
		}
		if err := r.left.spend(name, 0); err != nil { // ends a cycle of links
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
	data, err := fs.ReadFile(r.root, name)
	r.files = append(r.files, File{Name: name, Data: data})
	return err
}
