//go:build e2e

package e2e

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testchart"
)

// shapedCRD is a template whose versions, fields and webhook follow values.
const shapedCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gadgets.example.com
spec:
  group: example.com
  names: {kind: Gadget, plural: gadgets}
  scope: Namespaced
  {{- if .Values.webhook }}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {name: {{ .Release.Name }}-webhook, namespace: {{ .Release.Namespace }} }
        {{- with .Values.ca }}
        caBundle: {{ . }}
        {{- end }}
  {{- end }}
  versions:
  - name: {{ .Values.version | default "v1" }}
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              parts:
                type: array
                items:
                  type: object
                  properties:
                    size: {type: integer, default: 9007199254740993}
                    shape: {type: string, enum: [round{{ if .Values.colour }}, square{{ end }}]}
                    {{- if .Values.colour }}
                    colour: {type: string}
                    {{- end }}
  - name: v1beta1
    served: {{ .Values.serveOld | default false }}
    storage: false
    schema: {openAPIV3Schema: {type: object}}
`

// eachHelmWith splits a chart with these files, and runs a test on it with each Helm.
func eachHelmWith(t *testing.T, files testchart.Files, test func(s *subject)) {
	t.Helper()
	t.Parallel()
	files["Chart.yaml"] = testchart.Metadata("app")
	eachHelm(t, func(_ *testing.T, sh *shell) {
		s := &subject{stage: newStage(sh, false), parent: "out/app-1.0.0.tgz", companion: "out/app-crds-1.0.0.tgz"}
		s.name = "app"
		s.original = s.writeChart("upstream.tgz", files)
		s.run("crdsplit", "package", s.original, "-d", "out")
		test(s)
	})
}

func shapedChart() testchart.Files {
	return testchart.Files{"templates/crd.yaml": shapedCRD, "crds/other.yaml": testchart.CRD("things.example.com")}
}

// TestAdoptionNeverNarrows has values of upstream's release that the companion is not given.
func TestAdoptionNeverNarrows(t *testing.T) {
	eachHelmWith(t, shapedChart(), func(s *subject) {
		s.must("install app "+s.original, "--set=serveOld=true,colour=true,webhook=true")
		s.witness()
		adopt := "upgrade --install crds " + s.companion
		generation := s.liveCRD("gadgets").Generation

		message := s.refused(
			"[crdsplit:adoption]",
			adopt,
			append(s.takeOwnership(), "--set=parent.values.webhook=true")...)
		for _, want := range []string{
			"gadgets." + s.domain, "v1beta1 would no longer be served", "v1.spec.parts[*].colour would be dropped",
			`shape would no longer take "square"`,
			"/app-webhook:443 to " + s.namespace + "/crds-webhook:443", "parent.values", "exclude", "overwrite",
		} {
			if !strings.Contains(message, want) {
				s.t.Errorf("the message lacks %q:\n%s", want, message)
			}
		}

		s.must(adopt, append(s.takeOwnership(), "--set=exclude={gadgets."+s.domain+"}")...)
		if objects := s.releaseObjects("crds"); len(objects) != 1 {
			s.t.Errorf("with one CRD excluded, the release holds %v", objects)
		}
		const given = "parent.releaseName=app,parent.values.serveOld=true," +
			"parent.values.colour=true,parent.values.webhook=true"
		s.must(adopt, append(s.takeOwnership(), "--set="+given)...)
		s.wantAnnotation(ownerName, "crds")
		if got := s.liveCRD("gadgets").Generation; got != generation {
			s.t.Errorf("the spec changed: its generation went from %d to %d", generation, got)
		}

		s.must("install forced "+s.companion, append(s.takeOwnership(), "--set=overwrite=true")...)
		if s.liveCRD("gadgets").Spec.Versions[1].Served {
			s.t.Error("overwrite did not replace the CRD")
		}
	})
}

// TestUpgradeIsNeverHalfApplied drops a stored version of one CRD while it labels another.
func TestUpgradeIsNeverHalfApplied(t *testing.T) {
	eachHelmWith(t, shapedChart(), func(s *subject) {
		s.must("install app-crds " + s.companion)
		s.witness()
		s.refused(
			"may still be stored as v1,",
			"upgrade app-crds "+s.companion,
			"--set=parent.values.version=v2,labels.new=yes",
		)
		if label := s.liveCRD("things").Labels["new"]; label != "" {
			s.t.Error("the other CRD was changed")
		}
	})
}

// TestInjectedCAIsKept has a placeholder in the chart, which an injector has replaced.
func TestInjectedCAIsKept(t *testing.T) {
	eachHelmWith(t, shapedChart(), func(s *subject) {
		s.must("install app "+s.original, "--set=webhook=true")
		ca := s.read(newCertificate(s.t, s.t.TempDir(), "localhost").file)
		patch := `{"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": "` +
			base64.StdEncoding.EncodeToString([]byte(ca)) + `"}}}}}`
		s.run("kubectl", "patch", "crd", "gadgets."+s.domain, "--type=merge", "--field-manager=injector", "-p", patch)
		s.awaitCRDs()

		// The first round adopts, and the second upgrades.
		for range 2 {
			flags := append(s.takeOwnership(), "--set=parent.values.webhook=true,parent.values.ca=Cg==")
			s.must("upgrade --install app-crds "+s.companion, flags...)
			if got := s.liveCRD("gadgets").Spec.Conversion.Webhook.ClientConfig.CABundle; string(got) != ca {
				s.t.Fatalf("the CA is now %q", got)
			}
		}
		if manifest := s.run("helm", "get", "manifest", "app-crds"); !strings.Contains(manifest, "9007199254740993") {
			s.t.Errorf("a long integer was rounded:\n%s", manifest)
		}
	})
}

