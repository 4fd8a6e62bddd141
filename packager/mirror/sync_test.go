package mirror

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/source"
)

func TestSecondRunAsksOnlyForWhatMustBeThere(t *testing.T) {
	f := newFixture(t,
		operator(t, "a", "1.9.0"), operator(t, "a", "1.10.0"),
		operator(t, "a", "v2.0.0"), operator(t, "a", "3.0.0-rc.1"),
		testserver.NewChart(t, "plain", "1.0.0", nil), testserver.NewChart(t, "plain", "1.1.0+up1", nil))
	config := f.config("name: plain", "name: a, versions: '>=1.0.0', limit: 2", "name: a, versions: 1.10.0")

	f.sync(config, Options{DryRun: true}, "a 1.10.0 planned, a v2.0.0 planned, plain 1.1.0+up1 planned")
	f.wantNoWrites()
	if f.lock() != "" {
		t.Error("a dry run wrote the lock file")
	}

	f.sync(config, Options{}, "a 1.10.0 published, a v2.0.0 published, plain 1.1.0+up1 published")
	if pulls := f.registry.Requests("GET", "/blobs/"); len(pulls) > 0 {
		t.Errorf("the run downloaded what it had just pushed: %q", pulls)
	}
	lock := f.lock()
	for lockBefore, status := range map[string]Status{lock: Unchanged, "": Present} {
		f.setLock(lockBefore)
		f.sync(config, Options{}, fmt.Sprintf("a 1.10.0 %[1]s, a v2.0.0 %[1]s, plain 1.1.0+up1 %[1]s", status))
		f.wantNoDownloads()
		const index, tags, blobs = 1, 7, 10
		if got := append(f.upstream.Requests(), f.registry.Requests()...); len(got) != index+tags+blobs {
			t.Errorf("want one request for the index, each tag and each blob, got %q", got)
		}
		wantEqual(t, status == Unchanged, lock == f.lock())
	}
}

func TestOnlySomeEntries(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"), operator(t, "b", "1.0.0"))
	config := f.config("name: a", "name: b", "\nshared: [{name: common, groups: [b.example.com], from: b}]")
	f.sync(config, Options{Only: []string{"a"}}, "a 1.0.0 published")
	f.sync(config, Options{Only: []string{"a"}, Locked: true}, "a 1.0.0 unchanged")
	f.sync(config, Options{Only: []string{"common"}}, "b 1.0.0 published, common 1.0.0 published")
	f.sync(config, Options{Locked: true}, "a 1.0.0 unchanged, b 1.0.0 unchanged, common 1.0.0 unchanged")
	_, err := f.try(config, Options{Only: []string{"comon"}})
	wantError(t, err, ErrNoEntry, `did you mean "common"`)
}

func TestEntriesThatDisagreeFailTheirVersion(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	report := f.sync(f.config("name: a", "name: a, versions: ^1, crdsName: other"), Options{}, "a 1.0.0 failed")
	wantError(t, report.Err(), ErrCollision, "crdsplit.yaml:4: ")
	f.wantNoWrites()
}

func TestOneNameFromTwoRepositoriesGetsANote(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	other := testserver.Repository(t, operator(t, "a", "7.0.0"))
	config := f.config("name: a", entryFrom(other.URL, "name: a"))
	report := f.sync(config, Options{}, "a 1.0.0 published, a 7.0.0 published")
	if len(report.Notes) != 1 || !strings.Contains(report.Notes[0], f.upstream.URL+" and "+other.URL) {
		t.Errorf("got the notes %q", report.Notes)
	}
}

// The stalled source answers only once the other's chart is published, so a run in which it holds
// that chart back never ends.
func TestAStalledSourceHoldsBackOnlyItsOwnCharts(t *testing.T) {
	for _, stalled := range []string{"index.yaml", ".tgz"} {
		var charts []testserver.Chart
		for i := range 2 * sourceJobs {
			charts = append(charts, testserver.NewChart(t, "a-slow", fmt.Sprint("1.0.", i), nil))
		}
		slow := testserver.Repository(t, charts...)
		published := make(chan struct{})
		slow.Inject(testserver.On(stalled, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			<-published
			next.ServeHTTP(w, r)
		}))
		progress := func(version *VersionReport) {
			if version.Name == "b" {
				close(published)
			}
		}
		f := newFixture(t, operator(t, "b", "1.0.0"))
		config := f.config(entryFrom(slow.URL, "name: a-slow, versions: '*'"), "name: b")
		report, err := f.try(config, Options{Progress: progress})
		must(t, err)
		wantEqual(t, fmt.Sprint(len(charts)+1, " published"), report.Summary())
	}
}

