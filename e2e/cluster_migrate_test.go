//go:build e2e

package e2e

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// A deployment is an upstream chart that runs as a release in a namespace of its own.
type deployment struct {
	upstream
	release string
	// adopts is how many CRDs its companion must own afterwards, or 0 if the test does not say.
	adopts int
}

// secretValue stands for a password among a release's values.
const secretValue = "correct-horse-battery"

func with(chart upstream, values ...string) upstream {
	chart.values = slices.Concat(chart.values, values)
	return chart
}

// TestMigrateAll moves several releases with one command, which is killed at random until it gets through.
func TestMigrateAll(t *testing.T) {
	t.Parallel()
	sets := map[string][]deployment{"examples": {
		{with(gitOperator, "notifications.enabled=false", "replicas=3", "password="+secretValue), "git", 1},
		{with(backupOperator, "webhook.port=8443", "fullnameOverride=vault"), "backup", 1},
		{bucketController, "buckets", 0},
		{queueController, "queues", 0},
	}}
	if flux.available() {
		sets["corpus"] = []deployment{
			{with(flux, "imageAutomationController.create=false"), "flux", 0},
			{certManager, "cert-manager", 6},
			{upstream{name: "external-secrets", version: "2.9.0", real: true}, "secrets", 0},
			{upstream{name: "metallb", version: "0.16.1", real: true}, "metallb", 0},
			{with(prometheus, "grafana.adminPassword="+secretValue), "monitoring", 10},
			{ackS3, "s3", 0},
			{ackRDS, "rds", 0},
		}
	}
	for name, deployments := range sets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachHelm(t, func(_ *testing.T, sh *shell) { migrateAll(newStage(sh, true), deployments) })
		})
	}
}

func migrateAll(st *stage, deployments []deployment) {
	t := st.t
	mirror := st.registry + "/mirror"
	namespaces := map[string]string{}
	for _, d := range deployments {
		s := st.publish(d.upstream)
		st.run("crdsplit", slices.Concat([]string{"package", s.original, "--push", mirror}, s.set())...)
		namespaces[d.release] = st.cluster.newNamespace(t)
		st.must("install "+d.release+" "+s.original+" -n "+namespaces[d.release], s.set()...)
	}
	(&subject{stage: st}).witness()
	before := st.crdSpecs()
	values := map[string]map[string]any{}
	for release, namespace := range namespaces {
		values[release] = st.releaseValues(release, namespace)
	}
	st.wantExit(3, "cluster", "status", "--check")

	// This Helm notes its command lines, which must hold no value.
	log := st.path("helm.log")
	helm := st.write("logging-helm", fmt.Sprintf("#!/bin/sh\necho \"$@\" >>%s\nexec %s \"$@\"\n", log, st.helm))
	check(t, os.Chmod(helm, 0o755))
	migrate := []string{"cluster", "migrate", "--all", "--mirror", mirror, "--helm", helm, "--yes"}
	random := rand.New(rand.NewPCG(*walkSeed, uint64(len(deployments))))
	for range 3 {
		st.killAtRandom(random, migrate...)
		st.wantNothingLost()
	}
	st.run("crdsplit", migrate...)
	st.wantNothingLost()
	if strings.Contains(st.read(log), secretValue) {
		t.Error("a value was on Helm's command line")
	}
	if !reflect.DeepEqual(st.crdSpecs(), before) {
		t.Error("the cluster's CRDs, or their specs, have changed")
	}

	owned := map[string]int{}
	for _, crd := range st.liveCRDs() {
		owner := crd.Annotations[ownerName]
		owned[owner]++
		if namespaces[strings.TrimSuffix(owner, "-crds")] == "" || !strings.HasSuffix(owner, "-crds") {
			t.Errorf("%s belongs to %q, which is no companion", crd.Name, owner)
		}
	}
	for _, d := range deployments {
		if got := owned[d.release+"-crds"]; got == 0 || d.adopts > 0 && got != d.adopts {
			t.Errorf("the companion of %s owns %d CRDs", d.release, got)
		}
		got := st.releaseValues(d.release, namespaces[d.release])
		delete(got, d.name+"-crds")
		if len(got)+len(values[d.release]) > 0 && !reflect.DeepEqual(got, values[d.release]) {
			t.Errorf("%s has the values %v, and had %v", d.release, got, values[d.release])
		}
	}
	if again := st.run("crdsplit", migrate...); strings.Count(again, "migrated already") != len(deployments) {
		t.Errorf("a further run says:\n%s", again)
	}

	// Even without the lock, nothing that Helm has stored touches a CRD any more.
	st.run("crdsplit", "cluster", "protect", "--all", "--undo", "--yes")
	st.run("crdsplit", "cluster", "status", "--check")
	versions := st.crdResourceVersions()
	for release, namespace := range namespaces {
		st.must("rollback " + release + " 1 -n " + namespace)
		st.must("uninstall " + release + " " + release + "-crds -n " + namespace)
	}
	if !reflect.DeepEqual(st.crdResourceVersions(), versions) {
		t.Error("a rollback or an uninstall has written to a CRD")
	}
}

