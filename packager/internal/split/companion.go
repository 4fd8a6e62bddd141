package split

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// sourceChart is the nested chart that holds the CRDs' text. Helm stores the
// files of the top chart in the release Secret, but not those of subcharts.
const sourceChart = "crd-source"

func (s *splitter) companion() (*chartfile.Chart, error) {
	children := slices.Concat([]nested{s.source()}, s.fileCharts(), s.folders.inCompanion)
	values, err := fill("companion-values.yaml", s.page(false))
	if err != nil {
		return nil, err
	}
	readme, err := fill("README.md", s.page(false))
	if err != nil {
		return nil, err
	}
	return generated(s.companionMetadata(), children, []chartfile.File{
		{Name: "README.md", Data: readme},
		{Name: "values.yaml", Data: values},
		{Name: "values.schema.json", Data: s.companionSchema(children)},
		{Name: "templates/_crdsplit.tpl", Data: s.helpers("common.tpl", "standalone.tpl")},
		{Name: "templates/crds.yaml", Data: fmt.Appendf(nil,
			"{{- /* As a subchart, this prints nothing: the parent runs the CRDs' templates with its own values. */}}\n"+
				"{{- if .Chart.IsRoot }}{{ template %s . }}{{ end }}\n", s.define("standalone"))},
	})
}

// runs returns the templates that the companion runs when it stands alone.
func (s *splitter) runs() []*discover.Template {
	return slices.Concat(s.inv.Templates, s.inv.Preparers)
}

// source builds the chart with the text of every CRD and what it needs to render.
func (s *splitter) source() nested {
	chart := nested{dependency: dependency{Name: sourceChart}, files: s.folders.copies}
	taken := map[string]bool{}
	for _, t := range s.runs() {
		body, _ := hoistDefines(s.templateText(t.Ref))
		location := s.firstInstance(t.Chart).Location(t.File)
		name := freeName("templates/_"+strings.NewReplacer("charts/", "", "templates/", "", "/", "_").Replace(location), ".tpl", func(name string) bool { return taken[name] })
		taken[name] = true
		chart.files = append(chart.files, chartfile.File{Name: name, Data: wrap(strconv.Quote(s.sourceName(t.Ref)), body)})
	}
	imitation, _ := json.Marshal(s.imitation()) // it holds what was read from YAML
	chart.files = append(chart.files, chartfile.File{Name: "upstream.json", Data: imitation})
	if len(s.inv.Templates) > 0 {
		chart.files = append(chart.files, chartfile.File{Name: "helpers.tpl", Data: s.upstreamHelpers()})
	}
	return chart
}

// upstreamHelpers returns the copy of each of upstream's named templates that
// Helm would use, and the files that CRD templates include by path. A template
// that skips a CRD which the cluster has gets a copy here that finds none, or
// else the companion could neither adopt nor upgrade that CRD.
func (s *splitter) upstreamHelpers() []byte {
	winners := map[string]string{}
	for _, ref := range s.inv.Helpers {
		_, defines := hoistDefines(s.templateText(ref))
		for _, define := range defines {
			if !define.empty || winners[define.name] == "" {
				winners[define.name] = define.text + "\n"
			}
		}
	}
	for _, t := range s.runs() {
		for _, ref := range t.Includes {
			body, _ := hoistDefines(s.templateText(ref))
			for _, n := range s.inv.Instances {
				if path := n.Path + "/" + ref.File; n.Chart == ref.Chart {
					winners[path] = string(wrap(strconv.Quote(path), body))
				}
			}
		}
	}
	blind := false
	for _, t := range s.inv.Templates {
		if t.AsksIfPresent {
			body, _ := hoistDefines(s.templateText(t.Ref))
			winners[s.sourceName(t.Ref)], blind = string(wrap(strconv.Quote(s.sourceName(t.Ref)), body)), true
		}
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(winners)) {
		text.WriteString(winners[name])
	}
	if blind {
		return []byte(findNoCRDs(text.String()))
	}
	return []byte(text.String())
}

