package split

import (
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

type dependency = chart.Dependency

// nestedVersion is the version of every generated chart but the companion.
const nestedVersion = "0.0.0"

func (s *splitter) companionMetadata() chart.Metadata {
	upstream := s.inv.Chart.Helm.Metadata
	annotations := map[string]string{format.VersionAnnotation: format.Current, format.ParentAnnotation: upstream.Name}
	if len(s.inv.CRDValues) > 0 {
		annotations[format.ValuesAnnotation] = render.JSON(s.inv.CRDValues)
	}
	if s.opts.StripDescriptions {
		annotations[format.StripAnnotation] = "true"
	}
	if len(s.opts.Only) > 0 {
		annotations[format.GroupsAnnotation] = strings.Join(s.opts.Only, " ")
	}
	return chart.Metadata{
		Name: s.name, Version: upstream.Version, AppVersion: upstream.AppVersion, KubeVersion: upstream.KubeVersion,
		Description: "The CustomResourceDefinitions of " + upstream.Name,
		Home:        upstream.Home, Icon: upstream.Icon, Sources: upstream.Sources, Annotations: annotations,
	}
}

// generated builds a chart, and the nested charts that it declares.
func generated(metadata chart.Metadata, children []nested, files []chartfile.File) (*chartfile.Chart, error) {
	subcharts, dependencies, err := generateAll(children)
	if err != nil {
		return nil, err
	}
	metadata.APIVersion, metadata.Dependencies = chart.APIVersionV2, dependencies
	data, err := yaml.Marshal(metadata)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", metadata.Name, err)
	}
	return chartfile.New(metadata.Name, append([]chartfile.File{{Name: "Chart.yaml", Data: data}}, files...), subcharts...)
}

func generateAll(charts []nested) (built []*chartfile.Chart, dependencies []*dependency, err error) {
	// In the order in which an archive is read, so that packing it again changes nothing.
	for _, n := range slices.SortedFunc(slices.Values(charts), func(a, b nested) int { return strings.Compare(a.Name, b.Name) }) {
		sub, err := generated(chart.Metadata{Name: n.Name, Version: nestedVersion}, n.children, n.files)
		if err != nil {
			return nil, nil, err
		}
		n.Version = nestedVersion
		built, dependencies = append(built, sub), append(dependencies, &n.dependency)
	}
	return built, dependencies, nil
}

// chartObject returns what an instance's templates see as .Chart.
func chartObject(n *discover.Instance) map[string]any {
	m := n.Chart.Helm.Metadata
	maintainers := []map[string]string{}
	for _, maintainer := range m.Maintainers {
		maintainers = append(maintainers, map[string]string{"Name": maintainer.Name, "Email": maintainer.Email, "URL": maintainer.URL})
	}
	annotations := m.Annotations
	if annotations == nil {
		annotations = map[string]string{}
	}
	return map[string]any{
		"Name": n.Name, "Version": m.Version, "AppVersion": m.AppVersion, "APIVersion": m.APIVersion, "KubeVersion": m.KubeVersion,
		"Description": m.Description, "Type": m.Type, "Home": m.Home, "Icon": m.Icon, "Deprecated": m.Deprecated,
		"Sources": append([]string{}, m.Sources...), "Keywords": append([]string{}, m.Keywords...),
		"Maintainers": maintainers, "Annotations": annotations, "IsRoot": n.Parent == nil,
	}
}

func subchartExists(c *chartfile.Chart, name string) bool {
	return slices.ContainsFunc(c.Subcharts, func(sub *chartfile.Chart) bool { return sub.Name() == name || sub.Entry == name }) ||
		slices.ContainsFunc(c.Helm.Metadata.Dependencies, func(d *dependency) bool { return d.Alias == name })
}
