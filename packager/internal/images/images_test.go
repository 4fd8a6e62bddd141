package images_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/images"
)

// pod returns a template with one container for each image.
func pod(name string, images ...string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "apiVersion: v1\nkind: Pod\nmetadata:\n  name: %s\nspec:\n  containers:\n", name)
	for i, image := range images {
		fmt.Fprintf(&text, "    - name: c%d\n      image: %s\n", i, image)
	}
	return text.String()
}

func pack(t *testing.T, files testchart.Files) []byte {
	t.Helper()
	if files["Chart.yaml"] == "" {
		files["Chart.yaml"] = testchart.Metadata("app")
	}
	return files.Pack(t)
}

func parseValues(t *testing.T, text string) map[string]any {
	t.Helper()
	var values map[string]any
	if err := yaml.Unmarshal([]byte(text), &values); err != nil {
		t.Fatal(err)
	}
	return values
}

func find(t *testing.T, files testchart.Files, opts images.Options) *images.Report {
	t.Helper()
	report, err := images.Find(t.Context(), pack(t, files), opts)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// checkList compares a report's images with references, of which the optional ones end in "?".
func checkList(t *testing.T, report *images.Report, want ...string) {
	t.Helper()
	var got []string
	for _, image := range report.Images {
		if image.Optional {
			image.Reference += "?"
		}
		got = append(got, image.Reference)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("images (-want +got):\n%s", diff)
	}
}

func switchedChart() testchart.Files {
	return testchart.Files{
		"Chart.yaml": testchart.Metadata("app",
			"annotations:",
			`  artifacthub.io/images: "- name: a\n  image: ex.io/declared:1\n"`,
			"dependencies: [{name: db, alias: store, version: 1.0.0, condition: store.enabled}]"),
		"values.yaml": "tag: '1'\nstore: {enabled: false}\nmetrics: false\nproxy: true\nmode: a\n" +
			"spare: {image: 'ex.io/spare:1'}\n",
		"templates/app.yaml":     pod("app", "ex.io/app:{{ .Values.tag }}"),
		"templates/upgrade.yaml": "{{ if .Release.IsUpgrade }}\n" + pod("migrate", "ex.io/migrate:1") + "{{ end }}",
		"templates/direct.yaml": "{{ if and .Values.metrics (not .Values.proxy) }}\n" +
			pod("direct", "ex.io/direct:1") + "{{ end }}",
		"templates/NOTES.txt":         "Try ex.io/notes:1.0\n",
		"charts/db/Chart.yaml":        testchart.Metadata("db", "annotations:", `  images: "- image: ex.io/backup:1"`),
		"charts/db/templates/db.yaml": pod("db", "ex.io/db:1"),
	}
}

func TestFindListsDefaultsGivenValuesUpgradesAndAnnotations(t *testing.T) {
	report := find(t, switchedChart(), images.Options{Values: parseValues(t, "tag: '2'")})
	checkList(t, report, "ex.io/app:1", "ex.io/app:2", "ex.io/declared:1", "ex.io/migrate:1")
	want := []images.Place{{
		File:       "app/templates/app.yaml",
		Object:     "Pod/app",
		Field:      "spec.containers[0].image",
		Text:       "ex.io/app:1",
		Confidence: images.Certain,
	}}
	if diff := cmp.Diff(want, report.Images[0].Places); diff != "" {
		t.Errorf("places (-want +got):\n%s", diff)
	}
}

func TestAllAddsWhatOtherValuesTurnOn(t *testing.T) {
	all := find(t, switchedChart(), images.Options{All: true})
	if len(all.Notices) != 1 || !strings.Contains(all.Notices[0], "can miss") {
		t.Errorf("the notices are %q", all.Notices)
	}
	checkList(t, all,
		"ex.io/app:1", "ex.io/backup:1?", "ex.io/db:1?", "ex.io/declared:1", "ex.io/direct:1?",
		"ex.io/migrate:1", "ex.io/spare:1?")
}

func TestExcludeMatchesNamesAsPeopleWriteThem(t *testing.T) {
	files := testchart.Files{"templates/a.yaml": pod("a", "busybox:1", "ex.io/a/test-b:1", "ex.io/c:1", "ex.io/c:2")}
	report := find(t, files, images.Options{Exclude: []string{"busybox", "*/test-*", "ex.io/c:1"}})
	checkList(t, report, "ex.io/c:2")
}

func TestFindReadsTheDefaultsOfCRDs(t *testing.T) {
	crd := testchart.CRD("things.ex.io") + "status:\n  image:\n    default: ex.io/thing:1\n"
	checkList(t, find(t, testchart.Files{"crds/a.yaml": crd}, images.Options{}), "ex.io/thing:1")
}

func TestStemIsNotListedBesideItsTag(t *testing.T) {
	files := testchart.Files{"templates/a.yaml": pod("a", "ex.io/a:1") + "      args: [--base-image=ex.io/a]\n"}
	checkList(t, find(t, files, images.Options{}), "ex.io/a:1")
}

func TestFindSaysWhereItMayFallShort(t *testing.T) {
	report := find(t, testchart.Files{
		"templates/a.yaml": pod("a", "ex.io/a:1", `'ex.io/b:{{ required "set b.tag" .Values.tag }}'`),
		"templates/b.yaml": "kind: Agent\nmetadata: {name: b}\nspec: {image: {tag: v1}}\n",
	}, images.Options{})
	checkList(t, report, "ex.io/a:1")
	notices := strings.Join(report.Notices, "\n")
	for _, want := range []string{"set b.tag", "Pod/a does not give a whole name", "Agent/b does not give"} {
		if !strings.Contains(notices, want) {
			t.Errorf("no notice says %q:\n%s", want, notices)
		}
	}
}

func TestFindFailsRatherThanListTooFew(t *testing.T) {
	for name, template := range map[string]string{
		"a template that stops": pod("a", "{{ .Values.image.name }}"),
		"output that is broken": pod("a", "ex.io/a:1") + "  : [\n",
	} {
		_, err := images.Find(t.Context(), pack(t, testchart.Files{"templates/a.yaml": template}), images.Options{})
		if !errors.Is(err, images.ErrIncomplete) || !strings.Contains(err.Error(), "templates/a.yaml") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestCheckRefusesMirrorsThatARuntimeWouldMisread(t *testing.T) {
	for destination, valid := range map[string]bool{
		"ex.io/images":         true,
		"oci://ex.io/images/":  true,
		"localhost:5000":       true,
		"registry/images":      false,
		"https://ex.io/images": false,
		"ex.io/Images":         false,
		"ex.io/images:1":       false,
		"me:secret@ex.io/a":    false,
	} {
		if err := (images.Options{Relocate: destination}).Check(); (err == nil) != valid {
			t.Errorf("%s: got %v", destination, err)
		}
	}
}
