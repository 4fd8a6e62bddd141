package prove

import (
	"fmt"
	"math/rand/v2"
	"path"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// mixes is how many cases flip several booleans at once.
const mixes = 8

// WideCases returns a wide range of values on top of base: each boolean
// flipped, seeded mixes of flips, other names, and the chart's ci/*-values.yaml.
func WideCases(inv *discover.Inventory, base map[string]any, seed uint64) []Case {
	const common = DropIn | Off | Standalone | Lifecycles
	on := render.Merge(inv.CRDValues, base)
	cases := []Case{
		{Name: "nameOverride and fullnameOverride", Values: render.Merge(on, map[string]any{"nameOverride": "renamed", "fullnameOverride": "fully-renamed"}), Checks: All},
		{Name: "another release name and namespace", Values: on, Release: render.Release{Name: "another", Namespace: "far-away", Seed: 2}, Checks: All},
	}
	for _, f := range inv.Chart.Helm.Files {
		var values map[string]any
		if isCI, _ := path.Match("ci/*-values.yaml", f.Name); isCI && yaml.Unmarshal(f.Data, &values) == nil {
			cases = append(cases, Case{Name: f.Name, Values: render.Merge(base, values), Checks: common})
		}
	}

	type flip struct {
		path  []string
		value bool
	}
	var flips []flip
	discover.Booleans(render.Merge(inv.Default.Values, base), func(path []string, value bool) { flips = append(flips, flip{path, !value}) })
	flipped := func(values map[string]any, flips ...flip) Case {
		var words []string
		for _, f := range flips {
			values = discover.With(values, f.path, f.value)
			words = append(words, fmt.Sprintf("%s=%t", strings.Join(f.path, "."), f.value))
		}
		return Case{Name: strings.Join(words, ","), Values: values, Checks: common, Usual: &inv.Default}
	}
	for _, f := range flips {
		cases = append(cases, flipped(base, f))
	}
	random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // meant to repeat
	for range min(mixes, len(flips)) {
		random.Shuffle(len(flips), func(i, j int) { flips[i], flips[j] = flips[j], flips[i] })
		mix := flipped(on, flips[:min(len(flips), 2+random.IntN(5))]...)
		if len(inv.CRDValues) > 0 {
			mix.Name = "the CRDs turned on and " + mix.Name
		}
		cases = append(cases, mix)
	}
	return cases
}