// anyFields follows a CRD of testchart, so that its objects may have a spec.
const anyFields = "        x-kubernetes-preserve-unknown-fields: true\n"

// TestSkippedCRDsSurviveTheFirstUpgrade has each way of leaving out a CRD that exists.
func TestSkippedCRDsSurviveTheFirstUpgrade(t *testing.T) {
	unless := func(condition, plural string) string {
		crd := testchart.CRD(plural+"."+plural+".example.com") + anyFields
		return "{{- if not (" + condition + ") }}\n" + crd + "{{- end }}\n"
	}
	files := testchart.Files{
		"templates/a.yaml": unless(
			`lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "as.as.example.com"`,
			"as",
		),
		"templates/b.yaml": unless(`.Capabilities.APIVersions.Has (print "bs.example.com" "/v1")`, "bs"),
		"templates/c.yaml": unless(".Release.IsUpgrade", "cs"),
		"templates/d.yaml": unless(`include "exists" "ds.ds.example.com"`, "ds"),
		"templates/e.yaml": unless(`include "isListed" "es.es.example.com"`, "es"),
		"templates/f.yaml": `{{- $marker := lookup "v1" "ConfigMap" .Release.Namespace "installed" }}` +
			unless("$marker", "fs"),
		"templates/marker.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: installed}\n",
		"templates/_list.tpl": `{{ define "isListed" }}` +
			`{{ range (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "").items }}` +
			`{{ if and (eq .metadata.name $) .spec.versions }}yes{{ end }}{{ end }}{{ end }}`,
		"templates/_helpers.tpl": `{{ define "exists" }}` +
			`{{ if lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" . }}yes{{ end }}{{ end }}`,
	}
	eachHelmWith(t, files, func(s *subject) {
		s.must("install app " + s.original)
		s.witness()
		// The first upgrade adds the keep policy, and the second leaves the CRDs out as upstream does.
		s.must("upgrade app " + s.parent)
		s.wantAnnotation(keepPolicy, "keep")
		s.must("upgrade app " + s.parent)
		s.adopt()
		s.wantAnnotation(ownerName, "app-crds")
	})
}

