package prove

import (
	"bytes"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// pairUp finds the counterpart of a chart's subcharts. A split may unpack one, which renames its entry.
func (p *Prover) pairUp(upstream, counterpart *chartfile.Chart) {
	p.counterparts[upstream] = counterpart
	left := slices.Clone(counterpart.Subcharts)
	for _, sub := range upstream.Subcharts {
		isSameChart := func(c *chartfile.Chart) bool {
			return c.Name() == sub.Name() && c.Helm.Metadata.Version == sub.Helm.Metadata.Version
		}
		at := slices.IndexFunc(left, func(c *chartfile.Chart) bool { return isSameChart(c) && c.Entry == sub.Entry })
		if at < 0 {
			at = slices.IndexFunc(left, isSameChart)
		}
		if at >= 0 {
			p.pairUp(sub, left[at])
			left = slices.Delete(left, at, at+1)
		}
	}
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

// CheckFiles holds each file that a split has no reason to touch to have upstream's bytes, and the
// parent to gain only files of the kinds that a split adds.
func (p *Prover) CheckFiles() error {
	if p.parent == nil {
		return nil
	}
	if mismatch := p.sameFiles(p.inv.Chart, p.inv.Chart.Name()); mismatch != nil {
		return mismatch
	}
	return nil
}

func (p *Prover) sameFiles(upstream *chartfile.Chart, folder string) *MismatchError {
	counterpart := p.counterparts[upstream]
	if counterpart == nil {
		return &MismatchError{Object: folder, Problem: "the subchart is missing"}
	}
	if !sameMetadata(*upstream.Helm.Metadata, *counterpart.Helm.Metadata) {
		return &MismatchError{Object: folder + "/Chart.yaml", Problem: "more than its dependencies has changed"}
	}
	gained := map[string][]byte{}
	for _, f := range counterpart.Files {
		gained[f.Name] = f.Data
	}
	for _, f := range upstream.Files {
		data, present := gained[f.Name]
		delete(gained, f.Name)
		if (!present || !bytes.Equal(data, f.Data)) && !p.mayChange(upstream, f.Name) {
			return &MismatchError{Object: folder + "/" + f.Name, Problem: "it is missing or edited, and has no CRD"}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(gained)) {
		isGenerated := strings.Contains(name, "crdsplit") || strings.HasPrefix(name, "crds-upstream/")
		if !p.isSplit(upstream) || !isGenerated && !slices.Contains(descriptors, name) {
			return &MismatchError{Object: folder + "/" + name, Problem: "upstream has no such file"}
		}
	}
	added := slices.Clone(counterpart.Subcharts)
	for _, sub := range upstream.Subcharts {
		if mismatch := p.sameFiles(sub, folder+"/charts/"+sub.Name()); mismatch != nil {
			return mismatch
		}
		added = slices.DeleteFunc(added, func(c *chartfile.Chart) bool { return c == p.counterparts[sub] })
	}
	for _, sub := range added {
		if sub != p.companion.Chart && runsTemplates(sub) {
			return &MismatchError{Object: folder + "/charts/" + sub.Name(), Problem: "upstream has no such subchart"}
		}
	}
	return nil
}

func sameMetadata(a, b chart.Metadata) bool {
	a.Dependencies, b.Dependencies = nil, nil
	return render.JSON(a) == render.JSON(b)
}

func runsTemplates(c *chartfile.Chart) bool {
	runs := func(f *chart.File) bool { return !render.IsPartial(f.Name) }
	return slices.ContainsFunc(c.Helm.Templates, runs) || slices.ContainsFunc(c.Subcharts, runsTemplates)
}

// descriptors are the files that change when a chart gains a subchart.
var descriptors = []string{
	"Chart.yaml", "Chart.lock", "requirements.yaml", "requirements.lock", "values.yaml", "values.schema.json",
	".helmignore",
}

// isSplit tells whether a chart is the top one, or has a crds/ folder in it or below it.
func (p *Prover) isSplit(c *chartfile.Chart) bool {
	hasFolder := slices.ContainsFunc(c.Files, func(f chartfile.File) bool { return render.IsCRDFile(f.Name) })
	return c == p.inv.Chart || hasFolder || slices.ContainsFunc(c.Subcharts, p.isSplit)
}

// mayChange tells whether a split can have a reason to edit or to move a file of upstream.
func (p *Prover) mayChange(c *chartfile.Chart, name string) bool {
	ref := discover.Ref{Chart: c, File: name}
	switch {
	case slices.Contains(descriptors, name):
		return p.isSplit(c)
	case render.IsCRDFile(name) || p.inv.FolderReaders[ref]:
		return true
	case strings.HasPrefix(name, "charts/") && path.Ext(name) == ".prov":
		return true // It signs an archive that may have been unpacked.
	}
	return p.inv.MakesCRDs(render.Output{Chart: c, File: name}) ||
		slices.ContainsFunc(p.inv.DataFiles, func(f discover.DataFile) bool { return f.Ref == ref })
}
