//go:build e2e

package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// An upstream is a chart as its authors publish it.
type upstream struct {
	name, version string
	real          bool     // an archive in $CORPUS, not a folder in charts/
	templated     bool     // its CRDs are templates, not files in crds/
	values        []string // what it needs to render, with its CRDs on
	ownSwitch     string   // its own value that leaves the CRDs out
	spec          string   // a valid spec, as JSON, where no CRD accepts an empty one
}

var (
	dnsOperator    = upstream{name: "dns-operator", version: "1.4.0"}
	gitOperator    = upstream{name: "git-operator", version: "2.1.0", templated: true, ownSwitch: "installCRDs=false"}
	backupOperator = upstream{
		name:      "backup-operator",
		version:   "0.9.2",
		templated: true,
		ownSwitch: "installCRDs=false",
	}
	bucketController = upstream{name: "bucket-controller", version: "1.2.0"}
	queueController  = upstream{name: "queue-controller", version: "1.3.1"}

	flux = upstream{
		name:      "flux2",
		version:   "2.18.3",
		real:      true,
		templated: true,
		ownSwitch: "installCRDs=false",
	}
	ackS3  = upstream{name: "s3-chart", version: "1.10.0", real: true, spec: `{"name": "x"}`}
	ackRDS = upstream{
		name:    "rds-chart",
		version: "1.11.1",
		real:    true,
		spec:    `{"name": "x", "description": "x", "family": "x"}`,
	}
	ackIAM      = upstream{name: "iam-chart", version: "1.8.1", real: true, spec: `{"name": "x"}`}
	externalDNS = upstream{name: "external-dns", version: "1.21.1", real: true, values: []string{"namespaced=true"}}
	prometheus  = upstream{name: "kube-prometheus-stack", version: "88.5.3", real: true}
	certManager = upstream{
		name: "cert-manager", version: "v1.21.1", real: true, templated: true,
		values: []string{"crds.enabled=true", "crds.keep=false"}, ownSwitch: "crds.enabled=false",
	}
	policyReporter = upstream{
		name:      "policy-reporter",
		version:   "3.9.1",
		real:      true,
		templated: true,
		values: []string{
			"target.crd=true",
			"ui.enabled=true",
			"ui.crds.customBoard=true",
		},
		ownSwitch: "target.crd=false",
		spec:      `{"webhook": {"webhook": "https://example.com"}}`,
	}
	kubeapps = upstream{
		name:    "kubeapps",
		version: "17.1.1",
		real:    true,
		values: []string{
			"global.security.allowInsecureImages=true",
		},
		spec: `{"type": "helm", "url": "https://example.com"}`,
	}
)

// A stage is a shell connected to a cluster and a registry. It watches over
// custom resources: a Helm command after which one is gone ends the test.
type stage struct {
	*shell
	cluster  *cluster
	registry string            // oci://HOST/PATH, for this test alone
	domain   string            // stands for example.com in the example charts' API groups
	flags    []string          // added to each Helm command that changes the cluster
	uids     map[string]string // what must survive, by API path
}

// newStage gives the example charts the shared cluster, under API groups of their
// own. A real chart has fixed groups and cluster-wide objects, so it gets a cluster.
func newStage(sh *shell, forRealCharts bool) *stage {
	t := sh.t
	t.Helper()
	d := sharedDistribution(t)
	id := uniqueName("t")
	st := &stage{
		shell:    sh,
		registry: "oci://" + d.host + "/" + id,
		domain:   id + ".example.com",
		uids:     map[string]string{},
	}
	if forRealCharts {
		st.cluster = startCluster(t)
		st.flags = []string{"--no-hooks"} // their Jobs would never finish
	} else {
		st.cluster = sharedCluster(t)
	}
	sh.trust(d)
	sh.connect(st.cluster)
	return st
}

// A subject is an upstream chart, split and published on a stage.
type subject struct {
	*stage
	upstream
	original          string // the upstream archive
	repository        string // the oci:// path that holds the pair
	parent, companion string // oci:// references
}

// eachChart runs test for each chart with each Helm. Real charts take part when CORPUS is set.
func eachChart(t *testing.T, charts []upstream, test func(t *testing.T, s *subject)) {
	t.Helper()
	t.Parallel()
	for _, chart := range charts {
		if !chart.available() {
			continue
		}
		t.Run(chart.name, func(t *testing.T) {
			t.Parallel()
			eachHelm(t, func(t *testing.T, sh *shell) {
				test(t, newStage(sh, chart.real).publish(chart))
			})
		})
	}
}

