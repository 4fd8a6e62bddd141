package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"text/template"

	"github.com/BurntSushi/toml"
	"github.com/Masterminds/sprig/v3"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// pureFunctions are Helm's template functions that need no state.
var pureFunctions = sync.OnceValue(func() template.FuncMap {
	functions := sprig.TxtFuncMap()
	delete(functions, "env")
	delete(functions, "expandenv")
	sortedKeys := func(m map[string]any) []string { return slices.Sorted(maps.Keys(m)) }
	maps.Copy(functions, template.FuncMap{
		"print": fmt.Sprint, "printf": fmt.Sprintf, "println": fmt.Sprintln,
		"toJson": JSON, "mustToJson": JSON, "toToml": toTOML, "mustToToml": toTOML, "toYamlPretty": toPrettyYAML,
		"fromJson":      func(text string) map[string]any { return decodeMap(json.Unmarshal, text) },
		"fromToml":      func(text string) map[string]any { return decodeMap(toml.Unmarshal, text) },
		"fromJsonArray": func(text string) []any { return decodeList(json.Unmarshal, text) },
		"fromYamlArray": func(text string) []any { return decodeList(unmarshalYAML, text) },
		"getHostByName": func(string) string { return "" },
		"deepCopy":      deepCopy,
		// Sprig's keys and values come in Go's random map order.
		"keys": func(dicts ...map[string]any) []string {
			keys := []string{}
			for _, dict := range dicts {
				keys = append(keys, sortedKeys(dict)...)
			}
			return keys
		},
		"values": func(dict map[string]any) []any {
			values := []any{}
			for _, key := range sortedKeys(dict) {
				values = append(values, dict[key])
			}
			return values
		},
	})
	set := functions["set"].(func(map[string]any, string, any) map[string]any)
	functions["set"] = func(dict map[string]any, key string, value any) map[string]any {
		return set(dict, key, outside(dict, value))
	}
	return functions
})

// outside returns value, or a copy if it holds dict. A dict that holds itself
// would overflow the stack of whatever prints it, and that cannot be recovered.
func outside(dict map[string]any, value any) any {
	if holds(value, dict) {
		return deepCopy(value)
	}
	return value
}

func holds(value any, dict map[string]any) bool {
	inItem := func(item any) bool { return holds(item, dict) }
	switch v := value.(type) {
	case []any:
		return slices.ContainsFunc(v, inItem)
	case interface{ AsMap() map[string]any }:
		return inItem(v.AsMap())
	case map[string]any:
		for _, item := range v {
			if inItem(item) {
				return true
			}
		}
		return reflect.ValueOf(v).Pointer() == reflect.ValueOf(dict).Pointer()
	}
	return false
}

// JSON is the toJson function: it returns nothing for what JSON cannot hold.
func JSON(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func toTOML(value any) string {
	var out bytes.Buffer
	if err := toml.NewEncoder(&out).Encode(value); err != nil {
		return err.Error()
	}
	return out.String()
}

func toPrettyYAML(value any) string {
	var out bytes.Buffer
	encoder := yamlv3.NewEncoder(&out)
	encoder.SetIndent(2)
	if encoder.Encode(value) != nil {
		return ""
	}
	return strings.TrimSuffix(out.String(), "\n")
}

func unmarshalYAML(data []byte, into any) error { return yaml.Unmarshal(data, into) }

func decodeMap(unmarshal func([]byte, any) error, text string) map[string]any {
	decoded := map[string]any{}
	if err := unmarshal([]byte(text), &decoded); err != nil {
		decoded["Error"] = err.Error()
	}
	return decoded
}

func decodeList(unmarshal func([]byte, any) error, text string) []any {
	decoded := []any{}
	if err := unmarshal([]byte(text), &decoded); err != nil {
		return []any{err.Error()}
	}
	return decoded
}

// yamlCache remembers conversions: a proof repeats most of them in each render.
type yamlCache struct {
	encoded sync.Map // JSON to YAML
	decoded sync.Map // YAML to map[string]any
}

func (c *yamlCache) encode(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		return ""
	}
	if known, ok := c.encoded.Load(string(data)); ok {
		return known.(string)
	}
	out, _ := yaml.JSONToYAML(data)
	text := strings.TrimSuffix(string(out), "\n")
	c.encoded.Store(string(data), text)
	return text
}

func (c *yamlCache) decode(text string) map[string]any {
	known, ok := c.decoded.Load(text)
	if !ok {
		known = decodeMap(unmarshalYAML, text)
		c.decoded.Store(text, known)
	}
	return CopyValues(known.(map[string]any))
}

// CopyValues copies the maps and lists in values.
func CopyValues(values map[string]any) map[string]any {
	copied := maps.Clone(values)
	for key, value := range values {
		switch value.(type) {
		case nil, string, bool, float64:
		default:
			copied[key] = deepCopy(value)
		}
	}
	return copied
}

var sprigDeepCopy = sync.OnceValue(func() func(any) any { return sprig.GenericFuncMap()["deepCopy"].(func(any) any) })

// deepCopy is Sprig's, with a short cut for what YAML decodes to.
func deepCopy(value any) any {
	switch v := value.(type) {
	case nil, string, bool, float64, int, int64:
		return v
	case map[string]any:
		return CopyValues(v)
	case []any:
		copied := slices.Clone(v)
		for i, item := range v {
			copied[i] = deepCopy(item)
		}
		return copied
	}
	return sprigDeepCopy()(value)
}

// functionNames tells the parser which functions exist.
var functionNames = sync.OnceValue(func() map[string]any {
	names := map[string]any(maps.Clone(pureFunctions()))
	const (
		builtIn = "and call html index js len not or urlquery eq ge gt le lt ne "
		perRun  = "include tpl toYaml mustToYaml fromYaml fail required lookup"
	)
	for name := range strings.FieldsSeq(builtIn + perRun) {
		names[name] = true
	}
	return names
})
