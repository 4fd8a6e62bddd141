package gitops

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/cluster/release"
)

const (
	helmRelease = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\n"
	application = "apiVersion: argoproj.io/v1alpha1\nkind: Application\n"
	named       = "metadata: {name: app, namespace: apps}\n"
	fromChart   = "source: {repoURL: 'https://charts.example.com', chart: tool, targetRevision: 1.2.3}"
)

// changeOf returns the move of the release that a live HelmRelease or Application declares.
func changeOf(t *testing.T, declaration string) Change {
	t.Helper()
	r := &release.Release{Namespace: "apps", Name: "app", Tool: release.Flux, Declaration: &unstructured.Unstructured{}}
	if err := yaml.Unmarshal([]byte(declaration), r.Declaration); err != nil {
		t.Fatal(err)
	}
	if r.Declaration.GetKind() == "Application" {
		r.Tool = release.ArgoCD
	}
	return Change{
		Release:   r,
		Mirror:    "oci://registry.example.com/charts",
		Chart:     "tool",
		Version:   "1.2.3",
		Settings:  []string{"tool-crds.enabled=false"},
		Companion: &Companion{Chart: "tool-crds", Release: "app-crds", Values: object{}},
	}
}

func TestOneLineHoldsTheVersion(t *testing.T) {
	tags := map[string]string{"1.2.3": "1.2.3", "v1.2.3": "1.2.3", "1.2": "1.2.0", "1.2.3-rc.1+up4": "1.2.3-rc.1_up4"}
	uses := map[string]int{helmRelease + named + "spec: {}": 3, application + named + "spec: {" + fromChart + "}": 2}
	for declaration, want := range uses {
		for version, tag := range tags {
			change := changeOf(t, declaration)
			change.Version = version
			text, err := Manifests(change)
			if err != nil {
				t.Fatal(err)
			}
			resolved, err := yaml.YAMLToJSON([]byte(text))
			if err != nil {
				t.Fatal(err)
			}
			if strings.Count(text, tag) != 1 || strings.Count(string(resolved), `"`+tag+`"`) != want {
				t.Errorf("want %s once, for %d fields, in:\n%s", tag, want, text)
			}
		}
	}
}

func TestWhatIsCarriedOver(t *testing.T) {
	tests := map[string]struct {
		declaration string
		has, lacks  []string
	}{
		"what Flux added": {
			declaration: helmRelease + `metadata: {name: app, namespace: apps, uid: u,
  finalizers: [finalizers.fluxcd.io],
  labels: {team: a, kustomize.toolkit.fluxcd.io/name: all}}
spec: {values: {text: "*version", switch: "on", large: 9007199254740993}}
status: {history: []}`,
			has:   []string{`"labels":{"team":"a"}`, `"text":"*version"`, `"switch":"on"`, `"large":9007199254740993`},
			lacks: []string{`"uid"`, `"finalizers"`, `"status"`},
		},
		"dependencies": {
			declaration: helmRelease + named + "spec: {dependsOn: [{name: app-crds}, {name: database}]}",
			has:         []string{`"dependsOn":[{"name":"database"},{"name":"app-crds","readyExpr"`},
		},
		"a wave and a finalizer": {
			declaration: application + `metadata: {name: app, annotations: {argocd.argoproj.io/sync-wave: "-5"},
  finalizers: [resources-finalizer.argocd.argoproj.io]}
spec: {` + fromChart + "}",
			has: []string{`sync-wave":"-6"`, `sync-wave":"-5"`, `"finalizers":["resources-finalizer`},
		},
		"a sync by hand": {
			declaration: application + named + "spec: {syncPolicy: {syncOptions: [A=b]}, " + fromChart + "}",
			has:         []string{`"syncPolicy":{"syncOptions":["A=b"]}`},
		},
		"selfHeal turned off": {
			declaration: application + named + "spec: {syncPolicy: {automated: {selfHeal: false}}, " + fromChart + "}",
			has:         []string{`"selfHeal":false`},
		},
		"selfHeal left unset": {
			declaration: application + named + "spec: {syncPolicy: {automated: {prune: true}}, " + fromChart + "}",
			has:         []string{`{"prune":true,"selfHeal":true}`},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			text, err := Manifests(changeOf(t, test.declaration))
			if err != nil {
				t.Fatal(err)
			}
			resolved, err := yaml.YAMLToJSON([]byte(text))
			if err != nil {
				t.Fatal(err)
			}
			for _, part := range test.has {
				if !strings.Contains(string(resolved), part) {
					t.Errorf("%s is missing from %s", part, resolved)
				}
			}
			for _, part := range test.lacks {
				if strings.Contains(string(resolved), part) {
					t.Errorf("%s is still in %s", part, resolved)
				}
			}
		})
	}
}

func TestValuesFilesAreRefused(t *testing.T) {
	_, err := Manifests(changeOf(t, helmRelease+named+"spec: {chart: {spec: {valuesFiles: [production.yaml]}}}"))
	if !errors.Is(err, ErrValuesFiles) {
		t.Errorf("got %v, want %v", err, ErrValuesFiles)
	}
}
