//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var (
	walkSeed  = flag.Uint64("walk.seed", 1, "seed of the random walk, and of the kills of a migration")
	walkSteps = flag.Int("walk.steps", 20, "length of the random walk")
)

// TestRandomWalk starts from an upstream release and takes random steps. Any step may be refused, but none
// may delete a CRD or a custom resource. The charts alone must see to that, so the walk leaves out the
// steps that only `crdsplit cluster protect` can make safe.
func TestRandomWalk(t *testing.T) {
	eachChart(t, []upstream{dnsOperator, gitOperator}, func(_ *testing.T, s *subject) { newWalk(s, false).takeSteps() })
}

// TestRandomWalkAfterProtect is also free to deploy, roll back to and uninstall upstream's revisions, and
// to delete CRDs.
func TestRandomWalkAfterProtect(t *testing.T) {
	eachChart(t, []upstream{dnsOperator, gitOperator}, func(_ *testing.T, s *subject) {
		s.amongProtected()
		newWalk(s, true).takeSteps()
	})
}

type walk struct {
	*subject
	// next is a later version, which drops a CRD, adds one and changes one.
	next   *subject
	random *rand.Rand
	// isProtected is set if every CRD that the walk witnesses has been protected.
	isProtected bool
	installed   map[string]bool
	// onUpstream is set while the release app is still on its first revision, which is upstream's.
	onUpstream bool
	// wasUninstalled is set once app has been uninstalled, after which its revision 1 is not upstream's.
	wasUninstalled bool
}

func newWalk(s *subject, isProtected bool) *walk {
	return &walk{
		subject:     s,
		next:        s.nextVersion(s.reshapeCRDs),
		random:      rand.New(rand.NewPCG(*walkSeed, uint64(crc32.ChecksumIEEE([]byte(s.t.Name()))))),
		isProtected: isProtected,
		installed:   map[string]bool{"app": true},
		onUpstream:  true,
	}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (w *walk) takeSteps() {
	w.must("install app " + w.original)
	w.witnessNewCRDs()

	succeeded := 0
	for range *walkSteps {
		r := w.step()
		if r.code == 0 {
			succeeded++
		} else {
			w.t.Logf("refused: %.200s", r.stderr)
		}
		w.witnessNewCRDs()
	}
	w.t.Logf("%d of %d steps succeeded", succeeded, *walkSteps)
	if succeeded < *walkSteps/4 {
		w.t.Error("so many steps were refused that the walk shows little")
	}
}

// witnessNewCRDs protects only when a step has brought a new CRD, so the old ones must stay safe without help.
func (w *walk) witnessNewCRDs() {
	known := len(w.uids)
	w.witness()
	if w.isProtected && len(w.uids) > known {
		w.run("crdsplit", "cluster", "protect", "--all", "-n", w.namespace, "--yes")
	}
}

func (w *walk) step() result {
	release := pick(w.random, "app", "app", "other", "app-crds")
	// An unprotected release of upstream's chart loses its CRDs to an uninstall, to a version that drops
	// one, and to upstream's own switch.
	isFragile := release == "app" && w.onUpstream && !w.isProtected
	mayUndo := w.installed[release] && !isFragile

	switch action := w.random.IntN(7); {
	case action == 0 && mayUndo:
		return w.uninstall(release)
	case action == 1 && mayUndo:
		return w.attempt(fmt.Sprint("rollback ", release, " ", w.pickRevision(release)))
	case action == 2 && w.isProtected:
		r := w.try("kubectl", "delete", "crd", pick(w.random, w.liveCRDs()...).Name)
		w.wantNothingLost()
		return r
	}
	r := w.attempt("upgrade --install "+release, w.chartAndFlags(release, isFragile)...)
	if r.code == 0 {
		w.installed[release] = true
		w.onUpstream = w.onUpstream && release != "app"
	}
	return r
}

func (w *walk) uninstall(release string) result {
	r := w.attempt("uninstall " + release)
	if r.code != 0 {
		// The lock has stopped Helm half way. Dropping its records frees the name for the next steps.
		w.run("kubectl", "delete", "secrets", "--selector=owner=helm,name="+release)
	}
	w.installed[release] = false
	w.wasUninstalled = w.wasUninstalled || release == "app"
	return r
}

func (w *walk) pickRevision(release string) int {
	var history []struct{ Revision int }
	w.decode(&history, "helm", "history", release, "-o", "json")
	if release == "app" && !w.wasUninstalled && !w.isProtected && history[0].Revision == 1 {
		history = history[1:]
	}
	return pick(w.random, history...).Revision
}

func (w *walk) chartAndFlags(release string, isFragile bool) []string {
	version := w.subject
	if !isFragile {
		version = pick(w.random, w.subject, w.next)
	}
	group := groupOff(pick(w.random, w.liveCRDs()...).Spec.Group)
	flags := []string{pick(w.random, "--reset-values", "--reset-values", "--reuse-values")}
	if w.random.IntN(2) == 0 {
		flags = append(flags, w.takeOwnership()...)
	}
	if release == "app-crds" {
		return slices.Concat([]string{version.companion}, flags, pick(w.random, nil, nil, []string{"--set=" + group}))
	}

	chart := version.parent
	switches := pick(w.random,
		"", "enabled=false", "installOnce=true", "installOnce=false", group, "installOnce=true "+group)
	if w.isProtected && w.random.IntN(3) == 0 {
		chart, switches = version.original, ""
	}
	for value := range strings.FieldsSeq(switches) {
		flags = append(flags, "--set="+w.crds(value))
	}
	if w.ownSwitch != "" && (!isFragile || switches == "enabled=false") && w.random.IntN(4) == 0 {
		flags = append(flags, "--set="+w.ownSwitch)
	}
	return append([]string{chart}, flags...)
}
