package prove

import (
	"errors"
	"reflect"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// A bystander is a template that the parent has with upstream's bytes, and that neither makes a CRD
// nor prepares values for one. For a large chart, the bystanders are most of the work.
//
// Two modes show that they take no notice of the added values: the one that sets none, and the
// switch. The other modes differ from those only in the added values, so they leave the bystanders
// out. A case that flips a condition leaves them out of every render, as long as Helm gives them
// the same values and subcharts in the parent as upstream.

// findBystanders returns them by their place both in upstream and in the parent.
func (p *Prover) findBystanders() map[discover.Ref]bool {
	bystanders := map[discover.Ref]bool{}
	bearOnCRDs := slices.Concat(p.inv.Templates, p.inv.Preparers)
	for upstream, counterpart := range p.counterparts {
		isEdited := map[string]bool{}
		for _, change := range chartfile.Changes(upstream.Files, counterpart.Files) {
			isEdited[change.Name] = true
		}
		for _, file := range upstream.Helm.Templates {
			if isEdited[file.Name] && render.IsPartial(file.Name) {
				return nil // Any template may include a helper.
			}
			ref := discover.Ref{Chart: upstream, File: file.Name}
			bears := slices.ContainsFunc(bearOnCRDs, func(t *discover.Template) bool { return t.Ref == ref })
			if !isEdited[file.Name] && !bears {
				bystanders[ref] = true
				bystanders[discover.Ref{Chart: counterpart, File: file.Name}] = true
			}
		}
	}
	return bystanders
}

// takesPart tells whether a template of upstream or of the parent is more than a bystander.
func (p *Prover) takesPart(c *chartfile.Chart, name string) bool {
	if p.HasParent() {
		if bare, _ := p.bareParent(); c == bare {
			c = p.parent
		}
	}
	return !p.bystanders()[discover.Ref{Chart: c, File: name}]
}

// needsBystanders tells whether a mode has to render them. It does wherever they could see anything
// else than with no switch set, apart from the added values.
func (t *trial) needsBystanders(parent *chartfile.Chart, m mode, values map[string]any) bool {
	isSwitch := m == mode{off: true} && !t.Release.Upgrade
	isWholeSwitch := isSwitch && (t.Checks&WholeSwitch != 0 || len(t.newCharts()) > 0)
	if m == (mode{}) || isWholeSwitch || t.Checks&EveryReading != 0 || t.reader.IsNative() {
		return true
	}
	own, ownErr := t.reader.Read(parent, values)
	plain, plainErr := t.reader.Read(t.parent, t.Values)
	return ownErr != nil || plainErr != nil || !t.showAlike(own, plain)
}

// errBystandersNeeded ends a brief check, which is then made in full.
var errBystandersNeeded = errors.New("the bystanders have to be rendered")

// readsLikeUpstream tells whether the parent gives the bystanders the values and subcharts that upstream does.
func (t *trial) readsLikeUpstream(parent *chartfile.Chart, values map[string]any) bool {
	own, err := t.reader.Read(parent, values)
	if err != nil {
		return false
	}
	for key := range own.Values {
		_, isUpstreams := t.upstream.Values[key]
		if !isUpstreams && key != t.companion.Name() && !own.Enabled[key] {
			return false
		}
	}
	return t.showAlike(own, t.upstream.Outputs)
}

// showAlike tells whether two readings have the same for each of upstream's values and subcharts.
func (t *trial) showAlike(a, b *render.Outputs) bool {
	for key := range t.upstream.Values {
		inA, hasA := a.Values[key]
		inB, hasB := b.Values[key]
		if hasA != hasB || !reflect.DeepEqual(inA, inB) {
			return false
		}
	}
	return !slices.ContainsFunc(t.inv.Instances, func(n *discover.Instance) bool {
		return a.Enabled[n.ID] != b.Enabled[n.ID]
	})
}

// newCharts returns the subcharts that the case turns on, and that are off with the default values and
// in the set. It has each as upstream's and as the parent's. No main case has rendered their templates.
func (t *trial) newCharts() map[*chartfile.Chart]bool {
	upstream, err := t.reader.Read(t.inv.Chart, t.Values)
	if err != nil {
		return nil // The render fails too.
	}
	charts := map[*chartfile.Chart]bool{}
	for _, n := range t.inv.Instances {
		if upstream.Enabled[n.ID] && !t.inv.Default.Enabled[n.ID] && !t.inv.Set.Enabled[n.ID] {
			charts[n.Chart] = true
			charts[t.counterparts[n.Chart]] = true
		}
	}
	return charts
}

// pickBriefly picks the templates of a brief check: those that take part, and those of the new charts.
func (t *trial) pickBriefly() func(c *chartfile.Chart, name string) bool {
	isNew := t.newCharts()
	return func(c *chartfile.Chart, name string) bool { return isNew[c] || t.takesPart(c, name) }
}

// withoutBystanders returns the trial as if upstream had none.
func (t *trial) withoutBystanders() *trial {
	outputs := *t.upstream.Outputs
	outputs.Templates = nil
	for _, output := range t.upstream.Templates {
		if t.takesPart(output.Chart, output.File) {
			outputs.Templates = append(outputs.Templates, output)
		}
	}
	narrow := *t
	narrow.only = t.takesPart
	narrow.upstream = rendering{Outputs: &outputs}
	for _, o := range t.upstream.objects {
		if t.takesPart(o.From.Chart, o.From.File) {
			narrow.upstream.objects = append(narrow.upstream.objects, o)
		}
	}
	return &narrow
}
