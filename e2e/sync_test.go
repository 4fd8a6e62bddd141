//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/mirror"
)

// A mirrorSite is a shell with a crdsplit.yaml for a Helm repository and a real
// registry, both behind servers that can misbehave.
type mirrorSite struct {
	*shell
	upstream, registry *testserver.Server
	direct             *oci.Store // the registry, without the server before it
	versions           map[string][]string
}

// newMirrorSite serves two versions of each example chart, and some real charts if there is a corpus.
func newMirrorSite(t *testing.T) *mirrorSite {
	d := startDistribution(t, distributionOptions{})
	m := &mirrorSite{shell: newShell(t), registry: watched(t, d), versions: map[string][]string{}}
	for _, chart := range []upstream{dnsOperator, gitOperator, backupOperator, bucketController, queueController} {
		m.versions[chart.name] = []string{chart.version, "v9.0.0"}
		for _, version := range m.versions[chart.name] {
			m.run("helm", "package", exampleChart(chart.name), "--version", version, "-d", "site")
		}
	}
	for _, chart := range []upstream{flux, ackS3, ackRDS, certManager} {
		if chart.available() {
			m.versions[chart.name] = []string{chart.version}
			m.write("site/"+chart.archiveName(), m.read(corpusArchive(chart)))
		}
	}
	m.run("helm", "repo", "index", "site")
	m.upstream = testserver.New(t, http.FileServer(http.Dir(m.path("site"))))

	// Every path of the registry gets the same charts, since they all name one repository.
	config := bytes.NewBufferString("repository: oci://registry.example.com/charts\n")
	config.WriteString("shared: [{name: services, groups: [services.example.com], from: bucket-controller}]\ncharts:\n")
	for name := range m.versions {
		fmt.Fprintf(config, "  - {name: %s, repo: %q, versions: '*'}\n", name, m.upstream.URL)
	}
	for _, name := range []string{"clean", "crdsplit"} {
		m.write(name+".yaml", "destination: "+m.registry.OCI(name)+"\n"+config.String())
	}
	client, err := oci.NewClient(oci.Options{PlainHTTP: true})
	check(t, err)
	m.direct, err = client.Source("oci://" + d.host + "/crdsplit")
	check(t, err)
	return m
}

func corpusArchive(chart upstream) string {
	return filepath.Join(os.Getenv("CORPUS"), chart.archiveName())
}

// start runs sync in the background.
func (m *mirrorSite) start(ctx context.Context, flags ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "crdsplit", append([]string{"sync", "--plain-http"}, flags...)...)
	cmd.Dir, cmd.Env = m.dir, m.env
	check(m.t, cmd.Start())
	return cmd
}

// guardParents wraps a fault with a check, at the moment that a parent is
// tagged, that its companion is there already.
func (m *mirrorSite) guardParents(fault testserver.Fault) {
	m.registry.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		repository, tag, tagging := strings.Cut(r.URL.Path, "/manifests/")
		if tagging && r.Method == http.MethodPut && m.versions[path.Base(repository)] != nil {
			_, err := m.direct.Lookup(context.WithoutCancel(r.Context()), path.Base(repository)+"-crds", tag)
			if err != nil {
				m.t.Errorf("%s:%s is tagged without its companion: %v", repository, tag, err)
			}
		}
		fault(w, r, next)
	})
}

// wantAsCleanRun checks that nothing is left to do, and that the mirror has the digests of an undisturbed run.
func (m *mirrorSite) wantAsCleanRun() {
	m.t.Helper()
	m.upstream.Inject(nil)
	m.registry.Inject(nil)
	m.upstream.Forget()
	m.registry.Forget()
	var report mirror.Report
	m.decode(&report, "crdsplit", "sync", "--plain-http", "-o", "json")
	if work := append(m.registry.Writes(), m.upstream.Requests(".tgz")...); len(work) > 0 {
		m.t.Errorf("there was work left: %q", work)
	}
	for _, result := range report.Charts {
		for _, tag := range []string{result.Version, strings.TrimPrefix(result.Version, "v")} {
			want := map[string]string{result.Name: result.Parent.Digest}
			if result.Companion != nil {
				want[result.Companion.Name] = result.Companion.Digest
			}
			for name, digest := range want {
				if manifest, err := m.direct.Lookup(m.t.Context(), name, tag); err != nil || manifest.Digest != digest {
					m.t.Errorf("%s:%s is not %s: %v", name, tag, digest, err)
				}
			}
		}
	}
	m.run("crdsplit", "sync", "--plain-http") // It confirms the records of a first lock file.
	m.run("crdsplit", "sync", "--plain-http", "-c", "clean.yaml")
	if diff := cmp.Diff(m.read("clean.lock"), m.read("crdsplit.lock")); diff != "" {
		m.t.Errorf("the lock files of a clean run and of this one: %s", diff)
	}
}

