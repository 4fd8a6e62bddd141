//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/internal/testserver"
)

// deployments has a file of each kind that deploys version 1.1.0 of the chart "app" from the repository at ADDRESS.
var deployments = map[string]string{
	"helmfile.yaml": `repositories:
  - name: team
    url: ADDRESS
releases:
  - name: app
    chart: team/app
    version: 1.1.0
`,
	"flux.yaml": `apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: team, namespace: apps}
spec: {url: "ADDRESS"}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: app, namespace: apps}
spec:
  chart:
    spec: {chart: app, version: 1.1.0, sourceRef: {kind: HelmRepository, name: team}}
`,
	"application.yaml": `apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: app}
spec:
  source: {repoURL: "ADDRESS", chart: app, targetRevision: 1.1.0}
`,
	"Chart.yaml": testchart.Metadata("platform", `dependencies: [{name: app, version: 1.1.0, repository: "ADDRESS"}]`),
}

func TestInitThenSync(t *testing.T) {
	t.Parallel()
	var charts []testserver.Chart
	for _, version := range []string{"1.0.0", "1.1.0", "1.2.0", "2.0.0-rc.1"} {
		files := map[string]string{"crds/things.yaml": testchart.CRD("things.example.com")}
		charts = append(charts, testserver.NewChart(t, "app", version, files))
	}
	upstream := testserver.Repository(t, charts...)

	for file, text := range deployments {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			sh, d := newShell(t), sharedDistribution(t)
			sh.trust(d)
			mirror := d.host + "/" + uniqueName("init")
			text := strings.ReplaceAll(text, "ADDRESS", upstream.URL)

			// The file is saved as on Windows, and must give what the plain text does.
			sh.write("deploy/"+file, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))
			sh.run("crdsplit", "init", "deploy", "--destination", "oci://"+mirror)
			piped := sh.stdin(text).run("crdsplit", "init", "-", "--destination", "oci://"+mirror, "-c", "-")
			written := sh.read("crdsplit.yaml")
			if strings.ReplaceAll(piped, "standard input", "deploy/"+file) != written {
				t.Errorf("from a folder:\n%s\nfrom standard input:\n%s", written, piped)
			}

			sh.run("crdsplit", "sync")
			for _, chart := range []string{"app", "app-crds"} {
				tags := slices.Sorted(strings.FieldsSeq(sh.run("crane", "ls", mirror+"/"+chart)))
				if !slices.Equal(tags, []string{"1.1.0", "1.2.0"}) {
					t.Errorf("%s has the tags %q", chart, tags)
				}
			}
		})
	}
}
