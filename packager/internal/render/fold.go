package render

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// bundler spares Helm most of its work on values. Helm copies all of them, by reflection, several
// times for each subchart. Yet an entry that no other table overrides and no condition reads comes
// out as it went in, so all such entries of a table go through as one token. That saves from a fifth
// of a small chart's split to over half of an umbrella's. FuzzValuesMergeAsInHelm holds it to the plain way.
type bundler struct {
	helm Helm
	keys *helmKeys
	// bundles holds the entries that each token stands for.
	bundles map[string]map[string]any
	// globals are the tables under the key "global", which Helm merges across charts.
	globals []layer
	// keepTables is set while no table may go into a bundle.
	keepTables bool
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
			k.conditions = append(k.conditions, conditionsOf(dependency)...)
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

// layer is one of the tables that Helm merges at one place, and its folded form.
type layer struct {
	table, folded map[string]any
}

const (
	tokenPrefix = "\x00folded "
	// Helm 4 drops the nulls inside some tables. A null under this key in a token shows where it did.
	nullProbe = "null"
)

// fold returns the inputs with tokens in them.
func (b *bundler) fold(top *chartfile.Chart, in inputs) inputs {
	if b.keys.imports {
		return in
	}
	b.bundles = map[string]map[string]any{}
	folded := inputs{given: map[string]any{}, defaults: map[*chartfile.Chart]map[string]any{}}
	b.foldChart([]*chartfile.Chart{top}, []layer{{in.given, folded.given}}, in, folded)
	// Helm shares the tables inside globals between charts, and what it then does to one shows in all.
	b.keepTables = true
	b.foldTables(b.globals)
	return folded
}

// foldChart folds the defaults of charts that may share a place, and the layers that override them.
func (b *bundler) foldChart(charts []*chartfile.Chart, layers []layer, in, folded inputs) {
	var subcharts []*chartfile.Chart
	for _, c := range charts {
		folded.defaults[c] = map[string]any{}
		layers = append(layers, layer{in.defaults[c], folded.defaults[c]})
		subcharts = append(subcharts, c.Subcharts...)
	}
	below := b.foldLevel(layers)
	b.globals = append(b.globals, below[globalKey]...)
	delete(below, globalKey)

	// Subcharts of one name share a place with all their aliases, since they have one set of defaults.
	places := placesOf(charts)
	chartsAt, layersAt := map[string][]*chartfile.Chart{}, map[string][]layer{}
	for _, sub := range subcharts {
		chartsAt[places[sub.Name()]] = append(chartsAt[places[sub.Name()]], sub)
	}
	for key, tables := range below {
		if place, isSubchart := places[key]; isSubchart {
			layersAt[place] = append(layersAt[place], tables...)
		} else {
			b.foldTables(tables)
		}
	}
	for place, here := range chartsAt {
		b.foldChart(here, layersAt[place], in, folded)
	}
}

// placesOf gives each name and alias of the charts' subcharts a place, the same for all that an alias joins.
func placesOf(charts []*chartfile.Chart) map[string]string {
	places := map[string]string{}
	for _, c := range charts {
		for _, sub := range c.Subcharts {
			places[sub.Name()] = sub.Name()
		}
	}
	for _, c := range charts {
		for _, dependency := range c.Helm.Metadata.Dependencies {
			place, found := places[dependency.Name]
			if !found || dependency.Alias == "" {
				continue
			}
			taken := places[dependency.Alias]
			places[dependency.Alias] = place
			for name := range places {
				if taken != "" && places[name] == taken {
					places[name] = place
				}
			}
		}
	}
	return places
}

func (b *bundler) foldTables(layers []layer) {
	for _, tables := range b.foldLevel(layers) {
		b.foldTables(tables)
	}
}

// foldLevel folds the entries of tables that merge. It returns the tables below them that are still to be folded.
func (b *bundler) foldLevel(layers []layer) map[string][]layer {
	count := map[string]int{}
	if len(layers) > 1 {
		for _, l := range layers {
			for key := range l.table {
				count[key]++
			}
		}
	}
	below := map[string][]layer{}
	for _, l := range layers {
		bundle := make(map[string]any, len(l.table))
		for key, value := range l.table {
			table, isTable := value.(map[string]any)
			switch {
			case value != nil && count[key] <= 1 && !b.keys.read[key] && (!isTable || !b.keepTables):
				bundle[key] = value
			case isTable:
				inner := map[string]any{}
				l.folded[key] = inner
				below[key] = append(below[key], layer{table, inner})
			default:
				l.folded[key] = value
			}
		}
		if len(bundle) > 0 {
			b.addToken(l.folded, bundle)
		}
	}
	return below
}

func (b *bundler) addToken(table, bundle map[string]any) {
	token := tokenPrefix + strconv.Itoa(len(b.bundles))
	b.bundles[token] = bundle
	table[token] = true
	if b.helm == Helm4 && !b.keepTables {
		table[token] = map[string]any{nullProbe: nil}
	}
}

// unfold returns Helm's merged values with the tokens replaced. What it puts back is shared with the charts.
func (b *bundler) unfold(values map[string]any) map[string]any {
	unfolded := make(map[string]any, len(values))
	for key, value := range values {
		table, isTable := value.(map[string]any)
		isToken := strings.HasPrefix(key, tokenPrefix) && b.bundles[key] != nil
		switch {
		case isToken && isTable && len(table) == 0:
			maps.Copy(unfolded, withoutNulls(b.bundles[key]))
		case isToken:
			maps.Copy(unfolded, b.bundles[key])
		case isTable:
			unfolded[key] = b.unfold(table)
		default:
			unfolded[key] = value
		}
	}
	return unfolded
}

// withoutNulls copies a table and the tables in it, and leaves out their nulls.
func withoutNulls(table map[string]any) map[string]any {
	copied := maps.Clone(table)
	for key, value := range table {
		switch v := value.(type) {
		case nil:
			delete(copied, key)
		case map[string]any:
			copied[key] = withoutNulls(v)
		}
	}
	return copied
}
