package manifest

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	yaml "go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/internal/yamledit"
)

// The annotations that keep Helm and Argo CD from deleting a CRD.
const (
	PolicyAnnotation = "helm.sh/resource-policy"
	SyncAnnotation   = "argocd.argoproj.io/sync-options"
)

// applyLimit is a little under the 256 KiB that annotations may hold. A
// client-side apply stores the whole object there, as JSON.
const applyLimit = 240 << 10

const serverSideApply = "ServerSideApply=true"

// IsProtected tells whether the object has the annotations that Protect adds.
func (o Object) IsProtected() bool {
	options := strings.Split(strings.ReplaceAll(o.Annotation(SyncAnnotation), " ", ""), ",")
	return o.Annotation(PolicyAnnotation) == "keep" && slices.Contains(options, "Prune=false") && slices.Contains(options, "Delete=false")
}

// Protect returns the object as a file, with the annotations that keep Helm and Argo CD
// from deleting it, and without the labels and annotations that drop names.
// The generated templates do the same at render time.
func (o Object) Protect(drop func(section, key string) bool) ([]byte, error) {
	if o.metadata.end == 0 {
		tree, err := o.Decode()
		if err != nil {
			return nil, err
		}
		if o, err = encode(tree); err != nil {
			return nil, err
		}
	}
	before, after := o.around()
	edited, err := yamledit.Rewrite([]byte(o.Text[o.metadata.start:o.metadata.end]+"\n"), func(root *yaml.Node) {
		metadata := yamledit.Child(root, "metadata", yaml.MappingNode)
		for _, section := range []string{"labels", "annotations"} {
			for _, key := range slices.Sorted(maps.Keys(o.Section(section))) {
				if drop != nil && drop(section, key) {
					yamledit.Delete(yamledit.Child(metadata, section, yaml.MappingNode), key)
				}
			}
		}
		annotations := yamledit.Child(metadata, "annotations", yaml.MappingNode)
		yamledit.Child(annotations, PolicyAnnotation, yaml.ScalarNode).SetString("keep")
		yamledit.Child(annotations, SyncAnnotation, yaml.ScalarNode).SetString(o.syncOptions())
	})
	file := append(make([]byte, 0, len(o.Text)+len(edited)), before...)
	file = append(file, bytes.TrimSuffix(edited, []byte("\n"))...)
	return append(append(file, after...), '\n'), err
}

// syncOptions merges the protective options into upstream's.
func (o Object) syncOptions() string {
	wanted := []string{"Prune=false", "Delete=false"}
	// Less its deep indentation, YAML is about as long as its JSON.
	if len(o.Text) > applyLimit && len(o.Text)-8*strings.Count(o.Text, "        ") > applyLimit {
		wanted = append(wanted, serverSideApply)
	}
	return strings.Join(append(o.syncOptionsBut(wanted), wanted...), ",")
}

// OtherSyncOptions returns the sync options that Protect never touches.
func (o Object) OtherSyncOptions() []string {
	return o.syncOptionsBut([]string{"Prune=", "Delete=", serverSideApply})
}

func (o Object) syncOptionsBut(replaced []string) []string {
	var options []string
	for option := range strings.SplitSeq(o.Annotation(SyncAnnotation), ",") {
		name, _, _ := strings.Cut(strings.TrimSpace(option), "=")
		if name != "" && !slices.ContainsFunc(replaced, func(other string) bool { return strings.HasPrefix(other, name+"=") }) {
			options = append(options, strings.TrimSpace(option))
		}
	}
	return options
}

// StripDescriptions returns a CRD without the descriptions in its schemas. A
// property that is named description stays, and so does one inside a default.
func (o Object) StripDescriptions() (Object, error) {
	tree, err := o.Decode()
	if err != nil {
		return o, err
	}
	stripCRD(tree)
	return encode(tree)
}

func stripCRD(crd map[string]any) {
	spec, _ := crd["spec"].(map[string]any)
	holders := []any{spec["validation"]} // v1beta1
	versions, _ := spec["versions"].([]any)
	for _, version := range versions {
		fields, _ := version.(map[string]any)
		holders = append(holders, fields["schema"])
	}
	for _, holder := range holders {
		fields, _ := holder.(map[string]any)
		stripSchema(fields["openAPIV3Schema"])
	}
}

func stripSchema(node any) {
	switch schema := node.(type) {
	case []any:
		for _, item := range schema {
			stripSchema(item)
		}
	case map[string]any:
		delete(schema, "description")
		properties, _ := schema["properties"].(map[string]any)
		for _, property := range properties {
			stripSchema(property)
		}
		for _, keyword := range []string{"items", "additionalProperties", "allOf", "anyOf", "oneOf", "not"} {
			stripSchema(schema[keyword])
		}
	}
}
