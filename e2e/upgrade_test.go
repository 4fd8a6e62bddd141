//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	clustercheck "github.com/crdsplit/crdsplit/cluster/check"
)

// checkUpgrade returns what `crdsplit cluster check` finds, and checks that its exit code agrees.
func (sh *shell) checkUpgrade(args ...string) *clustercheck.Report {
	sh.t.Helper()
	r := sh.try("crdsplit", append([]string{"cluster", "check", "-o", "json"}, args...)...)
	var report clustercheck.Report
	check(sh.t, json.Unmarshal([]byte(r.stdout), &report))
	if r.code != 0 && r.code != 3 || report.Affected() != (r.code == 3) {
		sh.t.Fatalf("exit code %d:\n%s%s", r.code, r.stdout, r.stderr)
	}
	return &report
}

func (st *stage) wantStoredVersions(plural string, want ...string) {
	st.t.Helper()
	if got := st.liveCRD(plural).Status.StoredVersions; !slices.Equal(got, want) {
		st.t.Fatalf("%s lists the stored versions %v, want %v", plural, got, want)
	}
}

var (
	numberedStep = regexp.MustCompile(`(?m)^  \d+\. (.*)$`)
	throughStep  = regexp.MustCompile(`^Check version (\S+) of the chart`)
)

// followCheck takes the release "crds" to a version of a companion by doing only what check says,
// which must be to go through another version.
func (st *stage) followCheck(companion, through, version string) {
	st.t.Helper()
	checkOf := func(version string) []string {
		return []string{"cluster", "check", companion, "--version", version, "--release", "crds"}
	}
	advice := st.fail("Check version "+through, "crdsplit", checkOf(version)...).stdout
	var flags []string
	if st.helm == "helm4" && strings.Contains(advice, "Helm 4 needs --force-conflicts") {
		flags = []string{"--force-conflicts"}
	}
	upgrade := func(version string) {
		st.run("crdsplit", checkOf(version)...)
		st.run("helm", append([]string{"upgrade", "crds", companion, "--version", version}, flags...)...)
	}
	for _, match := range numberedStep.FindAllStringSubmatch(advice, -1) {
		switch step := match[1]; {
		case strings.HasPrefix(step, "kubectl "):
			st.run("sh", "-c", step)
		case strings.HasPrefix(step, "crdsplit "):
			st.run("sh", "-c", step+" --yes")
		case throughStep.MatchString(step):
			upgrade(through)
		default:
			upgrade(version)
		}
	}
}

func TestCheckLeadsPastADroppedVersion(t *testing.T) {
	t.Parallel()
	const size = "properties: {size: {type: integer}}"
	eachHelm(t, func(t *testing.T, sh *shell) {
		st := newStage(sh, false)
		for version, apiVersions := range map[string][]string{
			"1.0.0": {apiVersionWith("v1beta1", true, size)},
			"1.5.0": {apiVersionWith("v1beta1", false, size), apiVersionWith("v1", true, size)},
			"1.9.0": {apiVersionWith("v1", true, size)},
			"2.0.0": {apiVersionWith("v1", true, size)},
		} {
			sh.write("widgets/Chart.yaml", "apiVersion: v2\nname: widgets\nversion: "+version)
			sh.write("widgets/crds/widgets.yaml", crdWithVersions("widgets", st.domain, apiVersions...))
			// No version of the chart has both API versions of this one.
			storage := apiVersions[len(apiVersions)-1]
			sh.write("widgets/crds/gadgets.yaml", crdWithVersions("gadgets", st.domain, storage))
			sh.run("crdsplit", "package", "widgets", "--push", st.registry)
		}
		companion := st.registry + "/widgets-crds"
		sh.run("helm", "install", "crds", companion, "--version", "1.0.0")
		st.storeObject("widgets", "v1beta1", "stored", "spec: {size: 3}")
		st.storeObject("gadgets", "v1beta1", "stored", "spec: {size: 4}")

		st.followCheck(companion, "1.5.0", "2.0.0")
		st.wantStoredVersions("widgets", "v1")
		// The API server can no longer read an object that was left in v1beta1.
		kinds := "widgets.v1." + st.domain + ",gadgets.v1." + st.domain
		if got := sh.run("kubectl", "get", kinds, "-o=jsonpath={..spec.size}"); got != "3 4" {
			t.Errorf("the sizes are now %q", got)
		}
	})
}

