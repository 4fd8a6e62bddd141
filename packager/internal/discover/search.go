package discover

import (
	"context"
	"fmt"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover/analysis"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// maxTrials bounds the lists of settings that are tried on one template.
const maxTrials = 40

// search looks for upstream values under which more CRDs are delivered.
type search struct {
	*finder
	// selfContained passes over values whose CRDs would need something more from the user.
	selfContained bool
	// values are the best found so far, and crds what they deliver.
	values map[string]any
	crds   []render.Object
}

// chooseSet renders the set. If that is empty, it looks for values that turn the CRDs on.
func (f *finder) chooseSet(ctx context.Context) error {
	inv := f.inv
	inv.Set = inv.Default
	var err error
	if len(inv.CRDValues) > 0 {
		inv.Set, err = f.render(ctx, inv.CRDValues)
	}
	if err != nil || len(render.CRDs(inv.Set.Objects)) > 0 {
		return err
	}
	for _, selfContained := range []bool{true, false} {
		s := &search{finder: f, selfContained: selfContained, values: inv.CRDValues}
		if err := s.turnOnAll(ctx); err != nil {
			return err
		}
		if len(s.crds) > 0 {
			inv.CRDValues = s.values
			inv.Set, err = f.render(ctx, s.values)
			return err
		}
	}
	return nil
}

// explore renders what the picked templates make under other values, and adds it to what was seen.
func (f *finder) explore(ctx context.Context, picked func(*Template) bool) error {
	for _, instance := range f.inv.Instances {
		for _, t := range f.candidatesOf(instance) {
			if !picked(t) || t.isAllAmong(f.seen) {
				continue
			}
			s := &search{finder: f, crds: render.CRDs(f.inv.Default.Objects)}
			if err := s.turnOn(ctx, instance, t); err != nil {
				return err
			}
			f.seen = append(f.seen, s.crds...)
		}
	}
	return nil
}

// isAllAmong tells whether every CRD that the template can make is among the objects.
func (t *Template) isAllAmong(objects []render.Object) bool {
	found := Names(objects)
	isMissing := func(site analysis.Site) bool { return !found[site.Name] }
	return len(t.sites) > 0 && !slices.ContainsFunc(t.sites, isMissing)
}

func (s *search) turnOnAll(ctx context.Context) error {
	for _, instance := range s.inv.Instances {
		hasFolder := slices.ContainsFunc(s.inv.Folders, func(f *Folder) bool { return f.Chart == instance.Chart })
		if hasFolder {
			if err := s.try(ctx, instance, instance.switchOn()); err != nil {
				return err
			}
		}
		for _, t := range s.candidatesOf(instance) {
			if err := s.turnOn(ctx, instance, t); err != nil {
				return err
			}
		}
	}
	return nil
}

// turnOn adds to the values whatever settings make one instance of a template deliver more CRDs.
func (s *search) turnOn(ctx context.Context, instance *Instance, t *Template) error {
	if t.isAllAmong(s.crds) {
		return nil
	}
	for _, settings := range s.trials(instance, t) {
		if err := s.try(ctx, instance, settings); err != nil || t.isAllAmong(s.crds) {
			return err
		}
	}
	return nil
}

// trials lists the settings that are worth a render: first those that the template's conditions
// call for, then flips of the booleans that it reads.
func (s *search) trials(instance *Instance, t *Template) analysis.Ways {
	var all analysis.Ways
	for _, guard := range t.opaqueGuards {
		all = append(all, instance.waysTo(t.script, guard)...)
	}
	for _, site := range t.sites {
		all = append(all, instance.waysTo(t.script, site.Guard)...)
	}
	all = append(all, s.flips(instance, t)...)

	var distinct analysis.Ways
	seen := map[string]bool{}
	for _, settings := range all {
		key := fmt.Sprint(s.changes(instance, settings))
		if !seen[key] {
			seen[key] = true
			distinct = append(distinct, settings)
		}
		if len(distinct) == maxTrials {
			break
		}
	}
	return distinct
}

// flips returns a way for each boolean that a template reads, and one that turns them all on.
func (s *search) flips(instance *Instance, t *Template) analysis.Ways {
	var all analysis.Ways
	allOn := instance.switchOn()
	flip := func(path []string, value bool) {
		setting := valuetree.Setting{Path: instance.valuesPath(path), Value: !value}
		all = append(all, append(instance.switchOn(), setting))
		if !value {
			allOn = append(allOn, setting)
		}
	}
	for path := range t.script.Reads() {
		valuetree.BooleansBelow(valuetree.At(s.inv.Default.Values, instance.valuesPath(path)), path, flip)
		// The merged values lack those of a subchart that is off.
		valuetree.BooleansBelow(valuetree.At(instance.Chart.Helm.Values, path), path, flip)
	}
	return append(all, allOn)
}

// changes leaves out the settings that hold already, and those of values that were set before.
func (s *search) changes(instance *Instance, settings []valuetree.Setting) []valuetree.Setting {
	return slices.DeleteFunc(slices.Clone(settings), func(wish valuetree.Setting) bool {
		return valuetree.At(s.values, wish.Path) != nil || s.holdsByDefault(instance, wish)
	})
}

// holdsByDefault tells whether the default values make a setting needless, or unfit to be made.
func (f *finder) holdsByDefault(instance *Instance, wish valuetree.Setting) bool {
	if _, isList := wish.Value.([]any); isList {
		return false
	}
	current := valuetree.At(f.inv.Default.Values, wish.Path)
	if depth := len(instance.valuesPath(nil)); current == nil && len(wish.Path) > depth {
		current = valuetree.At(instance.Chart.Helm.Values, wish.Path[depth:])
	}
	switch current := current.(type) {
	case nil:
		return wish.Value == false
	case map[string]any, []any:
		return true // A scalar in its place would break the templates that look inside it.
	case string:
		return wish.Value == current || wish.Value == (current != "")
	default:
		return wish.Value == current
	}
}

// try keeps the settings if they deliver more CRDs, less those that are not needed for that.
// A guess may well break a template, so the only error is that of the context.
func (s *search) try(ctx context.Context, instance *Instance, settings []valuetree.Setting) error {
	settings = s.changes(instance, settings)
	if len(settings) == 0 {
		return nil
	}
	best := s.renderCRDs(ctx, valuetree.Apply(s.values, settings), render.Probe)
	if len(Names(best)) <= len(Names(s.crds)) {
		return ctx.Err()
	}
	for i := len(settings) - 1; i >= 0 && len(settings) > 1; i-- {
		fewer := slices.Delete(slices.Clone(settings), i, i+1)
		crds := s.renderCRDs(ctx, valuetree.Apply(s.values, fewer), render.Probe)
		if len(Names(crds)) >= len(Names(best)) {
			settings, best = fewer, crds
		}
	}
	// This check comes last, so that no setting is kept only because it hides a need. One that
	// turns off the generation of a CA, for instance, would leave the webhook without any.
	values := valuetree.Apply(s.values, settings)
	if !s.selfContained || !s.needsMore(ctx, values, best) {
		s.values, s.crds = values, best
	}
	return ctx.Err()
}

// renderCRDs runs only the templates that bear on CRDs. It returns nil if any of them breaks.
func (f *finder) renderCRDs(ctx context.Context, values map[string]any, release render.Installation) []render.Object {
	bearsOnCRDs := func(chart *chartfile.Chart, file string) bool {
		ref := Ref{Chart: chart, File: file}
		return f.candidates[ref] != nil || f.preparers[ref]
	}
	request := render.Request{Values: values, Release: release, Only: bearsOnCRDs}
	rendering, err := Render(ctx, f.engine, f.inv.Chart, request, manifest.Heads)
	if err != nil || slices.ContainsFunc(rendering.Templates, func(o render.Output) bool { return o.Err != nil }) {
		return nil
	}
	return render.CRDs(rendering.Objects)
}

// needsMore tells whether the companion could not install these CRDs as they are: a template asks
// for a value that has no default, generates part of a CRD anew at each render, or there are
// differing copies to choose from.
func (f *finder) needsMore(ctx context.Context, values map[string]any, crds []render.Object) bool {
	mayBeRandom := false
	for _, crd := range crds {
		if crd.From.Refusal != "" {
			return true
		}
		if t := f.candidates[refOf(crd.From)]; t != nil && t.UsesRandom {
			mayBeRandom = true
		}
	}
	if mayBeRandom {
		reseeded := render.Probe
		reseeded.Seed++
		crds = slices.Concat(crds, f.renderCRDs(ctx, values, reseeded))
	}
	_, conflicts := render.EachOnce(crds)
	return len(conflicts) > 0
}
