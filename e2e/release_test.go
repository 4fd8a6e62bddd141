//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/internal/testserver"
)

// authorsChart writes a chart with a CRD of the group into dir. It has three dependencies, none of them vendored:
// one in a Helm repository, which Chart.lock pins below its newest version, one in a registry and one in a folder.
func (sh *shell) authorsChart(dir, group, registry string) {
	t := sh.t
	versionMap := "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}-{{ .Chart.Name }}'}, " +
		"data: {version: '{{ .Chart.Version }}', app: '{{ .Chart.AppVersion }}'}}\n"
	files := map[string]string{"templates/version.yaml": versionMap}
	repository := testserver.Repository(t,
		testserver.NewChart(t, "db", "1.0.0", files), testserver.NewChart(t, "db", "1.1.0", files))
	cache := testserver.NewChart(t, "cache", "3.0.0", files)
	sh.run("helm", "push", sh.write(cache.File(), string(cache.Data)), registry+"/third-party")

	sh.write(dir+"/../common/Chart.yaml", testchart.Metadata("common"))
	sh.write(dir+"/../common/templates/version.yaml", versionMap)
	dependencies := func(db, cache, common string) string {
		return fmt.Sprintf(`dependencies:
  - {name: db, version: %s, repository: "%s"}
  - {name: cache, version: %s, repository: "%s/third-party"}
  - {name: common, version: %s, repository: "file://../common"}
`, db, repository.URL, cache, registry, common)
	}
	sh.write(dir+"/Chart.yaml", testchart.Metadata("shop", dependencies("^1", "^3", "^1")))
	sh.write(dir+"/Chart.lock", dependencies("1.0.0", "3.0.0", "1.0.0"))
	sh.write(dir+"/templates/version.yaml", versionMap)
	sh.write(dir+"/templates/crd.yaml", testchart.CRD("things."+group))
}

func TestReleaseByOneCommand(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, sh *shell) {
		d, c := sharedDistribution(t), sharedCluster(t)
		sh.trust(d)
		sh.connect(c)
		registry := "oci://" + d.host + "/" + uniqueName("release")
		group := uniqueName("shop") + ".example.com"
		sh.authorsChart("source/shop", group, registry)
		site := testserver.New(t, http.FileServer(http.Dir(sh.path("site"))))

		// The repository already has a chart, which Helm listed.
		sh.run("helm", "package", "source/common", "-d", "site")
		sh.run("helm", "repo", "index", "site", "--url", site.URL)
		sh.run("cp", "-R", "source", "source-before")
		sh.run("crdsplit", "package", "source/shop", "-u", "--version", "2.0.0", "--app-version", "2.10",
			"--push", registry, "-d", "site", "--index", "--url", site.URL)
		sh.run("diff", "-r", "source", "source-before")
		sh.run("helm", "show", "chart", "common", "--repo", site.URL)

		const versions = `jsonpath={range .items[*]}{.metadata.name}={.data.version}/{.data.app} {end}`
		for _, from := range []func(name string) []string{
			func(name string) []string { return []string{registry + "/" + name} },
			func(name string) []string { return []string{name, "--repo", site.URL} },
		} {
			sh.run("helm", append([]string{"install", "a", "--version", "2.0.0"}, from("shop")...)...)
			got := sh.run("kubectl", "get", "configmaps", "-o", versions)
			if want := "a-cache=3.0.0/ a-common=1.0.0/ a-db=1.0.0/ a-shop=2.0.0/2.10 "; got != want {
				t.Errorf("installed %q, want %q", got, want)
			}
			sh.run("helm", "uninstall", "a")
			sh.run("kubectl", "delete", "crd", "things."+group)

			sh.run("helm", append([]string{"install", "a-crds", "--version", "2.0.0"}, from("shop-crds")...)...)
			sh.run("helm", "uninstall", "a-crds")
			sh.run("kubectl", "delete", "crd", "things."+group)
		}

		// Helm accepts the parent's lock, and finds the companion in the repository that the parent names.
		sh.run("tar", "-xzf", "site/shop-2.0.0.tgz", "-C", "source-before")
		sh.run("rm", "-r", "source-before/shop/charts")
		sh.run("helm", "repo", "add", "site", site.URL)
		var parent struct{ Dependencies []struct{ Repository string } }
		check(t, yaml.Unmarshal([]byte(sh.read("source-before/shop/Chart.yaml")), &parent))
		sh.run("helm", "repo", "add", "db", parent.Dependencies[0].Repository)
		site.Forget()
		sh.run("helm", "dependency", "build", "source-before/shop")
		if len(site.Requests("shop-crds-2.0.0.tgz")) != 1 {
			t.Errorf("the repository was asked for %v", site.Requests())
		}
	})
}

