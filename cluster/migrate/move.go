package migrate

import (
	"context"
	"fmt"
	"slices"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/gitops"
	"github.com/crdsplit/crdsplit/cluster/internal/pair"
	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/internal/helmcmd"
)

// Move is the part of a plan that concerns one release.
type Move struct {
	Namespace string       `json:"namespace"`
	Name      string       `json:"name"`
	Tool      release.Tool `json:"tool"`
	Chart     string       `json:"chart"`
	Version   string       `json:"version"`
	// Companion is the name of the companion's release.
	Companion string `json:"companion"`

	// Unfinished lists the revisions that a killed run left, whose records are discarded first.
	Unfinished []Unfinished `json:"unfinished,omitempty"`
	// Adopt names the CRDs that the companion takes over.
	Adopt []string `json:"adopt,omitempty"`
	// Leave gives, by name, the CRDs of the release that go to or stay with another, and says with whom.
	Leave map[string]string `json:"leave,omitempty"`
	// Changes is set if the adoption changes the spec of a CRD.
	Changes *Changes `json:"changes,omitempty"`
	// Switch is set if the release is still to be upgraded to the parent with its CRDs off.
	Switch bool `json:"switch"`
	// Objects lists the other objects that the switch changes, as in "changes Secret tls".
	Objects []string `json:"objects,omitempty"`
	// Revisions holds the numbers of the stored revisions that the CRDs are taken out of.
	Revisions []int `json:"revisions,omitempty"`
	// Manifests is the YAML to commit, for a release of Flux or Argo CD.
	Manifests string `json:"manifests,omitempty"`

	release *release.Release
	// values are the release's own.
	values           map[string]any
	parent           *pair.Parent
	companionArchive []byte
	// installed is the companion's release, if one has been deployed in full.
	installed *release.Release
	// copies holds the release's copy of each live CRD that it delivers now. The companion must have these.
	copies map[string]release.CRD

	// adoption and switchOff are the Helm commands, once they are rehearsed.
	adoption, switchOff *helmCall
	// expected holds each CRD of Adopt as it will be afterwards.
	expected map[string]*cluster.CRD
}

// Unfinished is a revision that Helm began and did not end.
type Unfinished struct {
	Release  string `json:"release"`
	Revision int    `json:"revision"`

	release  *release.Release
	revision *release.Revision
}

// newMove returns nil for a release that is uninstalled, is itself a companion, or has no known chart.
func newMove(r *release.Release) (*Move, error) {
	move := &Move{
		Namespace: r.Target(), Name: r.Name, Tool: r.Tool, Companion: helmcmd.CompanionRelease(r.Name), release: r,
	}
	if r.Tool == release.ArgoCD {
		var err error
		move.Chart, move.Version, move.values, err = gitops.ChartOf(r)
		if err != nil || move.Chart == "" {
			return nil, err
		}
		return move, nil
	}

	current := r.Current()
	if current.Chart.CompanionOf() != "" || r.Latest().Status == release.Uninstalled {
		return nil, nil
	}
	move.Chart, move.Version, move.values = current.Chart.Name, current.Chart.Version, current.Values
	return move, nil
}

func (p *Plan) fetchCharts(ctx context.Context, move *Move) error {
	parent, err := pair.Fetch(ctx, p.opts.Charts, p.opts.Mirror, move.Chart, move.Version)
	if err != nil {
		return err
	}
	move.companionArchive, err = parent.FetchCompanion(ctx, p.opts.Charts, p.opts.Mirror)
	if err != nil {
		return err
	}
	move.parent = parent
	return nil
}

// readState finds out which CRDs the release has, and how far an earlier run came with it.
func (p *Plan) readState(move *Move) error {
	delivered, err := move.parent.FolderCRDs(move.values)
	if err != nil {
		return err
	}
	move.Switch = !move.isOff(move.values)
	if move.Tool != release.ArgoCD {
		current := move.release.Current()
		move.Switch = !move.isSwitched(current) || move.release.Latest().Status != release.Deployed
		delivered = slices.Concat(current.CRDs, delivered)
	}
	move.copies = map[string]release.CRD{}
	for _, crd := range slices.Backward(delivered) {
		if p.inventory.CRDs[crd.Name] != nil {
			move.copies[crd.Name] = crd
		}
	}
	p.inventory.LearnChart(move.release, delivered)
	if len(move.release.CRDs) == 0 {
		return nil
	}

	if err := p.readCompanion(move); err != nil || move.Tool != release.Helm {
		return err
	}
	for _, revision := range move.release.Revisions {
		if slices.ContainsFunc(revision.CRDs, isStored) {
			move.Revisions = append(move.Revisions, revision.Number)
		}
	}
	return move.readLatest()
}

