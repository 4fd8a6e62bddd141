//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

// A hazard is a way to lose custom resources that no chart can close, because Helm runs it from a stored
// manifest or from upstream's chart.
type hazard struct {
	chart upstream
	// helm4Only is set if Helm 3 loses nothing this way.
	helm4Only bool
	// install makes the release app, which is then protected or not.
	install func(s *subject)
	// approach does what leads up to the loss, and returns the Helm command that would cause it.
	approach func(s *subject) string
}

func installUpstream(s *subject) { s.must("install app " + s.original) }

var hazards = map[string]hazard{
	"uninstall from before the split": {
		chart:   gitOperator,
		install: installUpstream,
		approach: func(s *subject) string {
			s.adopt()
			return "uninstall app"
		},
	},
	"rollback to before the split": {
		chart:   gitOperator,
		install: installUpstream,
		approach: func(s *subject) string {
			s.must("upgrade app " + s.parent)
			s.must("rollback app 1")
			return "uninstall app"
		},
	},
	// A rollback renders nothing, so the guard has no say in the last step.
	"rollback to the switch-off from before the split": {
		chart:   gitOperator,
		install: installUpstream,
		approach: func(s *subject) string {
			s.must("upgrade app " + s.parent)
			s.must("upgrade app "+s.parent, s.set(s.crds("enabled=false"))...)
			s.must("upgrade app --reset-values " + s.parent)
			s.must("rollback app 1")
			return "rollback app 3"
		},
	},
	// Helm 4 applies crds/ over a live CRD, and so strips what it applied itself before.
	"upstream's crds folder over a kept CRD": {
		chart:     dnsOperator,
		helm4Only: true,
		install:   func(s *subject) { s.must("install app "+s.parent, s.set(s.crds("installOnce=false"))...) },
		approach: func(s *subject) string {
			s.must("install other " + s.original)
			return "upgrade app " + s.parent + " --set=" + s.crds("enabled=false")
		},
	},
}

// TestHazards shows each loss, which also proves that the other tests would notice one, and then that
// `crdsplit cluster protect` prevents it even without the lock.
func TestHazards(t *testing.T) {
	t.Parallel()
	for name, hazard := range hazards {
		t.Run(name+", unprotected", func(t *testing.T) {
			hazard.run(t, func(s *subject) { s.loses(hazard.approach(s)) })
		})
		t.Run(name+", protected", func(t *testing.T) {
			hazard.run(t, func(s *subject) {
				s.protect("--no-lock")
				s.must(hazard.approach(s))
			})
		})
	}
}

func (h hazard) run(t *testing.T, rest func(s *subject)) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, sh *shell) {
		if h.helm4Only && sh.helm != "helm4" {
			t.Skip("Helm 3 leaves a live CRD alone")
		}
		s := newStage(sh, false).amongProtected().publish(h.chart)
		h.install(s)
		s.witness()
		rest(s)
	})
}

// TestGuardAfterARollback shows that the guard reads the cluster, and not the release's history.
func TestGuardAfterARollback(t *testing.T) {
	eachChart(t, []upstream{gitOperator}, func(_ *testing.T, s *subject) {
		s.must("install app " + s.original)
		s.witness()
		s.must("upgrade app " + s.parent)
		s.must("rollback app 1")
		s.wantAnnotation(keepPolicy, "")
		s.refused("crdsplit cluster migrate", "upgrade app "+s.parent, s.set(s.crds("enabled=false"))...)
	})
}

// loses runs a Helm command after which everything witnessed must be gone.
func (st *stage) loses(command string) {
	st.t.Helper()
	st.run("helm", strings.Fields(command)...)
	if !eventually(func() bool { return len(st.lost()) == len(st.uids) }) {
		st.t.Fatalf("only %v were deleted; has Helm become safer than the manual says?", st.lost())
	}
}
