package migrate

import (
	"cmp"
	"slices"

	"github.com/crdsplit/crdsplit/cluster/internal/spec"
	"github.com/crdsplit/crdsplit/cluster/release"
)

// claim is one release's claim to a CRD that several may share.
type claim struct {
	release *release.Release
	// move is nil for a release that this run does not migrate.
	move *Move
	// isLive is set if the release's copy is the one in the cluster, so that adopting it changes nothing.
	isLive bool
	// isOwner is set if the CRD names the release, or its companion, as its owner.
	isOwner bool
	// delivers is set if the release has the CRD now, and not only in an earlier revision.
	delivers bool
}

// rank is higher for a better claim.
func (c claim) rank() int {
	rank := 0
	for _, holds := range []bool{c.isLive, c.isOwner, c.move != nil, c.delivers} {
		rank *= 2
		if holds {
			rank++
		}
	}
	return rank
}

// assign gives each CRD of the moves to one companion, or leaves it where it is.
func (p *Plan) assign() {
	for _, name := range p.Protection.CRDs {
		var movers []*Move
		for _, move := range p.Moves {
			if move.hasClaim(name) {
				movers = append(movers, move)
			}
		}
		if len(movers) == 0 {
			continue
		}
		if holder := p.holder(name, movers); holder != nil {
			for _, move := range movers {
				if move.installed == nil || holder.Release != move.installed {
					move.leave(name, holder.String())
				}
			}
			continue
		}

		best := slices.MaxFunc(p.claims(name, movers), func(a, b claim) int { return cmp.Compare(a.rank(), b.rank()) })
		for _, move := range movers {
			if move == best.move {
				move.Adopt = append(move.Adopt, name)
			} else {
				move.leave(name, "the companion of "+best.release.String())
			}
		}
	}
}

// hasClaim reports whether the move's companion should hold the named CRD, unless another does. Once a
// release is switched and has a companion, what that leaves out is the user's choice.
func (m *Move) hasClaim(name string) bool {
	isDone := !m.Switch && m.installed != nil
	return !isDone && slices.Contains(m.release.CRDs, name)
}

// holder returns the owner that a CRD stays with, or nil if one of the movers' companions may take it.
func (p *Plan) holder(name string, movers []*Move) *release.Owner {
	owner := p.inventory.Owner(name)
	if owner.Tool == "" || owner.Former {
		return nil
	}
	for _, move := range movers {
		isAdopted := move.installed != nil && (move.Tool == release.ArgoCD || move.installed.Current().Templates(name))
		if owner.Release == move.release || move.isCompanion(owner) && !isAdopted {
			return nil
		}
	}
	return &owner
}

func (m *Move) isCompanion(owner release.Owner) bool {
	return owner.Namespace == m.Namespace && owner.Name == m.Companion
}

// claims returns the claim of each mover, and of each other release whose copy of the CRD is the live one.
func (p *Plan) claims(name string, movers []*Move) []claim {
	owner := p.inventory.Owner(name)
	var claims []claim
	for _, move := range movers {
		crd, delivers := move.copies[name]
		claims = append(claims, claim{
			release:  move.release,
			move:     move,
			isLive:   delivers && p.isLive(crd),
			isOwner:  owner.Release == move.release || move.isCompanion(owner),
			delivers: delivers,
		})
	}
	for _, other := range p.inventory.Releases {
		isMover := slices.ContainsFunc(movers, func(move *Move) bool { return move.release == other })
		if isMover || other.Latest() == nil || other.Latest().Status == release.Uninstalled {
			continue
		}
		if crd := other.Current().Copy(name); crd != nil && p.isLive(*crd) {
			claims = append(claims, claim{release: other, isLive: true, delivers: true})
		}
	}
	return claims
}

func (p *Plan) isLive(crd release.CRD) bool {
	live := p.live[crd.Name]
	applied, err := spec.Applied(live, crd.Document)
	return err == nil && spec.Same(applied, live)
}

// leave notes that a CRD is another's. That is news only while the release still delivers it.
func (m *Move) leave(name, holder string) {
	if _, delivers := m.copies[name]; !delivers {
		return
	}
	if m.Leave == nil {
		m.Leave = map[string]string{}
	}
	m.Leave[name] = holder
}