func TestCheckLeadsThroughFluxVersions(t *testing.T) {
	t.Parallel()
	if !flux.available() {
		t.Skip("needs CORPUS")
	}
	eachHelm(t, func(t *testing.T, sh *shell) {
		st := newStage(sh, true)
		for _, version := range []string{"2.12.4", "2.17.2", "2.18.3"} {
			archive := corpusArchive(upstream{name: "flux2", version: version})
			sh.run("crdsplit", "package", archive, "--push", st.registry)
		}
		companion := st.registry + "/flux2-crds"
		sh.run("helm", "install", "crds", companion, "--version", "2.12.4")
		st.awaitCRDs()
		sh.stdin(`---
{apiVersion: source.toolkit.fluxcd.io/v1beta2, kind: HelmRepository, metadata: {name: a},
 spec: {url: "https://charts.example.com", interval: 1h}}
---
{apiVersion: source.toolkit.fluxcd.io/v1beta2, kind: OCIRepository, metadata: {name: b},
 spec: {url: "oci://registry.example.com/b", interval: 1h}}
---
{apiVersion: helm.toolkit.fluxcd.io/v2beta2, kind: HelmRelease, metadata: {name: c},
 spec: {interval: 1h, values: {a: 1}, chart: {spec: {chart: c, sourceRef: {kind: HelmRepository, name: a}}}}}
---
{apiVersion: image.toolkit.fluxcd.io/v1beta1, kind: ImageUpdateAutomation, metadata: {name: d},
 spec: {interval: 1h, sourceRef: {kind: GitRepository, name: e}}}
`).run("kubectl", "create", "-f", "-")
		list := []string{"get", "helmrepositories,ocirepositories,helmreleases,imageupdateautomations",
			"-o=jsonpath={range .items[*]}{.metadata.uid} {.spec.url} {.spec.values} {end}"}
		before := sh.run("kubectl", list...)

		st.followCheck(companion, "2.17.2", "2.18.3")
		sh.run("kubectl", "api-resources") // This renews kubectl's cache of the served versions.
		if after := sh.run("kubectl", list...); after != before {
			t.Errorf("the objects were %q, and are now %q", before, after)
		}
	})
}

func TestCheckOfARelease(t *testing.T) {
	t.Parallel()
	st := newStage(newShell(t), false)
	crd := func(plural, spec string) string {
		return "---\n" + crdWithVersions(plural, st.domain, apiVersionWith("v1", true, spec))
	}
	bounded := crd("widgets", "properties: {size: {type: integer, maximum: {{ .Values.limit }} } }")
	st.write("app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0")
	st.write("app/values.yaml", "limit: 1")
	st.write("app/templates/crds.yaml", bounded+crd("gadgets", ""))
	st.run("helm", "install", "app", "app", "--set=limit=9")
	st.storeObject("widgets", "v1", "large", "spec: {size: 5}")
	st.storeObject("widgets", "v1", "small", "spec: {size: 1}")
	st.storeObject("gadgets", "v1", "only", "spec: {}")

	st.run("crdsplit", "cluster", "check", "app", "--release=app")
	want := "1 object would fail at .spec.size in v1: Invalid value: should be less than or equal to 1\n" +
		"    " + st.namespace + "/large\n"
	st.fail(want, "crdsplit", "cluster", "check", "app")
	st.fail("a right is missing", "crdsplit", "cluster", "check", "app", "--kube-context="+tenant)

	st.write("app/templates/crds.yaml", bounded)
	st.fail("Deleted with its 1 object", "crdsplit", "cluster", "check", "app", "--release=app")
	st.fail("Deleted with its 1 object", "crdsplit", "cluster", "check", "app")
	st.run("kubectl", "annotate", "crd", "gadgets."+st.domain, "helm.sh/resource-policy=keep")
	st.run("crdsplit", "cluster", "check", "app", "--release=app")
}

func TestMigrateStorageSavesWhatItWouldLose(t *testing.T) {
	t.Parallel()
	st := newStage(newShell(t), false)
	const (
		size   = "properties: {size: {type: integer}}"
		both   = "properties: {size: {type: integer}, colour: {type: string}}"
		others = 520 // These take more than one page.
	)
	name := "widgets." + st.domain
	st.applyCRD(crdWithVersions("widgets", st.domain, apiVersionWith("v1beta1", true, both)))
	st.storeObject("widgets", "v1beta1", "red", "spec: {size: 1, colour: red}")
	for i := range others {
		st.storeObject("widgets", "v1beta1", fmt.Sprint("plain", i), "spec: {size: 2}")
	}
	old, current := apiVersionWith("v1beta1", false, both), apiVersionWith("v1", true, size)
	migrate := func(flags ...string) []string { return append([]string{"cluster", "migrate-storage", name}, flags...) }

	unserved := strings.Replace(old, "served: true", "served: false", 1)
	st.applyCRD(crdWithVersions("widgets", st.domain, unserved, current))
	st.fail("v1beta1 has served: false", "crdsplit", migrate("--yes")...)
	st.applyCRD(crdWithVersions("widgets", st.domain, old, current))
	refused := st.fail("1 object would lose .spec.colour\n    "+st.namespace+"/red\n", "crdsplit", migrate("--yes")...)
	if refused.code != 3 {
		t.Errorf("exit code %d", refused.code)
	}
	st.fail("a right is missing", "crdsplit", migrate("--yes", "--kube-context="+tenant)...)
	st.fail("not an earlier backup", "crdsplit", migrate("--yes", "--backup", st.write("notes.txt", "mine"))...)
	st.fail("pass --yes", "crdsplit", migrate("--backup=saved.yaml")...)
	st.run("crdsplit", migrate("--backup=saved.yaml", "--dry-run")...)
	st.wantStoredVersions("widgets", "v1beta1", "v1")

	// Kill a run as soon as it has rewritten its first object.
	version := func() string {
		var object struct {
			Metadata struct{ ResourceVersion string }
		}
		st.cluster.get(t, st.objectPath("widgets", "v1", "plain0"), &object)
		return object.Metadata.ResourceVersion
	}
	untouched := version()
	killed := exec.CommandContext(t.Context(), "crdsplit", migrate("--backup=saved.yaml", "--yes")...)
	killed.Dir, killed.Env = st.dir, st.env
	check(t, killed.Start())
	eventually(func() bool { return version() != untouched })
	check(t, killed.Process.Kill())
	t.Log(killed.Wait())

	st.run("crdsplit", migrate("--backup=saved.yaml", "--yes")...)
	st.wantStoredVersions("widgets", "v1")
	if saved := st.read("saved.yaml"); !strings.Contains(saved, "colour: red") || strings.Contains(saved, "plain") {
		t.Errorf("the backup holds:\n%s", saved)
	}
	st.applyCRD(crdWithVersions("widgets", st.domain, current))
	var list struct{ Items []json.RawMessage }
	if !eventually(func() bool { return !st.cluster.get(t, st.objectPath("widgets", "v1beta1", ""), nil) }) ||
		!st.cluster.get(t, st.objectPath("widgets", "v1", ""), &list) || len(list.Items) != others+1 {
		t.Errorf("%d objects can be read without v1beta1", len(list.Items))
	}
}

