package images

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/imagename"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// maxRenders bounds the search for one chart's values. The images that are left by then are named.
const maxRenders = 1000

// relocator searches for the values that point a chart at its images' mirror. It only ever moves
// from one proved state to another.
type relocator struct {
	viewer *viewer
	// given holds the user's values, and original is the view under them.
	given    map[string]any
	original *view
	// wanted holds the name that each of the original mentions should have.
	wanted map[mentionID]string
	// repositories maps each repository that is to move, as it is written, to the mirror's.
	repositories map[string]string
	// doubted holds the names that stay as they are, since they may be no images at all.
	doubted map[imagename.Name]bool
	best    state
	// obstacles says, for a mention, why the last knob that led to it was given up.
	obstacles map[mentionID]string
	// lastRender is the number of the last render that the search may start.
	lastRender int
}

// state is a values file, and the view with that file on top of the user's values.
type state struct {
	file map[string]any
	view *view
}

// extend returns a copy of the state's file, to be changed.
func (s state) extend() overlay {
	return overlay{values: render.Merge(s.file, nil), merged: s.view.values}
}

// setting is a lead that serves all the goals of its knob.
type setting struct {
	lead
	goals []mentionID
}

func relocate(ctx context.Context, v *viewer, original *view, opts Options, images []Image) (*Relocation, error) {
	r := &relocator{
		viewer:       v,
		given:        opts.Values,
		original:     original,
		wanted:       map[mentionID]string{},
		repositories: map[string]string{},
		doubted:      doubtedNames(original),
		best:         state{file: map[string]any{}, view: original},
		obstacles:    map[mentionID]string{},
		lastRender:   v.renders + maxRenders,
	}
	destination, exclude := opts.destination(), newPatterns(opts.Exclude)
	for _, m := range original.mentions {
		r.wanted[m.id] = m.Text
		isImage := m.Confidence != "" && !r.doubted[m.name]
		if isImage && !exclude.match(m.name) && !isBelow(m.name, destination) {
			repository := destination + "/" + m.name.Path()
			r.wanted[m.id] = repository + shapeOf(m.Text).suffix
			r.repositories[withoutSuffix(m.Text)] = repository
		}
	}
	// Values that hold a name's text come first: they are the ones that the chart's authors expect to change.
	if err := r.turnWrittenKnobs(ctx); err != nil {
		return nil, err
	}
	if err := r.turnBlankKnobs(ctx); err != nil {
		return nil, err
	}
	return r.report(destination, images), nil
}

// doubtedNames returns the names of which every mention is doubtful. An image that is not moved fails
// to pull, for all to see, but another value that is taken for one would be corrupted in silence.
func doubtedNames(w *view) map[imagename.Name]bool {
	doubted := map[imagename.Name]bool{}
	for _, m := range slices.Concat(w.mentions, w.declared()) {
		soFar, seen := doubted[m.name]
		doubted[m.name] = m.isDoubtful && (soFar || !seen)
	}
	return doubted
}

// isBelow tells whether an image is in the mirror already.
func isBelow(name imagename.Name, destination string) bool {
	host, path, _ := strings.Cut(destination+"/", "/")
	return name.Registry == imagename.Registry(host) && strings.HasPrefix(name.Repository, path)
}

func (r *relocator) exhausted() bool { return r.viewer.renders >= r.lastRender }

// goals returns the mentions of a view that do not have the wanted name.
func (r *relocator) goals(w *view) []goal {
	var goals []goal
	for _, m := range w.mentions {
		if wanted := r.wanted[m.id]; m.Text != wanted {
			goals = append(goals, goal{m, wanted})
		}
	}
	return goals
}

func (r *relocator) turnWrittenKnobs(ctx context.Context) error {
	goals := r.goals(r.best.view)
	leads, err := prober{r, r.best}.follow(ctx, writtenKnobs(r.best.view.values, goals), goals)
	if err != nil {
		return err
	}
	return r.pursue(ctx, leads)
}

func (r *relocator) turnBlankKnobs(ctx context.Context) error {
	instanceOf := map[fileID]string{}
	for _, f := range r.original.files {
		if !render.IsCRDFile(f.output.File) {
			instanceOf[f.id] = f.output.Instance
		}
	}
	for _, n := range r.original.enabled {
		goals := slices.DeleteFunc(r.goals(r.best.view), func(g goal) bool {
			id, isTemplate := instanceOf[g.id.file]
			return !isTemplate || id != n.id()
		})
		if len(goals) == 0 {
			continue
		}
		leads, err := prober{r, r.best}.followBlanks(ctx, blankKnobs(r.best.view.values, n), goals)
		if err != nil {
			return err
		}
		// One knob with a short text leaves most of the name, and above all its tag, to the chart.
		slices.SortStableFunc(leads, func(a, b lead) int {
			return cmp.Or(cmp.Compare(len(a.along), len(b.along)), cmp.Compare(len(a.text), len(b.text)))
		})
		if err := r.pursue(ctx, leads); err != nil {
			return err
		}
	}
	return nil
}

// pursue tries the first lead of each goal, then the next one of each goal that is left, and so on.
func (r *relocator) pursue(ctx context.Context, leads []lead) error {
	for len(leads) > 0 {
		settings := settingsFor(leads)
		if err := r.adopt(ctx, settings); err != nil {
			return err
		}
		tried := map[string]bool{}
		for _, s := range settings {
			tried[s.key()] = true
		}
		texts := r.best.view.texts()
		leads = slices.DeleteFunc(leads, func(l lead) bool {
			return tried[l.key()] || texts[l.goal] == r.wanted[l.goal]
		})
	}
	return nil
}

