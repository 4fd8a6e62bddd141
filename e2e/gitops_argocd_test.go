//go:build e2e && gitops

package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const instanceLabel = "app.kubernetes.io/instance"

// TestGitOpsArgoCD runs docs/argocd.md, and shows each failure that it lists beside its remedy.
func TestGitOpsArgoCD(t *testing.T) {
	sh := startArgoCD(t)
	sh.runSection(".", sh.sectionOf("argocd.md", "Set up"))

	t.Run("default tracking", func(t *testing.T) {
		t.Run("install and upgrade", argoInstallAndUpgrade)
		t.Run("migrate and upgrade", argoMigrateAndUpgrade)
		t.Run("switch first", argoSwitchPrunesNothing)
		t.Run("parent first/by hand", argoParentFirstSticks)
		t.Run("parent first/recipe without waves", argoParentFirstHeals)
		t.Run("parent first/recipe", argoParentFirstWaits)
	})

	sh.run("kubectl", "patch", "configmap", "argocd-cm", "-n", "argocd",
		"--patch", "data: {application.resourceTrackingMethod: label}")
	t.Run("label tracking", func(t *testing.T) {
		t.Run("migrate and upgrade", argoMigrateAndUpgrade)
		t.Run("switch first/by hand", argoSwitchLoses)
		t.Run("switch first/migrated", argoSwitchMigrated)
		t.Run("label/the parent's", argoParentsLabelSticks)
		t.Run("label/the companion's", argoCompanionsLabelSyncs)
	})
}

const argoSettings = `apiVersion: v1
kind: Namespace
metadata: {name: argocd}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}
---
apiVersion: v1
kind: Secret
metadata: {name: argocd-secret, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}
stringData: {server.secretkey: unused}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: default, namespace: argocd}
spec:
  sourceRepos: ["*"]
  destinations: [{server: "*", namespace: "*"}]
  clusterResourceWhitelist: [{group: "*", kind: "*"}]
`

func startArgoCD(t *testing.T) *shell {
	t.Helper()
	sh := newControlPlane(t)
	sh.installCRDsOf("argocd/manifests/crds/application-crd.yaml", "argocd/manifests/crds/appproject-crd.yaml")
	sh.stdin(argoSettings).run("kubectl", "apply", "--server-side", "-f", "-")

	redis, password := freeAddress(t), rand.Text()
	sh.startController([]string{redis},
		"redis-server", "--bind", "127.0.0.1", "--port", portOf(t, redis), "--requirepass", password, "--save", "")

	sh.setenv("REDIS_PASSWORD", password)
	// This makes https://kubernetes.default.svc stand for the server of the kubeconfig.
	sh.setenv("ARGOCD_FAKE_IN_CLUSTER", "true")
	sh.setenv("ARGOCD_GPG_ENABLED", "false")
	sh.setenv("ARGOCD_ASK_PASS_SOCK", filepath.Join(runDir, "askpass.sock"))
	sh.setenv("ARGOCD_PLUGINSOCKFILEPATH", t.TempDir())
	argocd := built(t, "bin/argocd")

	repoServer, repoMetrics := freeAddress(t), freeAddress(t)
	sh.setenv("ARGOCD_BINARY_NAME", "argocd-repo-server")
	sh.startController([]string{repoServer, repoMetrics}, argocd,
		"--address=127.0.0.1", "--port="+portOf(t, repoServer),
		"--metrics-address=127.0.0.1", "--metrics-port="+portOf(t, repoMetrics),
		"--redis="+redis, "--disable-tls", "--logformat=text", "--loglevel=warn")

	// The build has put these metrics on loopback. Nothing calls the commit server, whose default is a host name.
	metrics := freeAddress(t)
	sh.setenv("ARGOCD_BINARY_NAME", "argocd-application-controller")
	sh.startController([]string{metrics}, argocd,
		"--metrics-port="+portOf(t, metrics), "--commit-server="+freeAddress(t),
		"--repo-server="+repoServer, "--repo-server-plaintext", "--redis="+redis, "--namespace=argocd",
		// A change to a CRD wakes no Application, so only the next comparison notices it.
		"--app-resync=20", "--app-resync-jitter=0",
		"--self-heal-timeout-seconds=2", "--logformat=text", "--loglevel=warn")
	return sh
}

