package testchart

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"helm.sh/helm/v3/pkg/releaseutil"
	"sigs.k8s.io/yaml"
)

// Rendered is a chart as Helm renders it.
type Rendered struct {
	// Templates is each template's output by path.
	Templates map[string]string
	// Folder is the files of crds/, in the order in which Helm installs them.
	Folder []string
}

// Object is a decoded object.
type Object struct {
	Kind, Name string
	InFolder   bool
	Fields     map[string]any
}

// Annotations returns the object's annotations, which the caller may change.
func (o Object) Annotations() map[string]any {
	metadata := o.Fields["metadata"].(map[string]any)
	if metadata["annotations"] == nil {
		metadata["annotations"] = map[string]any{}
	}
	return metadata["annotations"].(map[string]any)
}

// Objects returns the objects of crds/ in their order, and then the others, sorted. Lists are opened.
func (r *Rendered) Objects() ([]Object, error) {
	inFolder, err := decodeAll(r.Folder, true)
	if err != nil {
		return nil, err
	}
	var texts []string
	for path, text := range r.Templates {
		if !strings.HasSuffix(path, "NOTES.txt") {
			texts = append(texts, text)
		}
	}
	templated, err := decodeAll(texts, false)
	key := func(o Object) string { return fmt.Sprint(o.Kind, o.Name, o.Fields["spec"], o.Fields) }
	slices.SortFunc(templated, func(a, b Object) int { return strings.Compare(key(a), key(b)) })
	return append(inFolder, templated...), err
}

func decodeAll(texts []string, inFolder bool) ([]Object, error) {
	var objects []Object
	for _, text := range texts {
		documents := releaseutil.SplitManifests(text)
		keys := slices.Collect(maps.Keys(documents))
		sort.Sort(releaseutil.BySplitManifestsOrder(keys))
		for _, key := range keys {
			items, err := decode(documents[key])
			if err != nil {
				return nil, err
			}
			for _, item := range items {
				fields := item.(map[string]any)
				name := fields["metadata"].(map[string]any)["name"].(string)
				objects = append(objects, Object{fields["kind"].(string), name, inFolder, fields})
			}
		}
	}
	return objects, nil
}

// decode returns the items of a List, or else the one object of a document, if it has one.
func decode(document string) ([]any, error) {
	keepNumbers := func(decoder *json.Decoder) *json.Decoder {
		decoder.UseNumber()
		return decoder
	}
	var fields map[string]any
	if err := yaml.Unmarshal([]byte(document+"\n"), &fields, keepNumbers); err != nil {
		return nil, fmt.Errorf("%w in\n%s", err, document)
	}
	items, isList := fields["items"].([]any)
	if isList || fields == nil {
		return items, nil
	}
	return []any{fields}, nil
}
