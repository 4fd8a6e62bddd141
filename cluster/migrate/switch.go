package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"helm.sh/helm/v3/pkg/strvals"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/internal/spec"
	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/internal/format"
)

// neededSetting finds a value that a parent asks for when the conditions of its subcharts cannot leave
// out the CRDs by the one switch. The second form is that of chart format 1.
var neededSetting = regexp.MustCompile(`(?:--set|, or set) '?([^\s=']+=(?:true|false|null))`)

// settingsAskedFor returns the settings, as KEY=VALUE, that a failed render of the parent names.
func settingsAskedFor(failure error) []string {
	if !isRefusal(failure, format.RefusalConditions) {
		return nil
	}
	var settings []string
	for _, match := range neededSetting.FindAllStringSubmatch(failure.Error(), -1) {
		settings = append(settings, match[1])
	}
	return settings
}

// withSettings returns a copy of values with settings, as KEY=VALUE, applied to it.
func withSettings(values map[string]any, settings ...string) (map[string]any, error) {
	result := map[string]any{}
	maps.Copy(result, runtime.DeepCopyJSON(values))
	for _, setting := range settings {
		if err := strvals.ParseInto(setting, result); err != nil {
			return nil, fmt.Errorf("setting %s: %w", setting, err)
		}
	}
	return result, nil
}

// switchedValues returns the release's values without its earlier choice of a mode, which would compete
// with the switch.
func (m *Move) switchedValues() map[string]any {
	values := map[string]any{}
	maps.Copy(values, m.values)
	switches := map[string]any{}
	if earlier, ok := values[m.parent.Companion].(map[string]any); ok {
		maps.Copy(switches, earlier)
	}
	delete(switches, "installOnce")
	delete(switches, "groups")
	values[m.parent.Companion] = switches
	return values
}

// rehearsal is a way to switch a release, with what it renders.
type rehearsal struct {
	call helmCall
	// settings are those, as KEY=VALUE, that leave the CRDs out.
	settings []string
	record   *release.Record
}

// rehearseParent renders the parent with values and its CRDs off, and adds each setting that it asks for.
func (p *Plan) rehearseParent(
	ctx context.Context, move *Move, verb string, values map[string]any, flags ...string,
) (*rehearsal, error) {
	call := move.parentCall(flags...)
	settings := []string{move.parent.Companion + ".enabled=false"}
	for {
		// The guard would refuse, because the CRDs get their keep policy only once the plan is approved.
		var err error
		call.values, err = withSettings(values, append(settings, move.parent.Companion+".guard=false")...)
		if err != nil {
			return nil, err
		}
		record, failure := p.helm.rehearse(ctx, verb, call)
		if failure == nil {
			call.values, err = withSettings(values, settings...)
			return &rehearsal{call, settings, record}, err
		}
		isSet := func(setting string) bool { return slices.Contains(settings, setting) }
		more := slices.DeleteFunc(settingsAskedFor(failure), isSet)
		if len(more) == 0 {
			return nil, failure
		}
		settings = append(settings, more...)
	}
}

func (m *Move) parentCall(flags ...string) helmCall {
	return helmCall{
		name: m.Name, namespace: m.Namespace, driver: m.release.Driver, archive: m.parent.Data, flags: flags,
	}
}

// rehearseSwitch finds the upgrade that switches the release, and checks that it is harmless and allowed.
func (p *Plan) rehearseSwitch(ctx context.Context, move *Move) error {
	stored, err := move.release.Record(ctx, p.client, move.release.Current())
	if err != nil {
		return err
	}
	before, err := release.ObjectsIn(stored.Manifest)
	if err != nil {
		return err
	}
	upgrade, err := p.gentlestUpgrade(ctx, move, before)
	if err != nil {
		return err
	}
	if doomed := slices.DeleteFunc(slices.Clone(upgrade.deleted), isTransient); len(doomed) > 0 {
		return fmt.Errorf("%w %s; check that the mirror has the chart that the release runs, and if a plain "+
			"helm upgrade deletes it too, run that first", ErrDestructive, doomed[0])
	}
	if err := p.requireSteadyCA(ctx, move); err != nil {
		return err
	}
	move.switchOff = &upgrade.call
	move.Objects = upgrade.describe()
	return p.requireWritable(ctx, move.Namespace, upgrade)
}

// gentlestUpgrade returns the switch that changes the fewest of the release's objects.
func (p *Plan) gentlestUpgrade(ctx context.Context, move *Move, before []release.Object) (*upgrade, error) {
	settings, err := p.furtherSettings(ctx, move)
	if err != nil {
		return nil, err
	}
	try := func(values map[string]any, flag string) (*upgrade, error) {
		values, err := withSettings(values, settings...)
		if err != nil {
			return nil, err
		}
		rehearsed, err := p.rehearseParent(ctx, move, "upgrade", values, flag)
		if err != nil {
			return nil, err
		}
		return newUpgrade(rehearsed, before)
	}

	resetting, err := try(move.switchedValues(), "--reset-values")
	if err != nil || len(resetting.describe()) == 0 || move.release.Current().Number == 1 {
		return resetting, err
	}
	// A release that was upgraded with --reuse-values still runs on the defaults of an older chart.
	reusing, err := try(nil, "--reuse-values")
	if err == nil && len(reusing.describe()) < len(resetting.describe()) {
		return reusing, nil
	}
	return resetting, nil
}

// furtherSettings returns what a parent needs for all its crds/ folders to be off, if the switch is not
// enough. Only an install asks for them, but with them the release's values also serve to install it again.
func (p *Plan) furtherSettings(ctx context.Context, move *Move) ([]string, error) {
	values, err := withSettings(move.switchedValues(), move.parent.Companion+".enabled=false")
	if err != nil {
		return nil, err
	}
	remaining, err := move.parent.FolderCRDs(values)
	if err != nil || len(remaining) == 0 {
		return nil, err
	}
	install, err := p.rehearseParent(ctx, move, "install", values, "--take-ownership")
	if err != nil {
		return nil, err
	}
	return install.settings, nil
}

// requireSteadyCA refuses a chart that makes a new CA for its conversion webhook at each upgrade. Only the
// release itself could write that into the CRD, so every upgrade would break the webhook, the switch too.
func (p *Plan) requireSteadyCA(ctx context.Context, move *Move) error {
	if move.adoption == nil || move.adoption.values["caBundle"] == nil || move.isOff(move.values) {
		return nil
	}
	call := move.parentCall("--reset-values", "--take-ownership")
	call.values = move.switchedValues()
	record, err := p.helm.rehearse(ctx, "upgrade", call)
	if err != nil {
		return err
	}
	crds, err := release.CRDsIn(record.Manifest, release.InManifest)
	if err != nil {
		return err
	}
	for _, crd := range crds {
		if stored, ok := move.copies[crd.Name]; ok && !bytes.Equal(caOf(stored), caOf(crd)) {
			return fmt.Errorf("%w: the chart makes a new CA for the webhook of %s at each upgrade, "+
				"which a companion cannot follow; first give the release a fixed certificate, or one from cert-manager",
				ErrUnfit, crd.Name)
		}
	}
	return nil
}

func caOf(crd release.CRD) []byte {
	var parsed cluster.CRD
	_ = json.Unmarshal(crd.Document, &parsed) // A CA that is not base64 counts as none.
	return spec.CA(&parsed)
}