// stepLine matches the lines with which a migration announces a step.
var stepLine = regexp.MustCompile(`^Protecting| adopts | switching `)

// killAtRandom runs crdsplit, and kills it soon after it has announced one of its first few steps.
func (st *stage) killAtRandom(random *rand.Rand, args ...string) {
	st.t.Helper()
	cmd := exec.CommandContext(st.t.Context(), "crdsplit", args...)
	cmd.Dir, cmd.Env = st.dir, st.env
	stderr, err := cmd.StderrPipe()
	check(st.t, err)
	check(st.t, cmd.Start())

	steps := 1 + random.IntN(3)
	for lines := bufio.NewScanner(stderr); steps > 0 && lines.Scan(); {
		line := lines.Text()
		if strings.HasPrefix(line, "Error") {
			st.t.Errorf("before it was killed: %s", line)
		}
		if stepLine.MatchString(line) {
			steps--
		}
	}
	time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
	_ = cmd.Process.Kill() // It may have ended by itself.
	_ = cmd.Wait()
}

// TestMigrateOverPendingReleases leaves each of the two releases as a kill of Helm would.
func TestMigrateOverPendingReleases(t *testing.T) {
	eachChart(t, []upstream{gitOperator}, func(t *testing.T, s *subject) {
		s.must("install app " + s.original)
		s.witness()
		s.editRevision("app", 1, setStatus("pending-install"))
		s.wantRefusal("revision 1 of app is pending-install", s.migrate()...)
		s.editRevision("app", 1, setStatus("deployed"))

		s.adopt()
		s.must("upgrade app "+s.parent, s.set(s.crds("enabled=false"))...)
		s.editRevision("app-crds", 1, setStatus("pending-install"))
		s.editRevision("app", 2, setStatus("pending-upgrade"))
		s.run("crdsplit", s.migrate()...)

		var releases []struct{ Name, Status string }
		s.decode(&releases, "helm", "list", "-o", "json")
		if got := fmt.Sprint(releases); got != "[{app deployed} {app-crds deployed}]" {
			t.Errorf("the releases are %s", got)
		}
		s.wantAnnotation(ownerName, "app-crds")
		s.wantNothingLost()
	})
}

// TestMigrateAfterAnotherUpgrade has someone upgrade the release after the plan has read it, and again
// during the adoption.
func TestMigrateAfterAnotherUpgrade(t *testing.T) {
	t.Parallel()
	s := newStage(newShell(t), false).publish(gitOperator)
	s.must("install app " + s.original)
	s.witness()

	// This Helm first upgrades the release whenever its arguments match a pattern.
	const script = "#!/bin/sh\ncase \"$*\" in %s) helm upgrade app %s --set=by=%s </dev/null >&2;; esac\n" +
		"exec helm \"$@\"\n"
	for _, race := range []struct{ pattern, by string }{{"version*", "plan"}, {"*--install*", "adoption"}} {
		helm := s.write("racing-helm", fmt.Sprintf(script, race.pattern, s.original, race.by))
		check(t, os.Chmod(helm, 0o755))
		s.fail("has changed since the plan", "crdsplit", s.migrate("--helm", helm)...)
		if got := s.releaseValues("app", s.namespace)["by"]; got != race.by {
			t.Errorf("the upgrade during the %s was undone: its value is %v", race.by, got)
		}
	}

	s.run("crdsplit", s.migrate()...)
	if got := s.releaseValues("app", s.namespace)["by"]; got != "adoption" {
		t.Errorf("the migration has changed a value to %v", got)
	}
	s.wantAnnotation(ownerName, "app-crds")
	s.wantNothingLost()
}

