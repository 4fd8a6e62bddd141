package render

import (
	"cmp"
	"reflect"
	"slices"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// resolution is a chart under one set of values: what is enabled, and the merged values.
// Renders share it, and never modify it.
type resolution struct {
	*layout
	values map[string]any
}

type resolutionKey struct {
	chart *chartfile.Chart
	helm  Helm
	given digest
}

func (r *resolution) newOutputs() *Outputs {
	return &Outputs{CRDFiles: r.crdFiles, Enabled: r.enabled, Values: r.values}
}

// resolve returns what Helm makes of a chart and the user's values.
func (e *Engine) resolve(c *chartfile.Chart, given map[string]any) (*resolution, error) {
	var reader digester
	key := resolutionKey{c, e.helm, reader.given(given)}
	if known, ok := e.resolutions.Get(key); ok && !reader.gaveUp {
		return known, nil
	}
	merged, ok := e.mergeByParts(c, given)
	if !ok {
		var err error
		merged, err = e.merge(c, e.load(c).whole(), given)
		if err != nil {
			return nil, err
		}
	}
	top := instanceOf(c, merged.top)
	top.name = c.Name()
	linked, err := e.linkedLayout(top)
	if err != nil {
		return nil, err
	}
	resolved := &resolution{linked, merged.values}
	const bytesPerChart = 8 << 10
	if !reader.gaveUp {
		e.resolutions.Put(key, resolved, bytesPerChart*len(resolved.enabled))
	}
	return resolved, nil
}

// answer is what Helm made of a part. It is shared, and never modified.
type answer struct {
	top    *verdict
	values map[string]any
}

// mergeByParts joins the answers for a chart's parts. It fails where only the whole chart can tell.
func (e *Engine) mergeByParts(c *chartfile.Chart, given map[string]any) (*answer, bool) {
	joined := &answer{top: &verdict{}, values: map[string]any{}}
	for i, p := range e.load(c).parts() {
		merged, err := e.merge(c, p, given)
		// A subchart can change the tables in "global" that Helm shares, and so reach the other parts.
		if err != nil || i > 0 && !reflect.DeepEqual(merged.values[globalKey], joined.values[globalKey]) {
			return nil, false
		}
		joined.add(c, p, merged)
	}
	rank := func(child *verdict) int {
		return slices.IndexFunc(c.Helm.Metadata.Dependencies, func(d *chart.Dependency) bool {
			return NameOf(d) == child.name && standsFor(d, c.Subcharts[child.position])
		})
	}
	// Helm puts the subcharts that are not declared first, and the others in the order of their dependencies.
	slices.SortFunc(joined.top.children, func(a, b *verdict) int {
		return cmp.Or(rank(a)-rank(b), a.position-b.position)
	})
	return joined, len(joined.top.dependencies) > 0
}

// add takes from the answer for a part of a chart what that part settles.
func (a *answer) add(c *chartfile.Chart, p *part, from *answer) {
	for key, value := range from.values {
		if p.settles(key) {
			a.values[key] = value
		}
	}
	for _, dependency := range from.top.dependencies {
		if p.settles(NameOf(dependency)) && dependency.Name != anyDependency.Name {
			a.top.dependencies = append(a.top.dependencies, dependency)
		}
	}
	for _, child := range from.top.children {
		if p.settles(child.name) {
			placed := *child
			placed.position = slices.Index(c.Subcharts, p.subcharts[child.position])
			a.top.children = append(a.top.children, &placed)
		}
	}
}

// answerKey identifies all that Helm is given for a part.
type answerKey struct {
	helm                   Helm
	shape, defaults, given digest
}

// answers outlive an engine, because the versions of a chart share most of them.
var answers = cache.New[answerKey, *answer](16 << 20)

// merge has Helm merge the values of one part of a chart.
func (e *Engine) merge(c *chartfile.Chart, p *part, given map[string]any) (*answer, error) {
	defaults, err := e.Defaults(c)
	if err != nil {
		return nil, err
	}
	given = p.seenOf(given)
	var reader digester
	key := answerKey{e.helm, p.shape, p.digestOfDefaults(e.helm, defaults), reader.given(given)}
	if known, ok := answers.Get(key); ok && !reader.gaveUp {
		return known, nil
	}

	top, err := p.chart()
	if err != nil {
		return nil, err
	}
	in, err := e.inputsOf(top, CopyValues(given))
	if err != nil {
		return nil, err
	}
	in.defaults[top] = p.seenOf(defaults)
	bundles := &bundler{helm: e.helm, keys: e.load(top).keys()}
	tree, err := e.askHelm(top, bundles.fold(top, in))
	if err != nil {
		return nil, err
	}
	merged := &answer{tree.top, bundles.unfold(tree.values)}
	if !reader.gaveUp {
		answers.Put(key, merged, bytesOf(merged.values))
	}
	return merged, nil
}

// bytesOf estimates the memory of a value that was decoded from YAML.
func bytesOf(value any) int {
	const bytesPerValue = 64
	size := bytesPerValue
	switch v := value.(type) {
	case string:
		size += len(v)
	case []any:
		for _, item := range v {
			size += bytesOf(item)
		}
	case map[string]any:
		for _, entry := range v {
			size += bytesOf(entry)
		}
	}
	return size
}
