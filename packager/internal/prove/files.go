package prove

import (
	"maps"
	"reflect"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// pairUp finds the counterpart of a chart's subcharts.
func (p *Prover) pairUp(upstream, counterpart *chartfile.Chart) {
	p.counterparts[upstream] = counterpart
	left := slices.Clone(counterpart.Subcharts)
	for _, sub := range upstream.Subcharts {
		if at := IndexOfCounterpart(left, sub); at >= 0 {
			p.pairUp(sub, left[at])
			left = slices.Delete(left, at, at+1)
		}
	}
}

// IndexOfCounterpart returns the index of the chart that stands for a subchart, or -1. To pack or to
// unpack a subchart renames its entry.
func IndexOfCounterpart(charts []*chartfile.Chart, sub *chartfile.Chart) int {
	isSameChart := func(c *chartfile.Chart) bool {
		return c.Name() == sub.Name() && c.Helm.Metadata.Version == sub.Helm.Metadata.Version
	}
	at := slices.IndexFunc(charts, func(c *chartfile.Chart) bool { return isSameChart(c) && c.Entry == sub.Entry })
	if at < 0 {
		return slices.IndexFunc(charts, isSameChart)
	}
	return at
}

// Counterpart returns the chart of the parent that has the place of one of upstream's, or nil.
func (p *Prover) Counterpart(upstream *chartfile.Chart) *chartfile.Chart {
	return p.counterparts[upstream]
}

// CheckDefaults holds each default value of upstream to be the parent's too, as each Helm reads
// values.yaml. A render shows only those that its templates happen to use.
func (p *Prover) CheckDefaults() error {
	for _, n := range p.inv.Instances {
		counterpart := p.counterparts[n.Chart]
		if counterpart == nil {
			continue
		}
		for _, helm := range render.Helms {
			want, err := p.engine.For(helm).Defaults(n.Chart)
			if err != nil {
				continue // That Helm cannot read upstream.
			}
			got, err := p.engine.For(helm).Defaults(counterpart)
			if err != nil {
				return &MismatchError{Object: n.Path + "/values.yaml", Problem: err.Error()}
			}
			for _, key := range slices.Sorted(maps.Keys(want)) {
				if value, present := got[key]; !present || !reflect.DeepEqual(value, want[key]) {
					problem := helm.String() + " reads another default than upstream's"
					return &MismatchError{Object: n.Path + "/values.yaml", Field: key, Problem: problem}
				}
			}
		}
	}
	return nil
}