func TestSyncWhileAFifthOfRequestsFail(t *testing.T) {
	t.Parallel()
	m := newMirrorSite(t)
	m.upstream.Inject(testserver.Flaky(1, 0.2))
	m.guardParents(testserver.Flaky(2, 0.2))
	for attempt := 1; m.try("crdsplit", "sync", "--plain-http").code != 0; attempt++ {
		if attempt == 3 {
			t.Fatal("three runs failed")
		}
	}
	m.wantAsCleanRun()
}

// Each run is killed at a random one of its writes to the registry, before or
// after that write takes effect. Later writes of that run are turned away, so
// that there is work left for all the kills.
func TestSyncKilledAtRandom(t *testing.T) {
	t.Parallel()
	m := newMirrorSite(t)
	random := rand.New(rand.NewPCG(5, 0))
	for run := range 20 {
		ctx, kill := context.WithCancel(t.Context())
		fatal, takesEffect := 1+random.Int64N(3), random.IntN(2) == 0
		point := []string{"/manifests/", "/manifests/", "/blobs/"}[random.IntN(3)]
		var writes atomic.Int64
		m.guardParents(testserver.On("PUT .*"+point, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			n := writes.Add(1)
			if n < fatal {
				next.ServeHTTP(w, r)
				return
			}
			if n == fatal {
				if takesEffect {
					next.ServeHTTP(httptest.NewRecorder(), r)
				}
				kill()
			}
			w.WriteHeader(http.StatusServiceUnavailable)
		}))
		cmd := m.start(ctx)
		if err := cmd.Wait(); cmd.ProcessState.Exited() {
			t.Fatalf("run %d ended before it was killed: %v", run, err)
		}
		kill()
	}
	m.guardParents(func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) })
	m.run("crdsplit", "sync", "--plain-http")
	// The killed runs wrote no lock file, so one more run confirms what they left.
	m.registry.Forget()
	m.run("crdsplit", "sync", "--plain-http")
	if writes := m.registry.Writes(); len(writes) > 0 {
		t.Errorf("there was work left: %q", writes)
	}
	m.wantAsCleanRun()
}

func TestSyncStopsAtCtrlC(t *testing.T) {
	t.Parallel()
	m := newMirrorSite(t)
	stalled := make(chan struct{})
	announce := sync.OnceFunc(func() { close(stalled) })
	announceAndStall := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		announce()
		testserver.Stall(w, r, next)
	}
	m.registry.Inject(testserver.On("PUT .*/manifests/", announceAndStall))
	m.setenv("GITHUB_STEP_SUMMARY", m.path("summary.md"))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := m.start(ctx)
	select {
	case <-stalled:
	case <-ctx.Done():
	}
	check(t, cmd.Process.Signal(os.Interrupt))
	// The summary shows that it stopped by itself, and not at the end of its grace.
	err := cmd.Wait()
	if cmd.ProcessState.ExitCode() != 130 || !strings.Contains(m.read("summary.md"), "interrupted") {
		t.Fatalf("%v, with the summary:\n%s", err, m.read("summary.md"))
	}
	m.registry.Inject(nil)
	m.run("crdsplit", "sync", "--plain-http")
	m.wantAsCleanRun()
}

// runShards runs three shards side by side.
func (m *mirrorSite) runShards(flags ...string) {
	var shards []*exec.Cmd
	for _, shard := range []string{"1/3", "2/3", "3/3"} {
		shards = append(shards, m.start(m.t.Context(), append(flags, "--shard", shard)...))
	}
	for _, shard := range shards {
		check(m.t, shard.Wait())
	}
}

func TestSyncInThreeShards(t *testing.T) {
	t.Parallel()
	m := newMirrorSite(t)
	m.runShards()
	tagged := m.registry.Requests("PUT", "/manifests/")
	slices.Sort(tagged)
	if len(slices.Compact(slices.Clone(tagged))) != len(tagged) {
		t.Errorf("some tag was written twice: %q", tagged)
	}
	m.wantAsCleanRun()
}

func TestSyncAcrossAnAirGap(t *testing.T) {
	t.Parallel()
	m := newMirrorSite(t)
	m.write("gap.yaml", strings.Replace(m.read("crdsplit.yaml"), m.registry.OCI("crdsplit"), "./layout", 1))
	m.runShards("-c", "gap.yaml")
	m.run("crdsplit", "push", "layout", m.registry.OCI("crdsplit"), "--plain-http")
	m.wantAsCleanRun()
}

