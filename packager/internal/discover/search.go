package discover

import (
	"context"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// maxTrials bounds the renders spent on one template.
const maxTrials = 40

// search looks for upstream values under which more CRDs are delivered.
type search struct {
	*finder
	// values is the best found so far, and crds what it delivers.
	values map[string]any
	crds   []render.Object
}

// turnOn adds to the values whatever settings make one instance of a template
// deliver more CRDs.
func (s *search) turnOn(ctx context.Context, n *Instance, t *Template) error {
	trials := s.trials(n, t)
	for _, settings := range trials[:min(len(trials), maxTrials)] {
		if s.complete(t) {
			break
		}
		if err := s.try(ctx, n, settings); err != nil {
			return err
		}
	}
	return nil
}

// complete tells whether all that a template can make has been found.
func (s *search) complete(t *Template) bool {
	found := Names(s.crds)
	return len(t.sites) > 0 && !slices.ContainsFunc(t.sites, func(site site) bool { return !found[site.name] })
}

// trials lists settings worth a render: first those that the template's
// conditions call for, then flips of the booleans that it reads.
func (s *search) trials(n *Instance, t *Template) [][]setting {
	var all ways
	guards := t.opaqueGuards
	for _, site := range t.sites {
		guards = append(slices.Clip(guards), site.guard)
	}
	for _, g := range guards {
		all = append(all, s.waysTo(n, t.unit, g)...)
	}
	var on []setting
	for _, read := range t.unit.reads {
		for _, source := range []any{ValueAt(s.defaults, n.valuesPath(read)), ValueAt(n.Chart.Helm.Values, read)} {
			walkValues(source, read, func(path []string, leaf any) {
				if value, ok := leaf.(bool); ok && path != nil {
					flip := setting{n.valuesPath(path), !value}
					if all = append(all, append(n.switchOn(), flip)); !value {
						on = append(on, flip)
					}
				}
			})
		}
	}
	all = append(all, append(n.switchOn(), on...))
	seen := map[string]bool{}
	return slices.DeleteFunc(all, func(settings []setting) bool {
		key := describe(s.changes(n, settings))
		defer func() { seen[key] = true }()
		return seen[key]
	})
}

// waysTo returns the ways to a guard, as settings of the top chart's values.
func (f *finder) waysTo(n *Instance, u *unit, g *guard) ways {
	var all ways
	for _, way := range (&solver{program: f.program, unit: u}).reach(g) {
		settings := n.switchOn()
		for _, s := range way {
			settings = append(settings, setting{n.valuesPath(s.path), s.value})
		}
		all = append(all, settings)
	}
	return all
}

// changes leaves out the settings that hold already, and those that the user made.
func (s *search) changes(n *Instance, settings []setting) []setting {
	return slices.DeleteFunc(slices.Clone(settings), func(wish setting) bool {
		if ValueAt(s.values, wish.path) != nil {
			return true
		}
		current := ValueAt(s.defaults, wish.path)
		if own := n.valuesPath(nil); current == nil && len(wish.path) > len(own) {
			current = ValueAt(n.Chart.Helm.Values, wish.path[len(own):])
		}
		if _, isList := wish.value.([]any); isList {
			return false
		}
		switch value := current.(type) {
		case map[string]any, []any:
			return true
		case string:
			return wish.value == value || wish.value == (value != "")
		}
		return wish.value == current || current == nil && wish.value == false
	})
}

// try keeps the settings if they deliver more CRDs, less those that are not needed.
func (s *search) try(ctx context.Context, n *Instance, settings []setting) error {
	if settings = s.changes(n, settings); len(settings) == 0 {
		return nil
	}
	best, err := s.deliver(ctx, settings)
	if err != nil || len(Names(best)) <= len(Names(s.crds)) {
		return err
	}
	for i := len(settings) - 1; i >= 0 && len(settings) > 1; i-- {
		fewer := slices.Delete(slices.Clone(settings), i, i+1)
		crds, err := s.deliver(ctx, fewer)
		if err != nil {
			return err
		}
		if len(Names(crds)) >= len(Names(best)) {
			settings, best = fewer, crds
		}
	}
	s.values, s.crds = apply(s.values, settings), best
	return nil
}

// deliver returns the CRDs under further settings, or none where those do not render.
func (s *search) deliver(ctx context.Context, settings []setting) ([]render.Object, error) {
	result, err := s.engine.Render(ctx, s.chart, render.Request{Values: apply(s.values, settings), Release: ProbeRelease, Only: s.matters})
	if err != nil || slices.ContainsFunc(result.Templates, func(o render.Output) bool { return o.Err != nil }) {
		return nil, ctx.Err()
	}
	objects, _ := s.engine.Objects(result, manifest.Heads) // a guess may well break the output
	return render.CRDs(objects), nil
}

// matters tells whether a template can make a CRD or change the values of one that does.
func (f *finder) matters(c *chartfile.Chart, file string) bool {
	return f.candidates[Ref{c, file}] != nil || f.preparers[Ref{c, file}]
}

func apply(values map[string]any, settings []setting) map[string]any {
	for _, s := range settings {
		values = With(values, s.path, s.value)
	}
	return values
}

func describe(settings []setting) string {
	var text strings.Builder
	for _, s := range settings {
		text.WriteString(strings.Join(s.path, ".") + "=" + render.JSON(s.value) + ",")
	}
	return text.String()
}

// Names returns the names of the CRDs among objects.
func Names(objects []render.Object) map[string]bool {
	set := map[string]bool{}
	for _, crd := range render.CRDs(objects) {
		set[crd.Name()] = true
	}
	return set
}
