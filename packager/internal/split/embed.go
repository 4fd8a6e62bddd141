package split

import (
	"bytes"
	"embed"
	"strconv"
	"strings"
	"sync"
	"text/template"

	"github.com/crdsplit/crdsplit/internal/markdown"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// The .tpl files are Helm templates that go into the charts. The others are
// filled in here, between [[ and ]].
//
//go:embed templates
var embedded embed.FS

// helpers returns the named Helm templates of one of the two charts, and the plan.
func (s *splitter) helpers(files ...string) []byte {
	var text strings.Builder
	for _, file := range files {
		data, _ := embedded.ReadFile("templates/" + file) // the names are constants
		text.Write(data)
	}
	named := strings.NewReplacer(`"crdsplit.`, `"`+s.prefix, "COMPANION", s.name).Replace(text.String())
	return []byte(named + "\n{{- define " + s.define("plan") + " }}{{ " + strconv.Quote(render.JSON(s.plan)) + " }}{{ end }}\n")
}

// define returns the quoted name of a generated named template. Such names are
// global, and an umbrella chart may hold several split charts or versions.
func (s *splitter) define(name string) string { return strconv.Quote(s.prefix + name) }

var texts = sync.OnceValue(func() *template.Template {
	set := template.New("").Delims("[[", "]]")
	switches, _ := embedded.ReadFile("templates/switches.yaml")
	set.Funcs(template.FuncMap{
		"code": markdown.Code,
		"indent": func(text string) string {
			return strings.ReplaceAll("  "+strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n  ")+"\n", "\n  \n", "\n\n")
		},
		"include": func(name string, data any) (string, error) {
			var out strings.Builder
			err := set.ExecuteTemplate(&out, name, data)
			return out.String(), err
		},
	})
	template.Must(set.New("switches").Parse(string(switches)))
	return template.Must(set.ParseFS(embedded, "templates/*-values.yaml", "templates/README.md"))
})

func fill(name string, data page) ([]byte, error) {
	var out bytes.Buffer
	err := texts().ExecuteTemplate(&out, name, data)
	return out.Bytes(), err
}
