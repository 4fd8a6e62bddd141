//go:build e2e

package e2e

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
)

// Each test here first shows what goes wrong with the upstream chart, then the split chart doing the job.

// TestUmbrellaWithACustomResource installs a chart whose CRDs are templates together with a resource of one.
func TestUmbrellaWithACustomResource(t *testing.T) {
	ways := map[string]func(s *subject, umbrella string){
		"install once": func(s *subject, umbrella string) {
			s.must("install site "+umbrella, "--set=gitops."+s.crds("installOnce=true"))
			s.wantAnnotation(ownerName, "")
		},
		"companion first": func(s *subject, umbrella string) {
			s.must("install site-crds " + s.companion)
			s.awaitCRDs()
			s.must("install site "+umbrella, "--set=gitops."+s.crds("enabled=false"))
			s.wantAnnotation(ownerName, "site-crds")
		},
	}
	for name, install := range ways {
		t.Run(name, func(t *testing.T) {
			eachChart(t, []upstream{gitOperator, flux}, func(_ *testing.T, s *subject) {
				group, kind, spec := "source."+s.domain, "Repository", "{url: https://example.com}"
				if s.real {
					group, kind = "source.toolkit.fluxcd.io", "GitRepository"
					spec = "{url: https://example.com, interval: 1m}"
				}
				s.write(
					"site/templates/source.yaml",
					fmt.Sprintf("apiVersion: %s/v1\nkind: %s\nmetadata: {name: site}\nspec: %s\n", group, kind, spec),
				)
				chart := "apiVersion: v2\nname: site\nversion: 1.0.0\n" +
					"dependencies: [{name: %s, version: %s, alias: gitops, repository: %q}]\n"

				s.write("site/Chart.yaml", fmt.Sprintf(chart, s.name, s.version, ""))
				s.write("site/charts/"+s.archiveName(), s.read(s.original))
				s.refused("no matches for kind", "install site ./site")

				s.write("site/Chart.yaml", fmt.Sprintf(chart, s.name, s.version, s.repository))
				s.run("helm", "dependency", "update", "site")
				install(s, "./site")
				s.run("kubectl", "get", kind+"."+group, "site")

				s.witness()
				s.must("upgrade site ./site")
				s.must("uninstall site")
			})
		})
	}
}

// TestKustomizeWithASharedGroup builds charts that all carry the CRDs of one API group.
func TestKustomizeWithASharedGroup(t *testing.T) {
	t.Parallel()
	for _, family := range [][]upstream{{bucketController, queueController}, {ackS3, ackRDS, ackIAM}} {
		if !family[0].available() {
			continue
		}
		t.Run(family[0].name, func(t *testing.T) {
			t.Parallel()
			eachHelm(t, func(t *testing.T, sh *shell) {
				st := newStage(sh, family[0].real)
				group := "services." + st.domain
				if family[0].real {
					group = "services.k8s.aws"
				}
				const entry = "- {name: %[1]s, releaseName: %[1]s, version: %[2]s, repo: %[3]q, namespace: %[4]s, " +
					"includeCRDs: true, valuesInline: {%[5]s}}\n"
				before, after := "helmCharts:\n", "helmCharts:\n"
				var want []string
				for i, chart := range family {
					s := st.publish(chart)
					want = append(
						want,
						objectNames(t, st.run("helm", "template", s.name, s.original, "--include-crds"))...)
					st.run("helm", "push", s.original, st.registry)
					before += fmt.Sprintf(entry, s.name, s.version, st.registry, st.namespace, "")
					values := ""
					if i > 0 {
						values = fmt.Sprintf(
							"%s-crds: {groups: {%s: false}}",
							s.name,
							strings.ReplaceAll(group, ".", "-"),
						)
					}
					after += fmt.Sprintf(entry, s.name, s.version, s.repository, st.namespace, values)
				}
				st.write("before/kustomization.yaml", before)
				st.write("after/kustomization.yaml", after)

				st.fail("fieldexports."+group, "kustomize", "build", "--enable-helm", "before")
				built := st.run("kustomize", "build", "--enable-helm", "after")

				slices.Sort(want)
				if got := objectNames(t, built); !slices.Equal(got, slices.Compact(want)) {
					t.Fatalf("kustomize built %v, want each of upstream's objects once", got)
				}
				st.stdin(built).run("kubectl", "apply", "--server-side", "-f", "-")
				st.liveCRD("fieldexports")
			})
		})
	}
}

