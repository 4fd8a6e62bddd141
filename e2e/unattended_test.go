//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// exampleMirror writes a crdsplit.yaml for three example charts and an empty registry, and returns it.
func (sh *shell) exampleMirror() string {
	d := sharedDistribution(sh.t)
	sh.trust(d)
	config := fmt.Sprintf(`destination: oci://%s/%s
charts:
  - {name: dns-operator, repo: %[3]q}
  - {name: git-operator, repo: %[3]q}
  - {name: queue-controller, repo: %[3]q}
`, d.host, uniqueName("ci"), exampleChart(""))
	sh.write("crdsplit.yaml", config)
	return config
}

func (sh *shell) wantMirror(summary string) {
	sh.t.Helper()
	if out := sh.run("crdsplit", "sync", "--dry-run"); !strings.Contains(out, ": "+summary+";") {
		sh.t.Fatalf("want %s, got:\n%s", summary, out)
	}
}

func TestCronJobChart(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, sh *shell) {
		c := sharedCluster(t)
		sh.connect(c)
		sh.run("kubectl", "label", "namespace", sh.namespace, "pod-security.kubernetes.io/warn=restricted")
		chart := exampleChart("crdsplit-sync")
		config := strings.ReplaceAll(sh.exampleMirror(), "\n", "\n  ")
		sh.write("values.yaml", "shards: 3\nfiles: {a.yaml: 'b: 1'}\nconfig:\n  "+config)
		sh.fail("set config to", "helm", "template", chart)
		sh.run("helm", "lint", "--strict", chart, "-f", "values.yaml")
		sh.run("helm", "install", "mirror", chart, "-f", "values.yaml")
		sh.run("kubectl", "--warnings-as-errors", "create", "job", "now", "--from=cronjob/mirror")
		sh.run("helm", "install", "options", chart, "-f", "values.yaml",
			"--set", "registrySecret=a,serviceAccountName=b,parallelism=1,nodeSelector.c=d",
			"--set", "args={--locked},env[0].name=E,env[0].value=f,envFrom[0].secretRef.name=g",
			"--set", "imagePullSecrets[0].name=h,tolerations[0].operator=Exists")

		// There is no node, so the test does what the Pods would.
		var job struct {
			Spec struct {
				CompletionMode string
				Completions    int
				Template       struct {
					Spec struct{ Containers []struct{ Args []string } }
				}
			}
		}
		var files struct{ Data map[string]string }
		c.get(t, "/apis/batch/v1/namespaces/"+sh.namespace+"/jobs/now", &job)
		configMap := "/api/v1/namespaces/" + sh.namespace + "/configmaps/mirror"
		if code, body := c.call(t, http.MethodGet, configMap, nil, &files); code != http.StatusOK {
			t.Fatal(body)
		}
		if job.Spec.CompletionMode != "Indexed" || job.Spec.Completions != 3 || files.Data["a.yaml"] != "b: 1" {
			t.Fatalf("got %+v with %v", job.Spec, files.Data)
		}
		pod := *sh
		pod.dir = t.TempDir()
		for name, text := range files.Data {
			pod.write(name, text)
		}
		for index := range job.Spec.Completions {
			args := strings.Join(job.Spec.Template.Spec.Containers[0].Args, " ")
			pod.run("crdsplit", strings.Fields(strings.ReplaceAll(args, "$(SHARD)", strconv.Itoa(index)))...)
		}
		sh.wantMirror("3 present")
	})
}

func TestGitHubWorkflowPassesActionlint(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.run("git", "init", "--quiet")
	workflow := sh.read(filepath.Join(repoRoot, "examples/ci/github-actions.yml"))
	sh.write(".github/workflows/as-it-is.yml", workflow)
	// Only for a local action does actionlint check the action's file and the inputs given to it.
	sh.write(".github/workflows/local.yml", strings.ReplaceAll(workflow, "crdsplit/crdsplit@main", "./action"))
	sh.write("action/action.yml", sh.read(filepath.Join(repoRoot, "action.yml")))
	sh.run("actionlint")
}

func TestActionScripts(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.useGo()
	sh.exampleMirror()
	var action struct {
		Inputs map[string]struct{ Default string }
		Runs   struct {
			Steps []struct {
				Run string
				Env map[string]string
			}
		}
	}
	check(t, yaml.Unmarshal([]byte(sh.read(filepath.Join(repoRoot, "action.yml"))), &action))
	sh.setenv("GITHUB_ACTION_PATH", repoRoot)
	sh.setenv("RUNNER_TEMP", sh.dir)
	sh.setenv("GITHUB_PATH", sh.write("path", ""))
	sh.setenv("GITHUB_STEP_SUMMARY", sh.path("summary.md"))
	use := func(with map[string]string) {
		inputs := map[string]string{}
		for name, input := range action.Inputs {
			inputs[name] = input.Default
		}
		maps.Copy(inputs, with)
		for _, step := range action.Runs.Steps {
			for name, expression := range step.Env {
				sh.setenv(name, inputs[strings.TrimSuffix(strings.TrimPrefix(expression, "${{ inputs."), " }}")])
			}
			script := sh.write("step.sh", "PATH=$(head -n 1 \"$GITHUB_PATH\"):$PATH\n"+step.Run)
			sh.run("shellcheck", "--shell=bash", script)
			sh.run("bash", "-eo", "pipefail", script)
		}
	}
	use(map[string]string{"dry-run": "true", "shard": "1/1"})
	sh.wantMirror("3 planned")
	use(map[string]string{"args": "--lock-file\nwith space.lock\n"})
	if !strings.Contains(sh.read("summary.md"), "3 published") ||
		!strings.Contains(sh.read("with space.lock"), "dns-operator") {
		t.Errorf("the summary is:\n%s", sh.read("summary.md"))
	}
}

func TestGitLabJobs(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.exampleMirror()
	type job struct {
		Parallel int
		Script   []string
	}
	var pipeline struct{ Plan, Publish, Record job }
	check(t, yaml.Unmarshal([]byte(sh.read(filepath.Join(repoRoot, "examples/ci/gitlab-ci.yml"))), &pipeline))
	sh.run("ln", "-s", filepath.Join(runDir, "bin"), "bin")
	for _, job := range []job{pipeline.Plan, pipeline.Publish, pipeline.Record} {
		for index := range max(job.Parallel, 1) {
			sh.setenv("CI_NODE_INDEX", strconv.Itoa(index+1))
			sh.setenv("CI_NODE_TOTAL", strconv.Itoa(job.Parallel))
			sh.run("sh", "-ec", strings.Join(job.Script, "\n"))
		}
	}
	if report := sh.read("mirror.md"); !strings.Contains(report, "3 present; wrote crdsplit.lock") {
		t.Errorf("the report is:\n%s", report)
	}
}
