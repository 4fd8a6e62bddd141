package render

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/Masterminds/sprig/v3"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// resolution is a chart under one set of values: what is enabled, and the merged values.
// Renders share it, and never modify it.
type resolution struct {
	*layout
	top    *instance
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
//
// A sweep flips hundreds of booleans, one at a time. A boolean that replaces another, and that Helm
// neither reads nor copies, changes nothing else, so it is set in the result for the other values.
// That saves most of the time of a sweep.
func (e *Engine) resolve(chart *chartfile.Chart, given map[string]any) (*resolution, error) {
	var flips []flip
	rest := e.load(chart).keys().withoutFlips(given, nil, &flips)
	base, err := e.resolveOnce(chart, rest)
	if err != nil || len(flips) == 0 {
		return base, err
	}
	values := base.values
	for _, f := range flips {
		var replaced bool
		values, replaced = withBoolean(values, f.path, f.value)
		if !replaced {
			return e.resolveOnce(chart, given)
		}
	}
	return &resolution{base.layout, base.top, values}, nil
}

func (e *Engine) resolveOnce(chart *chartfile.Chart, given map[string]any) (*resolution, error) {
	var reader digester
	key := resolutionKey{chart, e.helm, reader.given(given)}
	if known, ok := e.resolutions.Get(key); ok && !reader.gaveUp {
		return known, nil
	}
	in, err := e.inputsOf(chart, CopyValues(given))
	if err != nil {
		return nil, err
	}
	folder := &folder{helm: e.helm, keys: e.load(chart).keys()}
	tree, err := e.askHelm(chart, folder.fold(chart, in))
	if err != nil {
		return nil, err
	}
	linked, err := e.linkedLayout(tree.top)
	if err != nil {
		return nil, err
	}
	resolved := &resolution{linked, tree.top, folder.unfold(tree.values)}
	const bytesPerSource, bytesPerChart = 600, 8 << 10
	if !reader.gaveUp {
		e.resolutions.Put(key, resolved, bytesPerSource*len(resolved.sources)+bytesPerChart*len(resolved.enabled))
	}
	return resolved, nil
}

// helmKeys are the keys of values that mean something to Helm, anywhere in a chart or its subcharts.
type helmKeys struct {
	// subcharts has the names and aliases of subcharts.
	subcharts map[string]bool
	// read has those, the tags, and each step of each condition's path.
	read map[string]bool
	// conditions are the conditions' paths, each relative to the chart that states it.
	conditions []string
	// imports is set when a dependency imports values, which can then land under any key.
	imports bool
}

func newHelmKeys(top *chartfile.Chart) *helmKeys {
	k := &helmKeys{subcharts: map[string]bool{}, read: map[string]bool{globalKey: true, tagsKey: true}}
	walkCharts(top, func(c *chartfile.Chart) {
		for _, sub := range c.Subcharts {
			k.subcharts[sub.Name()] = true
		}
		for _, dependency := range c.Helm.Metadata.Dependencies {
			k.subcharts[dependency.Alias] = true
			k.imports = k.imports || len(dependency.ImportValues) > 0
			k.conditions = append(k.conditions, strings.Split(strings.TrimSpace(dependency.Condition), ",")...)
			for _, tag := range dependency.Tags {
				k.read[tag] = true
			}
		}
	})
	maps.Copy(k.read, k.subcharts)
	for _, path := range slices.AppendSeq(slices.Clone(k.conditions), maps.Keys(k.subcharts)) {
		for step := range strings.SplitSeq(path, ".") {
			k.read[step] = true
		}
	}
	return k
}

const (
	globalKey = "global"
	tagsKey   = "tags"
)

// flip is a boolean among the user's values.
type flip struct {
	path  []string
	value bool
}

// withoutFlips returns a table at a path without the booleans that mean nothing to Helm, and adds those to flips.
func (k *helmKeys) withoutFlips(table map[string]any, path []string, flips *[]flip) map[string]any {
	if k.imports {
		return table
	}
	rest := make(map[string]any, len(table))
	for key, value := range table {
		here := slices.Concat(path, []string{key})
		boolean, isBoolean := value.(bool)
		below, _ := value.(map[string]any)
		switch {
		case key == globalKey || key == tagsKey:
			rest[key] = value
		case isBoolean && !k.subcharts[key] && !k.couldBeCondition(here):
			*flips = append(*flips, flip{here, boolean})
		case len(below) > 0:
			// Helm 4 treats a subchart's nulls differently once the user gives it any table, even an empty one.
			if left := k.withoutFlips(below, here, flips); len(left) > 0 || k.subcharts[key] {
				rest[key] = left
			}
		default:
			rest[key] = value
		}
	}
	return rest
}

func (k *helmKeys) couldBeCondition(path []string) bool {
	dotted := "." + strings.Join(path, ".")
	return slices.ContainsFunc(k.conditions, func(condition string) bool {
		return strings.HasSuffix(dotted, "."+condition)
	})
}

// withBoolean returns values with the boolean at a path replaced, if there is one. It shares the rest.
func withBoolean(values map[string]any, path []string, value bool) (map[string]any, bool) {
	changed := maps.Clone(values)
	switch old := values[path[0]].(type) {
	case bool:
		changed[path[0]] = value
		return changed, len(path) == 1
	case map[string]any:
		if len(path) > 1 {
			below, replaced := withBoolean(old, path[1:], value)
			changed[path[0]] = below
			return changed, replaced
		}
	}
	return values, false
}

// Merge returns base with over laid on top, as with two values files. It changes neither.
func Merge(base, over map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, CopyValues(over))
	return chartutil.MergeTables(merged, CopyValues(base))
}

// CopyValues copies the maps and lists in values.
func CopyValues(values map[string]any) map[string]any {
	copied := maps.Clone(values)
	for key, value := range values {
		switch value.(type) {
		case nil, string, bool, float64:
		default:
			copied[key] = deepCopy(value)
		}
	}
	return copied
}

var sprigDeepCopy = sync.OnceValue(func() func(any) any { return sprig.GenericFuncMap()["deepCopy"].(func(any) any) })

// deepCopy is Sprig's function of that name, without reflection for the types that YAML decodes to.
func deepCopy(value any) any {
	switch v := value.(type) {
	case nil, string, bool, float64, int, int64:
		return value
	case map[string]any:
		return CopyValues(v)
	case files, *capabilities, helm3About:
		return value // No function can change these, and Sprig would copy each file byte by byte.
	case chartutil.Values:
		return chartutil.Values(CopyValues(v))
	case []any:
		copied := slices.Clone(v)
		for i, item := range v {
			copied[i] = deepCopy(item)
		}
		return copied
	}
	return sprigDeepCopy()(value)
}
