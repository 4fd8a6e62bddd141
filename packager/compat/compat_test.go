package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

const (
	widgets = "widgets.example.com"
	stored  = "{name: v1, served: true, storage: true}"
	beta    = "{name: v1beta1, served: true}"
)

// crdWith is a v1 CRD with more keys of its spec, in flow YAML.
func crdWith(keys string) string {
	if !strings.Contains(keys, "scope:") {
		keys += ", scope: Namespaced"
	}
	if !strings.Contains(keys, "names:") {
		keys += ", names: {kind: Widget, plural: widgets}"
	}
	if !strings.Contains(keys, "versions:") {
		keys += ", " + versions(stored)
	}
	return "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n" +
		"spec: {group: example.com, " + strings.TrimPrefix(keys, ", ") + "}\n"
}

func versions(list ...string) string { return "versions: [" + strings.Join(list, ", ") + "]" }

func withRoot(version, root string) string {
	return strings.TrimSuffix(version, "}") + ", schema: {openAPIV3Schema: " + root + "}}"
}

// crdWithSpec is a CRD whose .spec has the given schema.
func crdWithSpec(schema string) string {
	return crdWith(versions(withRoot(stored, "{type: object, properties: {spec: {"+schema+"}}}")))
}

func inBlocks(t testing.TB, document string) string {
	t.Helper()
	text, err := yaml.JSONToYAML([]byte(document))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func mustCompare(t testing.TB, before, after string) *Report {
	t.Helper()
	report, err := Compare(Set{widgets: []byte(before)}, Set{widgets: []byte(after)})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// brief is like "field-removed v1 .spec.a; field-added v1 .spec.b". It leaves out what the API
// server's validation says, so that tests need not spell whole CRDs.
func brief(changes []Change) string {
	var lines []string
	for _, c := range changes {
		if c.Kind != CRDInvalid {
			lines = append(lines, flatten(" ", string(c.Kind), c.Version, c.Path))
		}
	}
	return strings.Join(lines, "; ")
}

// pair gives the changes from a to b, and from b back to a.
type pair struct{ name, a, b, forward, back string }

func checkPairs(t *testing.T, crd func(string) string, pairs []pair) {
	for _, p := range pairs {
		t.Run(p.name, func(t *testing.T) {
			// Flow YAML is parsed whole, and block YAML a level at a time.
			for _, a := range []string{crd(p.a), inBlocks(t, crd(p.a))} {
				for _, b := range []string{crd(p.b), inBlocks(t, crd(p.b))} {
					if got := brief(mustCompare(t, a, b).Changes); got != p.forward {
						t.Fatalf("got %q, want %q, from\n%s\nto\n%s", got, p.forward, a, b)
					}
					if got := brief(mustCompare(t, b, a).Changes); got != p.back {
						t.Fatalf("got %q, want %q, from\n%s\nto\n%s", got, p.back, b, a)
					}
				}
			}
		})
	}
}

func TestDefinitionChanges(t *testing.T) {
	const (
		names   = "names: {kind: Widget, plural: widgets, "
		webhook = ", conversion: {strategy: Webhook, webhook: {clientConfig: {url: 'https://example.com'}}}"
		service = "conversion: {strategy: Webhook, webhook: {clientConfig: {service: {name: a, namespace: b}}}}"
	)
	v1With := func(keys string) string { return versions("{name: v1, served: true, storage: true, " + keys + "}") }
	v1Root := func(root string) string { return versions(withRoot(stored, root)) }
	checkPairs(t, crdWith, []pair{
		{"scope", "scope: Cluster", "", "scope-changed", "scope-changed"},
		{"kind", "names: {kind: Gadget, listKind: WidgetList, singular: widget}", "", "kind-changed", "kind-changed"},
		{"default names", names + "singular: widget, listKind: WidgetList}", "", "", ""},
		{"singular", names + "singular: w}", "", "name-removed", "name-removed"},
		{"short name", names + "shortNames: [w]}", "", "name-removed", "other"},
		{"version", versions(beta, stored), "", "version-removed v1beta1", "version-added v1beta1"},
		{"versions reordered", versions(beta, stored), versions(stored, beta), "", ""},
		{"served", versions(beta, stored), versions("{name: v1beta1}", stored),
			"version-unserved v1beta1", "version-added v1beta1"},
		{"webhook of several versions", versions(beta, stored) + webhook, versions(beta, stored),
			"conversion-removed", "other"},
		{"webhook of one version", webhook, "", "other", "other"},
		{"webhook whose CA is injected", service, "", "webhook-removed", "other"},
		{"deprecated", "", v1With("deprecated: true"), "version-deprecated v1", ""},
		{"status", v1With("subresources: {status: {}}"), v1With("subresources: {}"),
			"subresource-removed v1", "status-subresource-added v1"},
		{"status that no object had", v1Root("{type: object}"),
			v1With("subresources: {status: {}}, schema: {openAPIV3Schema: {type: object}}"),
			"other v1", "subresource-removed v1"},
		{"scale", v1With("subresources: {scale: {specReplicasPath: .spec.a}}"), "",
			"subresource-removed v1", "other v1"},
		{"selectable", v1With("selectableFields: [{jsonPath: .spec.a}]"), "",
			"selectable-field-removed v1 .spec.a", "other v1 .spec.a"},
		{"columns", v1With("additionalPrinterColumns: [{name: A}]"), "", "other v1", "other v1"},
		{"column description", v1With("additionalPrinterColumns: [{name: A, description: b}]"),
			v1With("additionalPrinterColumns: [{name: A}]"), "", ""},
		{"built-in fields", v1Root("{required: [kind], properties: {kind: {type: string}, metadata: {type: object}}}"),
			"", "", ""},
		{"a limit on the name", "", v1Root("{properties: {metadata: {properties: {name: {maxLength: 9}}}}}"),
			"bound-tightened v1 .metadata.name", "validation-loosened v1 .metadata.name"},
	})
}

func TestFieldsLostBetweenVersions(t *testing.T) {
	const (
		hasA       = "{properties: {a: {type: string}}}"
		storedBeta = "{name: v1beta1, served: true, storage: true}"
		v2         = "{name: v2, served: true}"
		webhook    = ", conversion: {strategy: Webhook}"
		moved      = "storage-version-changed v1; version-added v1"
		movedBack  = "storage-version-removed v1; storage-version-changed v1beta1"
	)
	oldStorage := versions(withRoot(storedBeta, hasA))
	newStorage := versions(withRoot(beta, hasA), stored)
	withA := withRoot(stored, hasA)
	checkPairs(t, crdWith, []pair{
		{"storage moves", versions(storedBeta), versions(beta, stored), moved, movedBack},
		{"storage moves and drops a field", oldStorage, newStorage, "field-removed v1beta1 .a; " + moved, movedBack},
		{"both versions drop the field", oldStorage, versions(beta, stored),
			"field-removed v1beta1 .a; " + moved, movedBack + "; field-added v1beta1 .a"},
		{"a webhook converts the field", oldStorage + webhook, newStorage + webhook, moved, movedBack},
		{"a new version lacks a field", versions(withA), versions(withA, v2),
			"version-lacks-field v2 .a; version-added v2", "version-removed v2"},
		{"a webhook fills the gap", versions(withA) + webhook, versions(withA, v2) + webhook,
			"version-added v2", "version-removed v2"},
		{"a version that lacks a field is served again", versions(withA, "{name: v1beta1}"), versions(withA, beta),
			"version-lacks-field v1beta1 .a; version-added v1beta1", "version-unserved v1beta1"},
		{"the preferred version misses a new field", versions(stored, v2), versions(withA, v2),
			"version-lacks-field v2 .a; field-added v1 .a", "field-removed v1 .a"},
		{"an older version misses a new field", versions(stored, beta), versions(withA, beta),
			"field-added v1 .a; other v1beta1 .a", "field-removed v1 .a"},
		{"a new field is never stored", versions(stored, v2), versions(stored, withRoot(v2, hasA)),
			"version-lacks-field v2 .a; field-added v2 .a", "field-removed v2 .a"},
		{"an old gap is no change", versions(withA, v2), versions(withA, v2) + ", scope: Cluster",
			"scope-changed", "scope-changed"},
	})
}

func TestBundleChanges(t *testing.T) {
	annotated := func(annotation string) string {
		return "metadata:\n  annotations:\n    gateway.networking.k8s.io/" + annotation + "\n" + crdWith("")
	}
	checkPairs(t, annotated, []pair{
		{"version", "bundle-version: v1.10.0", "bundle-version: v1.9.2", "bundle-changed", ""},
		{"not a version", "bundle-version: v1.10.0", "bundle-version: main", "", ""},
		{"channel", "channel: standard", "channel: experimental", "bundle-changed", ""},
		{"another annotation", "owner: a", "owner: b", "", ""},
	})
}

func TestV1beta1(t *testing.T) {
	old := func(keys string) string {
		return "apiVersion: apiextensions.k8s.io/v1beta1\n" +
			"spec: {group: example.com, version: v1, names: {kind: Widget, plural: widgets}" + keys + "}"
	}
	const validation = ", validation: {openAPIV3Schema: {type: object, properties: {spec: {type: string}}}}"
	keepsAll := crdWith(versions(withRoot(stored, "{x-kubernetes-preserve-unknown-fields: true}")))
	for _, test := range []struct{ name, before, after, want string }{
		{"the same CRD in v1", old(validation + ", preserveUnknownFields: false"), crdWithSpec("type: string"), ""},
		{"v1 starts to prune", old(validation), crdWithSpec("type: string"), "unknown-fields-pruned v1 ."},
		{"v1 keeps everything", old(""), keepsAll, "validation-loosened v1 ."},
		{"nothing is pruned", old(validation), old(""), "validation-loosened v1 .spec"},
		{"a schema arrives", old(""), old(validation), "field-retyped v1 .spec"},
	} {
		if got := brief(mustCompare(t, test.before, test.after).Changes); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestWorstComesFirst(t *testing.T) {
	const unread = "not even: [YAML"
	report, err := Compare(
		Set{"b": nil, widgets: []byte(crdWith("scope: Cluster")), "same": []byte(unread)},
		Set{"a": nil, widgets: []byte(crdWith("")), "same": []byte(unread)})
	if err != nil {
		t.Fatal(err)
	}
	if got, want := brief(report.Changes), "scope-changed; crd-removed; crd-added"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if diff := cmp.Diff([]string{"b", widgets}, report.Broken()); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(report.Changes[:1], report.Severe().Changes); diff != "" {
		t.Error(diff)
	}
}

func TestUnreadableCRDIsNamed(t *testing.T) {
	for _, broken := range []string{"spec: [", "apiVersion: v2", crdWith("versions: 3")} {
		_, err := Compare(Set{widgets: []byte(crdWith(""))}, Set{widgets: []byte(broken)})
		if err == nil || !strings.HasPrefix(err.Error(), "CRD widgets.example.com: new copy: ") {
			t.Errorf("%q: got %v", broken, err)
		}
	}
}

func TestMarkdownEscapesTheChartsText(t *testing.T) {
	var out strings.Builder
	mustCompare(t, crdWithSpec("type: string"), crdWithSpec(`type: string, pattern: "<b>|\n# x"`)).WriteMarkdown(&out)
	want := "| `widgets.example.com` | v1 | `.spec` | pattern \\<b\\>\\| \\# x added |\n"
	if !strings.Contains(out.String(), want) {
		t.Errorf("no %q in:\n%s", want, &out)
	}
}

func TestReportFoldsAllButTheSevere(t *testing.T) {
	var before, after string
	for i := range 8 {
		before += fmt.Sprintf("gone%d: {type: string}, bound%[1]d: {type: string}, ", i)
		after += fmt.Sprintf("bound%d: {type: string, maxLength: 3}, ", i)
	}
	object := func(fields string) string { return crdWithSpec("type: object, properties: {" + fields + "}") }
	report := mustCompare(t, object(before), object(after))

	var text, all, page strings.Builder
	report.WriteText(&text)
	report.WriteAll(&all)
	report.WriteMarkdown(&page)
	open, _, _ := strings.Cut(page.String(), "<details>")
	for listing, want := range map[string][2]int{text.String(): {8, 5}, all.String(): {8, 8}, open: {8, 0}} {
		got := [2]int{strings.Count(listing, ".spec.gone"), strings.Count(listing, ".spec.bound")}
		if got != want {
			t.Errorf("%v losses and bounds are listed, want %v:\n%s", got, want, listing)
		}
	}
	if report.Folded() != 3 || !strings.Contains(text.String(), "and 3 more, in 1 CRD") {
		t.Errorf("%d changes are folded in:\n%s", report.Folded(), &text)
	}
}