// settingsFor returns a setting for the knob of each goal's first lead. A knob from which its goals
// want different texts gets what those have in common, and other knobs must supply the rest.
func settingsFor(leads []lead) []setting {
	var settings []setting
	indexOf := map[string]int{}
	served := map[mentionID]bool{}
	for _, l := range leads {
		index, chosen := indexOf[l.key()]
		switch {
		case chosen:
			settings[index].text = commonPath(settings[index].text, l.text)
			settings[index].goals = append(settings[index].goals, l.goal)
		case !served[l.goal]:
			indexOf[l.key()] = len(settings)
			settings = append(settings, setting{lead: l, goals: []mentionID{l.goal}})
		}
		served[l.goal] = true
	}
	return settings
}

// commonPath returns the whole segments that two paths start with.
func commonPath(a, b string) string {
	common := commonPrefix(a+"/", b+"/")
	return common[:max(strings.LastIndex(common, "/"), 0)]
}

// adopt adds to the best state all the settings that the proof lets through. It tries them together,
// and in halves if that fails.
func (r *relocator) adopt(ctx context.Context, settings []setting) error {
	if r.exhausted() {
		return nil
	}
	next, err := r.try(ctx, settings)
	if err != nil {
		return err
	}
	difference := r.compare(next.view)
	switch {
	case difference.obstacle == "":
		if len(r.goals(next.view)) < len(r.goals(r.best.view)) {
			r.best = next
		}
		return nil
	case len(settings) == 1:
		for _, id := range settings[0].goals {
			r.obstacles[id] = fmt.Sprintf("setting %s %s", settings[0].knob.path, difference.obstacle)
		}
		return nil
	}
	if err := r.adopt(ctx, settings[:len(settings)/2]); err != nil {
		return err
	}
	return r.adopt(ctx, settings[len(settings)/2:])
}

// try returns the best state with more settings, and with what else those call for.
func (r *relocator) try(ctx context.Context, settings []setting) (state, error) {
	next, err := r.apply(ctx, r.best, settings)
	if err != nil {
		return next, err
	}
	next, err = r.mendStrays(ctx, next, settings)
	if err != nil {
		return next, err
	}
	return r.permit(ctx, next)
}

func (r *relocator) apply(ctx context.Context, from state, settings []setting) (state, error) {
	file := from.extend()
	for _, s := range settings {
		s.applyTo(file)
		for _, other := range s.along {
			other.applyTo(file)
		}
	}
	return r.stateOf(ctx, file)
}

// stateOf renders a file as Helm will read it back, which is with every number a float.
func (r *relocator) stateOf(ctx context.Context, file overlay) (state, error) {
	var values map[string]any
	if err := json.Unmarshal([]byte(render.JSON(file.values)), &values); err != nil {
		return state{}, err
	}
	seen, err := r.viewer.attempt(ctx, render.Merge(r.given, values), nil)
	return state{file: values, view: seen}, err
}

// mendStrays turns further knobs for the names that a shared knob left neither here nor there. One
// registry for busybox and bitnami/redis, say, leaves "library/" for busybox's repository to add.
func (r *relocator) mendStrays(ctx context.Context, from state, made []setting) (state, error) {
	before := r.best.view.texts()
	strays := slices.DeleteFunc(r.goals(from.view), func(g goal) bool {
		return g.wanted == "" || g.Text == before[g.id]
	})
	if len(strays) == 0 {
		return from, nil
	}
	knobs := slices.DeleteFunc(writtenKnobs(from.view.values, strays), func(k knob) bool {
		return slices.ContainsFunc(made, func(s setting) bool { return slices.Equal(s.knob.path, k.path) })
	})
	leads, err := prober{r, from}.follow(ctx, knobs, strays)
	if err != nil || len(leads) == 0 {
		return from, err
	}
	return r.apply(ctx, from, settingsFor(leads))
}

// dottedPath matches what could be the path of a value in a sentence.
var dottedPath = regexp.MustCompile(`\w+(\.\w+)*`)

// permit turns on the switch that a new refusal names. Some charts refuse any registry but their own
// until a value allows it.
func (r *relocator) permit(ctx context.Context, from state) (state, error) {
	file := from.extend()
	changed := false
	refused := r.original.refusals()
	for _, f := range from.view.files {
		if refused[f.id] {
			continue
		}
		scope := valuePath(strings.FieldsFunc(f.output.Instance, func(r rune) bool { return r == '.' }))
		for _, text := range dottedPath.FindAllString(f.output.Refusal, -1) {
			path := valuePath(strings.Split(text, "."))
			if scope.with(path...).in(from.view.values) != false {
				continue
			}
			if path[0] != "global" {
				path = scope.with(path...)
			}
			file.set(path, true)
			changed = true
		}
	}
	if !changed {
		return from, nil
	}
	return r.stateOf(ctx, file)
}

// refusals returns the files whose templates called fail, or lacked a required value.
func (w *view) refusals() map[fileID]bool {
	refused := map[fileID]bool{}
	for _, f := range w.files {
		refused[f.id] = f.output.Refusal != ""
	}
	return refused
}
