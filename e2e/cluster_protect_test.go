//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	clusterclient "github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/protect"
	"github.com/crdsplit/crdsplit/cluster/release"
)

const syncOptions = "argocd.argoproj.io/sync-options"

// protectedCluster is shared by the tests that run protect, which also marks CRDs that may be a subchart's.
var protectedCluster = shared(runCluster)

// amongProtected moves a stage that has deployed nothing yet away from the tests that such marks would upset.
func (st *stage) amongProtected() *stage {
	st.cluster = protectedCluster(st.t)
	st.connect(st.cluster)
	return st
}

// protect runs `crdsplit cluster protect` on the release app.
func (st *stage) protect(flags ...string) string {
	st.t.Helper()
	return st.run("crdsplit", append([]string{"cluster", "protect", "app", "--yes"}, flags...)...)
}

// TestProtectCausesNoConflict upgrades a protected release to a chart with other options for Argo CD.
func TestProtectCausesNoConflict(t *testing.T) {
	eachChart(t, []upstream{gitOperator}, func(t *testing.T, s *subject) {
		s.amongProtected()
		withOptions := func(options string, edit func(file string)) *subject {
			return s.nextVersion(func(dir string) {
				file := filepath.Join(dir, "templates", "crd-repositories.yaml")
				s.replace(file, "metadata:\n", "metadata:\n  annotations: {"+syncOptions+": "+options+"}\n")
				edit(file)
			})
		}
		s.must("install app " + withOptions("Replace=true", func(string) {}).original)
		s.witness()
		s.editRevision("app", 1, func(stored record) { stored["future"] = json.Number("9007199254740993") })
		_, before := s.readRevision("app", 1)

		s.protect()
		s.wantAnnotation(keepPolicy, "keep")
		if got := s.liveCRD("repositories").Annotations[syncOptions]; got != "Replace=true,Prune=false,Delete=false" {
			t.Errorf("Argo CD's options are %q", got)
		}
		_, after := s.readRevision("app", 1)
		before["manifest"] = after["manifest"]
		if !reflect.DeepEqual(after, before) {
			t.Errorf("beside its manifest, the revision was\n%v\nand is\n%v", before, after)
		}
		if again := s.protect(); strings.Contains(again, s.domain) || strings.Contains(again, "revision") {
			t.Errorf("a second run says: %s", again)
		}

		s.must("upgrade app " + withOptions("Validate=false", s.addField).original)
		if !s.hasAddedField("repositories") {
			t.Error("the upgrade has left the CRD as it was")
		}
		// The new revision is upstream's again, so only the lock stops this.
		s.refused("failed to delete", "uninstall app")
		s.protect()
		s.must("uninstall app")
	})
}

// TestLock follows a cluster through what status says to do, and takes the lock off again.
func TestLock(t *testing.T) {
	t.Parallel()
	st := newStage(newShell(t), true)
	git, dns := st.publish(gitOperator), st.publish(dnsOperator)
	st.must("install app " + git.original)
	st.must("install other " + dns.original)
	git.witness()
	zones, alerts := st.liveCRD("zones").Name, st.liveCRD("alerts").Name

	report := st.wantExit(3, "cluster", "status", "--check").stdout
	wantRow(t, report, alerts, "Helm "+st.namespace+"/app none 1 v1 uninstall of app")
	wantRow(t, report, zones, "nobody none 1 v1 -")
	lines := strings.Split(strings.TrimSpace(report), "\n")
	st.run("sh", "-c", lines[len(lines)-1]+" --yes")
	report = st.run("crdsplit", "cluster", "status", "--check")
	wantRow(t, report, zones, "nobody keep,no-prune,lock 1 v1 -")

	// An addition that exempts every CRD leaves no lock, and protect takes it away again.
	for resource, spec := range map[string]string{
		"validatingadmissionpolicy":        `{"matchConditions": [{"name": "off", "expression": "false"}]}`,
		"validatingadmissionpolicybinding": `{"matchResources": {"objectSelector": {"matchLabels": {"no": "such"}}}}`,
	} {
		st.run("kubectl", "patch", resource, "crdsplit-lock", "--type=merge", "--patch", `{"spec": `+spec+`}`)
		wantRow(t, st.run("crdsplit", "cluster", "status"), zones, "nobody keep,no-prune 1 v1 -")
		st.protect()
		wantRow(t, st.run("crdsplit", "cluster", "status"), zones, "nobody keep,no-prune,lock 1 v1 -")
	}

	refusal := st.fail("kubectl label crd "+zones, "kubectl", "delete", "crd", zones).stderr
	st.protect("--no-lock")
	st.fail("crdsplit has locked", "kubectl", "delete", "crd", alerts)
	st.wantNothingLost()

	// The lock of one release comes off alone, and the policy goes with the last.
	st.protect("--undo")
	st.run("kubectl", "delete", "crd", alerts, "--dry-run=server")
	st.fail("crdsplit has locked", "kubectl", "delete", "crd", zones)
	_, advice, _ := strings.Cut(refusal, "first run: ")
	st.run("sh", "-c", advice)
	st.run("kubectl", "delete", "crd", zones, "--dry-run=server")
	st.run("crdsplit", "cluster", "protect", "--all", "--undo", "--yes")
	st.fail("NotFound", "kubectl", "get", "validatingadmissionpolicy", "crdsplit-lock")
	st.wantAnnotation(keepPolicy, "keep")
	st.run("crdsplit", "cluster", "status", "--check")
}