func (u upstream) available() bool { return !u.real || os.Getenv("CORPUS") != "" }

func (u upstream) archiveName() string { return u.name + "-" + u.version + ".tgz" }

func (st *stage) publish(chart upstream) *subject {
	st.t.Helper()
	if chart.real {
		return st.publishArchive(chart, filepath.Join(os.Getenv("CORPUS"), chart.archiveName()))
	}
	source := os.DirFS(filepath.Join(repoRoot, "charts"))
	dir := uniqueName("source")
	check(st.t, fs.WalkDir(source, chart.name, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(source, name)
		st.write(filepath.Join(dir, name), strings.ReplaceAll(string(data), "example.com", st.domain))
		return err
	}))
	return st.publishFolder(chart, filepath.Join(dir, chart.name))
}

func (st *stage) publishFolder(chart upstream, dir string, flags ...string) *subject {
	st.t.Helper()
	st.run("helm", "package", dir, "--version", chart.version)
	return st.publishArchive(chart, st.path(chart.archiveName()), flags...)
}

// publishArchive gives each version a path of its own, so that a reference needs no --version.
func (st *stage) publishArchive(chart upstream, archive string, flags ...string) *subject {
	st.t.Helper()
	to := st.registry + "/" + uniqueName("v")
	s := &subject{
		stage:      st,
		upstream:   chart,
		original:   archive,
		repository: to,
		parent:     to + "/" + chart.name,
		companion:  to + "/" + chart.name + "-crds",
	}
	st.run("crdsplit", slices.Concat([]string{"package", archive, "--push", to}, s.set(), flags)...)
	return s
}

// nextVersion publishes the chart again, after edit has changed the files in dir.
func (s *subject) nextVersion(edit func(dir string)) *subject {
	s.t.Helper()
	dir := s.t.TempDir()
	s.run("tar", "-xzf", s.original, "-C", dir)
	dir = filepath.Join(dir, s.name)
	edit(dir)
	next := s.upstream
	next.version = "99.0.0"
	return s.publishFolder(next, dir)
}

// replace changes the first occurrence of a text in a file.
func (sh *shell) replace(name, old, with string) {
	sh.t.Helper()
	text := sh.read(name)
	if !strings.Contains(text, old) {
		sh.t.Fatalf("%s has no %q", name, old)
	}
	sh.write(name, strings.Replace(text, old, with, 1))
}

// set returns Helm's flags for the values that the chart needs, and for more.
func (s *subject) set(more ...string) []string {
	var flags []string
	for _, value := range slices.Concat(s.values, more) {
		flags = append(flags, "--set="+value)
	}
	return flags
}

// crds spells one of the companion's values as the parent takes it.
func (s *subject) crds(value string) string { return s.name + "-crds." + value }

// groupOff is the companion's value that leaves out an API group.
func groupOff(group string) string {
	return "groups." + strings.ReplaceAll(group, ".", "-") + "=false"
}

// attempt runs a Helm command that may be refused, but must lose nothing.
func (st *stage) attempt(command string, flags ...string) result {
	st.t.Helper()
	r := st.try("helm", slices.Concat(strings.Fields(command), flags, st.flags)...)
	if lost := st.lost(); len(lost) > 0 {
		st.t.Fatalf("the command deleted:\n  %s\n%s", strings.Join(lost, "\n  "), r.stderr)
	}
	return r
}

// must runs a Helm command that must succeed and lose nothing.
func (st *stage) must(command string, flags ...string) {
	st.t.Helper()
	if r := st.attempt(command, flags...); r.code != 0 {
		st.t.Fatalf("refused:\n%s", r.stderr)
	}
}

// refused runs a Helm command that must fail, say want and lose nothing. It returns the message.
func (st *stage) refused(want, command string, flags ...string) string {
	st.t.Helper()
	r := st.attempt(command, flags...)
	if r.code == 0 || !strings.Contains(r.stderr, want) {
		st.t.Fatalf("should have been refused with %q, but exit code is %d:\n%s", want, r.code, r.stderr)
	}
	return r.stderr
}

// takeOwnership returns the flags with which a release adopts objects that exist.
func (sh *shell) takeOwnership() []string {
	if sh.helm == "helm3" {
		return []string{"--take-ownership"}
	}
	return []string{"--take-ownership", "--force-conflicts"}
}

// adopt makes the companion, as the release app-crds, the owner of the CRDs.
func (s *subject) adopt() {
	s.t.Helper()
	s.must("upgrade --install app-crds "+s.companion, s.takeOwnership()...)
}
