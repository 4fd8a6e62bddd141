//go:build e2e && gitops

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TestGitOpsFlux runs docs/flux.md, and shows each failure that it lists beside its remedy.
func TestGitOpsFlux(t *testing.T) {
	startFlux(t)

	t.Run("install and upgrade", fluxInstallAndUpgrade)
	t.Run("migrate and upgrade", fluxMigrateAndUpgrade)
	t.Run("changed source/by hand", fluxChangedSourceLoses)
	t.Run("changed source/migrated", fluxChangedSourceMigrated)
	t.Run("failed upgrade/by hand", fluxFailedUpgradeLoses)
	t.Run("failed upgrade/migrated", fluxFailedUpgradeMigrated)
	t.Run("CreateReplace/by hand", fluxCreateReplaceLoses)
	t.Run("CreateReplace/migrated", fluxCreateReplaceMigrated)
	t.Run("parent first/plain dependsOn", fluxParentFirstStalls)
	t.Run("parent first/recipe", fluxParentFirstWaits)
}

func startFlux(t *testing.T) {
	t.Helper()
	sh := newControlPlane(t)
	sh.installCRDsOf("source-controller/config/crd/bases", "helm-controller/config/crd/bases")
	start := func(program string, addresses []string, flags ...string) {
		metrics, health := freeAddress(t), freeAddress(t)
		sh.startController(append(addresses, metrics, health), append([]string{
			built(t, "bin/"+program), "--metrics-addr=" + metrics, "--health-addr=" + health, "--events-addr=",
			"--concurrent=10", "--log-encoding=console",
		}, flags...)...)
	}
	storage := freeAddress(t)
	start("source-controller", []string{storage},
		"--storage-addr="+storage, "--storage-adv-addr="+storage, "--storage-path="+t.TempDir(), "--max-retry-delay=2s")
	start("helm-controller", nil, "--requeue-dependency=1s", "--max-retry-delay=5s")
}

type fluxTeam struct{ *team }

func newFluxTeam(t *testing.T, chart upstream) fluxTeam {
	t.Helper()
	return fluxTeam{newTeam(t, "flux.md", chart)}
}

// fluxObjects are the recipe's objects, or those that a migration prints.
type fluxObjects struct{ companionSource, companion, parent, parentSource manifest }

func (f fluxTeam) objects(list []manifest) fluxObjects {
	f.t.Helper()
	if len(list) != 4 {
		f.t.Fatalf("want two sources and two HelmReleases, got %v", list)
	}
	return fluxObjects{list[0], list[1], list[2], list[3]}
}

// fluxObject is what the tests read of a live source or HelmRelease.
type fluxObject struct {
	Metadata struct{ Generation int64 }
	Status   struct {
		LastHandledReconcileAt string
		Conditions             []metav1.Condition
		Artifact               struct{ Revision string }
		// History holds a HelmRelease's revisions, the newest first.
		History []struct {
			Version      int
			ChartVersion string
		}
	}
}

// is reports whether a condition is true of the object's present spec.
func (o fluxObject) is(condition string) bool {
	found := meta.FindStatusCondition(o.Status.Conditions, condition)
	return found != nil && found.Status == metav1.ConditionTrue && found.ObservedGeneration == o.Metadata.Generation
}

// says reports whether a condition of the object's present spec has a text in its reason or message.
func (o fluxObject) says(text string) bool {
	return slices.ContainsFunc(o.Status.Conditions, func(c metav1.Condition) bool {
		return c.ObservedGeneration == o.Metadata.Generation && strings.Contains(c.Reason+" "+c.Message, text)
	})
}

func (o fluxObject) runs(version string) bool {
	return len(o.Status.History) > 0 && strings.HasPrefix(o.Status.History[0].ChartVersion, version)
}

// until waits for an object to be in a state, and returns it.
func (f fluxTeam) until(m manifest, state string, holds func(fluxObject) bool) fluxObject {
	f.t.Helper()
	var live fluxObject
	f.await(fmt.Sprint(m.GetKind(), " ", m.GetName(), " ", state), func() bool {
		live = fluxObject{}
		return f.look(m.path(), &live) && holds(live)
	})
	return live
}

func (f fluxTeam) untilReady(m manifest, version string) fluxObject {
	f.t.Helper()
	return f.until(m, "is ready at "+version, func(o fluxObject) bool { return o.is("Ready") && o.runs(version) })
}

func (f fluxTeam) untilItSays(m manifest, text string) {
	f.t.Helper()
	f.until(m, "says "+text, func(o fluxObject) bool { return o.says(text) })
}

// reconcile has Flux look at an object once more, as `flux reconcile` does.
func (f fluxTeam) reconcile(m manifest) fluxObject {
	f.t.Helper()
	request := uniqueName("request")
	f.annotate(m, "reconcile.fluxcd.io/requestedAt", request)
	return f.until(m, "is reconciled", func(o fluxObject) bool { return o.Status.LastHandledReconcileAt == request })
}

