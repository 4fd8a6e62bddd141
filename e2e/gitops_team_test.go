//go:build e2e && gitops

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// exampleTeam is what the manual calls the release, its namespace and its file in Git.
const exampleTeam = "team-git"

// upgradedVersion is the version of git-operator that the manual upgrades to.
const upgradedVersion = "2.2.0"

// A team deploys one chart from a Git repository of its own, as a page of the manual says to. Its release
// and its file in Git are named after its namespace.
type team struct {
	*subject
	page          string
	release       string
	site          string // the URL of a Helm repository that has upstream's chart
	lastRead      string // the object that was read last, to explain a wait that never ends
	companionName string
}

// A manifest is an object to apply.
type manifest struct{ unstructured.Unstructured }

func newTeam(t *testing.T, page string, chart upstream) *team {
	t.Helper()
	t.Parallel()
	s := newStage(newShell(t), false).publish(chart)
	s.write(filepath.Join("site", chart.archiveName()), s.read(s.original))
	s.write(filepath.Join(s.home, ".gitconfig"), "[user]\nname = test\nemail = test@example.com\n")
	s.run("git", "init", "--bare", "--initial-branch=main", "remote.git")
	s.run("git", "clone", "remote.git", "clone")
	return &team{
		subject:       s,
		page:          page,
		release:       s.namespace,
		companionName: s.namespace + "-crds",
		site:          serveSite(s.shell),
	}
}

// sectionOf returns the text under a heading of a page of the manual.
func (sh *shell) sectionOf(page, heading string) string {
	sh.t.Helper()
	_, rest, found := strings.Cut(sh.read(filepath.Join(repoRoot, "docs", page)), "\n## "+heading+"\n")
	if !found {
		sh.t.Fatalf("%s has no section %q", page, heading)
	}
	section, _, _ := strings.Cut(rest, "\n## ")
	return section
}

// runSection runs a part of the manual in a folder. Its commands are tagged "sh gitops", so that TestDocs,
// which has no controllers, passes over them.
func (sh *shell) runSection(dir, section string) {
	sh.t.Helper()
	script, runs := pageScript(strings.ReplaceAll(section, "```sh gitops\n", "```sh\n"))
	if !runs {
		sh.t.Fatalf("there is no command in:\n%s", section)
	}
	sh.run("bash", "-euxo", "pipefail", "-c", "cd "+dir+"\n"+script)
}

// section returns a part of the team's page, with the team's own names and mirror.
func (tm *team) section(heading string) string {
	tm.t.Helper()
	own := strings.NewReplacer(exampleTeam, tm.release, "oci://"+exampleRegistry+"/charts", tm.repository)
	return own.Replace(tm.sectionOf(tm.page, heading))
}

// follow does what a part of the team's page says.
func (tm *team) follow(heading string) {
	tm.t.Helper()
	tm.runSection("clone", tm.section(heading))
}

// recipe returns the objects that the page installs, for the team's own chart.
func (tm *team) recipe() []manifest {
	tm.t.Helper()
	block := fence.FindStringSubmatch(tm.section("Install"))
	own := strings.NewReplacer(gitOperator.name, tm.name, "&version "+gitOperator.version, "&version "+tm.version)
	return tm.parse(own.Replace(block[2]))
}

// printed runs the page's migration, and returns the objects that it has committed.
func (tm *team) printed() []manifest {
	tm.t.Helper()
	tm.follow("Migrate")
	return tm.parse(tm.read(tm.file()))
}

func (tm *team) file() string { return filepath.Join("clone", tm.release+".yaml") }

// push commits the team's file with new text.
func (tm *team) push(text string) {
	tm.t.Helper()
	tm.write(tm.file(), text)
	tm.run("sh", "-c", "cd clone && git add . && git commit -m change && git push")
}

// parse reads YAML documents, each of which is an object or a List.
func (tm *team) parse(text string) []manifest {
	tm.t.Helper()
	var manifests []manifest
	for document := range strings.SplitSeq(text, "\n---\n") {
		var object unstructured.Unstructured
		check(tm.t, yaml.Unmarshal([]byte(document), &object))
		if !object.IsList() {
			manifests = append(manifests, manifest{object})
			continue
		}
		list, err := object.ToList()
		check(tm.t, err)
		for _, item := range list.Items {
			manifests = append(manifests, manifest{item})
		}
	}
	return manifests
}