type argoTeam struct{ *team }

func newArgoTeam(t *testing.T) argoTeam {
	t.Helper()
	a := argoTeam{newTeam(t, "argocd.md", gitOperator)}
	// Applications that stayed would slow the later tests down. What they have deployed stays.
	t.Cleanup(func() {
		for _, name := range []string{a.release + "-apps", a.release, a.companionName} {
			at := a.cluster.url + a.application(name, "{}").path()
			request, err := http.NewRequestWithContext(context.WithoutCancel(t.Context()), http.MethodDelete, at, nil)
			check(t, err)
			response, err := a.cluster.client.Do(request)
			check(t, err)
			check(t, response.Body.Close())
		}
	})
	return a
}

// applicationText returns an Application that syncs a source to the team's namespace, and prunes.
func (a argoTeam) applicationText(name, source string) string {
	return fmt.Sprintf(`apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: %s, namespace: argocd}
spec:
  project: default
  destination: {server: "https://kubernetes.default.svc", namespace: %s}
  source: %s
  syncPolicy: {automated: {prune: true}}
`, name, a.namespace, source)
}

func (a argoTeam) application(name, source string) manifest {
	a.t.Helper()
	return a.parse(a.applicationText(name, source))[0]
}

// pair picks the Applications out of the recipe, or out of what a migration prints.
func (a argoTeam) pair(list []manifest) (companion, parent manifest) {
	a.t.Helper()
	if len(list) != 2 {
		a.t.Fatalf("want two Applications, got %v", list)
	}
	return list[0], list[1]
}

// pairByHand returns the recipe's Applications with pruning in place of selfHeal.
func (a argoTeam) pairByHand() (companion, parent manifest) {
	a.t.Helper()
	companion, parent = a.pair(a.recipe())
	return companion, a.edited(parent, "spec.syncPolicy.automated", "{prune: true}")
}

// liveApplication is what the tests read of an Application.
type liveApplication struct {
	Metadata  struct{ Annotations map[string]string }
	Spec      struct{ Source map[string]any }
	Operation *struct{}
	Status    struct {
		Sync struct {
			Status, Revision string
			ComparedTo       struct{ Source map[string]any }
		}
		OperationState struct {
			Phase, Message string
			SyncResult     struct{ Source map[string]any }
		}
		Resources []applicationResource
	}
}

type applicationResource struct{ Kind, Status string }

// isAtRest reports whether the status is that of the present source, and no sync is running.
func (l liveApplication) isAtRest() bool {
	return l.Operation == nil && reflect.DeepEqual(l.Status.Sync.ComparedTo.Source, l.Spec.Source)
}

// isOutOfSyncOver reports whether an object of a kind keeps the Application out of sync.
func (l liveApplication) isOutOfSyncOver(kind string) bool {
	return l.Status.Sync.Status == "OutOfSync" &&
		slices.Contains(l.Status.Resources, applicationResource{kind, "OutOfSync"})
}

// until waits for an Application to be in a state, and returns it.
func (a argoTeam) until(m manifest, state string, holds func(liveApplication) bool) liveApplication {
	a.t.Helper()
	var live liveApplication
	a.await(m.GetName()+" "+state, func() bool {
		live = liveApplication{}
		return a.look(m.path(), &live) && holds(live)
	})
	return live
}

func (a argoTeam) untilSynced(m manifest) {
	a.t.Helper()
	a.until(m, "is synced", func(l liveApplication) bool { return l.isAtRest() && l.Status.Sync.Status == "Synced" })
}