func TestSyncAndPackageGiveTheSameDigests(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	synced := f.sync(f.config("name: a"), Options{}, "a 1.0.0 published").Charts[0]
	f.emptyRegistry()
	packaged, err := packager.Package(t.Context(), packager.Options{
		Chart:   source.Ref{Chart: "a", Repo: f.upstream.URL},
		Sources: f.options(Options{}).Sources,
		Push:    f.registry.OCI("m"),
	})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(packaged.Publication.Parent, *synced.Parent); diff != "" {
		t.Error(diff)
	}

	layout := f.config("name: a")
	layout.Destination, layout.Repository = "layout", layout.Destination
	if got := f.sync(layout, Options{}, "a 1.0.0 published").Charts[0]; got.Parent.Digest != synced.Parent.Digest {
		t.Errorf("the layout has %s, and the registry %s", got.Parent.Digest, synced.Parent.Digest)
	}
	f.sync(layout, Options{Locked: true}, "a 1.0.0 unchanged")
}

func TestOneFailureDoesNotStopTheOthers(t *testing.T) {
	good := []testserver.Chart{operator(t, "a", "1.0.0"), operator(t, "b", "1.0.0"), operator(t, "c", "1.0.0")}
	f := newFixture(t, good...)
	config := f.config("name: a", "name: b", "name: c")
	f.sync(config, Options{}, "a 1.0.0 published, b 1.0.0 published, c 1.0.0 published")

	f.serve(testserver.Chart{Name: "a", Version: "2.0.0", Data: []byte("not a chart")}, operator(t, "c", "2.0.0"))
	f.sync(config, Options{}, "a 2.0.0 failed, b failed, c 2.0.0 published")
	lock, err := readLock(config.LockPath())
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, chart := range lock.sorted() {
		got = append(got, chart.Name+" "+chart.Version)
	}
	if diff := cmp.Diff([]string{"a 1.0.0", "b 1.0.0", "c 2.0.0"}, got); diff != "" {
		t.Errorf("the lock file: %s", diff)
	}
}

func TestChangedOptionsNeedForce(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	f.sync(f.config("name: a"), Options{}, "a 1.0.0 published")
	renamed := f.config("name: a, crdsName: other")
	for _, opts := range []Options{{}, {DryRun: true}} {
		wantError(t, f.sync(renamed, opts, "a 1.0.0 failed").Err(), oci.ErrConflict, "other options")
		f.wantNoWrites()
	}
	f.sync(renamed, Options{DryRun: true, Force: true}, "a 1.0.0 planned")
	f.wantNoWrites()
	f.sync(renamed, Options{Force: true}, "a 1.0.0 replaced")
}

func TestOptionsThatChangeNothingCostOneDownload(t *testing.T) {
	f := newFixture(t, testserver.NewChart(t, "plain", "1.0.0", nil))
	f.sync(f.config("name: plain"), Options{}, "plain 1.0.0 published")
	for range 2 {
		f.sync(f.config("name: plain, kubeVersion: 1.30.0"), Options{}, "plain 1.0.0 unchanged")
	}
	f.wantNoDownloads()
}

// many is a fixture of charts with two versions each, and the lock of a clean run.
// Its registry is empty again.
func many(t *testing.T) (f *fixture, config *Config, lock string) {
	var charts []testserver.Chart
	var entries []string
	for i := range 8 {
		name := fmt.Sprint("c", i)
		charts = append(charts, operator(t, name, "1.0.0"), operator(t, name, "v1.1.0", "x"))
		entries = append(entries, "versions: '*', name: "+name)
	}
	f = newFixture(t, charts...)
	config = f.config(append(entries, "\nbreaking: fail\nshared: [{name: s, groups: [c0.example.com], from: c0}]")...)
	f.emptyRegistry()
	if report, err := f.try(config, Options{}); err != nil || report.Err() != nil {
		t.Fatal(err, report.Err())
	}
	f.registry.Inject(nil)
	lock = f.lock()
	f.setLock("")
	return f, config, lock
}

