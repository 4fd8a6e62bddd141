package images

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// This file finds the values that move an image although they hold no part of its name yet.

// valueRead matches a template's path into the values, such as .Values.a.b or ((.Values.a).b).c.
var valueRead = regexp.MustCompile(`\.Values((?:\)?\.\w+)+)`)

// partKeys are the keys that a helper may read from a mapping that it is handed whole. A template's
// text does not show which mapping that is, so they are tried in each mapping that it could be.
var partKeys = []string{"registry", "repository", "image", "name", "tag"}

// blankKnobs returns the values of one chart that are empty, or that its templates read and nothing sets.
func blankKnobs(values map[string]any, n instance) []knob {
	paths := map[string]valuePath{}
	isMapping := map[string]bool{"global": true}
	add := func(path valuePath) {
		if path[0] != "global" {
			path = n.scope.with(path...)
		}
		paths[path.String()] = path
		for depth := range path {
			isMapping[path[:depth].String()] = true
		}
	}
	own := n.scope.in(values)
	walkValues(own, nil, func(path valuePath, value any) {
		if len(path) == 0 {
			return
		}
		add(path)
		if _, isMap := value.(map[string]any); isMap && evidenceOf(path[len(path)-1]) >= labelled {
			for _, key := range partKeys {
				add(path.with(key))
			}
		}
	})
	// A library chart's helpers read the values of the chart that includes them.
	for _, source := range instancesOf(n.chart) {
		if source.chart != n.chart && source.chart.Helm.Metadata.Type != "library" {
			continue
		}
		for _, template := range source.chart.Helm.Templates {
			for _, match := range valueRead.FindAllSubmatch(template.Data, -1) {
				add(strings.FieldsFunc(string(match[1]), func(r rune) bool { return r == '.' || r == ')' }))
			}
		}
	}

	var knobs []knob
	for _, key := range slices.Sorted(maps.Keys(paths)) {
		if !isMapping[key] && isBlank(values, paths[key]) {
			knobs = append(knobs, knob{path: paths[key]})
		}
	}
	return knobs
}

// isBlank tells whether a string can be put at a path without taking another value's place.
func isBlank(values map[string]any, path valuePath) bool {
	if value := path.in(values); value != nil {
		return value == ""
	}
	for depth := len(path) - 1; ; depth-- {
		if parent := path[:depth].in(values); parent != nil {
			_, isMap := parent.(map[string]any)
			return isMap
		}
	}
}

// followBlanks is follow for blank knobs. A chart has hundreds, and one that is filled in may hide
// another, as a global registry hides an image's own. So it marks them all, follows one by one the
// few that come out in the goals' fields, and goes on with the rest until none comes out.
func (p prober) followBlanks(ctx context.Context, knobs []knob, goals []goal) ([]lead, error) {
	if len(knobs) == 0 || len(goals) == 0 || p.exhausted() {
		return nil, nil
	}
	marked, err := p.mark(ctx, knobs, goals)
	if err != nil {
		return nil, err
	}
	reached := marked.markersNear(goals)
	if len(reached) == 0 {
		upset := marked.lacks(goals)
		return inHalves(knobs, func(half []knob) ([]lead, error) { return p.followBlanks(ctx, half, upset) })
	}
	leads := marked.spelledLeads(knobs, goals)
	// A name with a single marker in it needs no render of its own.
	texts := marked.texts()
	explained := map[mentionID]bool{}
	for _, g := range goals {
		found := leadsIn(texts[g.id], knobs, g)
		if len(found) == 1 && len(markersIn(texts[g.id])) == 1 {
			leads = append(leads, found...)
			explained[g.id] = true
		}
	}
	var rest []knob
	for number, k := range knobs {
		if reached[number] == nil {
			rest = append(rest, k)
			continue
		}
		unexplained := slices.DeleteFunc(reached[number], func(g goal) bool { return explained[g.id] })
		found, err := p.follow(ctx, []knob{k}, unexplained)
		if err != nil {
			return nil, err
		}
		leads = append(leads, found...)
	}
	if len(rest) == len(knobs) {
		return leads, nil // What looked like a marker was the chart's own text.
	}
	more, err := p.followBlanks(ctx, rest, goals)
	return append(leads, more...), err
}

// spelledLeads returns a lead for each goal whose name has become nothing but markers, as in
// REGISTRY/REPOSITORY:TAG. Such knobs replace a name that the chart computes, and work only together.
func (w *view) spelledLeads(knobs []knob, goals []goal) []lead {
	texts := w.texts()
	var leads []lead
	for _, g := range goals {
		wanted := shapeOf(g.wanted)
		tag := cmp.Or(strings.TrimPrefix(wanted.suffix, ":"), "latest")
		parts := map[string][]string{
			":":  {wanted.host + "/" + wanted.path, tag},
			"/":  {wanted.host, wanted.path + wanted.suffix},
			"/:": {wanted.host, wanted.path, tag},
		}[withoutMarkers(texts[g.id])]
		var turns []turn
		for _, number := range markersIn(texts[g.id]) {
			if number < len(knobs) && len(turns) < len(parts) {
				turns = append(turns, turn{knobs[number], parts[len(turns)]})
			}
		}
		if len(turns) > 0 && len(turns) == len(parts) {
			leads = append(leads, lead{goal: g.id, turn: turns[0], along: turns[1:]})
		}
	}
	return leads
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// loosely returns an id without its numbers. Values that were blank add objects and items to lists,
// which shifts the others.
func loosely(id mentionID) mentionID {
	return mentionID{file: id.file, field: listIndex.ReplaceAllString(id.field, "[]")}
}

// markersNear returns, for each marker's number, the goals in whose kind of field it came out.
func (w *view) markersNear(goals []goal) map[int][]goal {
	numbers := map[mentionID][]int{}
	for _, m := range w.mentions {
		numbers[loosely(m.id)] = append(numbers[loosely(m.id)], markersIn(m.Text)...)
	}
	near := map[int][]goal{}
	for _, g := range goals {
		for _, number := range slices.Compact(slices.Sorted(slices.Values(numbers[loosely(g.id)]))) {
			near[number] = append(near[number], g)
		}
	}
	return near
}

// lacks returns the goals whose names are no longer in their files.
func (w *view) lacks(goals []goal) []goal {
	type sighting struct {
		file fileID
		text string
	}
	seen := map[sighting]bool{}
	for _, m := range w.mentions {
		seen[sighting{m.id.file, m.Text}] = true
	}
	return slices.DeleteFunc(slices.Clone(goals), func(g goal) bool { return seen[sighting{g.id.file, g.Text}] })
}
