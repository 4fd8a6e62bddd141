package split

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/Masterminds/sprig/v3"

	"github.com/crdsplit/crdsplit/internal/format"
)

// FuzzHoistDefines holds a template to print the same once it is wrapped in a
// define, with its own defines beside it.
func FuzzHoistDefines(f *testing.F) {
	for _, seed := range []string{
		"a {{- define \"x\" -}} b {{ if . }}c{{ else if . }}{{ end }} {{- end }} d {{ template \"x\" . }}",
		"{{/* {{ define \"no\" }} */}} {{ \"}} {{ end }}\" }} {{ `\\` }}{{ '\"' }}\n{{ define `y` }}{{ end -}}\n z",
		"{ {{- block \"b\" . }}x{{ end }} {{-3}} {", "{{define \"a\"}}{{/**/}}{{end}}{{with $end := 1}}{{$end}}{{end}}",
	} {
		f.Add(seed)
	}
	run := func(source string) (string, error) {
		var out strings.Builder
		parsed, err := template.New("top").Parse(source)
		if err == nil {
			err = parsed.Execute(&out, true)
		}
		return out.String(), err
	}
	f.Fuzz(func(t *testing.T, source string) {
		if strings.Contains(source, "range") || strings.Contains(source, "top") {
			return // it could run for ever, or name the template itself
		}
		want, err := run(source)
		if err != nil {
			return
		}
		body, defines := hoistDefines(source)
		parts := []string{string(wrap("the body", body))}
		for _, define := range defines {
			parts = append(parts, define.text+"\n")
		}
		moved := strings.Join(parts, "")
		if got, err := run(moved + `{{- template "the body" . }}`); got != want || err != nil {
			t.Errorf("%q printed %q; %q printed %q, %v", source, want, moved, got, err)
		}
	})
}

// fakeFiles is .Files for a chart whose files hold their own old paths.
type fakeFiles struct{ folder string }

func (f fakeFiles) Get(name string) string {
	if rest, ok := strings.CutPrefix(name, f.folder+"/"); ok {
		return "crds/" + rest
	}
	return "not in the folder"
}

func (f fakeFiles) Glob(pattern string) map[string]string {
	return map[string]string{f.folder + "/a": f.Get(pattern), "other": ""}
}

// FuzzRelocateReads holds a template to print the same after its files have moved.
func FuzzRelocateReads(f *testing.F) {
	for _, seed := range []string{
		`"crds/text" {{ .Get "crds/a" }} {{ $.Get (printf "%s/)" "crds") | print "crds/" }} ` +
			`{{/* .Get "crds/" */}} {{ ".Get x" }} {{ .Get "files/crds/a"}}`,
		`{{ "crds/a" | .Get }}`, `{{ print ("crds/b"|$.Get) (.Get (.Get "crds/c")) -}} x {{ "crds/d" | (.).Get -}} y`,
		`{{ range $path, $text := .Glob "crds/*" -}} {{ $path }} {{ $text }} {{ $.Get $path }}{{ else }}none{{ end }}`,
	} {
		f.Add(seed)
	}
	run := func(source, folder string) (string, error) {
		var out strings.Builder
		parsed, err := template.New("").Funcs(sprig.HermeticTxtFuncMap()).Parse(source)
		if err == nil {
			err = parsed.Execute(&out, fakeFiles{folder})
		}
		return out.String(), err
	}
	unfair := regexp.MustCompile(`[0-9^]|\{\{[-\s]*[.$][-\s]*[|}]|print\w*\s*[.$]\W|upstream|template|block`)
	f.Fuzz(func(t *testing.T, source string) {
		if unfair.MatchString(source) {
			return // it could run for long, or print .Files itself
		}
		want, err := run(source, "crds")
		if err != nil || strings.Contains(want, "{crds}") || strings.Contains(want, "map[") {
			return
		}
		if got, err := run(relocateReads(source), format.RelocatedFolder); got != want || err != nil {
			t.Errorf("%s\nprinted %q;\n%s\nprinted %q, %v", source, want, relocateReads(source), got, err)
		}
	})
}

// FuzzAdmit holds a schema to stay JSON, and to gain the key and nothing else.
func FuzzAdmit(f *testing.F) {
	f.Add(`{"additionalProperties": false}`)
	f.Add("\ufeff{\r\n" + `"patternProperties": {}, "patternProperties": {"a": {}}, "unevaluatedProperties": false}`)
	f.Add(`{"$ref": "#/d/a~1b/0", "d": {"a/b": [` +
		`{"additionalProperties": {"type": "string"}, "anyOf": [{"$ref": "#/d/a~1b/0"}]}]}}`)
	f.Fuzz(func(t *testing.T, before string) {
		var want, got any
		if json.Unmarshal([]byte(strings.TrimPrefix(before, "\ufeff")), &want) != nil ||
			strings.Contains(before, "added") {
			return
		}
		after, err := admit([]byte(before), nil, "added")
		if err != nil {
			t.Fatal(err)
		}
		edited := false
		for _, path := range schemasOf(want, nil, nil, map[string]bool{}) {
			node := nodeAt(want, path).(map[string]any)
			restricts := func(keyword string) bool { return node[keyword] != nil && node[keyword] != true }
			if restricts("propertyNames") || slices.Contains(path, "propertyNames") {
				return // Validation judges that edit, in the shape schema-by-anchor.
			}
			if !restricts("additionalProperties") && !restricts("unevaluatedProperties") {
				continue
			}
			if _, isObject := node["patternProperties"].(map[string]any); !isObject {
				if _, present := node["patternProperties"]; present {
					return // not a schema
				}
				node["patternProperties"] = map[string]any{}
			}
			node["patternProperties"].(map[string]any)["added"] = map[string]any{"description": "Added by crdsplit."}
			edited = true
		}
		if !edited && string(after) != before {
			t.Errorf("%q needs no change, but became %q", before, after)
		}
		err = json.Unmarshal([]byte(strings.TrimPrefix(string(after), "\ufeff")), &got)
		if err != nil || !reflect.DeepEqual(want, got) {
			t.Errorf("%q became %q: %v", before, after, err)
		}
	})
}