// actionStep is a step of a GitHub workflow or of an Action.
type actionStep struct {
	Uses, Run string
	Dir       string `yaml:"working-directory"`
	With, Env map[string]string
}

// runAction runs the Action's last step, which calls the crdsplit on the PATH.
func (sh *shell) runAction(with map[string]string) result {
	var action struct {
		Inputs map[string]struct{ Default string }
		Runs   struct{ Steps []actionStep }
	}
	check(sh.t, yaml.Unmarshal([]byte(sh.read(filepath.Join(repoRoot, "action.yml"))), &action))
	step := action.Runs.Steps[len(action.Runs.Steps)-1]
	for variable, expression := range step.Env {
		input := strings.TrimSuffix(strings.TrimPrefix(expression, "${{ inputs."), " }}")
		value, given := with[input]
		if !given {
			value = action.Inputs[input].Default
		}
		sh.setenv(variable, value)
	}
	return sh.try("bash", "-eo", "pipefail", "-c", step.Run)
}

func TestReleaseWorkflow(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	text := sh.read(filepath.Join(repoRoot, "examples/ci/github-release.yml"))
	sh.run("git", "init", "--quiet")
	// Only for a local action does actionlint check the inputs that are given to it.
	sh.write(".github/workflows/release.yml", strings.ReplaceAll(text, "crdsplit/crdsplit@main", "./action"))
	sh.write("action/action.yml", sh.read(filepath.Join(repoRoot, "action.yml")))
	sh.run("actionlint")

	var workflow struct {
		Jobs struct{ Release struct{ Steps []actionStep } }
	}
	d := startDistribution(t, distributionOptions{tls: true, user: "ci", password: "sesame"})
	sh.trust(d)
	check(t, yaml.Unmarshal([]byte(strings.ReplaceAll(text, "ghcr.io", d.host)), &workflow))
	steps := workflow.Jobs.Release.Steps
	name, release, publish := steps[2], steps[3], steps[4]

	// These stand for the two checkouts.
	check(t, os.CopyFS(sh.path("source/deploy/chart"), os.DirFS(exampleChart("dns-operator"))))
	sh.run("git", "init", "--quiet", "--bare", "origin.git")
	sh.run("git", "clone", "--quiet", "origin.git", "site")

	sh.setenv("GITHUB_REPOSITORY_OWNER", "Team")
	sh.setenv("GITHUB_REPOSITORY", "Team/dns")
	sh.setenv("GITHUB_REF_NAME", "v5.0.0")
	sh.setenv("GITHUB_OUTPUT", sh.path("outputs"))
	sh.run("bash", "-eo", "pipefail", "-c", name.Run)
	expressions := []string{
		"${{ github.ref_name }}", "v5.0.0",
		"${{ github.actor }}", "ci",
		"${{ github.token }}", "sesame",
	}
	for line := range strings.Lines(sh.read("outputs")) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		expressions = append(expressions, "${{ steps.names.outputs."+key+" }}", value)
	}
	for input, value := range release.With {
		release.With[input] = strings.NewReplacer(expressions...).Replace(value)
	}

	release.With["dry-run"] = "true"
	if r := sh.runAction(release.With); r.code != 2 {
		t.Fatalf("with an input of sync: %+v", r)
	}
	delete(release.With, "dry-run")
	for _, want := range []string{"pushed", "unchanged"} {
		r := sh.runAction(release.With)
		words := strings.Join(strings.Fields(r.stdout), " ")
		if r.code != 0 || !strings.Contains(words, want+" oci://"+d.host+"/team/charts/dns-operator:5.0.0") {
			t.Fatalf("want %s, got %+v", want, r)
		}
		sh.run("bash", "-eo", "pipefail", "-c", "cd "+publish.Dir+"\n"+publish.Run)
	}
	index := sh.run("git", "-C", "origin.git", "show", "HEAD:index.yaml")
	if !strings.Contains(index, "https://team.github.io/dns/dns-operator-crds-5.0.0.tgz") {
		t.Errorf("the published index is:\n%s", index)
	}
}
