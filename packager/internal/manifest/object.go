package manifest

import (
	"encoding/json"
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
	// Metadata is the decoded metadata field.
	Metadata map[string]any

	// metadata is where that field stands in Text. It is empty where the
	// field cannot be replaced by itself.
	metadata span
}

type span struct{ start, end int }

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
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

func decode(text string) (map[string]any, error) {
	data, err := yaml.YAMLToJSON([]byte(text + "\n"))
	if err != nil {
		return nil, err
	}
	tree, err := decodeJSON(data)
	object, ok := tree.(map[string]any)
	if err == nil && !ok && tree != nil {
		err = errors.New("the document is not a mapping")
	}
	return object, err
}

// encode writes a decoded object as block YAML.
func encode(object map[string]any) (Object, error) {
	data, err := json.Marshal(object)
	if err == nil {
		data, err = yaml.JSONToYAML(data)
	}
	text := strings.TrimSpace(string(data))
	return newObject(text, object, entry(text, "metadata")), err
}

func newObject(text string, head map[string]any, metadata span) Object {
	o := Object{Text: text, APIVersion: scalar(head["apiVersion"]), Kind: scalar(head["kind"]), metadata: metadata}
	o.Metadata, _ = head["metadata"].(map[string]any)
	return o
}

func parseDocument(doc string, depth Depth) ([]Object, error) {
	head, plain := parseHead(doc)
	if plain && (depth == Heads || wellFormed(doc)) {
		return []Object{head}, nil
	}
	tree, err := decode(doc)
	if err != nil || tree == nil {
		return nil, err
	}
	whole := newObject(doc, tree, span{})
	if items, ok := tree["items"].([]any); ok && strings.HasSuffix(whole.Kind, "List") {
		return listItems(items)
	}
	if plain && head.Kind == whole.Kind && firstDifference("", head.Metadata, whole.Metadata) == nil {
		return []Object{head}, nil
	}
	return []Object{whole}, nil
}

func listItems(items []any) ([]Object, error) {
	var all []Object
	for _, item := range items {
		fields, ok := item.(map[string]any)
		if !ok {
			return nil, errors.New("an item of the List is not a mapping")
		}
		object, err := encode(fields)
		if err != nil {
			return nil, err
		}
		all = append(all, object)
	}
	return all, nil
}

var anchor = regexp.MustCompile(`[\s\[{,]&\S`)

// parseHead reads a block mapping's kind and metadata by themselves.
func parseHead(doc string) (Object, bool) {
	kind, metadata, version := entry(doc, "kind"), entry(doc, "metadata"), entry(doc, "apiVersion")
	if kind.end == 0 || metadata.end == 0 || anchor.MatchString(doc[metadata.start:metadata.end]) {
		return Object{}, false
	}
	head, err := decode(doc[version.start:version.end] + "\n" + doc[kind.start:kind.end] + "\n" + doc[metadata.start:metadata.end])
	object := newObject(doc, head, metadata)
	return object, err == nil && !strings.HasSuffix(object.Kind, "List")
}

// entry finds a top-level key and the indented lines below it.
func entry(doc, key string) span {
	start := 0
	if !strings.HasPrefix(doc, key+":") {
		if start = strings.Index(doc, "\n"+key+":") + 1; start == 0 {
			return span{}
		}
	}
	for end := start; ; end++ {
		next := strings.IndexByte(doc[end:], '\n')
		if next < 0 {
			return span{start, len(doc)}
		}
		if end += next; end+1 < len(doc) && !strings.ContainsRune(" \t\r\n#", rune(doc[end+1])) {
			return span{start, end}
		}
	}
}

// around returns the text before and after the metadata.
func (o Object) around() (before, after string) {
	return o.Text[:o.metadata.start], o.Text[o.metadata.end:]
}
