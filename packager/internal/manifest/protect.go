package manifest

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	yaml "go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/internal/keep"
	"github.com/crdsplit/crdsplit/internal/yamledit"
)

// The annotations that Protect sets.
const (
	PolicyAnnotation = keep.PolicyAnnotation
	SyncAnnotation   = keep.OptionsAnnotation
)

// IsProtected tells whether the object has the annotations that Protect adds.
func (o Object) IsProtected() bool {
	return o.Annotation(keep.PolicyAnnotation) == keep.Policy && keep.HasOptions(o.Annotation(keep.OptionsAnnotation))
}

// Protect returns the object as a file, with the annotations that keep Helm and Argo CD from
// deleting it. It leaves out the labels and annotations for which drop, if given, returns true.
// The generated templates do the same at render time.
func (o Object) Protect(drop func(section, key string) bool) ([]byte, error) {
	o, err := o.withOwnMetadata()
	if err != nil {
		return nil, err
	}
	edited, err := yamledit.Rewrite([]byte(o.metadata.in(o.Text)+"\n"), func(root *yaml.Node) {
		metadata := yamledit.Child(root, "metadata", yaml.MappingNode)
		if drop != nil {
			o.dropEntries(metadata, drop)
		}
		annotations := yamledit.Child(metadata, "annotations", yaml.MappingNode)
		yamledit.Child(annotations, keep.PolicyAnnotation, yaml.ScalarNode).SetString(keep.Policy)
		options := keep.WithOptions(o.Annotation(keep.OptionsAnnotation), o.isLarge())
		yamledit.Child(annotations, keep.OptionsAnnotation, yaml.ScalarNode).SetString(options)
	})
	if err != nil {
		return nil, err
	}
	before, after := o.body()
	file := make([]byte, 0, len(o.Text)+len(edited)+len("---\n"))
	file = append(file, before...)
	file = append(file, bytes.TrimSuffix(edited, []byte("\n"))...)
	file = append(file, after...)
	return append(file, '\n'), nil
}

// withOwnMetadata returns the object in a form whose metadata can be replaced by itself.
func (o Object) withOwnMetadata() (Object, error) {
	if !o.metadata.isEmpty() {
		return o, nil
	}
	tree, err := o.Decode()
	if err != nil {
		return o, err
	}
	return encode(tree)
}

func (o Object) dropEntries(metadata *yaml.Node, drop func(section, key string) bool) {
	for _, section := range []string{"labels", "annotations"} {
		for _, key := range slices.Sorted(maps.Keys(o.Section(section))) {
			if drop(section, key) {
				yamledit.Delete(yamledit.Child(metadata, section, yaml.MappingNode), key)
			}
		}
	}
}

// isLarge tells whether the object, as JSON, is too large for a client-side apply.
func (o Object) isLarge() bool {
	// Less its deep indentation, YAML is about as long as its JSON, and seldom three times as long.
	const indent = "        "
	if len(o.Text) > 3*keep.ApplyLimit {
		return true
	}
	return len(o.Text) > keep.ApplyLimit && len(o.Text)-len(indent)*strings.Count(o.Text, indent) > keep.ApplyLimit
}

// OtherSyncOptions returns the sync options that Protect never touches.
func (o Object) OtherSyncOptions() []string {
	ours := strings.Split(keep.WithOptions("", true), ",")
	merged := strings.Split(keep.WithOptions(o.Annotation(keep.OptionsAnnotation), true), ",")
	return slices.DeleteFunc(merged, func(option string) bool { return slices.Contains(ours, option) })
}
