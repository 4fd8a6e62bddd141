// Package export turns a set of CRDs into files for other tools: plain YAML for kubectl, and
// strict JSON schemas for kubeconform and editors.
package export

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/apiserver"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// File is the content of a file, and its path with slashes. The path never leads out of a folder.
type File struct {
	Path string
	Data []byte
}

// safeName matches the names that Kubernetes allows, in lower case. None can leave a folder.
var safeName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*$`)

// CRDs returns each CRD's document as NAME.yaml, in the order of their names.
func CRDs(crds compat.Set) ([]File, error) {
	var files []File
	for _, name := range slices.Sorted(maps.Keys(crds)) {
		if !safeName.MatchString(name) {
			return nil, fmt.Errorf("%q is not a valid name for a CRD", name)
		}
		files = append(files, File{Path: name + ".yaml", Data: crds[name]})
	}
	return files, nil
}

// Schemas returns a JSON schema (draft 7) for each served version of each CRD, as
// GROUP/KIND_VERSION.json in lower case. A schema refuses the fields that the API server would
// prune. It does not hold the CEL rules.
func Schemas(crds compat.Set) ([]File, error) {
	var files []File
	madeBy := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(crds)) {
		schemas, err := schemasOf(crds[name])
		if err != nil {
			return nil, fmt.Errorf("CRD %s: %w", name, err)
		}
		for _, file := range schemas {
			if other, taken := madeBy[file.Path]; taken {
				return nil, fmt.Errorf("the CRDs %s and %s both define %s", other, name, file.Path)
			}
			madeBy[file.Path] = name
		}
		files = append(files, schemas...)
	}
	return files, nil
}

func schemasOf(document []byte) ([]File, error) {
	crd, err := apiserver.Decode(document)
	if err != nil {
		return nil, err
	}
	var files []File
	for _, version := range crd.Spec.Versions {
		if !version.Served {
			continue
		}
		for _, name := range []string{crd.Spec.Group, crd.Spec.Names.Kind, version.Name} {
			if !safeName.MatchString(strings.ToLower(name)) {
				return nil, fmt.Errorf("%q is not a valid group, kind or version", name)
			}
		}
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(rootSchema(&crd.Spec, &version)); err != nil {
			return nil, err
		}
		path := fmt.Sprintf("%s/%s_%s.json", crd.Spec.Group, crd.Spec.Names.Kind, version.Name)
		files = append(files, File{Path: strings.ToLower(path), Data: text.Bytes()})
	}
	return files, nil
}
