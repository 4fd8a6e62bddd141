package prove

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// judgeRefusal lets the parent refuse a mode only for a reason that upstream's chart gives it.
func (t *trial) judgeRefusal(ctx context.Context, m mode, failed *failure) (*MismatchError, error) {
	asked, _ := t.divide(t.upstream.objects)
	asked = slices.DeleteFunc(asked, m.leavesOut)
	var justified bool
	var err error
	switch failed.code() {
	case format.RefusalConditions:
		// Later formats name the way on, and that was followed. Format 1 always obeyed the main switch.
		justified = t.companion.Format == "1" && !m.off && t.mayNeedAdvice(m)
	case format.RefusalCopies:
		_, conflicts := render.EachOnce(asked)
		justified = m.lifecycle == asTemplates && len(conflicts) > 0
	case format.RefusalFixedSet:
		if m.lifecycle == once && !m.off {
			justified, err = t.outgrowsSet(ctx, m, asked)
		}
	}
	if justified || err != nil {
		return nil, err
	}
	return failed.mismatch(), nil
}

// mayNeedAdvice tells whether Helm's conditions could fall short of a mode. That takes a crds/ folder
// that has conditions of upstream's to obey as well, or other objects, which no switch may take away.
func (t *trial) mayNeedAdvice(m mode) bool {
	if m.setsNoSwitch() {
		return false
	}
	if m.with != "" {
		return true // A condition obeys one value only, so a group's true hides the others.
	}
	for _, n := range t.inv.Instances {
		if len(n.Gates()) > 0 && t.hasFolder(n) {
			return true
		}
	}
	return slices.ContainsFunc(fromFolders(t.upstream), func(o render.Object) bool { return !o.IsCRD() })
}

func (p *Prover) hasFolder(n *discover.Instance) bool {
	return slices.ContainsFunc(p.inv.Folders, func(f *discover.Folder) bool { return f.Chart == n.Chart })
}

var advicePattern = regexp.MustCompile(`--set ([^\s=]+)=(true|false|null)\b`)

// adviceIn returns the values that a refusal says to set.
func adviceIn(message string) []valuetree.Setting {
	meanings := map[string]any{"true": true, "false": false, "null": nil}
	var advice []valuetree.Setting
	for _, match := range advicePattern.FindAllStringSubmatch(message, -1) {
		advice = append(advice, valuetree.Setting{Path: strings.Split(match[1], "."), Value: meanings[match[2]]})
	}
	return advice
}

// outgrowsSet tells whether fixed files cannot deliver what is asked for: a CRD that is not in the set
// or differs from it, or one of the set that differs from release to release.
func (t *trial) outgrowsSet(ctx context.Context, m mode, asked []render.Object) (bool, error) {
	set, err := t.set(ctx, render.Probe)
	if err != nil {
		return false, err
	}
	unique, _ := render.EachOnce(set)
	if t.anyDiffers(asked, unique) {
		return true, nil
	}
	set = slices.DeleteFunc(set, m.leavesOut)
	if slices.ContainsFunc(set, func(crd render.Object) bool { return crd.From.Refusal != "" }) {
		return true, nil
	}
	elsewhere, err := t.set(ctx, discover.OtherRelease)
	return t.anyDiffers(set, elsewhere), err
}

// checkGuard upgrades a release whose cluster has, unprotected, one of the CRDs that upstream templates.
// Each switch that leaves it out must be refused.
func (t *trial) checkGuard(ctx context.Context) error {
	crds, _ := t.divide(t.upstream.objects)
	crds = slices.DeleteFunc(crds, func(crd render.Object) bool { return crd.InFolder() || crd.From.Refusal != "" })
	if len(crds) == 0 {
		return nil
	}
	crd := slices.MinFunc(crds, func(a, b render.Object) int { return len(a.From.Text) - len(b.From.Text) })
	// The bystanders and the other templates of CRDs take most of a render's time, and the guard seldom needs them.
	withoutOtherCRDs := func(c *chartfile.Chart, name string) bool {
		isOtherCRD := slices.ContainsFunc(crds, func(other render.Object) bool {
			return other.From.File == name && t.counterparts[other.From.Chart] == c
		})
		return name == crd.From.File || !isOtherCRD && t.takesPart(c, name)
	}
	for _, m := range []mode{{off: true}, {lifecycle: once}, {without: crd.Group()}} {
		settings := m.settings(t.companion.Name())
		request := render.Request{
			Values:  valuetree.Apply(t.Values, settings),
			Release: t.Release,
			Lookup:  clusterWith(crd.Name(), t.Release),
			Only:    withoutOtherCRDs,
		}
		t.renders.Add(1)
		refuses, err := t.guardRefuses(ctx, request)
		if !refuses && err == nil {
			request.Only = nil
			refuses, err = t.guardRefuses(ctx, request)
		}
		if err != nil {
			return err
		}
		if !refuses {
			mismatch := &MismatchError{Object: describe(crd), Problem: "the guard lets an upgrade delete it"}
			return t.verdict(mismatch, m.label(settings))
		}
	}
	return nil
}

func (t *trial) guardRefuses(ctx context.Context, request render.Request) (bool, error) {
	got, err := t.reader.Render(ctx, t.parent, request)
	if isFatal(ctx, err) {
		return false, err
	}
	isGuard := func(o render.Output) bool { return format.RefusalIn(o.Refusal) == format.RefusalGuard }
	return err == nil && slices.ContainsFunc(got.Templates, isGuard), nil
}

// clusterWith returns the lookup of a cluster in which a release owns one CRD, without the keep policy.
func clusterWith(crdName string, owner render.Installation) func(kind, name string) map[string]any {
	return func(kind, name string) map[string]any {
		annotations := map[string]any{
			"meta.helm.sh/release-name": owner.Name, "meta.helm.sh/release-namespace": owner.Namespace,
		}
		live := map[string]any{"metadata": map[string]any{"name": crdName, "annotations": annotations}}
		switch {
		case kind == manifest.CRDKind && name == "":
			return map[string]any{"items": []any{live}}
		case kind == manifest.CRDKind && name == crdName:
			return live
		}
		return map[string]any{}
	}
}
