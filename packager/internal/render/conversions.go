package render

import (
	"encoding/json"
	"hash/maphash"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
)

// conversion is a call of a costly function on a text. A template that has effects runs in every
// render of a proof, and most of its time goes into the same few of these.
type conversion struct {
	function, text string
	// old and with are the other arguments of replace and splitList.
	old, with string
}

// smallConversions outlive an engine, because other charts and versions repeat them.
var smallConversions = cache.New[conversion, any](4 << 20)

const maxSmallText = 4 << 10

// convert returns what compute does. Its result takes about bytesPerByte for each byte of the text.
func convert[T any](x *executor, call conversion, bytesPerByte int, compute func(text string) T) T {
	results := x.current.engine.conversions
	if len(call.text) <= maxSmallText {
		results = smallConversions
	}
	if known, ok := results.Get(call); ok {
		return known.(T)
	}
	if results == smallConversions {
		call.text = strings.Clone(call.text) // It may be a part of a much larger text.
	}
	result := compute(call.text)
	results.Put(call, result, (1+bytesPerByte)*len(call.text))
	return result
}

// intern returns output as a string. Each mode prints the same CRDs, and they then share their memory.
func (m *memory) intern(output []byte) string {
	if len(output) <= maxSmallText {
		return string(output)
	}
	key := maphash.Bytes(digestSeed, output)
	if known, ok := m.texts.Get(key); ok && known == string(output) {
		return known
	}
	text := string(output)
	m.texts.Put(key, text, len(text))
	return text
}

// rememberingFunctions give the same results as Helm's functions of these names.
func (x *executor) rememberingFunctions() template.FuncMap {
	return template.FuncMap{
		"toYaml":    x.toYAML,
		"fromYaml":  func(text string) map[string]any { return x.decode("fromYaml", unmarshalYAML, text) },
		"fromJson":  func(text string) map[string]any { return x.decode("fromJson", json.Unmarshal, text) },
		"replace":   x.replace,
		"splitList": x.splitList,
		"regexMatch": func(pattern, text string) bool {
			compiled, err := compilePattern(pattern)
			return err == nil && compiled.MatchString(text)
		},
		"regexFind": func(pattern, text string) (string, error) {
			compiled, err := compilePattern(pattern)
			if err != nil {
				return "", err
			}
			return compiled.FindString(text), nil
		},
	}
}

func (x *executor) toYAML(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		return ""
	}
	return convert(x, conversion{function: "toYaml", text: string(data)}, 2, func(string) string {
		out, _ := yaml.JSONToYAML(data) // Helm returns nothing for an error too.
		return strings.TrimSuffix(string(out), "\n")
	})
}

func (x *executor) decode(function string, unmarshal func([]byte, any) error, text string) map[string]any {
	return CopyValues(convert(x, conversion{function: function, text: text}, 5, func(text string) map[string]any {
		return decodeMap(unmarshal, text)
	}))
}

func (x *executor) replace(old, with, text string) string {
	if len(text) <= maxSmallText || !strings.Contains(text, old) {
		return strings.ReplaceAll(text, old, with)
	}
	return convert(x, conversion{"replace", text, old, with}, 1, func(text string) string {
		return strings.ReplaceAll(text, old, with)
	})
}

func (x *executor) splitList(separator, text string) []string {
	if len(text) <= maxSmallText {
		return strings.Split(text, separator)
	}
	call := conversion{function: "splitList", text: text, old: separator}
	return slices.Clone(convert(x, call, 0, func(text string) []string {
		return slices.Collect(strings.SplitSeq(text, separator)) // Split would search the text twice.
	}))
}

var patterns = cache.New[string, *regexp.Regexp](1 << 20)

func compilePattern(pattern string) (*regexp.Regexp, error) {
	if known, ok := patterns.Get(pattern); ok {
		return known, nil
	}
	pattern = strings.Clone(pattern)
	compiled, err := regexp.Compile(pattern)
	if err == nil {
		const bytesPerByte = 200
		patterns.Put(pattern, compiled, bytesPerByte*len(pattern))
	}
	return compiled, err
}