func (s *splitter) imitation() upstream {
	u := upstream{Values: s.inv.Set.Values, Charts: map[string]upstreamChart{}}
	if len(s.inv.Templates) == 0 {
		u.Values = s.conditionValues()
	}
	for _, n := range s.instances() {
		about := upstreamChart{Chart: chartObject(n), Files: s.fileChartName(n.Chart)}
		if !s.inv.Set.Enabled[n.ID] {
			about.Values = n.Chart.Helm.Values
		}
		u.Charts[n.ID] = about
		for _, t := range s.runs() {
			if t.Chart == n.Chart {
				u.Templates = append(u.Templates, upstreamTemplate{
					Chart: n.ID, Source: s.sourceName(t.Ref), Path: n.Path + "/" + t.File, BasePath: n.Path + "/templates",
					MakesCRDs: slices.Contains(s.inv.Templates, t), HideAPIs: s.asksOnlyForItself(t),
				})
			}
		}
	}
	slices.SortFunc(u.Templates, func(a, b upstreamTemplate) int { return render.RunOrder(a.Path, b.Path) })
	return u
}

// conditionValues returns just the values that enable subcharts.
func (s *splitter) conditionValues() map[string]any {
	values := map[string]any{"tags": s.inv.Set.Values["tags"]}
	for _, n := range s.instances() {
		for _, condition := range n.ConditionPaths() {
			path := strings.Split(condition, ".")
			if on, ok := discover.ValueAt(s.inv.Set.Values, path).(bool); ok {
				values = discover.With(values, path, on)
			}
		}
	}
	return values
}

// asksOnlyForItself tells whether a template skips its CRDs where the cluster
// has them. The companion would then never upgrade them.
func (s *splitter) asksOnlyForItself(t *discover.Template) bool {
	return len(t.APIChecks) > 0 && !slices.ContainsFunc(t.APIChecks, func(api string) bool {
		group, _, _ := strings.Cut(api, "/")
		return !slices.Contains(s.plan.Groups, group)
	})
}

// fileChartName names the nested chart with a copy of a chart's .Files, if it needs one.
func (s *splitter) fileChartName(c *chartfile.Chart) string {
	if !slices.ContainsFunc(s.runs(), func(t *discover.Template) bool {
		return t.UsesFiles && (t.Chart == c || t.UsesSubcharts && s.relocates(c))
	}) {
		return ""
	}
	return "crd-files-" + strconv.Itoa(slices.Index(s.inv.Instances, s.firstInstance(c)))
}

func (s *splitter) fileCharts() []nested {
	var charts []nested
	for _, n := range s.instances() {
		name := s.fileChartName(n.Chart)
		if name == "" || n != s.firstInstance(n.Chart) {
			continue
		}
		chart := nested{dependency: dependency{Name: name}}
		for _, f := range n.Chart.Helm.Files {
			rest, inFolder := strings.CutPrefix(f.Name, "crds/")
			switch {
			case inFolder && s.relocates(n.Chart):
				chart.files = append(chart.files, chartfile.File{Name: relocatedFolder + "/" + rest, Data: f.Data})
			case !inFolder && !strings.HasPrefix(f.Name, "charts/") && !strings.HasPrefix(f.Name, "requirements."):
				chart.files = append(chart.files, chartfile.File{Name: f.Name, Data: f.Data})
			}
		}
		charts = append(charts, chart)
	}
	return charts
}

// relocates tells whether templates read a chart's crds/.
func (s *splitter) relocates(c *chartfile.Chart) bool {
	return slices.ContainsFunc(s.inv.DataFiles, func(f discover.DataFile) bool { return f.Chart == c && strings.HasPrefix(f.File, "crds/") })
}

// templateText returns a template of upstream, made to read the relocated crds/.
func (s *splitter) templateText(ref discover.Ref) string {
	if s.inv.FolderReaders[ref] {
		return relocateReads(chartfile.Text(ref.Source()))
	}
	return chartfile.Text(ref.Source())
}