// TestRivalInAnotherNamespace has a second release that could delete the CRDs of a protected one.
func TestRivalInAnotherNamespace(t *testing.T) {
	t.Parallel()
	s := newStage(newShell(t), false).amongProtected().publish(gitOperator)
	elsewhere := s.cluster.newNamespace(t)
	s.must("install rival " + s.original + " -n " + elsewhere)
	s.must("install app "+s.original, s.takeOwnership()...)

	protected := s.wantExit(0, "cluster", "protect", "app", "--no-lock", "--yes")
	if !strings.Contains(protected.stderr, elsewhere+"/rival has some of the same CRDs") {
		t.Errorf("protect does not name the other release:\n%s", protected.stderr)
	}
	status := []string{"cluster", "status", "--check", "-n", s.namespace}
	report := s.wantExit(3, status...).stdout
	if !strings.Contains(report, "uninstall of rival") || !strings.HasSuffix(report, "protect --all\n") {
		t.Errorf("the report misses the other release, or its next step would:\n%s", report)
	}
	s.run("crdsplit", "cluster", "protect", "rival", "-n", elsewhere, "--no-lock", "--yes")
	s.run("crdsplit", status...)
}

// TestProtectTypedList has a CRD that takes its kind from the list around it.
func TestProtectTypedList(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(_ *testing.T, sh *shell) {
		st := newStage(sh, false).amongProtected()
		st.thingsChart("app", "templates/list.yaml", typedList, st.domain)
		st.must("install app ./app")
		(&subject{stage: st}).witness()
		st.wantExit(3, "cluster", "status", "--check", "-n", st.namespace)
		st.protect("--no-lock")
		st.must("uninstall app")
		st.wantNothingLost()
	})
}

