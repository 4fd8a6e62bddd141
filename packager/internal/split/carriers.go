package split

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// carriers are the generated charts that deliver crds/, by where they go.
type carriers struct {
	inCompanion []*nested
	// added holds the subcharts that each chart of upstream gains.
	added map[*chartfile.Chart]*additions
	// plan describes each carrier of CRDs to the generated templates.
	plan []planCarrier
}

// additions are the new entries in the dependencies of one of upstream's charts.
type additions struct {
	charts []*nested
	// before holds the entries that go ahead of upstream's entry of that index, and
	// last those that go after all of upstream's.
	before map[int][]*dependency
	last   []*dependency
}

// add puts a generated chart at the end.
func (a *additions) add(chart *nested) {
	a.charts = append(a.charts, chart)
	a.last = append(a.last, &chart.dependency)
}

// followWith arranges that an upstream subchart comes after all that has been added so far.
func (a *additions) followWith(sub *discover.Instance) {
	at := declaredAt(sub)
	if at >= 0 {
		a.before[at] = append(a.before[at], a.last...)
		a.last = nil
		return
	}
	// Helm puts a subchart that is not declared before all that are.
	hasItsName := func(d *dependency) bool { return render.NameOf(d) == sub.Name }
	if !slices.ContainsFunc(slices.Concat(sub.Parent.Chart.Helm.Metadata.Dependencies, a.last), hasItsName) {
		a.last = append(a.last, &dependency{Name: sub.Name, Version: sub.Chart.Helm.Metadata.Version})
	}
}

// freeName returns a name for a new subchart of c.
func (a *additions) freeName(c *chartfile.Chart, stem string) string {
	return freeName(safeName(stem), "", func(name string) bool {
		return isTaken(c, name) || slices.ContainsFunc(a.charts, func(n *nested) bool { return n.Name == name })
	})
}

func (s *splitter) additionsTo(c *chartfile.Chart) *additions {
	if s.carriers.added[c] == nil {
		s.carriers.added[c] = &additions{before: map[int][]*dependency{}}
	}
	return s.carriers.added[c]
}

// buildCarriers turns the placement into charts, and declares them in upstream's order.
func (s *splitter) buildCarriers() {
	s.carriers.added = map[*chartfile.Chart]*additions{}
	s.buildCompanionCarriers()
	if s.isShared() {
		return
	}
	parent := s.additionsTo(s.inv.Chart)
	companionAt := max(0, slices.IndexFunc(s.placement.runs, func(r *run) bool { return r.home == homeCompanion }))
	s.addToParent(s.placement.runs[:companionAt])
	parent.last = append(parent.last, s.companionEntry())
	s.addToParent(s.placement.runs[companionAt:])
}

func (s *splitter) addToParent(runs []*run) {
	for len(runs) > 0 {
		// The runs of one folder that are not in the companion all have the same home.
		first := runs[0]
		count := 1
		for count < len(runs) && runs[count].folder == first.folder && runs[count].home == first.home {
			count++
		}
		switch first.home {
		case homeParent:
			for _, r := range runs[:count] {
				s.addListed(r)
			}
		case homeChain:
			s.addChain(runs[:count])
		case homeUpstream:
			s.addInPlace(runs[:count])
		case homeCompanion:
		}
		runs = runs[count:]
	}
}

// companionEntry returns the companion's entry in the parent's dependencies.
func (s *splitter) companionEntry() *dependency {
	entry := &dependency{Name: s.name, Version: s.version(), Repository: s.opts.Repository}
	s.putUnder(entry, []string{"enabled"}, s.placement.follows)
	return entry
}

// putUnder has an entry of the parent obey some of the companion's values, and then a gate, if any.
func (s *splitter) putUnder(entry *dependency, values []string, gate *discover.Instance) {
	var conditions []string
	for _, value := range values {
		conditions = append(conditions, s.name+"."+value)
	}
	if gate != nil {
		conditions = append(conditions, gate.ConditionPaths()...)
		entry.Tags = gate.Tags
	}
	entry.Condition = strings.Join(conditions, ",")
}

// addListed adds the carrier of a run whose home is the parent.
func (s *splitter) addListed(r *run) {
	parent := s.additionsTo(s.inv.Chart)
	name := parent.freeName(s.inv.Chart, s.name+"-"+s.folderKey(r.folder)+"-"+runKey(r))
	carrier := newCarrier(name, r.objects)
	var gate *discover.Instance
	if gates := r.folder.instance.Gates(); len(gates) > 0 {
		gate = gates[0]
	}
	var obeys []string
	if r.group != "" {
		obeys = s.obeyedValues(r.folder, []*run{r})
		s.planCarrier(r, planCarrier{Path: []string{name}, Obeys: obeys, Folder: s.folderKey(r.folder)})
	}
	s.putUnder(&carrier.dependency, obeys, gate)
	parent.add(carrier)
}

// obeyedValues lists the companion's values that one condition obeys for all of these runs. It can
// obey one group, so it takes that of the runs in the set, if they agree.
func (s *splitter) obeyedValues(f *folder, runs []*run) []string {
	values := []string{"folders." + s.folderKey(f), "enabled"}
	inSet := filter(runs, func(r *run) bool { return r.folder.inSet })
	if len(inSet) > 0 {
		runs = inSet
	}
	if !slices.ContainsFunc(runs, func(r *run) bool { return r.group != runs[0].group }) {
		values = append(values, groupValue(runs[0].group))
	}
	// In the list, installOnce=true would turn on a folder that is not part of the set.
	if len(inSet) > 0 {
		values = append(values, "installOnce")
	}
	return values
}

