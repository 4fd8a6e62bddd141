package mirror

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/packager"
)

func comparisons(report *Report) []string {
	var all []string
	for _, version := range report.Charts {
		for _, changes := range version.Comparisons() {
			all = append(all, fmt.Sprintf("%s to %s: %d", changes.Old, changes.New, len(changes.Broken())))
		}
	}
	return all
}

func TestEachNewVersionIsComparedWithItsNeighbours(t *testing.T) {
	f := newFixture(t,
		operator(t, "a", "1.0.0", "x"), operator(t, "a", "2.0.0"),
		operator(t, "a", "3.0.0"), operator(t, "a", "4.0.0", "x"))
	f.sync(f.config("name: a, versions: 3.0.0"), Options{}, "a 3.0.0 published")
	report := f.sync(f.config("name: a, versions: '*'"), Options{},
		"a 1.0.0 published, a 2.0.0 published, a 3.0.0 unchanged, a 4.0.0 published")
	want := []string{"a 1.0.0 to a 2.0.0: 1", "a 2.0.0 to a 3.0.0: 0", "a 3.0.0 to a 4.0.0: 0"}
	wantEqual(t, want, comparisons(report))
}

func TestGateHoldsAVersionUntilItIsAccepted(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0", "x"), operator(t, "a", "v2.0.0"), operator(t, "a", "2.1.0", "z"))
	const gate = "\nbreaking: fail\nshared: [{name: s, groups: [a.example.com], from: a}]"
	f.sync(f.config("name: a, versions: '*'", gate), Options{DryRun: true},
		"a 1.0.0 planned, a v2.0.0 held, a 2.1.0 held, s 1.0.0 planned, s v2.0.0 held, s 2.1.0 held")
	f.wantNoWrites()

	report := f.sync(f.config("name: a, versions: '*'", gate), Options{},
		"a 1.0.0 published, a v2.0.0 held, a 2.1.0 held, s 1.0.0 published, s v2.0.0 held, s 2.1.0 held")
	wantError(t, report.Err(), ErrBreaking, "accept: [v2.0.0]")
	if tagged := f.registry.Requests("PUT", "/manifests/2."); len(tagged) > 0 {
		t.Errorf("a held version was tagged: %q", tagged)
	}

	report = f.sync(f.config("name: a, versions: '*', accept: [2.0.x]", gate), Options{},
		"a 1.0.0 unchanged, a v2.0.0 published, a 2.1.0 published, "+
			"s 1.0.0 unchanged, s v2.0.0 published, s 2.1.0 published")
	wantEqual(t, []string{"a 1.0.0 to a v2.0.0: 1", "a v2.0.0 to a 2.1.0: 0"}, comparisons(report))
}

func TestFailOnLossLetsATightenedCheckThrough(t *testing.T) {
	tightened := testserver.NewChart(t, "a", "2.0.0", map[string]string{
		"crds/own.yaml": crd("things.a.example.com", "x") + "            maxLength: 5\n",
	})
	f := newFixture(t, operator(t, "a", "1.0.0", "x"), tightened, operator(t, "a", "3.0.0"))
	f.sync(f.config("name: a, versions: '*', breaking: fail"), Options{},
		"a 1.0.0 published, a 2.0.0 held, a 3.0.0 held")
	f.sync(f.config("name: a, versions: '*', breaking: fail-on-loss"), Options{},
		"a 1.0.0 unchanged, a 2.0.0 published, a 3.0.0 held")
}

func TestAFailedVersionKeepsLaterOnesWaiting(t *testing.T) {
	for name, inject := range map[string]func(*fixture){
		"download": func(f *fixture) { f.upstream.Inject(testserver.On("a-1.1.0", testserver.Status(403, ""))) },
		"look-up":  func(f *fixture) { f.registry.Inject(testserver.On("GET .*/1.1.0", testserver.Status(403, ""))) },
		"push":     func(f *fixture) { f.registry.Inject(testserver.On("PUT .*/1.1.0", testserver.Status(403, ""))) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t,
				operator(t, "a", "1.0.0"), operator(t, "a", "1.1.0", "x"), operator(t, "a", "1.2.0", "x"))
			config := f.config("name: a, versions: '*', breaking: fail")
			inject(f)
			report := f.sync(config, Options{}, "a 1.0.0 published, a 1.1.0 failed, a 1.2.0 failed")
			if got := report.Charts[2].Error; !strings.Contains(got, "it waits for a 1.1.0") {
				t.Error(got)
			}
			f.upstream.Inject(nil)
			f.registry.Inject(nil)
			f.sync(config, Options{}, "a 1.0.0 unchanged, a 1.1.0 published, a 1.2.0 published")
		})
	}
}

