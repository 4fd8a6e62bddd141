package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	chart3 "helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v4/pkg/chart/common"
	chart4 "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// Helm is a major version of Helm. The two differ in values files of several documents, in which
// nulls they drop, in the type of .Chart, and in their functions.
type Helm int

// The supported versions of Helm.
const (
	Helm3 Helm = 3
	Helm4 Helm = 4
)

// Helms lists the supported versions of Helm.
var Helms = []Helm{Helm3, Helm4}

func (h Helm) String() string { return fmt.Sprintf("Helm %d", int(h)) }

// capabilities is the value of .Capabilities. One type serves both Helms, so that a template which
// asks only about Kubernetes need not run for each.
type capabilities struct {
	KubeVersion chartutil.KubeVersion
	APIVersions chartutil.VersionSet
	// HelmVersion has a type that each Helm keeps to itself.
	HelmVersion any
}

func newCapabilities(cluster Cluster) (map[Helm]*capabilities, error) {
	version, err := chartutil.ParseKubeVersion(cmp.Or(cluster.KubeVersion, DefaultKubeVersion))
	if err != nil {
		return nil, fmt.Errorf("the Kubernetes version %q is not valid; give one such as 1.34.0", cluster.KubeVersion)
	}
	apis := slices.Concat(chartutil.DefaultCapabilities.APIVersions, cluster.APIVersions)
	version3 := chartutil.DefaultCapabilities.HelmVersion
	version4 := common.DefaultCapabilities.HelmVersion
	// The output must not depend on how crdsplit was built.
	version3.GoVersion, version4.GoVersion = "", ""
	return map[Helm]*capabilities{Helm3: {*version, apis, version3}, Helm4: {*version, apis, version4}}, nil
}

// loadedChart is what all renders of one chart share.
type loadedChart struct {
	files files
	keys  func() *helmKeys
	// shape stands for all that Helm reads of the chart to merge its values as a subchart's.
	shape  func() digest
	whole  func() *part
	parts  func() []*part
	schema func() (*jsonschema.Schema, error)
	helm4  func() (*chart4.Chart, error)
}

func (m *memory) load(c *chartfile.Chart) *loadedChart {
	if known, ok := m.loaded.Load(c); ok {
		return known.(*loadedChart)
	}
	loaded := &loadedChart{
		files: make(files, len(c.Helm.Files)),
		keys:  sync.OnceValue(func() *helmKeys { return newHelmKeys(c) }),
		shape: sync.OnceValue(func() digest {
			valuesFile, _ := chartfile.Find(c.Files, "values.yaml")
			own := digestOf(c.Name()).then(digestOf(cache.KeyOfBytes(valuesFile)))
			return own.then(m.shapeOf(c.Helm.Metadata.Dependencies, c.Subcharts))
		}),
		whole:  sync.OnceValue(func() *part { return m.wholePart(c) }),
		parts:  sync.OnceValue(func() []*part { return m.partsOf(c) }),
		schema: sync.OnceValues(func() (*jsonschema.Schema, error) { return compileSchema(c.Helm.Schema) }),
		helm4:  sync.OnceValues(func() (*chart4.Chart, error) { return loadAsHelm4(c) }),
	}
	for _, f := range c.Helm.Files {
		loaded.files[f.Name] = f.Data
	}
	known, _ := m.loaded.LoadOrStore(c, loaded)
	return known.(*loadedChart)
}

// Defaults returns a chart's own values.yaml as the engine's Helm reads it. It must not be modified.
func (e *Engine) Defaults(c *chartfile.Chart) (map[string]any, error) {
	if e.helm == Helm3 {
		return c.Helm.Values, nil
	}
	loaded, err := e.load(c).helm4()
	if err != nil {
		return nil, err
	}
	return loaded.Values, nil
}

// inputs are the values that go into a render: the user's, and each chart's defaults.
type inputs struct {
	given    map[string]any
	defaults map[*chartfile.Chart]map[string]any
}

func (e *Engine) inputsOf(top *chartfile.Chart, given map[string]any) (inputs, error) {
	in := inputs{given: given, defaults: map[*chartfile.Chart]map[string]any{}}
	var firstErr error
	walkCharts(top, func(c *chartfile.Chart) {
		defaults, err := e.Defaults(c)
		in.defaults[c] = defaults
		firstErr = cmp.Or(firstErr, err)
	})
	return in, firstErr
}

// helmTree is a chart with its subcharts as one Helm's library has resolved it.
type helmTree struct {
	top    *verdict
	values map[string]any
	// render runs that Helm's own engine, and returns each template's output by its path.
	render func(release Installation) (map[string]string, error)
}

// askHelm leaves to Helm's library what is subtle: which subcharts are enabled, and how their values merge.
func (e *Engine) askHelm(top *chartfile.Chart, in inputs) (*helmTree, error) {
	ask := e.askHelm3
	if e.helm == Helm4 {
		ask = e.askHelm4
	}
	tree, err := ask(top, in)
	if err != nil {
		return nil, fmt.Errorf("the values do not fit the chart (%w); a subchart's values must be a mapping", err)
	}
	return tree, nil
}

// copyEach copies a list of pointers and what they point to.
func copyEach[T any](list []*T) []*T {
	copied := slices.Clone(list)
	for i, item := range list {
		copied[i] = new(*item)
	}
	return copied
}

// JoinInstance returns the Output.Instance of a subchart.
func JoinInstance(parent, name string) string {
	if parent == "" {
		return name
	}
	return parent + "." + name
}

// Resolve returns the subchart that a dependency stands for, or nil.
func Resolve(c *chartfile.Chart, dependency *chart3.Dependency) *chartfile.Chart {
	for _, sub := range c.Subcharts {
		if standsFor(dependency, sub) {
			return sub
		}
	}
	return nil
}

func standsFor(dependency *chart3.Dependency, c *chartfile.Chart) bool {
	if c.Name() != dependency.Name {
		return false
	}
	version := c.Helm.Metadata.Version
	call := conversion{function: "IsCompatibleRange", old: dependency.Version, with: version}
	return convert(call, 0, func() bool { return chartutil.IsCompatibleRange(dependency.Version, version) })
}

// NameOf returns the name under which a dependency's chart and values go. Helm refuses two of one name.
func NameOf(dependency *chart3.Dependency) string { return cmp.Or(dependency.Alias, dependency.Name) }

func conditionsOf(dependency *chart3.Dependency) []string {
	return strings.Split(strings.TrimSpace(dependency.Condition), ",")
}
