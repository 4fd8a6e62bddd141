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

// The sync options that Protect sets.
const (
	noPrune         = "Prune=false"
	noDelete        = "Delete=false"
	serverSideApply = "ServerSideApply=true"
)

// applyLimit is a little under the 256 KiB that annotations may hold. A client-side apply stores
// the whole object there, as JSON.
const applyLimit = 240 << 10

// IsProtected tells whether the object has the annotations that Protect adds.
func (o Object) IsProtected() bool {
	options := o.syncOptionsBut()
	return o.Annotation(PolicyAnnotation) == "keep" &&
		slices.Contains(options, noPrune) && slices.Contains(options, noDelete)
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
		yamledit.Child(annotations, PolicyAnnotation, yaml.ScalarNode).SetString("keep")
		yamledit.Child(annotations, SyncAnnotation, yaml.ScalarNode).SetString(o.protectedSyncOptions())
	})
	if err != nil {
		return nil, err
	}
	before, after := o.body()
	file := make([]byte, 0, len(o.Text)+len(edited))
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

// protectedSyncOptions merges the protective options into upstream's.
func (o Object) protectedSyncOptions() string {
	wanted := []string{noPrune, noDelete}
	// Less its deep indentation, YAML is about as long as its JSON.
	const eightSpaces = "        "
	if len(o.Text) > applyLimit && len(o.Text)-len(eightSpaces)*strings.Count(o.Text, eightSpaces) > applyLimit {
		wanted = append(wanted, serverSideApply)
	}
	return strings.Join(append(o.syncOptionsBut(wanted...), wanted...), ",")
}

// OtherSyncOptions returns the sync options that Protect never touches.
func (o Object) OtherSyncOptions() []string {
	return o.syncOptionsBut(noPrune, noDelete, serverSideApply)
}

// syncOptionsBut returns the object's sync options, without any that sets what one of replaced does.
func (o Object) syncOptionsBut(replaced ...string) []string {
	var options []string
	for option := range strings.SplitSeq(o.Annotation(SyncAnnotation), ",") {
		option = strings.TrimSpace(option)
		name, _, _ := strings.Cut(option, "=")
		setsTheSame := func(other string) bool { return strings.HasPrefix(other, name+"=") }
		if name != "" && !slices.ContainsFunc(replaced, setsTheSame) {
			options = append(options, option)
		}
	}
	return options
}