func TestAVersionBelowAnotherIsComparedWithIt(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.1.0", "x"), operator(t, "a", "1.2.0"))
	f.sync(f.config("name: a, breaking: fail"), Options{}, "a 1.2.0 published")
	report := f.sync(f.config("name: a, versions: 1.1.0, breaking: fail"), Options{}, "a 1.1.0 held")
	wantError(t, report.Err(), ErrBreaking, "from a 1.1.0 to a 1.2.0")
	f.sync(f.config("name: a, versions: 1.1.0, breaking: fail, accept: [1.2.0]"), Options{}, "a 1.1.0 published")
}

func TestGateIsClosedWhenItCannotCompare(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0", "x"))
	f.registry.Inject(testserver.On("tags/list", testserver.Status(http.StatusForbidden, "DENIED")))
	f.sync(f.config("name: a, breaking: fail"), Options{}, "a 1.0.0 failed")
	f.wantNoWrites()
	notices := f.sync(f.config("name: a"), Options{}, "a 1.0.0 published").Charts[0].Notices
	if !slices.ContainsFunc(notices, func(n packager.Notice) bool { return n.Kind == noticeNotCompared }) {
		t.Errorf("no notice of the missing comparison in %v", notices)
	}

	// A tag list that claims to be empty hides no version that the lock knows.
	f.serve(operator(t, "a", "2.0.0"))
	f.registry.Inject(testserver.On("tags/list", testserver.Status(http.StatusNotFound, "NAME_UNKNOWN")))
	f.sync(f.config("name: a, breaking: fail"), Options{}, "a 2.0.0 held")
}

func TestForceDoesNotOpenTheGate(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0", "x"))
	f.sync(f.config("name: a"), Options{}, "a 1.0.0 published")
	f.serve(operator(t, "a", "1.0.0"))
	report := f.sync(f.config("name: a, breaking: fail"), Options{Force: true}, "a 1.0.0 held")
	wantError(t, report.Err(), ErrBreaking, "things.a.example.com")
	f.wantNoWrites()
	report = f.sync(f.config("name: a"), Options{Force: true}, "a 1.0.0 replaced")
	wantEqual(t, []string{"a 1.0.0 to a 1.0.0: 1"}, comparisons(report))
}

func TestANeighbourThatArrivesDuringTheRunIsCompared(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0", "x"), operator(t, "a", "2.0.0"))
	rival := sync.OnceFunc(func() {
		config := f.config("name: a, versions: 1.0.0, breaking: fail")
		if _, err := Sync(t.Context(), config, f.options(Options{Shard: Shard{1, 1}})); err != nil {
			t.Error(err)
		}
	})
	f.registry.Inject(testserver.On("PUT .*/2.0.0", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		rival()
		next.ServeHTTP(w, r)
	}))
	report := f.sync(f.config("name: a, versions: 2.0.0, breaking: fail"), Options{}, "a 2.0.0 failed")
	wantError(t, report.Err(), ErrBreaking, "a 2.0.0 breaks CRDs of a 1.0.0")
}

// Whatever is selected and whatever fails, no version in the mirror lacks a field of the one below it.
func TestNoOrderOfArrivalSlipsPastTheGate(t *testing.T) {
	const versions = 6
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		var charts []testserver.Chart
		fields := map[string][]string{}
		for i := range versions {
			version := fmt.Sprint("1.0.", i)
			fields[version] = []string{"x", "w", "z"}[:min(3, i/2+random.IntN(2))]
			charts = append(charts, operator(t, "a", version, fields[version]...))
		}
		f := newFixture(t, charts...)
		var mirrored []string
		for range 4 {
			broken := fmt.Sprint("a-1.0.", random.IntN(versions))
			f.upstream.Inject(testserver.On(broken, testserver.Status(http.StatusNotFound, "")))
			from := random.IntN(versions)
			entry := fmt.Sprintf("name: a, breaking: fail, versions: '1.0.%d - 1.0.%d'", from, from+random.IntN(3))
			report, err := f.try(f.config(entry), Options{})
			must(t, err)
			for _, version := range report.Charts {
				if version.Status == Published {
					mirrored = append(mirrored, version.Version)
				}
			}
			slices.Sort(mirrored)
			byFields := func(a, b string) int { return len(fields[a]) - len(fields[b]) }
			if !slices.IsSortedFunc(mirrored, byFields) {
				t.Fatalf("seed %d: the mirror has %v of %v", seed, mirrored, fields)
			}
		}
	}
}
