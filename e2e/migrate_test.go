//go:build e2e

package e2e

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// TestMigration follows the manual's order from an upstream release to the end.
func TestMigration(t *testing.T) {
	charts := []upstream{
		dnsOperator,
		gitOperator,
		flux,
		ackS3,
		ackRDS,
		ackIAM,
		externalDNS,
		policyReporter,
		kubeapps,
		certManager,
		prometheus,
	}
	for name, flags := range map[string][]string{"no flags": nil, "reuse values": {"--reuse-values"}} {
		t.Run(name, func(t *testing.T) {
			eachChart(t, charts, func(t *testing.T, s *subject) {
				s.must("install app "+s.original, s.set()...)
				s.witness()
				before := s.releaseObjects("app")

				s.must("upgrade app "+s.parent, flags...)
				if after := s.releaseObjects("app"); !slices.Equal(after, before) {
					t.Fatalf("the release held %v, and now holds %v", before, after)
				}
				if s.templated {
					s.wantAnnotation(keepPolicy, "keep")
					s.wantAnnotation(ownerName, "app")
				}

				s.adopt()
				s.wantAnnotation(keepPolicy, "keep")
				s.wantAnnotation(ownerName, "app-crds")

				if flags == nil {
					s.must("upgrade app "+s.parent, s.set(s.crds("enabled=false"))...)
				} else {
					s.must("upgrade app "+s.parent, "--reuse-values", "--set="+s.crds("enabled=false"))
				}
				want := slices.DeleteFunc(
					before,
					func(object string) bool { return strings.HasPrefix(object, "CustomResourceDefinition/") },
				)
				if after := s.releaseObjects("app"); !slices.Equal(after, want) {
					t.Fatalf("with the switch off, the release holds %v, want %v", after, want)
				}
				s.wantAnnotation(ownerName, "app-crds")

				s.must("uninstall app")
				s.must("uninstall app-crds")
			})
		})
	}
}

// TestAdoptionBeforeTheParent takes the short way: adopt, then go from upstream straight to the switch off.
func TestAdoptionBeforeTheParent(t *testing.T) {
	eachChart(t, []upstream{gitOperator, flux}, func(_ *testing.T, s *subject) {
		s.must("install app "+s.original, s.set()...)
		s.witness()
		s.adopt()
		s.must("upgrade app "+s.parent, s.set(s.crds("enabled=false"))...)
		s.must("uninstall app")
	})
}

// TestParentAdoptsCRDsFolder turns the CRDs that crds/ made into templates of the parent's release.
func TestParentAdoptsCRDsFolder(t *testing.T) {
	eachChart(t, []upstream{dnsOperator, externalDNS}, func(_ *testing.T, s *subject) {
		s.must("install app "+s.original, s.set()...)
		s.witness()
		asTemplates := s.set(s.crds("installOnce=false"))
		s.refused("invalid ownership metadata", "upgrade app "+s.parent, asTemplates...)
		s.must("upgrade app "+s.parent, append(asTemplates, s.takeOwnership()...)...)
		s.wantAnnotation(ownerName, "app")
		s.wantAnnotation(keepPolicy, "keep")

		s.must("upgrade app "+s.parent, s.set(s.crds("enabled=false"))...)
		s.must("uninstall app")
	})
}

// releaseObjects lists a release's manifest as sorted KIND/NAME.
func (sh *shell) releaseObjects(release string) []string {
	sh.t.Helper()
	return objectNames(sh.t, sh.run("helm", "get", "manifest", release))
}

func objectNames(t *testing.T, manifest string) []string {
	t.Helper()
	var names []string
	for decoder := yaml.NewDecoder(strings.NewReader(manifest)); ; {
		var object struct {
			Kind     string
			Metadata struct{ Name string }
		}
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			slices.Sort(names)
			return names
		}
		check(t, err)
		if object.Kind != "" {
			names = append(names, object.Kind+"/"+object.Metadata.Name)
		}
	}
}
