package migrate

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/internal/spec"
	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/internal/format"
)

// rehearseAdoption finds the values with which the companion holds the move's CRDs and no others, and
// works out what it does to them.
func (p *Plan) rehearseAdoption(ctx context.Context, move *Move) error {
	if len(move.Adopt) == 0 {
		return nil
	}
	if installed := move.installed; installed != nil && installed.Current() != nil {
		if version := installed.Current().Chart.Version; version != move.Version {
			return move.requireNothing("its release " + move.Companion + " is at version " + version)
		}
	}

	call := &helmCall{
		name: move.Companion, namespace: move.Namespace, driver: move.release.Driver,
		archive: move.companionArchive, values: move.companionValues(), flags: p.helm.adoptionFlags(),
	}
	// The companion refuses some copies outright, so those that are known to be another's stay out at once.
	unwanted := slices.DeleteFunc(slices.Sorted(maps.Keys(move.copies)), move.wants)
	move.leaveOut(call.values, unwanted)
	rendered, refusal, err := p.renderInsisting(ctx, move, call)
	if err != nil {
		return err
	}
	if extra := slices.DeleteFunc(slices.Sorted(maps.Keys(rendered)), move.wants); len(extra) > 0 {
		if inseparable := move.leaveOut(call.values, append(unwanted, extra...)); len(inseparable) > 0 {
			return fmt.Errorf("%w: a companion of chart format 1 cannot leave out %s alone; "+
				"publish %s %s again with this release of crdsplit",
				ErrUnfit, cluster.Some(inseparable), move.Chart, move.Version)
		}
		rendered, refusal, err = p.renderInsisting(ctx, move, call)
		if err != nil {
			return err
		}
	}

	// A CRD that only an earlier revision had need not be in this version of the chart.
	move.Adopt = slices.DeleteFunc(move.Adopt, func(name string) bool {
		_, delivers := move.copies[name]
		return rendered[name] == nil && !delivers
	})
	if len(move.Adopt) == 0 {
		return nil
	}
	move.adoption = call
	if err := p.compareSpecs(ctx, move, rendered); err != nil {
		return err
	}
	// The companion's refusal is set aside only for changes that the plan shows and has checked.
	if move.Changes == nil {
		return refusal
	}
	return nil
}

// requireNothing gives up the adoption of CRDs that the release no longer delivers, and refuses that of others.
func (m *Move) requireNothing(why string) error {
	for _, name := range m.Adopt {
		if _, delivers := m.copies[name]; delivers {
			return fmt.Errorf("%w: %s and lacks %s; upgrade %s to that version first", ErrUnfit, why, name, m.Name)
		}
	}
	m.Adopt = nil
	return nil
}

// wants reports whether the companion is to hold the named CRD.
func (m *Move) wants(name string) bool {
	return slices.Contains(m.Adopt, name) || slices.Contains(m.held(), name)
}

// held names the CRDs that an installed companion has already.
func (m *Move) held() []string {
	if m.installed == nil {
		return nil
	}
	if m.installed.Current() == nil {
		return m.installed.CRDs
	}
	var names []string
	for _, crd := range m.installed.Current().CRDs {
		names = append(names, crd.Name)
	}
	return names
}

// companionValues returns values with which the companion renders the CRDs as the release does.
func (m *Move) companionValues() map[string]any {
	values := map[string]any{}
	switches, _ := m.values[m.parent.Companion].(map[string]any)
	for _, key := range []string{"annotations", "labels"} {
		if switches[key] != nil {
			values[key] = switches[key]
		}
	}
	if m.installed != nil && m.installed.Current() != nil {
		maps.Copy(values, m.installed.Current().Values)
	}

	upstream := map[string]any{}
	maps.Copy(upstream, m.values)
	delete(upstream, m.parent.Companion)
	values["parent"] = map[string]any{"releaseName": m.Name, "namespace": m.Namespace, "values": upstream}
	return values
}

// leaveOut sets the values that keep the named CRDs out of the companion. It prefers whole API groups,
// which also cover what a later version adds to them. It returns the names that the values cannot reach.
func (m *Move) leaveOut(values map[string]any, names []string) (inseparable []string) {
	wantedGroups := map[string]bool{}
	for _, name := range slices.Concat(m.Adopt, m.held()) {
		wantedGroups[format.GroupKeyOf(name)] = true
	}
	groups := map[string]any{}
	var singles []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if wantedGroups[format.GroupKeyOf(name)] {
			singles = append(singles, name)
		} else {
			groups[format.GroupKeyOf(name)] = false
		}
	}

	delete(values, "groups")
	delete(values, "exclude")
	if len(groups) > 0 {
		values["groups"] = groups
	}
	if len(singles) > 0 && m.parent.HasExclude {
		values["exclude"] = singles
		return nil
	}
	return singles
}

// renderInsisting renders the companion, and gives the call what the companion asks for: the live CA if
// upstream would generate one, and overwrite if it refuses to narrow a CRD. It also returns that refusal.
func (p *Plan) renderInsisting(
	ctx context.Context, move *Move, call *helmCall,
) (rendered map[string][]byte, refusal, err error) {
	delete(call.values, "overwrite")
	rendered, err = p.renderCompanion(ctx, move, *call)

	if ca := p.liveCA(move); ca != nil && isRefusal(err, format.RefusalRandom) {
		call.values["caBundle"] = base64.StdEncoding.EncodeToString(ca)
		rendered, err = p.renderCompanion(ctx, move, *call)
	}
	if isRefusal(err, format.RefusalAdoption) {
		refusal = err
		call.values["overwrite"] = true
		rendered, err = p.renderCompanion(ctx, move, *call)
	}
	return rendered, refusal, err
}

// isRefusal reports whether Helm has failed because the chart refuses to render for that reason.
func isRefusal(err error, refusal format.Refusal) bool {
	return err != nil && format.RefusalIn(err.Error()) == refusal
}

// liveCA returns the CA of the conversion webhooks of the CRDs to adopt, or nil.
func (p *Plan) liveCA(move *Move) []byte {
	for _, name := range move.Adopt {
		if ca := spec.CA(p.live[name]); len(ca) > 0 {
			return ca
		}
	}
	return nil
}

// renderCompanion returns the companion's CRDs as JSON, by name.
func (p *Plan) renderCompanion(ctx context.Context, move *Move, call helmCall) (map[string][]byte, error) {
	record, err := p.helm.rehearse(ctx, "install", call)
	if err != nil {
		return nil, fmt.Errorf("%w with %s: %w", ErrUnfit, move.parent.Companion, err)
	}
	crds, err := release.CRDsIn(record.Manifest, release.InManifest)
	rendered := map[string][]byte{}
	for _, crd := range crds {
		rendered[crd.Name] = crd.Document
	}
	return rendered, err
}
