package split

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// freeze returns the templated CRDs of the companion's set as files for crds/,
// but for those whose names are taken. What cannot be a file goes to plan.Tied.
func (s *splitter) freeze(ctx context.Context, taken map[string]bool) ([]crdFile, error) {
	crds, _ := render.EachOnce(render.CRDs(s.inv.Set.Objects))
	crds = slices.DeleteFunc(crds, func(crd render.Object) bool { return taken[crd.Name()] || !s.wants(crd.Group()) })
	if len(crds) == 0 {
		return nil, nil
	}
	others, err := s.renderElsewhere(ctx)
	if err != nil {
		return nil, err
	}
	var files []crdFile
	for _, crd := range crds {
		other := others[crd.From.Path+" "+crd.Name()]
		why, err := whyTied(crd, other)
		if err != nil {
			return nil, err
		}
		if why != "" {
			s.plan.Tied = append(s.plan.Tied, Tied{crd.Name(), crd.Group(), why})
			continue
		}
		file, err := s.crdFile(crd.Object, func(section, key string) bool {
			value, ok := other.Section(section)[key]
			return !ok || value != crd.Section(section)[key] || strings.HasPrefix(key, manifest.HookAnnotation)
		})
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// renderElsewhere returns the set's CRDs for another release, by path and name.
func (s *splitter) renderElsewhere(ctx context.Context) (map[string]*manifest.Object, error) {
	needed := map[discover.Ref]bool{}
	for _, t := range s.runs() {
		needed[t.Ref] = true
	}
	rendering, err := discover.Render(ctx, s.engine, s.inv.Chart, render.Request{
		Values: s.inv.CRDValues, Release: discover.OtherRelease,
		Only: func(c *chartfile.Chart, file string) bool { return needed[discover.Ref{Chart: c, File: file}] },
	}, manifest.Heads)
	if err != nil {
		return nil, err
	}
	others := map[string]*manifest.Object{}
	for _, crd := range render.CRDs(rendering.Objects) {
		key := crd.From.Path + " " + crd.Name()
		others[key] = cmp.Or(others[key], &crd.Object)
	}
	return others, nil
}

func whyTied(crd render.Object, other *manifest.Object) (string, error) {
	if crd.From.Refusal != "" || !discover.ValidName(crd.Name()) {
		return "it needs values that have no default", nil
	}
	if other == nil {
		return "its name depends on the release", nil
	}
	difference, err := manifest.Essence.Compare(crd.Object, *other)
	if difference == nil {
		return "", err
	}
	return "its " + difference.Field + " depends on the release", nil
}
