package images

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// instance is the top chart, or a subchart under the name that its parent gives it.
type instance struct {
	chart *chartfile.Chart
	// scope is where its values stand in those of the top chart.
	scope valuePath
	// folder is its path as Helm prints it.
	folder string
}

// id is the instance's name in a render's outputs.
func (n instance) id() string { return n.scope.String() }

// instancesOf lists a chart and all the subcharts below it, parents first.
func instancesOf(top *chartfile.Chart) []instance {
	all := []instance{{chart: top, folder: top.Name()}}
	for i := 0; i < len(all); i++ {
		parent := all[i]
		add := func(chart *chartfile.Chart, name string) {
			all = append(all, instance{chart, parent.scope.with(name), parent.folder + "/charts/" + name})
		}
		listed := map[*chartfile.Chart]bool{}
		for _, dependency := range parent.chart.Helm.Metadata.Dependencies {
			if chart := render.Resolve(parent.chart, dependency); chart != nil {
				listed[chart] = true
				add(chart, cmp.Or(dependency.Alias, dependency.Name))
			}
		}
		for _, chart := range parent.chart.Subcharts {
			if !listed[chart] {
				add(chart, chart.Name())
			}
		}
	}
	return all
}

// declared returns the images that the enabled charts list in their annotations. Artifact Hub,
// Bitnami and Helm's own proposal all use a YAML list of {name, image} under a key that ends in "images".
func (w *view) declared() []mention {
	var mentions []mention
	for _, n := range w.enabled {
		annotations := n.chart.Helm.Metadata.Annotations
		for _, key := range slices.Sorted(maps.Keys(annotations)) {
			if key != "images" && !strings.HasSuffix(key, "/images") {
				continue
			}
			for _, text := range declaredNames(annotations[key]) {
				name, confidence, ok := judge(text, podField)
				if ok {
					place := Place{File: n.folder + "/Chart.yaml", Field: "annotations." + key, Text: text}
					place.Confidence = confidence
					mentions = append(mentions, mention{Place: place, name: name})
				}
			}
		}
	}
	return mentions
}

// declaredNames reads a list whose items are names, or mappings with the key "image".
func declaredNames(annotation string) []string {
	documents, ok := parseDocuments(annotation)
	if !ok || documents[0].Content[0].Kind != yaml.SequenceNode {
		return nil
	}
	var names []string
	for _, item := range documents[0].Content[0].Content {
		name := textOf(item)
		if item.Kind == yaml.MappingNode {
			image, _ := lookup(entriesOf(item), "image")
			name = image.text
		}
		names = append(names, strings.TrimSpace(name))
	}
	return names
}
