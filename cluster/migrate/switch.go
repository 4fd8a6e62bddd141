package migrate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/strvals"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/internal/spec"
	"github.com/crdsplit/crdsplit/cluster/release"
)

// neededSetting finds a value that a parent asks for when the conditions of its subcharts cannot leave
// out the CRDs by the one switch. The second form is that of chart format 1.
var neededSetting = regexp.MustCompile(`(?:--set|, or set) '?([^\s=']+=(?:true|false|null))`)

// settingsAskedFor returns the settings, as KEY=VALUE, that a failed render of the parent names.
func settingsAskedFor(failure error) []string {
	if !mentions(failure, "[crdsplit:conditions]", "Helm cannot express") {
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
	return helmCall{name: m.Name, namespace: m.Namespace, driver: m.release.Driver, archive: m.parent.Data, flags: flags}
}

// rehearseSwitch finds the upgrade that changes the fewest other objects, and checks the rights for it.
func (p *Plan) rehearseSwitch(ctx context.Context, move *Move) error {
	stored, err := move.release.Record(ctx, p.client, move.release.Current())
	if err != nil {
		return err
	}
	before, err := release.ObjectsIn(stored.Manifest)
	if err != nil {
		return err
	}
	settings, err := p.furtherSettings(ctx, move)
	if err != nil {
		return err
	}
	values, err := withSettings(move.switchedValues(), settings...)
	if err != nil {
		return err
	}
	best, err := p.rehearseParent(ctx, move, "upgrade", values, "--reset-values")
	if err != nil {
		return err
	}
	after, err := release.ObjectsIn(best.record.Manifest)
	if err != nil {
		return err
	}
	move.Objects = differences(before, after)

	// A release that was upgraded with --reuse-values still runs on the defaults of an older chart.
	if len(move.Objects) > 0 && move.release.Current().Number > 1 {
		reusing, objects, err := p.rehearseReusing(ctx, move, settings)
		if changed := differences(before, objects); err == nil && len(changed) < len(move.Objects) {
			best, after, move.Objects = reusing, objects, changed
		}
	}
	if doomed := slices.DeleteFunc(missingFrom(after, before), isTransient); len(doomed) > 0 {
		return fmt.Errorf("%w %s; check that the mirror has the chart that the release runs, and if a plain "+
			"helm upgrade deletes it too, run that first", ErrDestructive, doomed[0])
	}
	if err := p.requireSteadyCA(ctx, move); err != nil {
		return err
	}
	move.switchOff = &best.call
	return p.requireRightsFor(ctx, move.Namespace, after)
}

func (p *Plan) rehearseReusing(ctx context.Context, move *Move, settings []string) (*rehearsal, []release.Object, error) {
	values, err := withSettings(nil, settings...)
	if err != nil {
		return nil, nil, err
	}
	reusing, err := p.rehearseParent(ctx, move, "upgrade", values, "--reuse-values")
	if err != nil {
		return nil, nil, err
	}
	objects, err := release.ObjectsIn(reusing.record.Manifest)
	return reusing, objects, err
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

// differences describes how the objects of two manifests differ.
func differences(before, after []release.Object) []string {
	old := map[string][]byte{}
	for _, object := range before {
		old[object.String()] = object.Document
	}
	var changes []string
	for _, object := range after {
		document, existed := old[object.String()]
		if !existed {
			changes = append(changes, "creates "+object.String())
		} else if !bytes.Equal(document, object.Document) {
			changes = append(changes, "changes "+object.String())
		}
	}
	for _, object := range missingFrom(after, before) {
		changes = append(changes, "deletes "+object.String())
	}
	return changes
}

// missingFrom returns those of objects that a manifest lacks.
func missingFrom(manifest, objects []release.Object) []release.Object {
	present := map[string]bool{}
	for _, object := range manifest {
		present[object.String()] = true
	}
	return slices.DeleteFunc(slices.Clone(objects), func(object release.Object) bool { return present[object.String()] })
}

// isTransient reports whether an object is of a kind that charts name anew at each revision.
func isTransient(object release.Object) bool { return object.Kind == "Job" || object.Kind == "Pod" }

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
			return fmt.Errorf("%w: the chart makes a new CA for the webhook of %s at each upgrade, which a companion "+
				"cannot follow; first give the release a fixed certificate, or one from cert-manager", ErrUnfit, crd.Name)
		}
	}
	return nil
}

func caOf(crd release.CRD) []byte {
	var parsed cluster.CRD
	_ = json.Unmarshal(crd.Document, &parsed) // A CA that is not base64 counts as none.
	return spec.CA(&parsed)
}

// requireRightsFor checks that the user may upgrade objects, whose namespace by default is the given one.
func (p *Plan) requireRightsFor(ctx context.Context, namespace string, objects []release.Object) error {
	served := map[string][]metav1.APIResource{}
	var rights []cluster.Right
	for _, object := range objects {
		if served[object.APIVersion] == nil {
			resources, err := p.client.Resources(ctx, object.APIVersion)
			if err != nil {
				return err
			}
			served[object.APIVersion] = resources
		}
		group := schema.FromAPIVersionAndKind(object.APIVersion, object.Kind).Group
		for _, resource := range served[object.APIVersion] {
			if resource.Kind != object.Kind || strings.Contains(resource.Name, "/") {
				continue
			}
			right := cluster.Right{Resource: schema.GroupResource{Group: group, Resource: resource.Name}}
			if resource.Namespaced {
				right.Namespace = cmp.Or(object.Namespace, namespace)
			}
			for _, verb := range []string{"get", "patch"} {
				right.Verb = verb
				rights = append(rights, right)
			}
		}
	}
	return p.client.Require(ctx, rights...)
}
