package prove

import (
	"cmp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

type lifecycle int

const (
	asUpstream lifecycle = iota
	asTemplates
	once
)

// mode is a setting of the values that the split adds. The zero value sets none.
type mode struct {
	// off and on set enabled to false and to true.
	off, on   bool
	lifecycle lifecycle
	// without is an API group to set to false, and with is one to set to true.
	without, with string
	// excluded is a CRD for the companion on its own to exclude.
	excluded string
	// emptyKey sets the companion's key to null, as a values file does that has nothing below it.
	emptyKey bool
	// bare puts upstream's values.yaml in place of the parent's, as --reuse-values does.
	bare bool
}

// modes returns the modes of the parent that the checks ask for.
func (t *trial) modes() []mode {
	if !t.HasParent() {
		return nil
	}
	checks := t.Checks
	if t.Release.Upgrade {
		checks &^= OneGroup // The guard leaves one out.
	}
	var modes []mode
	add := func(check Checks, more ...mode) {
		if checks&check != 0 {
			modes = append(modes, more...)
		}
	}
	add(DropIn, mode{})
	add(Off, mode{off: true})
	add(Lifecycles, mode{lifecycle: asTemplates}, mode{lifecycle: once})
	if checks&(OneGroup|EveryGroup) != 0 {
		for i, group := range t.groups() {
			if i == 0 {
				add(OneGroup, mode{without: group})
				add(EveryGroup, mode{on: true}, mode{with: group})
				add(EveryGroup, mode{off: true, lifecycle: asTemplates}, mode{off: true, lifecycle: once})
			}
			for _, lifecycle := range []lifecycle{asUpstream, asTemplates, once} {
				add(EveryGroup, mode{lifecycle: lifecycle, without: group})
			}
		}
	}
	// These two are about crds/ and its conditions, which an upgrade ignores.
	if !t.Release.Upgrade || checks&EveryReading != 0 {
		add(OwnValues, mode{emptyKey: true}, mode{bare: true})
	}
	return modes
}

// groups returns the API groups of the chart's own CRDs.
func (t *trial) groups() []string {
	var groups []string
	crds, _ := t.divide(t.upstream.objects)
	for _, crd := range crds {
		if manifest.ValidCRDName(crd.Name()) {
			groups = append(groups, crd.Group())
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// spell returns settings as a user would type them.
func spell(settings []valuetree.Setting) string {
	words := make([]string, len(settings))
	for i, s := range settings {
		words[i] = s.String()
	}
	return strings.Join(words, ",")
}

// settings returns the mode's values, below the keys that lead to the companion.
func (m mode) settings(companion ...string) []valuetree.Setting {
	var settings []valuetree.Setting
	set := func(value any, path ...string) {
		settings = append(settings, valuetree.Setting{Path: slices.Concat(companion, path), Value: value})
	}
	if m.emptyKey {
		set(nil)
	}
	if m.off || m.on {
		set(m.on, "enabled")
	}
	if m.lifecycle != asUpstream {
		set(m.lifecycle == once, "installOnce")
	}
	if group := cmp.Or(m.without, m.with); group != "" {
		set(m.with != "", "groups", format.GroupKey(group))
	}
	if m.excluded != "" {
		set([]any{m.excluded}, "exclude")
	}
	return settings
}

// label names the mode, with any settings that a refusal asked for.
func (m mode) label(settings []valuetree.Setting) string {
	if m.bare {
		return "upstream's values.yaml in place of the parent's"
	}
	return cmp.Or(spell(settings), "the switches unset")
}

// setsNoSwitch tells whether the parent must be a drop-in in this mode.
func (m mode) setsNoSwitch() bool { return m == mode{emptyKey: m.emptyKey, bare: m.bare} }

func (m mode) leavesOut(crd render.Object) bool {
	inGroup := m.without != "" && format.GroupKey(crd.Group()) == format.GroupKey(m.without)
	return m.off || inGroup || m.excluded != "" && crd.Name() == m.excluded
}

// gap returns the gap of format 1 that any difference in this mode is, if there is one.
func (m mode) gap() Gap {
	switch {
	case m.emptyKey:
		return GapEmptyKey
	case m.bare:
		return GapValuesFile
	}
	return ""
}

func (p *Prover) withUpstreamsValues() (*chartfile.Chart, error) {
	const name = "values.yaml"
	files := slices.DeleteFunc(slices.Clone(p.parent.Files), func(f chartfile.File) bool { return f.Name == name })
	if data, ok := chartfile.Find(p.inv.Chart.Files, name); ok {
		files = append(files, chartfile.File{Name: name, Data: data})
	}
	return chartfile.New(p.parent.Entry, files, p.parent.Subcharts...)
}