func TestMigrateStorageNeverTrimsPastARefusal(t *testing.T) {
	t.Parallel()
	st := newStage(newShell(t), false)
	st.applyCRD(crdWithVersions("widgets", st.domain, apiVersionWith("v1beta1", true, "")))
	st.storeObject("widgets", "v1beta1", "frozen", "spec: {}")
	st.storeObject("widgets", "v1beta1", "other", "spec: {}")
	st.applyCRD(crdWithVersions("widgets", st.domain,
		apiVersionWith("v1beta1", false, ""), apiVersionWith("v1", true, "")))
	st.stdin(fmt.Sprintf(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [%[1]s], apiVersions: ["*"], operations: [UPDATE], resources: ["*"]}]},
  validations: [{expression: "object.metadata.name != 'frozen'"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s},
  spec: {policyName: %[1]s, validationActions: [Deny]}}
`, st.domain)).run("kubectl", "create", "-f", "-")
	eventually(func() bool {
		return st.applyObject("widgets", "v1", "frozen", "status: x", "dryRun=All&fieldManager=user") == nil
	})

	migrate := []string{"cluster", "migrate-storage", "widgets." + st.domain, "--yes"}
	st.fail(st.namespace+"/frozen", "crdsplit", migrate...)
	st.wantStoredVersions("widgets", "v1beta1", "v1")
	st.cluster.call(t, http.MethodDelete, st.objectPath("widgets", "v1", "frozen"), nil, nil)
	st.run("crdsplit", migrate...)
	st.wantStoredVersions("widgets", "v1")
}

// The webhook of backup-operator converts cron to schedule and back, and knows no other field.
func TestMigrateStorageThroughAWebhook(t *testing.T) {
	t.Parallel()
	st := newStage(newShell(t), false)
	const (
		cron     = "properties: {cron: {type: string}, colour: {type: string}}"
		schedule = "properties: {schedule: {type: string}}"
	)
	st.applyCRD(crdWithVersions("backups", st.domain, apiVersionWith("v1beta1", true, cron)))
	st.storeObject("backups", "v1beta1", "plain", "spec: {cron: daily}")
	st.storeObject("backups", "v1beta1", "red", "spec: {cron: daily, colour: red}")

	cert := newCertificate(t, t.TempDir())
	convertAt := func(address string) {
		crd := crdWithVersions("backups", st.domain,
			apiVersionWith("v1beta1", false, cron), apiVersionWith("v1", true, schedule))
		st.applyCRD(strings.Replace(crd, "scope:", fmt.Sprintf("conversion: {strategy: Webhook, webhook: "+
			"{conversionReviewVersions: [v1], clientConfig: {url: 'https://%s', caBundle: %s}}}, scope:",
			address, base64.StdEncoding.EncodeToString(cert.pem)), 1))
	}
	migrate := []string{"cluster", "migrate-storage", "backups." + st.domain, "--yes"}
	convertAt(freeAddress(t))
	st.fail("conversion webhook", "crdsplit", migrate...)

	convertAt(fmt.Sprint("127.0.0.1:", serveConversions(t, cert)))
	refused := st.fail("1 object would lose .spec.colour", "crdsplit", migrate...)
	if strings.Contains(refused.stdout, "cron") {
		t.Errorf("a field that the webhook converts counts as lost:\n%s", refused.stdout)
	}
	st.run("crdsplit", append(migrate, "--backup=saved.yaml")...)
	st.wantStoredVersions("backups", "v1")
}
