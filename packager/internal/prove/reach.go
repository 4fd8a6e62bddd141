package prove

import (
	"reflect"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
)

// A bystander is a template of upstream that neither makes a CRD nor prepares values for one. Two
// modes show that the bystanders take no notice of the added values: the one that sets none, and the
// switch. The other modes differ from those only in the added values, so they leave the bystanders
// out. For a large chart, that is most of the work.

// findBystanders returns them by their place both in upstream and in the parent.
func (p *Prover) findBystanders() map[discover.Ref]bool {
	bystanders := map[discover.Ref]bool{}
	bearOnCRDs := slices.Concat(p.inv.Templates, p.inv.Preparers)
	for upstream, counterpart := range p.counterparts {
		for _, file := range upstream.Helm.Templates {
			ref := discover.Ref{Chart: upstream, File: file.Name}
			if !slices.ContainsFunc(bearOnCRDs, func(t *discover.Template) bool { return t.Ref == ref }) {
				bystanders[ref] = true
				bystanders[discover.Ref{Chart: counterpart, File: file.Name}] = true
			}
		}
	}
	return bystanders
}

// takesPart tells whether a template of upstream or of the parent is more than a bystander.
func (p *Prover) takesPart(c *chartfile.Chart, name string) bool {
	if bare, _ := p.bareParent(); c == bare {
		c = p.parent
	}
	return !p.bystanders()[discover.Ref{Chart: c, File: name}]
}

// needsBystanders tells whether a mode has to render them. It does wherever they could see anything
// else than with no switch set, apart from the added values.
func (t *trial) needsBystanders(parent *chartfile.Chart, m mode, values map[string]any) bool {
	isSwitch := m == mode{off: true} && !t.Release.Upgrade
	isWholeSwitch := isSwitch && (t.Checks&WholeSwitch != 0 || t.enablesMoreCharts())
	if m == (mode{}) || isWholeSwitch || t.Checks&EveryReading != 0 || t.reader.IsNative() {
		return true
	}
	own, ownErr := t.reader.Read(parent, values)
	plain, plainErr := t.reader.Read(t.parent, t.Values)
	if ownErr != nil || plainErr != nil {
		return true
	}
	for key := range t.upstream.Values {
		if !reflect.DeepEqual(own.Values[key], plain.Values[key]) {
			return true
		}
	}
	return slices.ContainsFunc(t.inv.Instances, func(n *discover.Instance) bool {
		return own.Enabled[n.ID] != plain.Enabled[n.ID]
	})
}

// enablesMoreCharts tells whether the case turns on a subchart that is off with the default values and
// in the set. No main case has then shown what the switch does to the templates that come with it.
func (t *trial) enablesMoreCharts() bool {
	return slices.ContainsFunc(t.inv.Instances, func(n *discover.Instance) bool {
		return t.upstream.Enabled[n.ID] && !t.inv.Default.Enabled[n.ID] && !t.inv.Set.Enabled[n.ID]
	})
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
