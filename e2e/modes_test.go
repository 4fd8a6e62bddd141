//go:build e2e

package e2e

import (
	"os"
	"path"
	"strings"
	"testing"
)

// TestFirstInstall installs the parent into an empty cluster in each mode.
func TestFirstInstall(t *testing.T) {
	both := []string{"alerts", "repositories"}
	tests := []struct {
		name  string
		chart upstream
		set   string // CRDS stands for the companion's name, DOMAIN for the API groups' domain
		want  []string
		owner string
	}{
		{"templates as upstream", gitOperator, "replicas=2", both, "app"},
		{"templates once", gitOperator, "CRDS.installOnce=true", both, ""},
		{
			"templates once less a group",
			gitOperator,
			"CRDS.installOnce=true,CRDS.groups.notify-DOMAIN=false",
			[]string{"repositories"},
			"",
		},
		{"templates less a group", gitOperator, "CRDS.groups.notify-DOMAIN=false", []string{"repositories"}, "app"},
		{"upstream's value for one CRD", gitOperator, "notifications.enabled=false", []string{"repositories"}, "app"},
		{"upstream's value for all", gitOperator, "installCRDs=false", nil, ""},
		{
			"folder with its own resource",
			dnsOperator,
			"defaultZone.domain=example.org",
			[]string{"records", "zones"},
			"",
		},
		{"folder as templates", dnsOperator, "CRDS.installOnce=false", []string{"records", "zones"}, "app"},
		{"folder off", dnsOperator, "CRDS.enabled=false", nil, ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			eachChart(t, []upstream{tt.chart}, func(_ *testing.T, s *subject) {
				set := strings.NewReplacer("CRDS.", s.crds(""), "DOMAIN", strings.ReplaceAll(s.domain, ".", "-")).
					Replace(tt.set)
				s.must("install app "+s.parent, s.set(set)...)
				s.wantCRDs(tt.want...)
				if tt.want == nil {
					return
				}
				s.wantAnnotation(ownerName, tt.owner)
				s.wantAnnotation(keepPolicy, "keep")
				s.wantAnnotation("argocd.argoproj.io/sync-options", "Prune=false,Delete=false")
				s.witness()
				s.must("uninstall app")
			})
		})
	}
}

// TestResourceBesideItsTemplatedCRD pins a limit of Helm: one release cannot bring both.
func TestResourceBesideItsTemplatedCRD(t *testing.T) {
	eachChart(t, []upstream{dnsOperator}, func(_ *testing.T, s *subject) {
		const zone = "defaultZone.domain=example.org"
		s.refused("no matches for kind", "install app "+s.parent, s.set(zone, s.crds("installOnce=false"))...)
		s.must("install app-crds " + s.companion)
		s.witness()
		s.must("install app "+s.parent, s.set(zone, s.crds("enabled=false"))...)
	})
}

// TestParentUpgradeChangesTemplatedCRDs shows what installOnce=false is for.
func TestParentUpgradeChangesTemplatedCRDs(t *testing.T) {
	eachChart(t, []upstream{dnsOperator}, func(t *testing.T, s *subject) {
		next := s.nextVersion(func(dir string) { s.addField(path.Join(dir, "crds/zones.yaml")) })
		s.must("install app "+s.parent, s.set(s.crds("installOnce=false"))...)
		s.witness()
		s.must("upgrade app " + next.parent)
		if !s.hasAddedField("zones") {
			t.Fatal("the CRD stayed old")
		}
	})
}

// TestCompanionUpgrade adds a field and a CRD, and drops a CRD, which must stay in the cluster.
func TestCompanionUpgrade(t *testing.T) {
	eachChart(t, []upstream{dnsOperator, gitOperator}, func(t *testing.T, s *subject) {
		next := s.nextVersion(s.reshapeCRDs)
		kept, dropped := s.crdPlurals()

		s.must("install app-crds " + s.companion)
		s.witness()
		s.must("upgrade app-crds " + next.companion)
		if !s.hasAddedField(kept) {
			t.Fatalf("the CRD of %s stayed old", kept)
		}
		held := strings.Join(s.releaseObjects("app-crds"), " ")
		if strings.Contains(held, dropped) || !strings.Contains(held, "probes") {
			t.Fatalf("the release holds %s, want probes in place of %s", held, dropped)
		}

		s.witness()
		// Helm 3 refuses to roll back over a CRD that was dropped and kept. Both can upgrade to the older version.
		if r := s.attempt("rollback app-crds 1"); (r.code == 0) != (s.helm == "helm4") {
			t.Errorf("the rollback's exit code is %d; docs/modes.md says otherwise:\n%s", r.code, r.stderr)
		}
		s.must("upgrade app-crds " + s.companion)
		s.must("uninstall app-crds")
	})
}

// crdPlurals names the two CRDs of dns-operator or git-operator.
func (s *subject) crdPlurals() (kept, dropped string) {
	if s.templated {
		return "repositories", "alerts"
	}
	return "zones", "records"
}

// reshapeCRDs adds a field to the kept CRD, and puts a CRD of probes in place of the dropped one.
func (s *subject) reshapeCRDs(dir string) {
	s.t.Helper()
	file := func(plural string) string {
		if s.templated {
			return path.Join(dir, "templates", "crd-"+plural+".yaml")
		}
		return path.Join(dir, "crds", plural+".yaml")
	}
	kept, dropped := s.crdPlurals()
	s.addField(file(kept))
	rename := strings.NewReplacer("alert", "probe", "Alert", "Probe", "record", "probe", "Record", "Probe")
	s.write(file("probes"), rename.Replace(s.read(file(dropped))))
	check(s.t, os.Remove(file(dropped)))
}

// TestCRDsFolderOverAKeptCRD installs an older crds/ copy over a CRD that a release owns.
// Helm 3 leaves the CRD alone. Helm 4 overwrites it, so the copy must carry the keep policy too.
func TestCRDsFolderOverAKeptCRD(t *testing.T) {
	eachChart(t, []upstream{dnsOperator, gitOperator}, func(t *testing.T, s *subject) {
		next := s.nextVersion(s.reshapeCRDs)
		kept, _ := s.crdPlurals()
		s.must("install app "+next.parent, s.set(s.crds("installOnce=false"))...)
		s.witness()

		s.must("install other "+s.parent, s.set(s.crds("installOnce=true"))...)
		if stillNew := s.hasAddedField(kept); stillNew != (s.helm == "helm3") {
			t.Errorf("the CRD is still the new one: %v; docs/modes.md says otherwise", stillNew)
		}
		s.wantAnnotation(keepPolicy, "keep")
		s.must("upgrade app "+next.parent, s.set(s.crds("enabled=false"))...)
	})
}