const typedList = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinitionList
items:
  - metadata: {name: things.list.DOMAIN}
    spec:
      group: list.DOMAIN
      scope: Namespaced
      names: {kind: Thing, plural: things}
      versions:
        - name: v1
          served: true
          storage: true
          schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`

// TestStatusFindsACRDThatIsBehind upgrades a chart whose CRDs are in crds/, which leaves them as they were.
func TestStatusFindsACRDThatIsBehind(t *testing.T) {
	t.Parallel()
	s := newStage(newShell(t), false).publish(dnsOperator)
	next := s.nextVersion(func(dir string) { s.addField(filepath.Join(dir, "crds", "zones.yaml")) })
	s.must("install app " + s.original)
	s.must("upgrade app " + next.original)
	s.witness()

	status := []string{"cluster", "status", "-n", s.namespace, "--mirror", next.repository}
	report := s.run("crdsplit", status...)
	zones := s.liveCRD("zones").Name
	wantRow(t, report, zones, "nobody none 1 v1 behind (dns-operator 99.0.0) -")
	wantRow(t, report, s.liveCRD("records").Name, "nobody none 1 v1 current (dns-operator 99.0.0) -")

	s.run("crdsplit", next.migrate("--no-lock")...)
	report = s.run("crdsplit", status...)
	wantRow(t, report, zones, "Helm "+s.namespace+"/app-crds keep,no-prune 1 v1 current (dns-operator 99.0.0) -")
}

// wantRow checks that a table has a row of exactly these words, however they are spaced.
func wantRow(t *testing.T, table string, words ...string) {
	t.Helper()
	for line := range strings.Lines(table) {
		if strings.Join(strings.Fields(line), " ") == strings.Join(words, " ") {
			return
		}
	}
	t.Errorf("no row %q in:\n%s", words, table)
}

// thingsChart writes a chart with one file, in which DOMAIN stands for an API domain.
func (st *stage) thingsChart(dir, file, text, domain string) {
	st.write(dir+"/Chart.yaml", "apiVersion: v2\nname: "+filepath.Base(dir)+"\nversion: 1.0.0\n")
	st.write(dir+"/"+file, strings.ReplaceAll(text, "DOMAIN", domain))
}

// TestProtectListHook has a hook that is a list of CRDs, which Helm deletes each time that it runs the hook.
func TestProtectListHook(t *testing.T) {
	t.Parallel()
	hook := strings.NewReplacer(
		"apiVersion: apiextensions.k8s.io/v1", "apiVersion: v1",
		"kind: CustomResourceDefinitionList",
		"kind: List\nmetadata: {annotations: {helm.sh/hook: 'pre-install,pre-rollback,pre-delete'}}",
		"  - metadata:", "  - apiVersion: apiextensions.k8s.io/v1\n    kind: CustomResourceDefinition\n    metadata:",
	).Replace(typedList)
	eachHelm(t, func(_ *testing.T, sh *shell) {
		st := newStage(sh, false).amongProtected()
		st.thingsChart("app", "templates/list.yaml", hook, st.domain)
		st.must("install app ./app")
		st.must("upgrade app ./app")
		(&subject{stage: st}).witness()
		status := []string{"cluster", "status", "--check", "-n", st.namespace}
		st.wantExit(3, status...)
		st.protect("--no-lock")
		st.wantExit(0, status...)
		st.must("rollback app 1")
		st.must("uninstall app")
		st.wantNothingLost()
		st.loses("install app ./app") // The chart's own copy of the hook still does its harm.
	})
}

// TestProtectParallelInstalls has two releases whose subcharts' CRDs were both made before either was stored.
func TestProtectParallelInstalls(t *testing.T) {
	t.Parallel()
	st := newStage(newShell(t), true)
	for _, name := range []string{"app", "other"} {
		st.write(name+"/Chart.yaml", "{apiVersion: v2, name: "+name+", version: 1.0.0, "+
			"dependencies: [{name: sub, version: 1.0.0}]}")
		st.thingsChart(name+"/charts/sub", "crds/list.yaml", typedList, name+".example.com")
		st.must("install early-" + name + " ./" + name)
	}
	st.must("install other ./other")
	st.must("install app ./app")
	st.must("uninstall early-app early-other")
	const ofApp, ofOther = "things.list.app.example.com", "things.list.other.example.com"

	st.protect()
	if again := st.protect(); !strings.Contains(again, "Protected already") {
		t.Errorf("a second run says: %s", again)
	}
	st.fail("crdsplit has locked", "kubectl", "delete", "crd", ofApp)
	st.run("crdsplit", "cluster", "protect", "other", "--yes")
	if output := st.protect("--undo"); !strings.Contains(output, "Still locked for other releases") {
		t.Errorf("the undo does not say what stays locked:\n%s", output)
	}
	st.fail("crdsplit has locked", "kubectl", "delete", "crd", ofOther)
	st.run("crdsplit", "cluster", "protect", "other", "--undo", "--yes")
	labels := st.run("kubectl", "get", "crd", ofApp, ofOther, "--show-labels")
	if strings.Contains(labels, "crdsplit") {
		t.Errorf("labels are left:\n%s", labels)
	}
}

// TestProtectDuringAnUpgrade runs protect while Helm waits for a hook, with the first revision in memory.
func TestProtectDuringAnUpgrade(t *testing.T) {
	t.Parallel()
	st := newStage(newShell(t), false).amongProtected()
	st.thingsChart("app", "templates/list.yaml", typedList, st.domain)
	st.must("install app ./app")
	(&subject{stage: st}).witness()
	st.write("app/templates/job.yaml", `{apiVersion: batch/v1, kind: Job,
metadata: {name: wait, annotations: {helm.sh/hook: post-upgrade}},
spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}`)
	upgraded := make(chan result, 1)
	go func() { upgraded <- st.try("helm", "upgrade", "app", "./app", "--timeout=1m") }()
	if !eventually(func() bool { return st.run("kubectl", "get", "jobs", "-o", "name") != "" }) {
		t.Fatal("the hook has not started")
	}

	// The second run has nothing left to write, and Helm is still at work.
	for range 2 {
		st.fail("is pending-upgrade", "crdsplit", "cluster", "protect", "app", "--no-lock", "--yes")
	}
	st.run("kubectl", "patch", "job", "wait", "--subresource=status", "--type=merge", "--patch", `{"status": {
"startTime": "2026-01-01T00:00:00Z", "completionTime": "2026-01-01T00:00:00Z", "succeeded": 1,
"conditions": [{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]}}`)
	<-upgraded
	st.wantExit(3, "cluster", "status", "--check", "-n", st.namespace)

	// This upgrade comes between the plan and the answer to its question.
	client, err := clusterclient.Connect(t.Context(), clusterclient.Options{
		Kubeconfig: filepath.Join(st.home, ".kube", "config"),
	})
	check(t, err)
	inventory, releases, err := release.Survey(t.Context(), client, "app")
	check(t, err)
	plan, err := protect.NewPlan(t.Context(), client, inventory, releases, false)
	check(t, err)
	st.must("upgrade app ./app --no-hooks")
	check(t, plan.Apply(t.Context()))
	if err := plan.Confirm(t.Context(), "app"); !errors.Is(err, release.ErrChanged) {
		t.Errorf("the new revision is unprotected, but the confirmation gives %v", err)
	}

	st.protect("--no-lock")
	st.must("rollback app 1")
	st.must("uninstall app")
	st.wantNothingLost()
}