func TestSyncSignsOnceAndVerifiesEachEntry(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	newCosignKey(sh)
	d := startDistribution(t, distributionOptions{tls: true, user: "mirror", password: "sesame"})
	sh.setenv("REGISTRY_TOKEN", "sesame")
	login := fmt.Sprintf("credentials: {%q: {username: mirror, passwordEnv: REGISTRY_TOKEN}}\n", d.host)
	login += fmt.Sprintf("caFile: %q\n", d.caFile)
	first := fmt.Sprintf("destination: oci://%s/m\ncharts: [{name: dns-operator, repo: %q}]\n",
		d.host, exampleChart(""))
	sh.write("crdsplit.yaml", login+first)

	// A mirror that is published but not signed is what a run leaves that dies in between.
	sh.run("crdsplit", "sync")
	asList := func(args string) string { return "[" + strings.Join(strings.Fields(args), ", ") + "]" }
	second := fmt.Sprintf("destination: oci://%[1]s/second\ncharts: [{name: dns-operator, repo: 'oci://%[1]s/m'}]\n",
		d.host)
	sh.write("second.yaml", login+second+"verify: {cosign: "+asList(offlineVerify)+"}")
	if r := sh.fail("verification failed", "crdsplit", "sync", "-c", "second.yaml"); r.code != 3 {
		t.Errorf("exit code %d, want 3", r.code)
	}

	sh.write("crdsplit.yaml", login+first+"sign: {cosign: "+asList(offlineSign)+"}")
	wantSigning := func(want bool) {
		t.Helper()
		var report mirror.Report
		sh.decode(&report, "crdsplit", "sync", "-o", "json")
		got := report.Charts[0]
		if got.Status != mirror.Unchanged || got.Parent.Signed != want || got.Companion.Signed != want {
			t.Errorf("got %s, %+v and %+v; want signed to be %v", got.Status, got.Parent, got.Companion, want)
		}
	}
	wantSigning(true)
	wantSigning(false)
	check(t, os.Remove(sh.path("cosign.key")))
	sh.fail("the signing key cannot be opened", "crdsplit", "sync")
	sh.run("cosign", "generate-key-pair")
	wantSigning(true)

	// The second mirror verifies the first with the new key, and gets its signatures too.
	sh.run("crdsplit", "sync", "-c", "second.yaml")
	sh.write("third.yaml", strings.NewReplacer("/second", "/third", "/m'", "/second'").Replace(sh.read("second.yaml")))
	sh.run("crdsplit", "sync", "-c", "third.yaml")
}

func TestSharedChartUnderKustomize(t *testing.T) {
	t.Parallel()
	for group, family := range map[string][]upstream{
		"services.example.com": {bucketController, queueController},
		"services.k8s.aws":     {ackS3, ackRDS, ackIAM},
	} {
		if !family[0].available() {
			continue
		}
		t.Run(group, func(t *testing.T) {
			t.Parallel()
			eachHelm(t, func(t *testing.T, sh *shell) {
				d := sharedDistribution(t)
				sh.trust(d)
				registry := "oci://" + d.host + "/" + uniqueName("shared")
				config := new(bytes.Buffer)
				fmt.Fprintf(config, "destination: %s\nshared: [{name: common, groups: [%s], from: %s}]\ncharts:\n",
					registry, group, family[0].name)
				var want []string
				versions := map[string]string{}
				for _, chart := range family {
					original := exampleChart(chart.name)
					if chart.real {
						original = corpusArchive(chart)
					}
					fmt.Fprintf(config, "  - {name: %s, versions: %s, repo: %q}\n",
						chart.name, chart.version, filepath.Dir(original))
					rendered := sh.run("helm", "template", chart.name, original, "--include-crds")
					want = append(want, objectNames(t, rendered)...)
					versions[chart.name] = chart.version
				}
				sh.write("crdsplit.yaml", config.String())
				var report mirror.Report
				sh.decode(&report, "crdsplit", "sync", "-o", "json")
				differs := func(overlap mirror.Overlap) bool { return !overlap.Agree }
				if len(report.Overlaps) == 0 || slices.ContainsFunc(report.Overlaps, differs) {
					t.Errorf("the copies should agree: %+v", report.Overlaps)
				}

				// Each member gets exactly the values that the report gives.
				const entry = "- {name: %[1]s, releaseName: %[1]s, version: %[2]s, repo: %[3]q, " +
					"includeCRDs: true, valuesInline: {%[4]s}}\n"
				kustomization := bytes.NewBufferString("helmCharts:\n")
				fmt.Fprintf(kustomization, entry, "common", family[0].version, registry, "")
				for _, member := range report.SharedCharts[0].Members {
					values := strings.NewReplacer(".", ": {", "=", ": ").Replace(member.Set[0]) + "}}"
					fmt.Fprintf(kustomization, entry, member.Name, versions[member.Name], registry, values)
				}
				sh.write("app/kustomization.yaml", kustomization.String())
				slices.Sort(want)
				got := objectNames(t, sh.run("kustomize", "build", "--enable-helm", "app"))
				if diff := cmp.Diff(slices.Compact(want), got); diff != "" {
					t.Errorf("want each of upstream's objects once: %s", diff)
				}
			})
		})
	}
}
