package render

import (
	"encoding/json"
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
	function string
	text     cache.Key
	// old and with are the function's other arguments.
	old, with string
}

// conversions outlive an engine, because other charts and versions repeat them.
var conversions = cache.New[conversion, any](32 << 20)

// convert returns what compute does. Its result takes about that many bytes.
func convert[T any](call conversion, bytes int, compute func() T) T {
	bytes += len(call.old) + len(call.with)
	result, _ := conversions.Remember(call, bytes, func() (any, error) { return compute(), nil })
	return result.(T)
}

// rememberingFunctions give the same results as Helm's functions of these names.
var rememberingFunctions = template.FuncMap{
	"toYaml":    toYAML,
	"fromYaml":  func(text string) map[string]any { return decode("fromYaml", unmarshalYAML, text) },
	"fromJson":  func(text string) map[string]any { return decode("fromJson", json.Unmarshal, text) },
	"replace":   replace,
	"splitList": splitList,
	"regexMatch": func(pattern, text string) bool {
		compiled, err := compilePattern(pattern)
		return err == nil && compiled.MatchString(text)
	},
	"regexFind": regexFind,
}

func toYAML(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		return ""
	}
	return convert(conversion{function: "toYaml", text: cache.KeyOfBytes(data)}, 2*len(data), func() string {
		out, _ := yaml.JSONToYAML(data) // Helm returns nothing for an error too.
		return strings.TrimSuffix(string(out), "\n")
	})
}

func decode(function string, unmarshal func([]byte, any) error, text string) map[string]any {
	call := conversion{function: function, text: cache.KeyOfString(text)}
	return CopyValues(convert(call, 5*len(text), func() map[string]any { return decodeMap(unmarshal, text) }))
}

func replace(old, with, text string) string {
	if len(text) < cache.LongText || len(with) > len(old) { // The size of a longer result is not known beforehand.
		return strings.ReplaceAll(text, old, with)
	}
	key := cache.KeyOfString(text)
	if !convert(conversion{"contains", key, old, ""}, 0, func() bool { return strings.Contains(text, old) }) {
		return text
	}
	return convert(conversion{"replace", key, old, with}, len(text), func() string {
		return strings.ReplaceAll(text, old, with)
	})
}

func splitList(separator, text string) []string {
	if len(text) < cache.LongText {
		return strings.Split(text, separator)
	}
	call := conversion{function: "splitList", text: cache.KeyOfString(text), old: separator}
	return slices.Clone(convert(call, len(text), func() []string {
		return slices.Collect(strings.SplitSeq(text, separator)) // Split would search the text twice.
	}))
}

// semverCompare is Sprig's function of that name, but parses each pair of arguments once.
func semverCompare(plain func(string, string) (bool, error)) func(string, string) (bool, error) {
	type outcome struct {
		holds bool
		err   error
	}
	return func(constraint, version string) (bool, error) {
		call := conversion{function: "semverCompare", text: cache.KeyOfString(version), old: constraint}
		known := convert(call, 0, func() outcome {
			holds, err := plain(constraint, version)
			return outcome{holds, err}
		})
		return known.holds, known.err
	}
}

func regexFind(pattern, text string) (string, error) {
	compiled, err := compilePattern(pattern)
	if err != nil {
		return "", err
	}
	if len(text) < cache.LongText {
		return compiled.FindString(text), nil
	}
	call := conversion{function: "regexFind", text: cache.KeyOfString(text), old: pattern}
	found := convert(call, 0, func() []int { return compiled.FindStringIndex(text) })
	if found == nil {
		return "", nil
	}
	return text[found[0]:found[1]], nil
}

var patterns = cache.New[cache.Key, *regexp.Regexp](1 << 20)

func compilePattern(pattern string) (*regexp.Regexp, error) {
	const bytesPerByte = 200
	return patterns.Remember(cache.KeyOf(pattern), bytesPerByte*len(pattern), func() (*regexp.Regexp, error) {
		return regexp.Compile(strings.Clone(pattern)) // The cache must not keep a larger text alive.
	})
}
