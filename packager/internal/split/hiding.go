package split

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// mayList tells whether a template of upstream uses a field as a whole, and not just one key of it.
// If that is .Subcharts or .Chart.Dependencies, it must not find the added subcharts there.
func (s *splitter) mayList(field string) bool {
	whole := regexp.MustCompile(regexp.QuoteMeta(field) + `($|[^.\w])`)
	return slices.ContainsFunc(s.inv.Helpers, func(ref discover.Ref) bool {
		if !bytes.Contains(ref.Source(), []byte(field)) {
			return false
		}
		return slices.ContainsFunc(actions(string(ref.Source())), func(a action) bool {
			return !a.isComment() && whole.MatchString(a.text)
		})
	})
}

// lostRepositories returns the repositories that the parent's dependencies no longer name.
func (s *splitter) lostRepositories() map[string]string {
	repositories := map[string]string{}
	for _, entry := range s.inv.Chart.Helm.Metadata.Dependencies {
		sub := render.Resolve(s.inv.Chart, entry)
		if entry.Repository != "" && sub != nil && s.rewrites(sub) {
			repositories[render.NameOf(entry)] = entry.Repository
		}
	}
	return repositories
}
