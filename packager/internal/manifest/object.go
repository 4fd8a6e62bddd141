package manifest

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"
)

// Names that Kubernetes, Helm and cert-manager give meaning to.
const (
	CRDKind        = "CustomResourceDefinition"
	HookAnnotation = "helm.sh/hook"
	// caAnnotationPrefix starts the annotations that say where a webhook's CA comes from.
	caAnnotationPrefix = "cert-manager.io/inject-"
)

// Object is one Kubernetes object. An item of a List is an object of its own.
type Object struct {
	// Text is the document, without space around it.
	Text       string
	APIVersion string
	Kind       string
	// Metadata is the decoded metadata field. It is shared, and must not be modified.
	Metadata map[string]any

	// metadata is where that field stands in Text. It is empty where the
	// field cannot be replaced by itself.
	metadata span
}

// Name returns metadata.name.
func (o Object) Name() string { return scalar(o.Metadata["name"]) }

// Namespace returns metadata.namespace.
func (o Object) Namespace() string { return scalar(o.Metadata["namespace"]) }

// IsCRD tells whether the object is a CustomResourceDefinition.
func (o Object) IsCRD() bool { return o.Kind == CRDKind }

// Group returns a CRD's API group, which Kubernetes requires its name to end with.
func (o Object) Group() string { return GroupOf(o.Name()) }

// GroupOf returns the API group of the CRD with this name.
func GroupOf(crdName string) string {
	_, group, _ := strings.Cut(crdName, ".")
	return group
}

var crdName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$`)

// ValidCRDName tells whether Kubernetes could accept a CRD of this name.
func ValidCRDName(name string) bool { return len(name) <= 253 && crdName.MatchString(name) }

// Section returns the labels or the annotations.
func (o Object) Section(name string) map[string]string {
	entries, _ := o.Metadata[name].(map[string]any)
	section := make(map[string]string, len(entries))
	for key, value := range entries {
		section[key] = scalar(value)
	}
	return section
}

// Annotation returns one annotation, or "".
func (o Object) Annotation(key string) string {
	annotations, _ := o.Metadata["annotations"].(map[string]any)
	return scalar(annotations[key])
}

// Hook returns the Helm hooks that the object is.
func (o Object) Hook() string { return o.Annotation(HookAnnotation) }

// IsDeadHook tells whether the object is Helm 2's crd-install hook, which
// later versions of Helm skip.
func (o Object) IsDeadHook() bool { return strings.Contains(o.Hook(), "crd-install") }

// Decode parses the whole object. Numbers are json.Number.
func (o Object) Decode() (map[string]any, error) { return decode(o.Text) }

func scalar(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case string:
		return value
	}
	return fmt.Sprint(value)
}

// decode returns nil for a document that holds nothing but comments.
func decode(text string) (map[string]any, error) {
	data, err := yaml.YAMLToJSON([]byte(text + "\n"))
	if err != nil {
		return nil, err
	}
	tree, err := decodeJSON(data)
	if err != nil || tree == nil {
		return nil, err
	}
	object, ok := tree.(map[string]any)
	if !ok {
		return nil, errors.New("the document is not a mapping")
	}
	return object, nil
}

// encode writes a decoded object as block YAML.
func encode(object map[string]any) (Object, error) {
	data, err := yaml.Marshal(object)
	if err != nil {
		return Object{}, err
	}
	text := strings.TrimSpace(string(data))
	return newObject(text, object, entry(text, "metadata")), nil
}

func newObject(text string, head map[string]any, metadata span) Object {
	o := Object{Text: text, APIVersion: scalar(head["apiVersion"]), Kind: scalar(head["kind"]), metadata: metadata}
	o.Metadata, _ = head["metadata"].(map[string]any)
	return o
}

// body returns the text before and after the metadata.
func (o Object) body() (before, after string) {
	return o.Text[:o.metadata.start], o.Text[o.metadata.end:]
}
