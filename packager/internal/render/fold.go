package render

import (
	"maps"
	"strconv"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// folder spares Helm most of its work on values. Helm copies all of them, by
// reflection, several times for each subchart; yet a default that nothing
// overrides and no condition reads comes out as it went in. So such a default
// goes through as a short token.
type folder struct {
	// touched are the keys that anything might merge into or read, at any depth.
	touched map[string]bool
	// imports: a dependency imports values, which can land anywhere.
	imports bool
	folded  []any
}

const tokenPrefix = "\x00folded "

func newFolder(top *chartfile.Chart, given map[string]any) *folder {
	f := &folder{touched: map[string]bool{"global": true, "tags": true}}
	subcharts := map[string]bool{}
	walkCharts(top, func(c *chartfile.Chart) {
		subcharts[c.Name()] = true
		for _, dependency := range c.Helm.Metadata.Dependencies {
			subcharts[dependency.Alias] = true
			f.imports = f.imports || len(dependency.ImportValues) > 0
			for _, key := range strings.FieldsFunc(dependency.Condition, func(r rune) bool { return r == '.' || r == ',' || r == ' ' }) {
				f.touched[key] = true
			}
		}
	})
	for name := range subcharts {
		for key := range strings.SplitSeq(name, ".") {
			f.touched[key] = true
		}
	}
	var touch func(values map[string]any, own bool)
	touch = func(values map[string]any, own bool) {
		for key, value := range values {
			f.touched[key] = f.touched[key] || !own
			if section, ok := value.(map[string]any); ok && subcharts[key] {
				touch(section, false)
			}
		}
	}
	touch(given, false)
	walkCharts(top, func(c *chartfile.Chart) { touch(c.Helm.Values, true) })
	return f
}

func walkCharts(c *chartfile.Chart, visit func(*chartfile.Chart)) {
	visit(c)
	for _, sub := range c.Subcharts {
		walkCharts(sub, visit)
	}
}

// fold returns a chart's defaults with tokens for the untouched tables and lists.
func (f *folder) fold(defaults map[string]any) map[string]any {
	values := maps.Clone(defaults)
	for key, value := range defaults {
		switch value.(type) {
		case map[string]any, []any:
			if !f.imports && !f.touched[key] {
				values[key] = tokenPrefix + strconv.Itoa(len(f.folded))
				f.folded = append(f.folded, value)
			}
		}
	}
	return values
}

// unfold replaces the tokens. What it puts back is shared with the charts.
func (f *folder) unfold(values map[string]any) {
	for key, value := range values {
		switch v := value.(type) {
		case map[string]any:
			f.unfold(v)
		case string:
			if number, ok := strings.CutPrefix(v, tokenPrefix); ok {
				if i, err := strconv.ParseUint(number, 10, 31); err == nil && int(i) < len(f.folded) {
					values[key] = f.folded[i]
				}
			}
		}
	}
}