// TestTenant installs and upgrades with rights in one namespace and no others.
func TestTenant(t *testing.T) {
	eachChart(t, []upstream{dnsOperator, gitOperator, externalDNS}, func(_ *testing.T, s *subject) {
		s.stdin(`
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: tenant}]
`).run("kubectl", "create", "-f", "-")
		const asTenant = " --kube-context=" + tenant

		s.refused("forbidden", "install app "+s.original+asTenant, s.set()...)

		s.must("install app-crds " + s.companion)
		s.witness()
		off := s.set(s.crds("enabled=false"))
		s.must("install app "+s.parent+asTenant, off...)
		if s.templated {
			s.refused(s.crds("guard=false"), "upgrade app "+s.parent+asTenant, off...)
			off = append(off, "--set="+s.crds("guard=false"))
		}
		s.must("upgrade app "+s.parent+asTenant, off...)
		s.must("uninstall app" + asTenant)
	})
}

// TestSecondRelease installs a chart whose CRDs are templates twice in one cluster.
func TestSecondRelease(t *testing.T) {
	charts := []upstream{gitOperator, policyReporter}
	const ownNames = " --set=fullnameOverride=other" // so that only the CRDs can clash
	t.Run("owned by the companion", func(t *testing.T) {
		eachChart(t, charts, func(t *testing.T, s *subject) {
			elsewhere := ownNames + " -n " + s.cluster.newNamespace(t)
			s.must("install app "+s.original, s.set()...)
			s.witness()
			// A dry run on the server is what a diff does.
			message := s.refused(
				"invalid ownership metadata",
				"install other --dry-run=server "+s.original+elsewhere,
				s.set()...)
			if !strings.Contains(message, "CustomResourceDefinition") {
				t.Fatalf("the conflict is not over a CRD:\n%s", message)
			}

			s.adopt()
			off := s.set(s.crds("enabled=false"))
			s.must("upgrade app "+s.parent, off...)
			s.must("install other --dry-run=server "+s.parent+elsewhere, off...)
			s.must("install other "+s.parent+elsewhere, off...)
			s.must("uninstall app")
		})
	})
	t.Run("owned by no release", func(t *testing.T) {
		eachChart(t, charts, func(t *testing.T, s *subject) {
			once := s.set(s.crds("installOnce=true"))
			s.must("install app "+s.parent, once...)
			s.witness()
			s.must("install other "+s.parent+ownNames+" -n "+s.cluster.newNamespace(t), once...)
			s.wantAnnotation(ownerName, "")
			s.must("uninstall app")
		})
	})
}

// TestInstancesShareAnUpgradedCRD upgrades a CRD from crds/ under two instances of its chart.
func TestInstancesShareAnUpgradedCRD(t *testing.T) {
	eachChart(t, []upstream{dnsOperator, kubeapps}, func(t *testing.T, s *subject) {
		file, plural := "crds/zones.yaml", "zones"
		if s.real {
			file, plural = "crds/apprepository-crd.yaml", "apprepositories"
		}
		next := s.nextVersion(func(dir string) { s.addField(path.Join(dir, file)) })

		s.must("install app "+s.original, s.set()...)
		s.witness()
		s.must("upgrade app " + next.original)
		if s.hasAddedField(plural) {
			t.Fatal("Helm upgraded a CRD in crds/")
		}

		s.adopt()
		off := s.set(s.crds("enabled=false"))
		s.must("upgrade app "+s.parent, off...)
		s.must("install other -n "+s.cluster.newNamespace(t)+" "+s.parent, off...)
		s.must("upgrade app-crds " + next.companion)
		if !s.hasAddedField(plural) {
			t.Fatal("upgrading the companion left the CRD old")
		}
	})
}

const addedField = "paused"

// addField gives the spec of the CRD in a file one more field.
func (sh *shell) addField(file string) {
	sh.t.Helper()
	const properties = "\n              properties:\n"
	sh.replace(file, properties, properties+"                "+addedField+": {type: boolean}\n")
}
