package render

import (
	"bytes"
	"cmp"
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

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// statelessFunctions are the template functions of both Helms, but for those that need a run.
var statelessFunctions = sync.OnceValue(func() template.FuncMap {
	functions := sprig.TxtFuncMap()
	delete(functions, "env")
	delete(functions, "expandenv")
	maps.Copy(functions, template.FuncMap{
		"toYamlPretty":  toPrettyYAML,
		"toJson":        JSON,
		"toToml":        toTOML,
		"fromToml":      func(text string) map[string]any { return decodeMap(toml.Unmarshal, text) },
		"fromJsonArray": func(text string) []any { return decodeList(json.Unmarshal, text) },
		"fromYamlArray": func(text string) []any { return decodeList(unmarshalYAML, text) },
		"getHostByName": func(string) string { return "" },
		"deepCopy":      deepCopy,
		"print":         sprint,
		"semverCompare": semverCompare(functions["semverCompare"].(func(string, string) (bool, error))),
		"toString":      toString(functions["toString"].(func(any) string)),
	})
	maps.Copy(functions, orderedFunctions)
	maps.Copy(functions, rememberingFunctions)
	for _, name := range helm4Functions {
		functions[name] = borrowFromHelm4(name)
	}
	return functions
})

// orderedFunctions replace those of Sprig that follow Go's random order of maps.
var orderedFunctions = template.FuncMap{
	"keys": func(tables ...map[string]any) []string {
		keys := []string{}
		for _, table := range tables {
			keys = append(keys, slices.Sorted(maps.Keys(table))...)
		}
		return keys
	},
	"values": func(table map[string]any) []any {
		values := []any{}
		for _, key := range slices.Sorted(maps.Keys(table)) {
			values = append(values, table[key])
		}
		return values
	},
}

// functions returns all template functions. Those with state act on the executor's current run.
func (x *executor) functions() template.FuncMap {
	functions := maps.Clone(statelessFunctions())
	x.random.onDraw = func() { x.current.recording.spoiled = true }
	maps.Copy(functions, x.random.functions())
	maps.Copy(functions, template.FuncMap{
		"include":        func(name string, dot any) (string, error) { return x.current.include(name, dot) },
		"tpl":            func(text string, dot any) (string, error) { return x.current.tpl(text, dot) },
		templateFunction: func(name string, dot any) (string, error) { return "", x.current.template(name, dot) },
		printFunction:    func(value reflect.Value) (reflect.Value, error) { return x.current.print(value) },
		"fail":           x.fail,
		"required":       x.required,
		"lookup":         x.lookup,
	})
	x.watchChanges(functions)
	return functions
}

func (x *executor) fail(message string) string {
	x.current.refuse(cmp.Or(message, "fail"))
	return ""
}

func (x *executor) required(message string, value any) any {
	if value == nil || value == "" {
		x.current.refuse(cmp.Or(message, "required"))
		return ""
	}
	return value
}

func (x *executor) lookup(_, kind, _, name string) map[string]any {
	x.current.recording.spoiled = true
	if x.current.lookup == nil {
		return map[string]any{}
	}
	return x.current.lookup(kind, name)
}

// watchChanges has each function that changes a map in place note that, and start a new epoch.
func (x *executor) watchChanges(functions template.FuncMap) {
	type table = map[string]any
	functions["set"] = func(into table, key string, value any) table {
		x.current.epoch++
		x.current.changes.beforeSet(into, key)
		into[key] = value
		return into
	}
	functions["unset"] = func(from table, key string) table {
		x.current.epoch++
		x.current.changes.beforeSet(from, key)
		delete(from, key)
		return from
	}
	for _, name := range []string{"merge", "mergeOverwrite"} {
		merge := functions[name].(func(table, ...table) any)
		functions[name] = func(into table, from ...table) any {
			x.current.noteMerge(into, from)
			return merge(into, from...)
		}
	}
	for _, name := range []string{"mustMerge", "mustMergeOverwrite"} {
		merge := functions[name].(func(table, ...table) (any, error))
		functions[name] = func(into table, from ...table) (any, error) {
			x.current.noteMerge(into, from)
			return merge(into, from...)
		}
	}
}

// functionNames tells the parser which functions exist.
var functionNames = sync.OnceValue(func() map[string]any {
	names := map[string]any(maps.Clone(statelessFunctions()))
	const (
		builtIn  = "and call html index js len not or print printf println urlquery eq ge gt le lt ne "
		needARun = "include tpl fail required lookup"
	)
	for name := range strings.FieldsSeq(builtIn + needARun) {
		names[name] = true
	}
	return names
})

// sprint is fmt.Sprint. That copies strings three times over, and a string here can be a whole CRD.
func sprint(values ...any) string {
	texts := make([]string, len(values))
	for i, value := range values {
		text, isText := value.(string)
		if !isText {
			return fmt.Sprint(values...)
		}
		texts[i] = text
	}
	return strings.Join(texts, "")
}

// toString is Sprig's function of that name, but does not copy a file's bytes.
func toString(plain func(any) string) func(any) string {
	return func(value any) string {
		if data, isFile := value.([]byte); isFile {
			return chartfile.Text(data)
		}
		return plain(value)
	}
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
