package split

import (
	"context"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Tied is a CRD that installOnce=true cannot deliver, since no file can stand for its template.
type Tied struct {
	Name  string `yaml:"name"`
	Group string `yaml:"group"`
	Why   string `yaml:"why"`
}

// freeze turns the templated CRDs of the set into files for crds/. It renders them for a second
// release, and so learns what depends on the release or is random.
func (s *splitter) freeze(ctx context.Context) error {
	unique, _ := render.EachOnce(render.CRDs(s.inv.Set.Objects))
	crds := filter(unique, func(crd render.Object) bool { return !crd.InFolder() && s.wants(crd.Group()) })
	if len(crds) == 0 {
		return nil
	}
	elsewhere, err := s.renderElsewhere(ctx)
	if err != nil {
		return err
	}
	for _, crd := range crds {
		other := elsewhere[originOf(crd)]
		why, err := whyTied(crd, other)
		if err != nil {
			return err
		}
		if why != "" {
			s.tied = append(s.tied, Tied{Name: crd.Name(), Group: crd.Group(), Why: why})
			continue
		}
		frozen, err := s.protect(crd.Object, func(section, key string) bool {
			value, ok := other.Section(section)[key]
			return !ok || value != crd.Section(section)[key] || strings.HasPrefix(key, manifest.HookAnnotation)
		})
		if err != nil {
			return err
		}
		s.frozen = append(s.frozen, frozen)
	}
	return nil
}

// origin identifies a CRD across renders.
type origin struct{ path, name string }

func originOf(crd render.Object) origin { return origin{crd.From.Path, crd.Name()} }

// renderElsewhere runs only the templates that CRDs need, with the values of the set, for another release.
func (s *splitter) renderElsewhere(ctx context.Context) (map[origin]*manifest.Object, error) {
	templates := s.imitatedTemplates()
	request := render.Request{Values: s.inv.CRDValues, Release: discover.OtherRelease}
	request.Only = func(c *chartfile.Chart, file string) bool {
		return slices.ContainsFunc(templates, func(t *discover.Template) bool { return t.Chart == c && t.File == file })
	}
	rendering, err := discover.Render(ctx, s.engine, s.inv.Chart, request, manifest.Heads)
	if err != nil {
		return nil, err
	}
	crds := map[origin]*manifest.Object{}
	for _, crd := range slices.Backward(render.CRDs(rendering.Objects)) {
		crds[originOf(crd)] = &crd.Object
	}
	return crds, nil
}

// whyTied says why a CRD cannot be a file, given its copy for another release, or returns "".
func whyTied(crd render.Object, other *manifest.Object) (string, error) {
	if crd.From.Refusal != "" || !manifest.ValidCRDName(crd.Name()) {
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