// TestMigrateRefusals shows that each refusal is one line, and comes before any write.
func TestMigrateRefusals(t *testing.T) {
	t.Parallel()
	s := newStage(newShell(t), false).publish(gitOperator)
	s.must("install app " + s.original)
	s.stdin(tenantIsNamespaceAdmin).run("kubectl", "create", "-f", "-")

	s.wantRefusal("the mirror lacks the split of git-operator 2.1.0", s.migrate("--mirror", s.registry+"/empty")...)
	s.wantRefusal("no usable Helm", s.migrate("--helm", "./no-such-helm")...)
	s.wantRefusal("a right is missing", s.migrate("--kube-context", tenant)...)
	s.wantRefusal("no such release: app in namespace default", s.migrate("-n", "default")...)
	other := s.nextVersion(func(dir string) { check(t, os.Remove(filepath.Join(dir, "templates", "deployment.yaml"))) })
	s.run("tar", "-xzf", other.original)
	impostor := s.publishFolder(gitOperator, "git-operator")
	s.wantRefusal("would delete Deployment", impostor.migrate()...)

	s.wantExit(2, s.migrate("--yes=false")...)
	plan := s.run("crdsplit", s.migrate("--dry-run")...)
	for _, want := range []string{"context admin", "app-crds adopt", "repositories.source." + s.domain} {
		if !strings.Contains(plan, want) {
			t.Errorf("the plan lacks %q:\n%s", want, plan)
		}
	}
	s.freezeDeployments()
	s.useHelm("helm4")
	s.editRevision("app", 1, func(stored record) { stored["apply_method"] = "ssa" })
	s.wantRefusal("would not accept a write to deployments.apps", s.migrate()...)

	s.setenv("HELM_DRIVER", "sql")
	s.wantRefusal(`HELM_DRIVER is "sql"`, s.migrate()...)
	s.wantAnnotation(keepPolicy, "")
}

// freezeDeployments returns once an admission policy refuses updates to the namespace's Deployments.
func (st *stage) freezeDeployments() {
	st.t.Helper()
	st.stdin(strings.ReplaceAll(freezePolicy, "NAME", st.namespace)).run("kubectl", "create", "-f", "-")
	isFrozen := func() bool {
		return st.try("kubectl", "label", "deployments", "--all", "try=1", "--dry-run=server").code != 0
	}
	if !eventually(isFrozen) {
		st.t.Fatal("the policy is not enforced")
	}
}

const freezePolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAME}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [UPDATE]}]
  validations: [{expression: "request.namespace != 'NAME'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAME}
spec: {policyName: NAME, validationActions: [Deny]}
`

const tenantIsNamespaceAdmin = `
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: tenant}]
`

// TestMigrateChecksAChangedSpec has a live CRD with a field that the release's chart lacks.
func TestMigrateChecksAChangedSpec(t *testing.T) {
	eachChart(t, []upstream{dnsOperator}, func(t *testing.T, s *subject) {
		// The revisions are in ConfigMaps, which migrate must find without being told.
		s.run("env", "HELM_DRIVER=configmap", "helm", "install", "app", s.original)
		s.addLiveField("zones")
		s.witness()
		zone := []string{"patch", "zones.dns." + s.domain, "witness", "--type=merge", "--patch"}
		s.run("kubectl", append(zone, `{"spec": {"`+addedField+`": true}}`)...)

		refusal := s.wantExit(3, s.migrate()...)
		if !strings.Contains(refusal.stdout, addedField) || !strings.Contains(refusal.stdout, "witness") {
			t.Errorf("the plan names neither the field nor the object:\n%s", refusal.stdout)
		}
		s.wantAnnotation(keepPolicy, "")

		s.run("kubectl", append(zone, `{"spec": {"`+addedField+`": null}}`)...)
		s.run("crdsplit", s.migrate()...)
		s.wantAnnotation(ownerName, "app-crds")
		if s.hasAddedField("zones") {
			t.Error("the adoption has not done what the plan showed")
		}
		s.run("env", "HELM_DRIVER=configmap", "helm", "status", "app-crds")
		s.wantNothingLost()
	})
}

// addLiveField adds to the cluster's copy of a CRD what addField adds to a chart's.
func (st *stage) addLiveField(plural string) {
	st.t.Helper()
	const at = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/" + addedField
	patch := `[{"op": "add", "path": "` + at + `", "value": {"type": "boolean"}}]`
	st.run("kubectl", "patch", "crd", st.liveCRD(plural).Name, "--type=json", "--patch", patch)
}

// TestMigrateSharedCRD migrates first the release whose copy of a shared CRD is not the live one.
func TestMigrateSharedCRD(t *testing.T) {
	t.Parallel()
	st := newStage(newShell(t), false)
	buckets := st.publish(bucketController).nextVersion(func(dir string) {
		st.addField(filepath.Join(dir, "crds", "fieldexports.yaml"))
	})
	queues := st.publish(queueController)
	st.must("install other " + buckets.original)
	st.must("install app " + queues.original)
	queues.witness()

	st.run("crdsplit", queues.migrate()...)
	if owner := st.liveCRD("fieldexports").Annotations[ownerName]; owner != "" {
		t.Errorf("the shared CRD went to %s", owner)
	}
	st.run("crdsplit", "cluster", "migrate", "other", "--mirror", buckets.repository, "--yes")
	owner := st.liveCRD("fieldexports").Annotations[ownerName]
	if owner != "other-crds" || !st.hasAddedField("fieldexports") {
		t.Errorf("the shared CRD went to %s, or lost its field", owner)
	}
	st.wantNothingLost()
}

// TestMigrateMakesNoCRD has a release that lacks one of two CRDs that a subchart has in one API group.
func TestMigrateMakesNoCRD(t *testing.T) {
	t.Parallel()
	st := newStage(newShell(t), false)
	st.write("platform/Chart.yaml", "apiVersion: v2\nname: platform\nversion: 1.0.0\n"+
		"dependencies: [{name: dns-operator, version: 1.4.0}]\n")
	st.write("platform/charts/dns-operator-1.4.0.tgz", st.read(st.publish(dnsOperator).original))
	s := st.publishFolder(upstream{name: "platform", version: "1.0.0"}, "platform")
	s.must("install app " + s.original)
	s.run("kubectl", "delete", "crd", s.liveCRD("records").Name)
	s.witness()

	s.run("crdsplit", s.migrate()...)
	s.wantCRDs("zones")
	s.wantAnnotation(ownerName, "app-crds")
	s.wantNothingLost()
}

// TestMigrateWithFormat1 has a mirror of charts that the first release of crdsplit made.
func TestMigrateWithFormat1(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(_ *testing.T, sh *shell) {
		s := &subject{stage: newStage(sh, false)}
		parent, _ := s.writeFormat1()
		s.repository = filepath.Dir(s.path(parent))
		s.must("install app "+parent, "--set=mid.leaf.enabled=false")
		s.witness()
		before := len(s.liveCRDs())

		s.run("crdsplit", s.migrate()...)
		s.wantAnnotation(ownerName, "app-crds")
		if after := len(s.liveCRDs()); after != before {
			s.t.Errorf("there were %d CRDs, and are %d", before, after)
		}
		s.wantNothingLost()
	})
}

// TestMigrateSetsWhatTheParentAsksFor has a crds/ folder that the one switch does not reach.
func TestMigrateSetsWhatTheParentAsksFor(t *testing.T) {
	t.Parallel()
	st := newStage(newShell(t), false)
	const head = "apiVersion: v2\nversion: 1.0.0\n"
	st.write("top/Chart.yaml", head+"name: top\ndependencies: [{name: mid, version: 1.0.0, condition: mid.enabled}]\n")
	st.write("top/values.yaml", "mid: {enabled: true, installCRDs: true}\n")
	st.write("top/charts/mid/Chart.yaml",
		head+"name: mid\ndependencies: [{name: dns-operator, version: 1.4.0, condition: installCRDs}]\n")
	st.write("top/charts/mid/charts/dns-operator-1.4.0.tgz", st.read(st.publish(dnsOperator).original))
	s := st.publishFolder(upstream{name: "top", version: "1.0.0"}, "top")
	s.must("install app " + s.original)

	s.run("crdsplit", s.migrate()...)
	s.wantAnnotation(ownerName, "app-crds")
	values := s.stdin(s.run("helm", "get", "values", "app", "-o", "json"))
	rendered := values.run("helm", "template", "app", s.parent, "--values=-", "--include-crds")
	if strings.Contains(rendered, "CustomResourceDefinition") {
		t.Errorf("with the release's values, an install would bring CRDs:\n%s", rendered)
	}
}

// TestMigrateRefusesAChangingCA has a chart that makes a new CA for its webhook at each upgrade.
func TestMigrateRefusesAChangingCA(t *testing.T) {
	t.Parallel()
	st := newStage(newShell(t), false)
	s := st.publish(backupOperator).nextVersion(func(dir string) {
		const generated = `with .Values.webhook.caBundle | default ((genCA "webhook" 1).Cert | b64enc)`
		st.replace(filepath.Join(dir, "templates", "crd-backups.yaml"), "with .Values.webhook.caBundle", generated)
	})
	s.must("install app " + s.original)
	s.wantRefusal("makes a new CA", s.migrate()...)
}

// migrate returns crdsplit's arguments that migrate the release app. Later flags win over earlier ones.
func (s *subject) migrate(flags ...string) []string {
	return append([]string{"cluster", "migrate", "app", "--mirror", s.repository, "--yes"}, flags...)
}

// wantRefusal runs crdsplit, which must fail with one line that says want, and write to no CRD.
func (st *stage) wantRefusal(want string, args ...string) {
	st.t.Helper()
	st.awaitCRDs()
	before := st.crdResourceVersions()
	r := st.fail(want, "crdsplit", args...)
	if r.code != 1 || strings.Count(r.stderr, "\n") != 1 {
		st.t.Errorf("exit code %d, after:\n%s", r.code, r.stderr)
	}
	if !reflect.DeepEqual(st.crdResourceVersions(), before) {
		st.t.Error("a CRD was written to before the refusal")
	}
}

func (sh *shell) releaseValues(release, namespace string) map[string]any {
	sh.t.Helper()
	var values map[string]any
	sh.decode(&values, "helm", "get", "values", release, "-n", namespace, "-o", "json")
	return values
}
