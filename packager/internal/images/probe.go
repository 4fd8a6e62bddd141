package images

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// A marker is a knob's number between these two. It is in lower case, so that it survives what
// templates do to a name.
const markerStart, markerEnd = "zqmark", "qz"

var markerPattern = regexp.MustCompile(markerStart + `(\d+)` + markerEnd)

func hasMarker(text string) bool { return strings.Contains(text, markerStart) }

func withoutMarkers(text string) string { return markerPattern.ReplaceAllString(text, "") }

// markersIn returns the numbers of the markers in a text.
func markersIn(text string) []int {
	var numbers []int
	for _, match := range markerPattern.FindAllStringSubmatch(text, -1) {
		number, _ := strconv.Atoi(match[1]) // A number out of range belongs to no knob.
		numbers = append(numbers, number)
	}
	return numbers
}

// goal is a mention that does not read as it should yet.
type goal struct {
	mention
	wanted string
}

// lead says that a goal would be met if a knob held this text.
type lead struct {
	goal mentionID
	turn
	// along holds the other knobs that must be turned with it, if it does nothing alone.
	along []turn
}

// key is equal for the leads that turn the same knobs.
func (l lead) key() string {
	return fmt.Sprintf("%q %q %d", []string(l.knob.path), l.knob.word, len(l.along))
}

// prober finds leads by putting markers in many knobs at once, and seeing where they come out.
type prober struct {
	*relocator
	// from is the state whose knobs are marked.
	from state
}

// mark renders the goals' templates with a marker in front of each knob's text.
func (p prober) mark(ctx context.Context, knobs []knob, goals []goal) (*view, error) {
	file := p.from.extend()
	for number, k := range knobs {
		turn{k, markerStart + strconv.Itoa(number) + markerEnd + k.word}.applyTo(file)
	}
	return p.viewer.attempt(ctx, render.Merge(p.given, file.values), p.templatesOf(goals))
}

// templatesOf picks the templates that hold the goals. It also picks those that render nothing,
// because such a template may be there to prepare the values for the others.
func (p prober) templatesOf(goals []goal) templateFilter {
	type template struct {
		chart *chartfile.Chart
		name  string
	}
	hasGoal := map[fileID]bool{}
	for _, g := range goals {
		hasGoal[g.id.file] = true
	}
	picked := map[template]bool{}
	for _, f := range p.from.view.files {
		if hasGoal[f.id] || len(f.objects) == 0 && f.output.IsManifest() {
			picked[template{f.output.Chart, f.output.File}] = true
		}
	}
	return func(chart *chartfile.Chart, name string) bool { return picked[template{chart, name}] }
}

// follow returns the leads among knobs that leave the names readable when all are marked together.
// Where a marker upsets a template, it tries the knobs in halves.
func (p prober) follow(ctx context.Context, knobs []knob, goals []goal) ([]lead, error) {
	if len(knobs) == 0 || len(goals) == 0 || p.exhausted() {
		return nil, nil
	}
	marked, err := p.mark(ctx, knobs, goals)
	if err != nil {
		return nil, err
	}
	texts := marked.texts()
	var leads []lead
	var upset []goal
	for _, g := range goals {
		found := leadsIn(texts[g.id], knobs, g)
		leads = append(leads, found...)
		if len(found) == 0 && withoutMarkers(texts[g.id]) != g.Text {
			upset = append(upset, g)
		}
	}
	more, err := inHalves(knobs, func(half []knob) ([]lead, error) { return p.follow(ctx, half, upset) })
	return append(leads, more...), err
}

// inHalves runs a search on each half of the knobs, if there are two or more.
func inHalves(knobs []knob, search func(half []knob) ([]lead, error)) ([]lead, error) {
	if len(knobs) < 2 {
		return nil, nil
	}
	middle := middleOf(knobs)
	first, err := search(knobs[:middle])
	if err != nil {
		return nil, err
	}
	second, err := search(knobs[middle:])
	return append(first, second...), err
}

// middleOf returns where to divide the knobs. It keeps the keys of one mapping together while it can,
// because they may work only together.
func middleOf(knobs []knob) int {
	parent := func(i int) valuePath { return knobs[i].path[:len(knobs[i].path)-1] }
	middle := len(knobs) / 2
	for distance := range middle + 1 {
		for _, cut := range []int{middle - distance, middle + distance} {
			if cut > 0 && cut < len(knobs) && !slices.Equal(parent(cut-1), parent(cut)) {
				return cut
			}
		}
	}
	return middle
}

// leadsIn returns a lead for each marker in a text whose knob alone could make it the wanted name.
func leadsIn(marked string, knobs []knob, g goal) []lead {
	var leads []lead
	for _, match := range markerPattern.FindAllStringSubmatchIndex(marked, -1) {
		number, err := strconv.Atoi(marked[match[2]:match[3]])
		if err != nil || number >= len(knobs) {
			continue
		}
		k := knobs[number]
		before, rest := withoutMarkers(marked[:match[0]]), withoutMarkers(marked[match[1]:])
		// The end of the word may not show, as when it is a template that tpl expands.
		shown := commonPrefix(k.word, rest)
		text, fitsStart := strings.CutPrefix(g.wanted, before)
		text, fitsEnd := strings.CutSuffix(text, rest[len(shown):])
		if fitsStart && fitsEnd && text != "" {
			leads = append(leads, lead{goal: g.id, turn: turn{k, text + k.word[len(shown):]}})
		}
	}
	return leads
}

// texts returns the text of each mention.
func (w *view) texts() map[mentionID]string {
	texts := make(map[mentionID]string, len(w.mentions))
	for _, m := range w.mentions {
		texts[m.id] = m.Text
	}
	return texts
}
