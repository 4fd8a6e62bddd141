package split

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// imitation is what the companion, as a release of its own, needs to stand in for the parent.
type imitation struct {
	// Charts are by the ID of their instance.
	Charts    map[string]imitatedChart `json:"charts"`
	Templates []imitatedTemplate       `json:"templates,omitempty"`
}

type imitatedChart struct {
	// Chart is the value of .Chart, and Files names the companion's subchart that holds .Files.
	Chart map[string]any `json:"chart,omitempty"`
	Files string         `json:"files,omitempty"`
	// Values are the merged values of the set for the top chart. For a subchart they are its
	// defaults, if the set leaves it off and the top chart's values therefore lack them.
	Values map[string]any `json:"values,omitempty"`
	Flip   *flip          `json:"flip,omitempty"`
}

type imitatedTemplate struct {
	Chart string `json:"chart"`
	// Source is the named template with its text. Path and BasePath are its .Template.
	Source    string `json:"source"`
	Path      string `json:"path"`
	BasePath  string `json:"basePath"`
	MakesCRDs bool   `json:"makesCRDs,omitempty"`
	// Skips is set if it may leave out a CRD that the cluster has.
	Skips bool `json:"skips,omitempty"`
}

// imitatedTemplates returns the templates that the companion runs as a release of its own.
func (s *splitter) imitatedTemplates() []*discover.Template {
	return slices.Concat(s.inv.Templates, s.inv.Preparers)
}

// imitatedInstances returns the instances that the CRDs can depend on, each after its parent.
func (s *splitter) imitatedInstances() []*discover.Instance {
	if slices.ContainsFunc(s.imitatedTemplates(), func(t *discover.Template) bool { return t.UsesSubcharts }) {
		return s.inv.Instances
	}
	return filter(s.inv.Instances, func(n *discover.Instance) bool {
		for gate := range s.flips {
			if isWithin(gate, n) {
				return true
			}
		}
		return n.Parent == nil || s.leadsToCRDs(n.Chart)
	})
}

// imitationFiles returns the imitation as a file, and a second one if Helm 4 reads upstream's
// values otherwise than Helm 3.
func (s *splitter) imitationFiles(ctx context.Context) ([]chartfile.File, error) {
	var files []chartfile.File
	var failure error
	for _, helm := range []render.Helm{render.Helm3, render.Helm4} {
		whole, err := s.imitation(s.engine.For(helm))
		if err != nil {
			// A chart that only one Helm can read needs no imitation for the other.
			failure = err
			continue
		}
		data, err := json.MarshalIndent(whole, "", " ")
		if err != nil {
			return nil, err
		}
		if files == nil {
			files = []chartfile.File{{Name: "upstream.json", Data: data}}
		} else if !bytes.Equal(data, files[0].Data) {
			files = append(files, chartfile.File{Name: "upstream-helm4.json", Data: data})
		}
	}
	if files == nil {
		return nil, failure
	}
	return files, ctx.Err()
}

// imitation describes upstream with the values of the set, as one Helm reads it.
func (s *splitter) imitation(engine *render.Engine) (imitation, error) {
	merged, err := engine.Read(s.inv.Chart, s.inv.CRDValues)
	if err != nil {
		return imitation{}, err
	}
	whole := imitation{Charts: map[string]imitatedChart{}}
	for _, n := range s.imitatedInstances() {
		var chart imitatedChart
		if n.Parent == nil {
			chart.Values = merged.Values
		} else if !merged.Enabled[n.ID] {
			if chart.Values, err = engine.Defaults(n.Chart); err != nil {
				return imitation{}, err
			}
		}
		if _, hasFlip := s.flips[n]; hasFlip {
			if chart.Flip, err = s.measureFlip(engine, n, merged); err != nil {
				return imitation{}, err
			}
		}
		if len(s.inv.Templates) > 0 {
			chart.Chart = chartObject(n)
			chart.Files = s.fileChartName(n.Chart)
		} else {
			chart.Values = s.conditionValues(n, chart.Values)
		}
		whole.Charts[n.ID] = chart

		for _, t := range filter(s.imitatedTemplates(), func(t *discover.Template) bool { return t.Chart == n.Chart }) {
			whole.Templates = append(whole.Templates, imitatedTemplate{
				Chart:     n.ID,
				Source:    s.sourceName(t.Ref),
				Path:      n.Path + "/" + t.File,
				BasePath:  n.Path + "/templates",
				MakesCRDs: slices.Contains(s.inv.Templates, t),
				Skips:     s.skipping[t.Ref],
			})
		}
	}
	slices.SortFunc(whole.Templates, func(a, b imitatedTemplate) int { return render.RunOrder(a.Path, b.Path) })
	return whole, nil
}

// conditionValues returns just those of an instance's values that can enable a subchart.
func (s *splitter) conditionValues(of *discover.Instance, all map[string]any) map[string]any {
	picked := map[string]any{}
	for _, key := range []string{"tags", "global"} {
		if all[key] != nil {
			picked[key] = all[key]
		}
	}
	for _, n := range s.imitatedInstances() {
		for _, condition := range n.ConditionPaths() {
			relative, isBelow := strings.CutPrefix(condition, of.ID+".")
			path := strings.Split(relative, ".")
			on, isSet := valuetree.At(all, path).(bool)
			if isSet && (isBelow || of.Parent == nil) {
				picked = valuetree.With(picked, path, on)
			}
		}
	}
	return picked
}

// chartObject returns what an instance's templates see as .Chart.
func chartObject(n *discover.Instance) map[string]any {
	metadata := n.Chart.Helm.Metadata
	maintainers := []map[string]string{}
	for _, m := range metadata.Maintainers {
		maintainers = append(maintainers, map[string]string{"Name": m.Name, "Email": m.Email, "URL": m.URL})
	}
	annotations := metadata.Annotations
	if annotations == nil {
		annotations = map[string]string{}
	}
	return map[string]any{
		"Name":        n.Name,
		"Version":     metadata.Version,
		"AppVersion":  metadata.AppVersion,
		"APIVersion":  metadata.APIVersion,
		"KubeVersion": metadata.KubeVersion,
		"Description": metadata.Description,
		"Type":        metadata.Type,
		"Home":        metadata.Home,
		"Icon":        metadata.Icon,
		"Deprecated":  metadata.Deprecated,
		"Sources":     append([]string{}, metadata.Sources...),
		"Keywords":    append([]string{}, metadata.Keywords...),
		"Maintainers": maintainers,
		"Annotations": annotations,
		"IsRoot":      n.Parent == nil,
	}
}
