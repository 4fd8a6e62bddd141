package packager_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager"
)

// parentOfVersion splits a chart with one templated CRD, and returns the parent's files.
func parentOfVersion(t *testing.T, version, label string) testchart.Files {
	t.Helper()
	upstream := testchart.Files{
		"Chart.yaml":       strings.Replace(testchart.Metadata("app"), "1.0.0", version, 1),
		"templates/a.yaml": testchart.CRD("a.one.io", "labels: {text: "+label+"}"),
	}
	return testchart.Unpack(t, mustSplit(t, upstream.Pack(t), packager.SplitOptions{}).Parent.Data)
}

func TestVersionsShareTheirGeneratedTemplates(t *testing.T) {
	older, newer := parentOfVersion(t, "1.0.0", "same"), parentOfVersion(t, "1.1.0", "same")
	var differing []string
	for _, name := range slices.Sorted(maps.Keys(older)) {
		if strings.Contains(name, "templates/") && older[name] != newer[name] {
			differing = append(differing, name)
		}
	}
	// The guard's message names the version.
	judge{T: t}.same("the templates that differ", nil, []string{"templates/0-crdsplit.yaml"}, differing)
}

func TestTwoVersionsInOneUmbrella(t *testing.T) {
	for _, label := range []string{"old", "new"} {
		umbrella := testchart.Files{"Chart.yaml": testchart.Metadata("top", "dependencies:",
			"- {name: app, version: 1.0.0, alias: one}", "- {name: app, version: 2.0.0, alias: two}")}
		umbrella["charts/one.tgz"] = string(parentOfVersion(t, "1.0.0", "old").Pack(t))
		umbrella["charts/two.tgz"] = string(parentOfVersion(t, "2.0.0", label).Pack(t))
		for set, want := range map[string][]string{
			"other=1":                    {label, "old"},
			"one.app-crds.enabled=false": {label},
			"two.app-crds.enabled=false": {"old"},
		} {
			j := judge{T: t}
			crds, _ := j.split(umbrella.Pack(t), "rel", set)
			var got []string
			for _, crd := range crds {
				_, text, _ := strings.Cut(fmt.Sprint(crd.Fields["metadata"]), "text:")
				got = append(got, text[:len(label)])
			}
			slices.Sort(got)
			j.same("the labels", []string{set}, want, got)
		}
	}
}

// What one split leaves in the caches must not show in the next, whatever the two charts share.
func TestAnEarlierVersionLeavesNoTrace(t *testing.T) {
	longSchema := "# " + strings.Repeat("Long enough to be known by its place. ", 1000) + "\n"
	for i, scope := range []string{"Namespaced", "Cluster", "Namespaced"} {
		version := fmt.Sprintf("1.%d.0", i)
		crd := func(name string, metadata ...string) string {
			return strings.Replace(testchart.CRD(name, metadata...), "Namespaced", scope, 1) + longSchema
		}
		upstream := testchart.Files{
			"Chart.yaml":       strings.Replace(testchart.Metadata("app"), "1.0.0", version, 1),
			"values.yaml":      "owner: team-" + version + "\n",
			"crds/a.yaml":      crd("a.one.io"),
			"templates/b.yaml": crd("b.one.io", `labels: {text: "{{ .Values.owner }}-{{ .Chart.Version }}"}`),
		}
		pair := mustSplit(t, upstream.Pack(t), packager.SplitOptions{})
		j := judge{T: t}
		crds, _ := j.split(pair.Companion.Data, "rel-crds")
		all := fmt.Sprint(crds)
		if strings.Count(all, "scope:"+scope) != 2 || !strings.Contains(all, "text:team-"+version+"-"+version) {
			t.Errorf("version %s with the scope %s has the CRDs %.2000s", version, scope, all)
		}
	}
}
