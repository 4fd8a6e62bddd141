//go:build e2e

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

var guardCommand = regexp.MustCompile(`(?m)\bhelm upgrade .*$`)

// TestGuard goes from an upstream release straight to each switch, which would delete the CRDs.
func TestGuard(t *testing.T) {
	switches := map[string]func(s *subject) string{
		"enabled":     func(*subject) string { return "enabled=false" },
		"installOnce": func(*subject) string { return "installOnce=true" },
		"groups":      func(s *subject) string { return groupOff(s.liveCRDs()[0].Spec.Group) },
	}
	for name, value := range switches {
		t.Run(name, func(t *testing.T) {
			eachChart(t, []upstream{gitOperator, flux, policyReporter, certManager}, func(t *testing.T, s *subject) {
				s.must("install app "+s.original, s.set()...)
				s.witness()
				off := s.crds(value(s))

				message := s.refused("--take-ownership", "upgrade app "+s.parent, s.set(off)...)
				if !slices.ContainsFunc(
					s.liveCRDs(),
					func(crd liveCRD) bool { return strings.Contains(message, crd.Name) },
				) {
					t.Errorf("the message names no CRD:\n%s", message)
				}
				for _, want := range []string{"crdsplit cluster migrate", "docs/migrating.md", "docs/upgrading.md"} {
					if !strings.Contains(message, want) {
						t.Errorf("the message does not name %s:\n%s", want, message)
					}
				}
				s.refused("--take-ownership", "upgrade app --reuse-values "+s.parent, "--set="+off)
				s.refused("--take-ownership", "upgrade app "+s.parent, s.set(off, s.ownSwitch)...)
				// Without a cluster there is nothing to look at, and nothing to lose.
				s.run(
					"helm",
					append(
						[]string{"template", "app", s.parent, "--is-upgrade", "--kube-version=1.34.0"},
						s.set(off)...)...)

				commands := guardCommand.FindAllString(message, -1)
				if len(commands) == 0 {
					t.Fatalf("the message has no command to follow:\n%s", message)
				}
				for _, command := range commands {
					s.must(strings.TrimPrefix(command, "helm "))
				}
				s.wantAnnotation(keepPolicy, "keep")
				if owner := s.liveCRDs()[0].Annotations[ownerName]; owner != "app-crds" {
					t.Errorf("a CRD that was switched off belongs to %q", owner)
				}
				if first := "CustomResourceDefinition/" + s.liveCRDs()[0].Name; slices.Contains(
					s.releaseObjects("app"),
					first,
				) {
					t.Errorf("the parent's release still holds %s", first)
				}
				s.must("uninstall app")
			})
		})
	}
}

// TestGuardWhoeverOwnsTheCRD gives the CRDs to another release that does not keep them.
func TestGuardWhoeverOwnsTheCRD(t *testing.T) {
	eachChart(t, []upstream{gitOperator}, func(_ *testing.T, s *subject) {
		s.must("install app " + s.original)
		s.witness()
		s.must("install other "+s.original, s.takeOwnership()...)
		s.refused("--take-ownership", "upgrade app "+s.parent, s.set(s.crds("enabled=false"))...)
	})
}

// TestGuardCoversCRDsThatAreOffByDefault has upstream's CRD in the cluster only because of a value.
func TestGuardCoversCRDsThatAreOffByDefault(t *testing.T) {
	eachChart(t, []upstream{gitOperator}, func(_ *testing.T, s *subject) {
		s = s.nextVersion(func(dir string) { s.replace(dir+"/values.yaml", "  enabled: true", "  enabled: false") })
		const alerts = "notifications.enabled=true"
		s.must("install app "+s.original, s.set(alerts)...)
		s.witness()

		// The companion's default set has no alerts, so that CRD is still not kept.
		s.adopt()
		s.refused("alerts.notify."+s.domain, "upgrade app "+s.parent, s.set(s.crds("enabled=false"))...)

		s.must("upgrade app-crds "+s.companion, append(s.takeOwnership(), "--set=parent.values."+alerts)...)
		s.must("upgrade app "+s.parent, s.set(s.crds("enabled=false"))...)
	})
}
