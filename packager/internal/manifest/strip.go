package manifest

import "github.com/crdsplit/crdsplit/packager/internal/cache"

// strippedCRDs holds the results of StripDescriptions by the original.
var strippedCRDs = cache.New[cache.Key, Object](6 << 20)

// StripDescriptions returns a CRD without the descriptions in its schemas. A property that is named
// description stays, and so does one inside a default.
func (o Object) StripDescriptions() (Object, error) {
	key := cache.KeyOfString(o.Text)
	if stripped, ok := strippedCRDs.Get(key); ok {
		return stripped, nil
	}
	tree, err := o.Decode()
	if err != nil {
		return o, err
	}
	stripCRD(tree)
	stripped, err := encode(tree)
	if err != nil {
		return o, err
	}
	strippedCRDs.Put(key, stripped, len(stripped.Text))
	return stripped, nil
}

func stripCRD(crd map[string]any) {
	spec, _ := crd["spec"].(map[string]any)
	holders := []any{spec["validation"]} // This is where v1beta1 has its one schema.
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