// isStored reports whether a rollback or an uninstall would act on this copy of a CRD.
func isStored(crd release.CRD) bool { return crd.Place != release.InFolder }

// isOff reports whether values turn the parent's CRDs off.
func (m *Move) isOff(values map[string]any) bool {
	switches, _ := values[m.parent.Companion].(map[string]any)
	return switches["enabled"] == false
}

// isSwitched reports whether a revision is what the move's switch makes. Helm stores no trace of a subchart
// that is off, so only the values and the absence of CRDs can tell.
func (m *Move) isSwitched(revision *release.Revision) bool {
	return revision.Chart.Version == m.Version && m.isOff(revision.Values) && len(revision.CRDs) == 0
}

// readLatest refuses a release whose newest revision is somebody else's unfinished work.
func (m *Move) readLatest() error {
	latest := m.release.Latest()
	switch {
	case latest.Status == "pending-upgrade" && m.isSwitched(latest):
		m.discard(m.release, latest)
	case latest.Status.Pending():
		return busy(m.release)
	case latest.Chart.Version != m.Version:
		return fmt.Errorf("%w: its upgrade from %s to %s has failed; finish that or roll it back first",
			ErrBusy, m.Version, latest.Chart.Version)
	}
	return nil
}

func busy(r *release.Release) error {
	return fmt.Errorf("%w: revision %d of %s is %s; wait for Helm, or roll back if it was killed",
		ErrBusy, r.Latest().Number, r.Name, r.Latest().Status)
}

// readCompanion looks at the release that has the name of the companion's, if there is one.
func (p *Plan) readCompanion(move *Move) error {
	for _, other := range p.Moves {
		if other != move && other.Namespace == move.Namespace && other.Companion == move.Companion {
			return fmt.Errorf("%w: the companion of %s would be named %s too", ErrUnfit, other.Name, move.Companion)
		}
	}
	companion := p.inventory.Find(move.Namespace, move.Companion)
	if companion == nil {
		return nil
	}
	if companion.Unreadable != nil || companion.Tool == release.ArgoCD {
		move.installed = companion
		return companion.Unreadable
	}
	latest := companion.Latest()
	if latest.Chart.CompanionOf() != move.Chart {
		return fmt.Errorf("%w: the name %s is taken by a release of %s", ErrUnfit, move.Companion, latest.Chart.Name)
	}

	if latest.Status != release.Uninstalled && companion.Current().Status.Complete() {
		move.installed = companion
	}
	if move.Tool != release.Helm || latest.Status == release.Uninstalled {
		return nil
	}
	isOurs := latest.Chart.Version == move.Version && companion.Tool == release.Helm
	switch {
	case move.installed == nil && isOurs:
		// Helm 3 updates adopted CRDs only in an install, so the companion starts again from nothing.
		move.discard(companion, companion.Revisions...)
	case latest.Status == "pending-upgrade" && isOurs:
		move.discard(companion, latest)
	case move.installed == nil || latest.Status.Pending():
		return busy(companion)
	}
	return nil
}

func (m *Move) discard(r *release.Release, revisions ...*release.Revision) {
	for _, revision := range revisions {
		m.Unfinished = append(m.Unfinished, Unfinished{r.Name, revision.Number, r, revision})
	}
}

// Writes reports whether the move has something left to write to the cluster.
func (m *Move) Writes() bool {
	return m.Tool == release.Helm && (m.Switch || len(m.Adopt)+len(m.Unfinished)+len(m.Revisions) > 0)
}

// rights returns what the move needs for the CRDs and for Helm's storage.
func (m *Move) rights() []cluster.Right {
	if !m.Writes() {
		return nil
	}
	rights := append(m.release.Rights("create", "update"), cluster.CRDRights(m.Adopt, "get", "patch")...)
	if len(m.Unfinished) > 0 {
		rights = append(rights, m.release.Rights("delete")...)
	}
	return rights
}
