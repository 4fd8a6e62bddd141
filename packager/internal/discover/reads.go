package discover

import (
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/discover/analysis"
)

// Reads returns the paths of the values of its chart that the template may read. The empty path
// stands for all of them.
func (t *Template) Reads() [][]string {
	if t.script.Has(analysis.UsesAllValues) {
		return [][]string{nil}
	}
	return slices.Collect(t.script.Reads())
}

// MayInclude tells whether the template could come to include a named template.
func (t *Template) MayInclude(name string) bool {
	return t.script.MayIncludeAny() || slices.Contains(t.script.Helpers, name)
}
