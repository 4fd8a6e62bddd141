package release

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/internal/keep"
)

const crdKind = "CustomResourceDefinition"

// Object is one object of a manifest.
type Object struct {
	APIVersion, Kind, Namespace, Name string
	// Document is the object as JSON.
	Document []byte

	// kept is set if the object itself has the keep policy.
	kept bool
}

// String is like "Secret tls" or, if the manifest gives a namespace, "Secret web/tls".
func (o Object) String() string { return o.Kind + " " + path.Join(o.Namespace, o.Name) }

// head is the part of a document that says what it is.
type head struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name        string         `json:"name"`
		Namespace   string         `json:"namespace"`
		Annotations map[string]any `json:"annotations"`
	} `json:"metadata"`
	Items json.RawMessage `json:"items"`
}

// kept reports whether an uninstall leaves the document alone. It never looks at the items of a List.
func (h head) kept() bool {
	policy, _ := h.Metadata.Annotations[keep.PolicyAnnotation].(string)
	return strings.EqualFold(strings.TrimSpace(policy), keep.Policy)
}

// documents cuts YAML before each line that starts with "---", as Helm does. The parts add up to the text.
func documents(text string) []string {
	var parts []string
	for {
		end := strings.Index(text, "\n---")
		if end < 0 {
			return append(parts, text)
		}
		parts = append(parts, text[:end+1])
		text = text[end+1:]
	}
}

// parseDocument returns the head of a YAML document and its objects, of which a List has several.
func parseDocument(document string) (head, []Object, error) {
	data, err := yaml.YAMLToJSON([]byte(document))
	if err != nil {
		return head{}, nil, err
	}
	return flatten(data)
}

func flatten(data []byte) (head, []Object, error) {
	var top head
	if err := json.Unmarshal(data, &top); err != nil || top.Kind == "" {
		return top, nil, err
	}
	var items []json.RawMessage
	isList := json.Unmarshal(top.Items, &items) == nil
	if !isList {
		object := Object{top.APIVersion, top.Kind, top.Metadata.Namespace, top.Metadata.Name, data, top.kept()}
		return top, []Object{object}, nil
	}
	var objects []Object
	for _, item := range items {
		typed, err := withTypeOf(top, item)
		if err != nil {
			return top, nil, err
		}
		_, inner, err := flatten(typed)
		if err != nil {
			return top, nil, err
		}
		objects = append(objects, inner...)
	}
	return top, objects, nil
}

// withTypeOf gives an item that names no type that of its list, as Helm does. The API server writes a
// CustomResourceDefinitionList with such items.
func withTypeOf(list head, item []byte) ([]byte, error) {
	var object fields
	if err := json.Unmarshal(item, &object); err != nil {
		return nil, err
	}
	if object == nil || object["kind"] != nil || object["apiVersion"] != nil {
		return item, nil
	}
	kind, kindErr := json.Marshal(strings.TrimSuffix(list.Kind, "List"))
	version, versionErr := json.Marshal(list.APIVersion)
	if err := errors.Join(kindErr, versionErr); err != nil {
		return nil, err
	}
	object["kind"], object["apiVersion"] = kind, version
	return json.Marshal(object)
}

// ObjectsIn returns the objects of a manifest that are not CRDs.
func ObjectsIn(manifest string) ([]Object, error) {
	var objects []Object
	for _, document := range documents(manifest) {
		_, found, err := parseDocument(document)
		if err != nil {
			return nil, err
		}
		objects = append(objects, slices.DeleteFunc(found, Object.isCRD)...)
	}
	return objects, nil
}

// CRDsIn returns the CRDs in YAML of any number of documents.
func CRDsIn(text string, place Place) ([]CRD, error) { return new(crdParser).parse(text, place) }

// crdParser finds CRDs in YAML. It parses each distinct document once, because the revisions of a release
// mostly repeat the same megabytes of schema. It is safe for concurrent use.
type crdParser struct {
	// parsed maps the hash of a document to a func() ([]CRD, error).
	parsed sync.Map
}

func (p *crdParser) parse(text string, place Place) ([]CRD, error) {
	var crds []CRD
	for _, document := range documents(text) {
		if !strings.Contains(document, crdKind) {
			continue
		}
		once := sync.OnceValues(func() ([]CRD, error) { return crdsOfDocument(document) })
		first, _ := p.parsed.LoadOrStore(sha256.Sum256([]byte(document)), once)
		found, err := first.(func() ([]CRD, error))()
		if err != nil {
			return nil, fmt.Errorf("a document of the %s: %w", place, err)
		}
		for _, crd := range found {
			crd.Place = place
			if place != InManifest {
				crd.DeletedBy, crd.Bare = "", false
			}
			crds = append(crds, crd)
		}
	}
	return crds, nil
}

// crdsOfDocument returns the CRDs of a document as they would be in a manifest.
func crdsOfDocument(document string) ([]CRD, error) {
	top, objects, err := parseDocument(document)
	deletedBy := Uninstall
	if top.kept() {
		deletedBy = ""
	}
	var crds []CRD
	for _, object := range objects {
		if !object.isCRD() {
			continue
		}
		crds = append(crds, CRD{Name: object.Name, DeletedBy: deletedBy, Bare: !object.kept, Document: object.Document})
	}
	return crds, err
}

func (o Object) isCRD() bool {
	return o.Kind == crdKind && strings.HasPrefix(o.APIVersion, "apiextensions.k8s.io/")
}
