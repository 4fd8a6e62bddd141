package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// This file leaves to Helm what is subtle: which subcharts are enabled, and
// how their values merge.

type capabilities = chartutil.Capabilities

func newCapabilities(cluster Cluster) (*capabilities, error) {
	version, err := chartutil.ParseKubeVersion(cmp.Or(cluster.KubeVersion, DefaultKubeVersion))
	if err != nil {
		return nil, fmt.Errorf("the Kubernetes version %q is not valid; give one such as 1.34.0", cluster.KubeVersion)
	}
	caps := chartutil.DefaultCapabilities.Copy()
	caps.KubeVersion = *version
	caps.APIVersions = slices.Concat(caps.APIVersions, cluster.APIVersions)
	caps.HelmVersion.GoVersion = "" // the output must not depend on how crdsplit was built
	return caps, nil
}

// instance is an enabled chart under the name that its parent gives it.
type instance struct {
	chart    *chartfile.Chart
	metadata *chart.Metadata
	id, path string
	children []*instance
}

// about returns the value of .Chart.
func (n *instance) about() any {
	return struct {
		chart.Metadata
		IsRoot bool
	}{*n.metadata, n.id == ""}
}

// asValues gives .Values the methods that it has in Helm.
func asValues(values map[string]any) any { return chartutil.Values(values) }

// resolve returns the enabled charts and their merged values.
func resolve(c *chartfile.Chart, given map[string]any) (*instance, map[string]any, error) {
	origins, folder := map[*chart.File]*chartfile.Chart{}, newFolder(c, given)
	top := helmChart(c, origins, folder)
	if err := chartutil.ProcessDependenciesWithMerge(top, given); err != nil {
		return nil, nil, valuesError(err)
	}
	values, err := chartutil.CoalesceValues(top, given)
	if err != nil {
		return nil, nil, valuesError(err)
	}
	folder.unfold(values)
	return newInstance(top, "", top.Name(), origins), values, nil
}

func valuesError(err error) error {
	return fmt.Errorf("the values do not fit the chart (%w); a subchart's values must be a mapping", err)
}

// helmChart returns a copy of what Helm changes while it resolves
// dependencies. Raw holds a token that leads back to the original.
func helmChart(c *chartfile.Chart, origins map[*chart.File]*chartfile.Chart, folder *folder) *chart.Chart {
	metadata := *c.Helm.Metadata
	metadata.Dependencies = slices.Clone(metadata.Dependencies)
	for i, dependency := range metadata.Dependencies {
		metadata.Dependencies[i] = new(*dependency)
	}
	token := new(chart.File)
	origins[token] = c
	copied := &chart.Chart{Raw: []*chart.File{token}, Metadata: &metadata, Values: folder.fold(c.Helm.Values)}
	for _, sub := range c.Subcharts {
		copied.AddDependency(helmChart(sub, origins, folder))
	}
	return copied
}

func newInstance(c *chart.Chart, id, path string, origins map[*chart.File]*chartfile.Chart) *instance {
	n := &instance{chart: origins[c.Raw[0]], metadata: c.Metadata, id: id, path: path}
	for _, sub := range c.Dependencies() {
		n.children = append(n.children, newInstance(sub, JoinInstance(id, sub.Name()), path+"/charts/"+sub.Name(), origins))
	}
	return n
}

// JoinInstance returns the Output.Instance of a subchart.
func JoinInstance(parent, name string) string {
	if parent == "" {
		return name
	}
	return parent + "." + name
}

// Resolve returns the subchart that a dependency stands for, or nil.
func Resolve(c *chartfile.Chart, dependency *chart.Dependency) *chartfile.Chart {
	for _, sub := range c.Subcharts {
		if sub.Name() == dependency.Name && chartutil.IsCompatibleRange(dependency.Version, sub.Helm.Metadata.Version) {
			return sub
		}
	}
	return nil
}

// Merge returns base with over laid on top, as with two -f files. It changes neither.
func Merge(base, over map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, CopyValues(over))
	return chartutil.MergeTables(merged, CopyValues(base))
}