// sync applies an Application, and waits until Argo CD has run a sync of it, whatever is left to do after it.
func (a argoTeam) sync(m manifest) {
	a.t.Helper()
	a.apply(m)
	a.until(m, "has run a sync", func(l liveApplication) bool {
		last := l.Status.OperationState
		return l.isAtRest() && last.Phase == "Succeeded" && reflect.DeepEqual(last.SyncResult.Source, l.Spec.Source)
	})
}

// refresh has Argo CD fetch and compare an Application once more.
func (a argoTeam) refresh(m manifest) liveApplication {
	a.t.Helper()
	const request = "argocd.argoproj.io/refresh"
	a.annotate(m, request, "hard")
	return a.until(m, "is refreshed", func(l liveApplication) bool { return l.Metadata.Annotations[request] == "" })
}

// notify tells the team's app of apps of a push, as a webhook would, and returns it.
func (a argoTeam) notify() manifest {
	a.t.Helper()
	source := fmt.Sprintf("{repoURL: %q, targetRevision: main, path: .}", "file://"+a.path("remote.git"))
	apps := a.application(a.release+"-apps", source)
	a.apply(apps)
	commit := strings.TrimSpace(a.run("git", "-C", "remote.git", "rev-parse", "HEAD"))
	a.await("Argo CD has seen the push", func() bool { return a.refresh(apps).Status.Sync.Revision == commit })
	return apps
}

// deliver waits until what was pushed is synced.
func (a argoTeam) deliver() {
	a.t.Helper()
	a.untilSynced(a.notify())
	for _, application := range a.parse(a.read(a.file())) {
		a.untilSynced(application)
	}
}

// pushUpstream commits an Application of upstream's chart, and returns it.
func (a argoTeam) pushUpstream() manifest {
	a.t.Helper()
	text := a.applicationText(a.release, fmt.Sprintf(
		"{repoURL: %q, chart: %s, targetRevision: %s, helm: {values: 'replicas: 2'}}", a.site, a.name, a.version))
	a.push(text)
	return a.parse(text)[0]
}

// deployUpstream runs upstream's chart with no app of apps, so that a test can choose the order of changes.
func (a argoTeam) deployUpstream() {
	a.t.Helper()
	upstream := a.pushUpstream()
	a.apply(upstream)
	// Only once it is synced has Argo CD's cache seen the CRDs, without which it could not prune them.
	a.untilSynced(upstream)
	a.storeResources()
}

func (a argoTeam) upgrade() {
	a.t.Helper()
	a.publishUpgrade()
	a.follow("Upgrade")
	a.deliver()
	a.wantUpgraded()
}

func argoInstallAndUpgrade(t *testing.T) {
	a := newArgoTeam(t)
	a.follow("Install")
	a.deliver()
	a.wantMark(instanceLabel, a.companionName)
	a.storeResources()
	a.upgrade()
}

func argoMigrateAndUpgrade(t *testing.T) {
	a := newArgoTeam(t)
	a.pushUpstream()
	a.deliver()
	a.storeResources()

	a.follow("Migrate")
	a.deliver()
	a.wantMark(instanceLabel, a.companionName)
	a.wantReplicas(2)
	a.wantMigrated()
	a.upgrade()
}

func argoSwitchPrunesNothing(t *testing.T) {
	a := newArgoTeam(t)
	a.deployUpstream()
	_, parent := a.pairByHand()
	a.sync(parent)
	a.untilSynced(parent)
	a.wantNothingLost()
}

func argoSwitchLoses(t *testing.T) {
	a := newArgoTeam(t)
	a.deployUpstream()
	companion, parent := a.pairByHand()
	a.sync(parent)
	a.awaitLoss()

	// Both Applications end up synced, which hides the loss.
	a.apply(companion)
	a.untilSynced(companion)
	a.untilSynced(parent)
}

func argoSwitchMigrated(t *testing.T) {
	a := newArgoTeam(t)
	a.deployUpstream()
	companion, parent := a.pair(a.printed())
	a.sync(parent)
	if !a.refresh(parent).isOutOfSyncOver("CustomResourceDefinition") {
		t.Fatalf("the parent has found no CRD to prune: %s", a.lastRead)
	}

	a.apply(companion)
	a.untilSynced(companion)
	a.untilSynced(parent)
	a.wantNothingLost()
}

