package render

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// part is a share of a chart's values that Helm can merge without the rest: the top chart's own
// values, or those of one subchart. Another mode, a flipped condition and the chart's next version
// each change few parts, and the answers for the others are reused.
type part struct {
	// settles tells whether the part gives the merged value under a top-level key, and sees whether
	// Helm looks at that key meanwhile.
	settles, sees func(key string) bool
	// subcharts are those of the part, and those whose defaults its conditions read.
	subcharts []*chartfile.Chart
	// shape stands for all that Helm reads of those and of their dependencies.
	shape digest
	// chart returns a top chart that has only those. Its own values are not used.
	chart func() (*chartfile.Chart, error)
	// defaults holds, by Helm, the digest of the top chart's defaults that the part sees.
	defaults sync.Map
}

func (m *memory) wholePart(top *chartfile.Chart) *part {
	always := func(string) bool { return true }
	return &part{
		settles:   always,
		sees:      always,
		subcharts: top.Subcharts,
		shape:     m.shapeOf(top.Helm.Metadata.Dependencies, top.Subcharts),
		chart:     func() (*chartfile.Chart, error) { return top, nil },
	}
}

// partsOf divides a chart, with its own values first. It returns nothing for one that cannot be divided.
func (m *memory) partsOf(top *chartfile.Chart) []*part {
	dependencies := top.Helm.Metadata.Dependencies
	// A subchart's name and its aliases are keys of one place. The top chart's own keys have none.
	places := placesOf([]*chartfile.Chart{top})
	for _, dependency := range dependencies {
		name := NameOf(dependency)
		places[name] = cmp.Or(places[name], name) // Its chart may be missing.
	}
	keys := m.load(top).keys()
	hasReservedName := places[globalKey] != "" || places[tagsKey] != ""
	isEntangled := keys.imports || hasReservedName || slices.ContainsFunc(keys.conditions, readsSharedTable)
	if len(dependencies) == 0 || isEntangled {
		return nil
	}

	isOwn := func(key string) bool { return places[key] == "" }
	parts := []*part{m.newPart(top, isOwn, isOwn)}
	// The subcharts that look at others make one part, so that no subchart is merged more than twice.
	lookAround := map[string]bool{}
	for _, place := range slices.Compact(slices.Sorted(maps.Values(places))) {
		isHere := func(key string) bool { return places[key] == place }
		seen := keysSeenFor(top, isHere)
		for key := range seen {
			lookAround[place] = lookAround[place] || !isOwn(key) && !isHere(key)
		}
		if !lookAround[place] {
			parts = append(parts, m.newPart(top, isHere, func(key string) bool { return isHere(key) || seen[key] }))
		}
	}

	if !slices.Contains(slices.Collect(maps.Values(lookAround)), true) {
		return parts
	}

	looksAround := func(key string) bool { return lookAround[places[key]] }
	seen := keysSeenFor(top, looksAround)
	seenPlaces := map[string]bool{}
	for key := range seen {
		seenPlaces[places[key]] = !isOwn(key)
	}
	sees := func(key string) bool { return looksAround(key) || seen[key] || seenPlaces[places[key]] }
	return append(parts, m.newPart(top, looksAround, sees))
}

// readsSharedTable tells whether a condition reaches the depth at which Helm shares the tables of
// "global" between charts, so that one subchart's defaults can decide about another.
func readsSharedTable(condition string) bool {
	_, below, isGlobal := strings.Cut(condition, globalKey+".")
	return isGlobal && strings.Count(below, ".") >= 2
}

// keysSeenFor returns the other top-level keys that Helm looks at for some of a chart's subcharts.
func keysSeenFor(top *chartfile.Chart, isPicked func(name string) bool) map[string]bool {
	seen := map[string]bool{globalKey: true, tagsKey: true}
	for _, dependency := range top.Helm.Metadata.Dependencies {
		if !isPicked(NameOf(dependency)) {
			continue
		}
		for _, condition := range conditionsOf(dependency) {
			seen[firstStep(condition)] = true
		}
	}
	// On its way down, Helm also looks for the values of a nested subchart at the top.
	for _, sub := range top.Subcharts {
		if isPicked(sub.Name()) {
			maps.Copy(seen, newHelmKeys(sub).subcharts)
			// The conditions inside a chart whose name has dots are read below that path.
			seen[firstStep(sub.Name())] = true
		}
	}
	return seen
}

func firstStep(path string) string {
	first, _, _ := strings.Cut(path, ".")
	return first
}

// anyDependency stands for the dependencies of the other parts. Helm merges a chart's defaults in
// another way once any of its dependencies is enabled.
var anyDependency = &chart.Dependency{Name: "crdsplit: any other dependency"}

func (m *memory) newPart(top *chartfile.Chart, settles, sees func(string) bool) *part {
	isUnseen := func(c *chartfile.Chart) bool { return !sees(c.Name()) }
	subcharts := slices.DeleteFunc(slices.Clone(top.Subcharts), isUnseen)
	dependencies := []*chart.Dependency{anyDependency}
	for _, dependency := range top.Helm.Metadata.Dependencies {
		if sees(NameOf(dependency)) {
			dependencies = append(dependencies, dependency)
		}
	}
	build := func() (*chartfile.Chart, error) {
		metadata := chart.Metadata{APIVersion: chart.APIVersionV2, Name: "part", Version: "0.0.0"}
		metadata.Dependencies = dependencies
		return chartfile.New("", []chartfile.File{{Name: "Chart.yaml", Data: []byte(JSON(metadata))}}, subcharts...)
	}
	return &part{
		settles:   settles,
		sees:      sees,
		subcharts: subcharts,
		shape:     m.shapeOf(dependencies, subcharts),
		chart:     sync.OnceValues(build),
	}
}

// shapeOf returns the digest of all that Helm reads of dependencies and subcharts to merge values.
// Of their versions, it reads only whether they fit together.
func (m *memory) shapeOf(dependencies []*chart.Dependency, subcharts []*chartfile.Chart) digest {
	sum := digestOf(dependencies == nil)
	for _, d := range dependencies {
		sum = sum.then(digestOf([...]string{d.Name, d.Alias, d.Condition, JSON(d.Tags), JSON(d.ImportValues)}))
		sum = sum.then(digestOf(d.Enabled))
		for _, sub := range subcharts {
			sum = sum.then(digestOf(standsFor(d, sub)))
		}
	}
	for _, sub := range subcharts {
		sum = sum.then(m.load(sub).shape())
	}
	return sum
}

// seenOf returns the entries of values that the part sees.
func (p *part) seenOf(values map[string]any) map[string]any {
	seen := map[string]any{}
	for key, value := range values {
		if p.sees(key) {
			seen[key] = value
		}
	}
	return seen
}

// digestOfDefaults returns the digest of what the part sees of the top chart's defaults.
func (p *part) digestOfDefaults(helm Helm, defaults map[string]any) digest {
	if known, ok := p.defaults.Load(helm); ok {
		return known.(digest)
	}
	var reader digester
	sum := reader.given(p.seenOf(defaults))
	if reader.gaveUp {
		sum = digestOf(JSON(p.seenOf(defaults)))
	}
	p.defaults.Store(helm, sum)
	return sum
}
