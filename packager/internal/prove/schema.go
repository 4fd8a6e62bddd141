package prove

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// admitted holds the schemas in the parent to accept the values that Helm checks against them, where
// upstream's accept theirs.
func (t *trial) admitted(got *render.Outputs) *MismatchError {
	if t.Release.Upgrade {
		return nil // The install had the same values.
	}
	for _, n := range t.schemasAtRisk() {
		if !t.upstream.Enabled[n.ID] {
			continue
		}
		mismatch := t.fits(t.counterparts[n.Chart], valuesOf(n, got))
		if mismatch != nil && t.fits(n.Chart, valuesOf(n, t.upstream.Outputs)) == nil {
			return mismatch
		}
	}
	if got.Enabled[t.companion.Name()] {
		return t.fits(t.companion.Chart, t.companionValues(got))
	}
	return nil
}

func valuesOf(n *discover.Instance, outputs *render.Outputs) map[string]any {
	if n.Parent == nil {
		return outputs.Values
	}
	values, _ := valuesOf(n.Parent, outputs)[n.Name].(map[string]any)
	return values
}

// findSchemasAtRisk returns the instances whose schema was edited, or could refuse a key that their values gain.
func (p *Prover) findSchemasAtRisk() []*discover.Instance {
	var instances []*discover.Instance
	for _, n := range p.inv.Instances {
		counterpart := p.counterparts[n.Chart]
		if counterpart == nil || len(counterpart.Helm.Schema) == 0 {
			continue
		}
		edited := !bytes.Equal(counterpart.Helm.Schema, n.Chart.Helm.Schema)
		refusesOwn := p.gainsSubcharts(n.Chart) && !admitsAnyKey(counterpart.Helm.Schema)
		if edited || refusesOwn || p.gainsSubchartsBelow(n.Chart) {
			instances = append(instances, n)
		}
	}
	return instances
}

// gainsSubcharts tells whether a chart of upstream has more subcharts in the parent. Helm adds a
// key to its values for each.
func (p *Prover) gainsSubcharts(c *chartfile.Chart) bool {
	counterpart := p.counterparts[c]
	return counterpart != nil && len(counterpart.Subcharts) > len(c.Subcharts)
}

// gainsSubchartsBelow tells the same of any chart below, whose values the chart's schema also sees.
func (p *Prover) gainsSubchartsBelow(c *chartfile.Chart) bool {
	return slices.ContainsFunc(c.Subcharts, p.gainsSubcharts) || slices.ContainsFunc(c.Subcharts, p.gainsSubchartsBelow)
}

// admitsAnyKey tells, without compiling it, that a schema says nothing of the keys that it does not list.
func admitsAnyKey(schema []byte) bool {
	var keywords map[string]json.RawMessage
	if json.Unmarshal(schema, &keywords) != nil {
		return false
	}
	const harmless = "$schema $id $defs definitions title description type properties required"
	for keyword := range strings.FieldsSeq(harmless) {
		delete(keywords, keyword)
	}
	return len(keywords) == 0
}

func (p *Prover) fits(c *chartfile.Chart, values map[string]any) *MismatchError {
	err := p.engine.CheckSchema(c, values)
	if err == nil {
		return nil
	}
	file, problem, _ := strings.Cut(err.Error(), ": ")
	return &MismatchError{Object: file, Problem: problem}
}