// addChain adds the carriers of a folder that lies behind several gates.
func (s *splitter) addChain(runs []*run) {
	const purpose = "repeats one condition of upstream for the charts inside it"
	f := runs[0].folder
	gates := f.instance.Gates()
	names := append(linkNames(gates), s.name+"-"+s.folderKey(f))

	sharing := filter(s.placement.runs, func(r *run) bool {
		return r.home == homeChain && linkNames(r.folder.instance.Gates())[0] == names[0]
	})
	obeys := s.obeyedValues(sharing[0].folder, sharing)
	parent := s.additionsTo(s.inv.Chart)
	if sharing[0].folder == f {
		first := newNested(names[0], purpose)
		s.putUnder(&first.dependency, obeys, gates[0])
		parent.add(first)
	}

	link := parent.charts[len(parent.charts)-1]
	for i := 1; i < len(gates); i++ {
		var conditions []string
		for _, path := range gates[i].ConditionPaths() {
			conditions = append(conditions, strings.TrimPrefix(path, strings.Join(names[:i], ".")+"."))
		}
		next := newNested(names[i], purpose, conditions...)
		next.Tags = gates[i].Tags
		link.children = append(link.children, next)
		link = next
	}

	taken := nameSet{}
	for _, r := range runs {
		carrier := s.newTaggedCarrier(taken.take("crds_"+runKey(r), ""), r)
		link.children = append(link.children, carrier)
		path := slices.Concat(names, []string{carrier.Name})
		s.planCarrier(r, planCarrier{Path: path, Obeys: obeys, Folder: s.folderKey(sharing[0].folder), Tagged: true})
	}
}

// addInPlace adds the carriers of a folder to the subchart that had it.
func (s *splitter) addInPlace(runs []*run) {
	n := runs[0].folder.instance
	s.additionsTo(s.inv.Chart).followWith(topOf(n))

	// A chart that is used under several aliases gets its carriers once.
	if s.carriers.added[n.Chart] == nil {
		sub := s.additionsTo(n.Chart)
		for _, r := range runs {
			sub.add(s.newTaggedCarrier(sub.freeName(n.Chart, s.name+"-"+runKey(r)), r))
		}
		for _, child := range installOrder(s.inv.Instances) {
			if child.Parent == n && s.gainsCarriers(child.Chart) {
				sub.followWith(child)
			}
		}
	}
	for i, r := range runs {
		if r.group != "" {
			path := append(namesDownTo(n), s.carriers.added[n.Chart].charts[i].Name)
			s.planCarrier(r, planCarrier{Path: path, Tagged: true})
		}
	}
}

// gainsCarriers tells whether a subchart, or one below it, is the home of a carrier.
func (s *splitter) gainsCarriers(c *chartfile.Chart) bool {
	isHome := slices.ContainsFunc(s.placement.runs, func(r *run) bool {
		return r.home == homeUpstream && r.folder.instance.Chart == c
	})
	return isHome || slices.ContainsFunc(c.Subcharts, s.gainsCarriers)
}

// newTaggedCarrier returns a carrier that a tag turns off. Helm reads tags from the top of the
// values at any depth, and drops a chart if one of its tags is false and none is true.
func (s *splitter) newTaggedCarrier(name string, r *run) *nested {
	carrier := newCarrier(name, r.objects)
	if r.group != "" {
		carrier.Tags = []string{s.name, s.name + "-" + runKey(r)}
	}
	return carrier
}

// newCarrier returns a chart with these objects in its crds/. The files are numbered, so that
// their order is the same in an archive and in a folder.
func newCarrier(name string, objects []folderObject, conditions ...string) *nested {
	carrier := newNested(name, "holds files of crds/, so that a condition can turn them off", conditions...)
	digits := len(strconv.Itoa(len(objects)))
	for i, object := range objects {
		file := fmt.Sprintf("crds/%0*d-%s.yaml", digits, i+1, cmp.Or(object.name, "object"))
		carrier.files = append(carrier.files, chartfile.File{Name: file, Data: object.data})
	}
	return carrier
}

// planCarrier completes the description of a run's carrier, and adds it to the plan.
func (s *splitter) planCarrier(r *run, carrier planCarrier) {
	carrier.Group = r.group
	carrier.Chart = gatedID(r.folder.instance)
	carrier.InSet = r.folder.inSet || r.home == homeCompanion
	s.carriers.plan = append(s.carriers.plan, carrier)
}

// folderKey returns the key of a folder under the folders value.
func (s *splitter) folderKey(f *folder) string {
	return safeName(cmp.Or(f.instance.ID, s.inv.Chart.Name()))
}

// runKey names a run in the name of its carrier.
func runKey(r *run) string { return cmp.Or(format.GroupKey(r.group), "objects") }

// groupValue returns the path of a group's switch in the companion's values.
func groupValue(group string) string { return "groups." + format.GroupKey(group) }

// gatedID returns the ID of an instance, or "" for one that is always enabled, as the top chart is.
func gatedID(n *discover.Instance) string {
	if len(n.Gates()) == 0 {
		return ""
	}
	return n.ID
}

// namesDownTo returns the path through .Subcharts from the parent to an instance.
func namesDownTo(n *discover.Instance) []string {
	if n.Parent == nil {
		return nil
	}
	return append(namesDownTo(n.Parent), n.Name)
}
