//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testchart"
)

// TestConflictAppliesNothing has another tool edit one of two CRDs that an upgrade changes.
func TestConflictAppliesNothing(t *testing.T) {
	second := strings.NewReplacer("gadget", "widget", "Gadget", "Widget").Replace(shapedCRD)
	eachHelmWith(t, testchart.Files{"templates/a.yaml": shapedCRD, "templates/b.yaml": second}, func(s *subject) {
		s.must("install crds " + s.companion)
		s.run("kubectl", "patch", "crd", "widgets."+s.domain, "--type=json",
			`--patch=[{"op": "replace", "path": "/spec/versions/1/served", "value": true}]`)
		generation := s.liveCRD("gadgets").Generation
		upgrade := "upgrade crds " + s.companion + " --set=parent.values.colour=true"

		if s.helm == "helm4" {
			message := s.refused("[crdsplit:conflict]", upgrade)
			if s.liveCRD("gadgets").Generation != generation || !strings.Contains(message, "kubectl-patch") {
				s.t.Fatalf("half of the upgrade was applied, or the other tool is not named:\n%s", message)
			}
			_, advice, _ := strings.Cut(message, "add: ")
			advice, _, _ = strings.Cut(advice, "\n")
			upgrade += " " + advice
		}
		s.must(upgrade)
		if s.liveCRD("gadgets").Generation == generation {
			s.t.Error("the CRD was not upgraded")
		}
	})
}