func (f *fixture) wantComplete(config *Config, lock string) {
	f.t.Helper()
	report, err := f.try(config, Options{Recheck: f.lock() == ""})
	if err != nil || report.Summary() != "18 unchanged" {
		f.t.Fatal(err, report.Summary())
	}
	if diff := cmp.Diff(lock, f.lock()); diff != "" {
		f.t.Error(diff)
	}
}

func TestShardsSideBySide(t *testing.T) {
	f, config, lock := many(t)
	var shards sync.WaitGroup
	var published atomic.Int64
	for i := range 3 {
		shards.Go(func() {
			report, err := Sync(t.Context(), config, f.options(Options{Shard: Shard{i, 3}}))
			if err != nil || report.Summary() != fmt.Sprint(len(report.Charts), " published") {
				t.Errorf("shard %d: %v, %+v", i, err, report)
				return
			}
			published.Add(int64(len(report.Charts)))
		})
	}
	shards.Wait()
	if published.Load() != 18 || f.lock() != "" {
		t.Errorf("the shards published %d of 18, and left the lock %q", published.Load(), f.lock())
	}
	f.wantComplete(config, lock)
}

func TestAFifthOfRequestsFail(t *testing.T) {
	f, config, lock := many(t)
	f.upstream.Inject(testserver.Flaky(1, 0.2))
	f.registry.Inject(testserver.Flaky(2, 0.2))
	for attempt := 1; ; attempt++ {
		report, err := f.try(config, Options{})
		if err == nil && report.Err() == nil {
			break
		} else if err != nil || attempt == 5 {
			t.Fatal(err, report.Err())
		}
	}
	f.upstream.Inject(nil)
	f.registry.Inject(nil)
	f.wantComplete(config, lock)
}

func TestCancelStopsAStalledRun(t *testing.T) {
	f, config, lock := many(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancelAndStall := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		cancel()
		testserver.Stall(w, r, next)
	}
	f.registry.Inject(testserver.On("PUT .*/manifests/", cancelAndStall))
	report, err := Sync(ctx, config, f.options(Options{}))
	if !errors.Is(err, context.Canceled) || report.Summary() != "18 interrupted" || f.lock() != "" {
		t.Fatalf("got %v, %s, and the lock %q", err, report.Summary(), f.lock())
	}
	f.registry.Inject(nil)
	if report, err := f.try(config, Options{}); err != nil || report.Summary() != "18 published" {
		t.Fatal(err, report.Err())
	}
	f.wantComplete(config, lock)
}

func TestMoreChartsThanThereIsRoomFor(t *testing.T) {
	var charts []testserver.Chart
	for i := range 2 * sourceJobs {
		charts = append(charts, testserver.NewChart(t, "a", fmt.Sprint("1.0.", i), nil))
	}
	f := newFixture(t, charts...)
	report, err := f.try(f.config("name: a, versions: '*', breaking: fail"), Options{})
	must(t, err)
	if report.Summary() != fmt.Sprint(len(charts), " published") || len(comparisons(report)) != len(charts)-1 {
		t.Fatal(report.Summary(), report.Err())
	}
}

func BenchmarkNothingToDo(b *testing.B) {
	var charts []testserver.Chart
	var entries []string
	for i := range 50 {
		charts = append(charts, operator(b, fmt.Sprint("c", i), "1.0.0"))
		entries = append(entries, fmt.Sprint("name: c", i))
	}
	f := newFixture(b, charts...)
	config := f.config(entries...)
	sync := func() {
		if report, err := f.try(config, Options{}); err != nil || report.Err() != nil {
			b.Fatal(err, report.Err())
		}
	}
	sync()
	for b.Loop() {
		sync()
	}
}