// moveInSafeOrder goes to the parent with its CRDs on, lets the companion adopt them, and switches them off.
func (a argoTeam) moveInSafeOrder(companion, parent manifest) {
	a.t.Helper()
	a.deployUpstream()
	a.sync(a.edited(parent, "spec.source.helm", "null"))
	a.apply(companion)
	a.untilSynced(companion)
	// The new value makes for a sync even if there is nothing to prune.
	a.sync(a.edited(parent, "spec.source.helm.valuesObject.replicas", "3"))
	a.wantNothingLost()
}

func argoParentsLabelSticks(t *testing.T) {
	a := newArgoTeam(t)
	companion, parent := a.pairByHand()
	labels := fmt.Sprintf("{%s: %s}", instanceLabel, a.release)
	a.moveInSafeOrder(a.edited(companion, "spec.source.helm.valuesObject.labels", labels), parent)
	a.wantMark(instanceLabel, a.release)
	if !a.refresh(parent).isOutOfSyncOver("CustomResourceDefinition") {
		t.Fatalf("the parent has let go of the CRDs: %s", a.lastRead)
	}
}

func argoCompanionsLabelSyncs(t *testing.T) {
	a := newArgoTeam(t)
	companion, parent := a.pairByHand()
	a.moveInSafeOrder(companion, parent)
	a.untilSynced(parent)
	a.wantMark(instanceLabel, a.companionName)
	a.wantNothingLost()
}

// raiseParentFirst installs both charts, and then upgrades them in the wrong order.
func (a argoTeam) raiseParentFirst(companion, parent manifest) {
	a.t.Helper()
	a.sync(companion)
	a.sync(parent)
	a.storeResources()
	a.publishUpgrade()

	a.apply(a.edited(parent, "spec.source.targetRevision", upgradedVersion))
	a.await("the new field is dropped", func() bool {
		exists, hasField := a.newResource()
		return exists && !hasField
	})
	a.sync(a.edited(companion, "spec.source.targetRevision", upgradedVersion))
}

func argoParentFirstSticks(t *testing.T) {
	a := newArgoTeam(t)
	companion, parent := a.pairByHand()
	a.raiseParentFirst(companion, parent)
	// A sync that the first comparison had started would be running or done by the end of the second.
	a.refresh(parent)
	live := a.refresh(parent)
	if _, hasField := a.newResource(); hasField || !live.isAtRest() || !live.isOutOfSyncOver("Repository") {
		t.Fatalf("the parent has recovered: %s", a.lastRead)
	}
}

func argoParentFirstHeals(t *testing.T) {
	a := newArgoTeam(t)
	companion, parent := a.pair(a.recipe())
	a.raiseParentFirst(companion, parent)
	a.untilSynced(parent)
	a.wantUpgraded()
}

func argoParentFirstWaits(t *testing.T) {
	a := newArgoTeam(t)
	companion, parent := a.pair(a.recipe())
	a.follow("Install")
	a.deliver()
	a.storeResources()
	a.splitUpgrade()
	a.publishUpgradeOf("git-operator")

	a.follow("Upgrade")
	apps := a.notify()
	a.until(companion, "cannot be fetched", func(l liveApplication) bool {
		return l.isAtRest() && l.Status.Sync.Status == "Unknown"
	})
	a.until(apps, "waits for the companion", func(l liveApplication) bool {
		return strings.Contains(l.Status.OperationState.Message, "waiting for healthy state")
	})
	a.refresh(apps)
	if version := a.refresh(parent).Spec.Source["targetRevision"]; version != a.version {
		t.Fatalf("the parent has gone ahead to %s", version)
	}

	a.publishUpgradeOf("git-operator-crds")
	a.refresh(companion)
	a.deliver()
	a.wantUpgraded()
}