// edited returns a copy of an object in which the field at a dotted path has the value that some YAML
// gives. The value "null" removes the field.
func (tm *team) edited(m manifest, field, value string) manifest {
	tm.t.Helper()
	var parsed any
	check(tm.t, yaml.Unmarshal([]byte(value), &parsed))
	edited := manifest{*m.DeepCopy()}
	if parsed == nil {
		unstructured.RemoveNestedField(edited.Object, strings.Split(field, ".")...)
	} else {
		check(tm.t, unstructured.SetNestedField(edited.Object, parsed, strings.Split(field, ".")...))
	}
	return edited
}

func (m manifest) path() string {
	resource, _ := meta.UnsafeGuessKindToResource(m.GroupVersionKind())
	return path.Join("/apis", m.GetAPIVersion(), "namespaces", m.GetNamespace(), resource.Resource, m.GetName())
}

// apply sends objects to the cluster in order, as one tool that owns them does.
func (tm *team) apply(manifests ...manifest) {
	tm.t.Helper()
	for _, m := range manifests {
		tm.applyAs("git", m.path(), m.Object)
	}
}

func (tm *team) applyAs(manager, at string, object any) {
	tm.t.Helper()
	query := "?force=true&fieldValidation=Strict&fieldManager=" + manager
	if code, body := tm.cluster.call(tm.t, http.MethodPatch, at+query, object, nil); code > http.StatusCreated {
		tm.t.Fatalf("applying %s: %s", at, body)
	}
}

// annotate sets an annotation of a live object, such as one that asks its controller to look again.
func (tm *team) annotate(m manifest, key, value string) {
	tm.t.Helper()
	var marked unstructured.Unstructured
	marked.SetGroupVersionKind(m.GroupVersionKind())
	marked.SetAnnotations(map[string]string{key: value})
	tm.applyAs("annotate", m.path(), marked.Object)
}

// look reads the object at an API path into out, and reports whether it exists.
func (tm *team) look(at string, out any) bool {
	tm.t.Helper()
	var raw json.RawMessage
	if !tm.cluster.get(tm.t, at, &raw) {
		tm.lastRead = at + " does not exist"
		return false
	}
	var object struct{ Status json.RawMessage }
	check(tm.t, json.Unmarshal(raw, &object))
	tm.lastRead = fmt.Sprintf("%s has the status %s", at, object.Status)
	check(tm.t, json.Unmarshal(raw, out))
	return true
}

// await returns once done reports true. Meanwhile it stands in for the nodes that the cluster lacks.
func (tm *team) await(what string, done func() bool) {
	tm.t.Helper()
	deadline := time.Now().Add(5 * time.Minute)
	for !done() {
		if time.Now().After(deadline) {
			tm.t.Fatalf("waited in vain until %s; %s", what, tm.lastRead)
		}
		tm.markDeploymentsReady()
		time.Sleep(time.Second / 2)
	}
	tm.t.Log(what)
}

func (tm *team) deploymentsPath() string {
	return path.Join("/apis/apps/v1/namespaces", tm.namespace, "deployments")
}

func (tm *team) markDeploymentsReady() {
	tm.t.Helper()
	var list apps.DeploymentList
	tm.cluster.get(tm.t, tm.deploymentsPath(), &list)
	for _, d := range list.Items {
		if d.Status.ObservedGeneration == d.Generation {
			continue
		}
		replicas := *d.Spec.Replicas
		d.Status = apps.DeploymentStatus{
			ObservedGeneration: d.Generation,
			Replicas:           replicas,
			UpdatedReplicas:    replicas,
			ReadyReplicas:      replicas,
			AvailableReplicas:  replicas,
			Conditions: []apps.DeploymentCondition{
				{Type: apps.DeploymentAvailable, Status: core.ConditionTrue},
				{Type: apps.DeploymentProgressing, Status: core.ConditionTrue, Reason: "NewReplicaSetAvailable"},
			},
		}
		// If a controller has changed the Deployment meanwhile, the next round marks it.
		tm.cluster.call(tm.t, http.MethodPut, path.Join(tm.deploymentsPath(), d.Name, "status"), d, nil)
	}
}

// ownCRDs returns the CRDs of the team's chart.
func (tm *team) ownCRDs() []liveCRD {
	tm.t.Helper()
	crds := slices.DeleteFunc(tm.liveCRDs(), func(crd liveCRD) bool { return !strings.HasSuffix(crd.Name, tm.domain) })
	if len(crds) == 0 {
		tm.t.Fatal("the cluster has none of the chart's CRDs")
	}
	return crds
}

