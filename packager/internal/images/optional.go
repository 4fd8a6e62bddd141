package images

import (
	"context"
	"math/bits"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/packager/internal/render"
)

const searchNotice = "The optional images come from a search of the chart's switches and values. " +
	"It can miss one that only a particular string turns on; give that value to see it."

// optional returns the mentions under other settings of the chart's switches, and the whole names
// that stand in its values. Trying each combination of n switches would take 2^n renders. Instead,
// each bit of a switch's index divides the switches in two halves, and each half is on in turn. So
// 2 log n renders have every switch on while any other one is off.
func (v *viewer) optional(ctx context.Context, given map[string]any) ([]mention, error) {
	values := v.withAllSubcharts(given)
	whole, err := v.attempt(ctx, values, nil)
	if err != nil {
		return nil, err
	}
	mentions := append(whole.declared(), whole.mentions...)
	switches := v.switchesIn(whole.values)

	choices := []func(index int) bool{func(int) bool { return true }}
	for bit := range bits.Len(uint(len(switches))) {
		choices = append(choices,
			func(index int) bool { return index>>bit&1 == 0 },
			func(index int) bool { return index>>bit&1 == 1 })
	}
	for _, isOn := range choices {
		flipped := overlay{values: map[string]any{}, merged: whole.values}
		for index, path := range switches {
			flipped.set(path, isOn(index))
		}
		seen, err := v.attempt(ctx, render.Merge(values, flipped.values), nil)
		if err != nil {
			return nil, err
		}
		mentions = append(mentions, seen.mentions...)
	}
	return append(mentions, v.inValues(whole.values)...), nil
}

// subchartSwitches returns the conditions and the tags of every dependency.
func (v *viewer) subchartSwitches() []valuePath {
	var paths []valuePath
	for _, n := range v.instances {
		for _, dependency := range n.chart.Helm.Metadata.Dependencies {
			// Helm obeys the first condition that is set.
			condition, _, _ := strings.Cut(dependency.Condition, ",")
			if condition != "" {
				paths = append(paths, n.scope.with(strings.Split(strings.TrimSpace(condition), ".")...))
			}
			for _, tag := range dependency.Tags {
				paths = append(paths, valuePath{"tags", tag})
			}
		}
	}
	return paths
}

func (v *viewer) withAllSubcharts(given map[string]any) map[string]any {
	on := overlay{values: map[string]any{}}
	for _, path := range v.subchartSwitches() {
		on.set(path, true)
	}
	return render.Merge(given, on.values)
}

// switchesIn lists the booleans among the values, less those that turn subcharts on.
func (v *viewer) switchesIn(values map[string]any) []valuePath {
	stayOn := map[string]bool{}
	for _, path := range v.subchartSwitches() {
		stayOn[path.String()] = true
	}
	var switches []valuePath
	walkValues(values, nil, func(path valuePath, value any) {
		if _, isBoolean := value.(bool); isBoolean && !stayOn[path.String()] {
			switches = append(switches, path)
		}
	})
	return switches
}

// inValues finds the images that wait in the values for something other than a switch, such as a mode.
func (v *viewer) inValues(values map[string]any) []mention {
	var root yaml.Node
	if root.Encode(values) != nil {
		return nil
	}
	var mentions []mention
	for _, m := range scan(&root, "", "").mentions {
		// A template would add a tag to a name that has none, and a registry to a lone name.
		written := shapeOf(m.Text)
		isLoneName := written.isBare() && strings.HasSuffix(m.Field, ".name")
		if written.suffix != "" && !isLoneName {
			m.File, m.Confidence = v.chart.Name()+"/values.yaml", Guess
			mentions = append(mentions, m)
		}
	}
	return mentions
}