// remove deletes a HelmRelease, and waits until Flux has uninstalled it.
func (f fluxTeam) remove(m manifest) {
	f.t.Helper()
	f.cluster.call(f.t, http.MethodDelete, m.path(), nil, nil)
	f.await(m.GetName()+" is uninstalled", func() bool { return !f.look(m.path(), new(fluxObject)) })
}

// deliver does kustomize-controller's work: it builds what was pushed, and applies it.
func (f fluxTeam) deliver() {
	f.t.Helper()
	f.write("pushed/team.yaml", f.run("git", "-C", "remote.git", "show", "HEAD:"+f.release+".yaml"))
	f.write("pushed/kustomization.yaml", "resources: [team.yaml]")
	f.apply(f.parse(f.run("kustomize", "build", "pushed"))...)
}

// deployUpstream runs upstream's chart, stores resources, and returns the HelmRelease.
func (f fluxTeam) deployUpstream() manifest {
	f.t.Helper()
	text := fmt.Sprintf(`apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: upstream, namespace: %[1]s}
spec: {interval: 1h, url: %[2]q}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s, namespace: %[1]s}
spec:
  interval: 1h
  chart:
    spec: {chart: %[3]s, version: %[4]s, sourceRef: {kind: HelmRepository, name: upstream}}
  upgrade:
    crds: CreateReplace
    remediation: {remediateLastFailure: true}
  values: {replicas: 2}
`, f.release, f.site, f.name, f.version)
	f.push(text)
	objects := f.parse(text)
	f.apply(objects...)
	f.untilReady(objects[1], f.version)
	f.storeResources()
	return objects[1]
}

// install follows the manual on a cluster that lacks the chart, and stores resources.
func (f fluxTeam) install() fluxObjects {
	f.t.Helper()
	f.follow("Install")
	f.deliver()
	objects := f.objects(f.recipe())
	f.untilReady(objects.parent, f.version)
	f.wantMark(ownerName, f.companionName)
	f.storeResources()
	return objects
}

// migrate follows the manual for a release of upstream's chart.
func (f fluxTeam) migrate() fluxObjects {
	f.t.Helper()
	objects := f.objects(f.printed())
	f.deliver()
	f.untilReady(objects.parent, f.version+"+")
	f.wantMark(ownerName, f.companionName)
	f.wantMark(keepPolicy, "keep")
	f.wantNothingLost()
	return objects
}

func (f fluxTeam) upgrade(objects fluxObjects) {
	f.t.Helper()
	f.publishUpgrade()
	f.follow("Upgrade")
	f.deliver()
	f.untilReady(objects.parent, upgradedVersion)
	f.wantUpgraded()
}

func fluxInstallAndUpgrade(t *testing.T) {
	f := newFluxTeam(t, gitOperator)
	objects := f.install()
	f.upgrade(objects)
	f.remove(objects.parent)
	f.remove(objects.companion)
	f.wantNothingLost()
}

func fluxMigrateAndUpgrade(t *testing.T) {
	f := newFluxTeam(t, gitOperator)
	f.deployUpstream()
	objects := f.migrate()
	f.wantReplicas(2)
	f.wantMigrated()
	f.upgrade(objects)
}