// storeResources makes a custom resource of each of the chart's CRDs, and notes the UIDs of both.
func (tm *team) storeResources() {
	tm.t.Helper()
	for _, crd := range tm.ownCRDs() {
		tm.uids[path.Join(crdsPath, crd.Name)] = string(crd.UID)
		tm.await("there is a resource of "+crd.Name, func() bool {
			code, _ := tm.createResource(crd, "{}")
			return code == http.StatusCreated
		})
	}
}

// wantMark checks an annotation or label of each of the chart's CRDs. An empty value means that it is absent.
func (tm *team) wantMark(key, want string) {
	tm.t.Helper()
	for _, crd := range tm.ownCRDs() {
		if got := crd.Annotations[key] + crd.Labels[key]; got != want {
			tm.t.Fatalf("%s has %s: %q, want %q", crd.Name, key, got, want)
		}
	}
}

// awaitLoss returns once a custom resource of storeResources has been deleted.
func (tm *team) awaitLoss() {
	tm.t.Helper()
	tm.await("a custom resource is lost", func() bool {
		return slices.ContainsFunc(tm.lost(), func(at string) bool { return !strings.HasPrefix(at, crdsPath) })
	})
}

// wantMigrated checks that crdsplit finds nothing left to do, and nothing at risk.
func (tm *team) wantMigrated() {
	tm.t.Helper()
	for _, releases := range []string{tm.release, "--all"} {
		again := tm.run("crdsplit", "cluster", "migrate", releases,
			"-n", tm.namespace, "--mirror", tm.repository, "--yes")
		if strings.Contains(again, "kind:") || strings.Contains(again, "not migrated") {
			tm.t.Fatalf("a second migration says:\n%s", again)
		}
	}
	tm.run("crdsplit", "cluster", "status", "--check", "-n", tm.namespace)
	tm.wantNothingLost()
}

// splitUpgrade splits the next version of git-operator, which adds a field to a CRD and has a resource
// that uses it. Neither chart is in the mirror until publishUpgradeOf puts it there.
func (tm *team) splitUpgrade() {
	tm.t.Helper()
	tm.run("tar", "-xzf", tm.original)
	tm.replace("git-operator/Chart.yaml", "version: "+tm.version, "version: "+upgradedVersion)
	tm.addField("git-operator/templates/crd-repositories.yaml")
	tm.write("git-operator/templates/repository.yaml", fmt.Sprintf(
		"apiVersion: source.%s/v1\nkind: Repository\nmetadata: {name: new}\nspec: {branch: main, %s: true}\n",
		tm.domain, addedField))
	tm.run("crdsplit", "package", "git-operator", "-d", "upgrade")
}

func (tm *team) publishUpgradeOf(chart string) {
	tm.t.Helper()
	tm.run("helm", "push", filepath.Join("upgrade", chart+"-"+upgradedVersion+".tgz"), tm.repository)
}

// publishUpgrade puts both charts of the next version into the mirror.
func (tm *team) publishUpgrade() {
	tm.t.Helper()
	tm.splitUpgrade()
	tm.publishUpgradeOf("git-operator-crds")
	tm.publishUpgradeOf("git-operator")
}

// newResource reports whether the resource of the next version exists, and whether it has its new field.
func (tm *team) newResource() (exists, hasField bool) {
	tm.t.Helper()
	var resource liveObject
	at := path.Join("/apis", "source."+tm.domain, "v1/namespaces", tm.namespace, "repositories/new")
	exists = tm.cluster.get(tm.t, at, &resource)
	return exists, resource.Spec[addedField] == true
}

func (tm *team) wantUpgraded() {
	tm.t.Helper()
	if _, hasField := tm.newResource(); !hasField {
		tm.t.Fatal("the resource of the new version is missing, or lacks its new field")
	}
	tm.wantNothingLost()
}

// wantReplicas checks that the release's values have reached its Deployment.
func (tm *team) wantReplicas(want int32) {
	tm.t.Helper()
	var d apps.Deployment
	if !tm.look(path.Join(tm.deploymentsPath(), tm.release), &d) || *d.Spec.Replicas != want {
		tm.t.Fatalf("want %d replicas, but %s", want, tm.lastRead)
	}
}
