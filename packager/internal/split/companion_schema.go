package split

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/crdsplit/crdsplit/internal/format"
)

// schema is the part of JSON Schema that the companion's uses.
type schema struct {
	Dialect     string            `json:"$schema,omitempty"`
	Description string            `json:"description,omitempty"`
	Type        []string          `json:"type,omitempty"`
	Pattern     string            `json:"pattern,omitempty"`
	Items       *schema           `json:"items,omitempty"`
	Properties  map[string]schema `json:"properties,omitempty"`
	Patterns    map[string]schema `json:"patternProperties,omitempty"`
	// Others is false, or the schema of the properties that are not listed.
	Others any `json:"additionalProperties,omitempty"`
}

// helmsKeys matches the keys that Helm adds to the values for the companion's subcharts. An upgrade
// with --reuse-values brings back those of the earlier version, whatever subcharts that had.
const helmsKeys = "^(global|" + standaloneAlias + "|crd-(source|standalone|files-[0-9]+)|" +
	"(" + format.CarrierKinds + ")_.*)$"

// optional returns the schema of a value that may also be null, which means unset.
func optional(kind, description string) schema {
	return schema{Type: []string{kind, "null"}, Description: description}
}

// closed returns the schema of a table that has no other keys.
func closed(description string, properties map[string]schema) schema {
	table := optional("object", description)
	table.Properties = properties
	table.Others = false
	return table
}

// tableOf returns the schema of a table with any keys.
func tableOf(kind, description string) schema {
	table := optional("object", description)
	table.Others = optional(kind, "")
	return table
}

// companionSchema rejects a value of the wrong type, and a mistyped key below the top.
func (s *splitter) companionSchema() ([]byte, error) {
	top := optional("object", "")
	top.Dialect = "http://json-schema.org/draft-07/schema#"
	top.Properties = s.companionValues()
	data, err := json.MarshalIndent(top, "", "  ")
	return append(data, '\n'), err
}

// knownValues returns a pattern for the keys at the top of the companion's values. A template rejects
// any other. The schema must not, since helm lint --with-subcharts gives it the parent's values.
func (s *splitter) knownValues() string {
	return wholeKey(slices.Sorted(maps.Keys(s.companionValues()))) + "|" + helmsKeys
}

func (s *splitter) companionValues() map[string]schema {
	groups := closed("false leaves out one API group.", map[string]schema{format.CarrierAlone: {}})
	groups.Patterns = map[string]schema{helmsKeys: {}}
	for _, key := range s.groupKeys() {
		groups.Properties[key] = optional("boolean", "")
	}
	if s.needs.NamesVary {
		groups.Others = optional("boolean", "")
	}
	texts := optional("object", "Added to each templated CRD.")
	texts.Others = schema{Type: []string{"string"}}
	exclude := optional("array", "The names of CRDs to leave out.")
	exclude.Items = &schema{Type: []string{"string"}}

	// An earlier version may have needed a CA, and its empty default comes back with --reuse-values.
	caBundle := optional("string", "The webhook's CA certificate in base64, where upstream generates one.")
	caBundle.Pattern = "^$"
	if s.needs.Random {
		caBundle.Pattern = "^[A-Za-z0-9+/=]*$"
	}

	return map[string]schema{
		"enabled":     optional("boolean", "false leaves out every CRD."),
		"installOnce": optional("boolean", "true delivers the CRDs from crds/, and false as templates."),
		"groups":      groups,
		"guard":       optional("boolean", "false skips the check that no switch deletes a CRD."),
		"annotations": texts,
		"labels":      texts,
		"folders":     tableOf("boolean", "Overrides the conditions of one subchart's crds/."),
		"exclude":     exclude,
		"overwrite":   optional("boolean", "true adopts a CRD even where that narrows it."),
		"parent": closed("The release that the CRDs refer to.", map[string]schema{
			"releaseName": optional("string", ""),
			"namespace":   optional("string", ""),
			"values":      optional("object", ""),
		}),
		"caBundle": caBundle,
		"internal": {},
		"tags":     {},
	}
}