// pointAtMirror changes only the source of upstream's HelmRelease, and checks that Flux upgrades nothing.
func (f fluxTeam) pointAtMirror(release manifest) {
	f.t.Helper()
	f.apply(f.parse(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository,
metadata: {name: mirror, namespace: %s}, spec: {type: oci, url: %q}}`, f.namespace, f.repository))...)
	f.apply(f.edited(release, "spec.chart.spec.sourceRef.name", "mirror"))
	if revision := f.untilReady(release, f.version).Status.History[0].Version; revision != 1 {
		f.t.Fatalf("Flux has made revision %d", revision)
	}
}

func fluxChangedSourceLoses(t *testing.T) {
	f := newFluxTeam(t, gitOperator)
	release := f.deployUpstream()
	f.pointAtMirror(release)
	f.wantMark(keepPolicy, "")
	f.remove(release)
	f.awaitLoss()
}

func fluxChangedSourceMigrated(t *testing.T) {
	f := newFluxTeam(t, gitOperator)
	f.pointAtMirror(f.deployUpstream())
	objects := f.migrate()
	f.remove(objects.parent)
	f.wantNothingLost()
}

// failAndRollBack commits all steps at once, with a value that the cluster refuses. It returns the
// parent's HelmRelease without that value.
func (f fluxTeam) failAndRollBack() manifest {
	f.t.Helper()
	objects := f.objects(f.recipe())
	parent := f.edited(objects.parent, "spec.upgrade", "{remediation: {remediateLastFailure: true}}")
	f.apply(objects.companionSource, objects.companion, objects.parentSource)
	f.apply(f.edited(parent, "spec.values.replicas", "-1"))
	f.untilItSays(parent, "RollbackSucceeded")
	return parent
}

func fluxFailedUpgradeLoses(t *testing.T) {
	f := newFluxTeam(t, gitOperator)
	f.deployUpstream()
	parent := f.failAndRollBack()
	f.wantMark(keepPolicy, "")

	f.apply(parent)
	f.untilItSays(parent, "crdsplit cluster migrate")
	f.remove(parent)
	f.awaitLoss()
}

func fluxFailedUpgradeMigrated(t *testing.T) {
	f := newFluxTeam(t, gitOperator)
	f.deployUpstream()
	objects := f.objects(f.printed())

	// The protection outlasts even the rollback that the printed objects would not make.
	f.failAndRollBack()
	f.wantMark(keepPolicy, "keep")

	f.apply(objects.companionSource, objects.companion, objects.parentSource)
	f.apply(f.edited(objects.parent, "spec.values.replicas", "-2"))
	f.untilItSays(objects.parent, "UpgradeFailed")
	if failed := f.reconcile(objects.parent); failed.is("Stalled") || failed.says("RollbackSucceeded") {
		t.Fatalf("Flux does not simply try again: %s", f.lastRead)
	}

	f.deliver()
	f.untilReady(objects.parent, f.version+"+")
	f.wantMark(ownerName, f.companionName)
	f.remove(objects.parent)
	f.wantNothingLost()
}

// adoptBeforeUpstreamUpgrades lets the companion adopt the CRDs, and then upgrades upstream once more.
func (f fluxTeam) adoptBeforeUpstreamUpgrades(release manifest, objects fluxObjects) {
	f.t.Helper()
	f.apply(objects.companionSource, objects.companion)
	f.untilReady(objects.companion, f.version)
	f.wantMark(keepPolicy, "keep")
	f.apply(f.edited(release, "spec.values.replicas", "3"))
	f.untilReady(release, f.version)
	f.wantReplicas(3)
}

func (f fluxTeam) leaveOutAGroup(companion manifest) {
	f.t.Helper()
	group := strings.ReplaceAll("services."+f.domain, ".", "-")
	f.apply(f.edited(companion, "spec.values.groups."+group, "false"))
	f.untilReady(companion, f.version)
}

func fluxCreateReplaceLoses(t *testing.T) {
	f := newFluxTeam(t, bucketController)
	objects := f.objects(f.recipe())
	f.adoptBeforeUpstreamUpgrades(f.deployUpstream(), objects)
	f.wantMark(keepPolicy, "")
	f.leaveOutAGroup(objects.companion)
	f.awaitLoss()
}

func fluxCreateReplaceMigrated(t *testing.T) {
	f := newFluxTeam(t, bucketController)
	release := f.deployUpstream()
	objects := f.objects(f.printed())
	f.adoptBeforeUpstreamUpgrades(release, objects)
	f.wantMark(keepPolicy, "keep")
	f.leaveOutAGroup(objects.companion)
	f.wantNothingLost()

	f.deliver()
	f.untilReady(objects.parent, f.version+"+")
	f.untilReady(objects.companion, f.version)
	f.wantMark(ownerName, f.companionName)
	f.wantNothingLost()
}

func fluxParentFirstStalls(t *testing.T) {
	f := newFluxTeam(t, gitOperator)
	objects := f.install()
	parent := f.edited(objects.parent, "spec.dependsOn", "[{name: "+f.companionName+"}]")
	f.apply(f.edited(parent, "spec.upgrade", "null"))
	f.publishUpgrade()

	f.apply(f.edited(objects.parentSource, "spec.ref.tag", upgradedVersion))
	f.until(parent, "is stalled", func(o fluxObject) bool { return o.is("Stalled") && o.says(addedField) })
	f.apply(f.edited(objects.companionSource, "spec.ref.tag", upgradedVersion))
	f.untilReady(objects.companion, upgradedVersion)
	if !f.reconcile(parent).is("Stalled") {
		t.Fatalf("the parent has recovered: %s", f.lastRead)
	}
}

func fluxParentFirstWaits(t *testing.T) {
	f := newFluxTeam(t, gitOperator)
	objects := f.install()
	f.splitUpgrade()
	f.publishUpgradeOf("git-operator")

	f.follow("Upgrade")
	f.deliver()
	f.until(objects.parentSource, "is fetched", func(o fluxObject) bool {
		return strings.HasPrefix(o.Status.Artifact.Revision, upgradedVersion)
	})
	if parent := f.reconcile(objects.parent); !parent.says("DependencyNotReady") || !parent.runs(f.version) {
		t.Fatalf("the parent has not waited: %s", f.lastRead)
	}

	f.publishUpgradeOf("git-operator-crds")
	f.untilReady(objects.parent, upgradedVersion)
	f.wantUpgraded()
}