// TestASkippingCompanionSeesTheRestOfTheCluster has CRDs that other APIs and objects choose and shape.
func TestASkippingCompanionSeesTheRestOfTheCluster(t *testing.T) {
	const (
		hasAPI  = `annotations: {seen: '{{ include "hasAPI" (list "apps/v1" .) }}'}`
		looksUp = `labels: {found: '{{ (lookup "v1" "Namespace" "" "kube-system").kind }}'}`
		liveCRD = `lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" `
	)
	when := func(condition, plural string) string {
		crd := testchart.CRD(plural+"."+plural+".example.com", hasAPI, looksUp)
		return "{{- if " + condition + " }}\n" + crd + anyFields + "{{- end }}"
	}
	files := testchart.Files{
		"templates/_helpers.tpl": `{{ define "hasAPI" }}{{ $root := last . }}` +
			`{{ if $root.Capabilities.APIVersions.Has (first .) }}yes{{ end }}{{ end }}`,
		"templates/a.yaml": when(`include "hasAPI" (list "apiextensions.k8s.io/v1" .)`, "as"),
		"templates/b.yaml": when(`and (.Capabilities.APIVersions.Has "apps/v1") `+
			`(not (.Capabilities.APIVersions.Has "bs.example.com/v1"))`, "bs"),
		"templates/c.yaml": when(`not (`+liveCRD+`"cs.cs.example.com")`, "cs"),
		"templates/e.yaml": `{{- $e := .Values.e | default "default" }}` +
			when(`not (.Capabilities.APIVersions.Has (print $e ".example.com/v1"))`, "{{ $e }}"),
		"templates/d.yaml": `{{ tpl (.Files.Get "files/d.yaml") . }}`,
		"files/d.yaml":     when(`not (`+liveCRD+`(print "ds.ds" ".example.com"))`, "ds"),
	}
	eachHelmWith(t, files, func(s *subject) {
		s.must("install app "+s.original, "--set=e=es")
		s.witness()
		s.must("install app-crds "+s.companion, append(s.takeOwnership(), "--set=parent.values.e=es")...)
		s.wantAnnotation(ownerName, "app-crds")
		s.wantAnnotation("seen", "yes")
		for _, crd := range s.liveCRDs() {
			if found := crd.Labels["found"]; found != "Namespace" {
				s.t.Errorf("the lookup in %s found %q", crd.Name, found)
			}
		}
	})
}

// TestStoredKeysOfAnEarlierVersion upgrades to a version that has other subcharts and API groups.
func TestStoredKeysOfAnEarlierVersion(t *testing.T) {
	files := testchart.Files{
		"values.schema.json": `{"additionalProperties": false}`,
		"crds/a.yaml":        testchart.CRD("things.example.com"),
	}
	eachHelmWith(t, files, func(s *subject) {
		earlier := testchart.Files{
			"Chart.yaml": testchart.Metadata("app"),
			"crds/a.yaml": testchart.CRD(
				"things.old.example.com",
			) + "---\n" + testchart.CRD(
				"things.older.example.com",
			),
			"crds/b.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: after}\n",
			"crds/c.yaml": testchart.CRD("things.oldest.example.com"),
		}
		s.run("crdsplit", "package", s.writeChart("earlier.tgz", earlier), "-d", "earlier")
		s.must("install app earlier/app-1.0.0.tgz")
		s.must("upgrade app --reuse-values " + s.parent)
	})
}

// TestReinstallNeverNarrows finds the CRDs that an uninstall left, with the same release's name on them.
func TestReinstallNeverNarrows(t *testing.T) {
	eachHelmWith(t, shapedChart(), func(s *subject) {
		s.must("install app-crds "+s.companion, "--set=parent.values.colour=true")
		s.must("uninstall app-crds")
		s.refused("colour would be dropped", "install app-crds "+s.companion)
	})
}

// TestGivenCAIsRotated has CRDs that kubectl applied whole, which is no injection of their CA.
func TestGivenCAIsRotated(t *testing.T) {
	eachHelmWith(t, shapedChart(), func(s *subject) {
		newCA := func() string {
			certificate := s.read(newCertificate(s.t, s.t.TempDir(), "localhost").file)
			return base64.StdEncoding.EncodeToString([]byte(certificate))
		}
		first, second := newCA(), newCA()
		rendered := s.run("helm", "template", "app", s.original, "--set=webhook=true,ca="+first)
		s.stdin(rendered).run("kubectl", "apply", "-f", "-")

		for _, ca := range []string{first, second} {
			flags := append(s.takeOwnership(), "--set=parent.values.webhook=true,parent.values.ca="+ca)
			s.must("upgrade --install app-crds "+s.companion, flags...)
		}
		got := s.liveCRD("gadgets").Spec.Conversion.Webhook.ClientConfig.CABundle
		if base64.StdEncoding.EncodeToString(got) != second {
			s.t.Error("the CRD does not have the new CA")
		}
	})
}
