package render

import (
	"encoding/base64"
	"path"
	"strings"

	"github.com/gobwas/glob"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// files is the value of .Files.
type files map[string][]byte

// GetBytes returns a file, or nothing.
func (f files) GetBytes(name string) []byte {
	if data, ok := f[name]; ok {
		return data
	}
	return []byte{}
}

// Get returns a file as text.
func (f files) Get(name string) string { return chartfile.Text(f[name]) }

// Lines returns a file's lines.
func (f files) Lines(name string) []string {
	if len(f[name]) == 0 {
		return []string{}
	}
	return strings.Split(strings.TrimSuffix(f.Get(name), "\n"), "\n")
}

// Glob returns the files that match a pattern.
func (f files) Glob(pattern string) files {
	matches, found := Matcher(pattern), files{}
	for name, data := range f {
		if matches(name) {
			found[name] = data
		}
	}
	return found
}

// AsConfig returns the files as the data of a ConfigMap.
func (f files) AsConfig() string { return f.asData(chartfile.Text) }

// AsSecrets returns the files as the data of a Secret.
func (f files) AsSecrets() string { return f.asData(base64.StdEncoding.EncodeToString) }

func (f files) asData(encode func([]byte) string) string {
	data := map[string]string{}
	for name, content := range f {
		data[path.Base(name)] = encode(content)
	}
	out, _ := yaml.Marshal(data) // strings always encode
	return strings.TrimSuffix(string(out), "\n")
}

// Matcher returns the test that .Files.Glob applies to names. As in Helm, a
// pattern that is not valid matches everything.
func Matcher(pattern string) func(name string) bool {
	compiled, err := glob.Compile(pattern, '/')
	if err != nil {
		return func(string) bool { return true }
	}
	return compiled.Match
}
