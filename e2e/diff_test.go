//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	clustercheck "github.com/crdsplit/crdsplit/cluster/check"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// diff returns what `crdsplit diff` finds, and checks that its exit code agrees.
func (sh *shell) diff(args ...string) *compat.Report {
	sh.t.Helper()
	r := sh.try("crdsplit", append([]string{"diff", "-o", "json"}, args...)...)
	var report compat.Report
	check(sh.t, json.Unmarshal([]byte(r.stdout), &report))
	if want := 3 * min(report.Count(compat.Breaking), 1); r.code != want {
		sh.t.Fatalf("exit code %d, want %d:\n%s%s", r.code, want, r.stdout, r.stderr)
	}
	return &report
}

// apiVersionWith is one version of a CRD, in flow YAML, whose .spec has the given schema.
func apiVersionWith(name string, storage bool, spec string) string {
	return fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: "+
		"{status: {type: string}, spec: {type: object, %s}}}}}", name, storage, spec)
}

// crdWithVersions is a CRD, in flow YAML, whose kind is its plural with a capital letter.
func crdWithVersions(plural, group string, versions ...string) string {
	return fmt.Sprintf("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, "+
		"metadata: {name: %[1]s.%[2]s}, spec: {group: %[2]s, scope: Namespaced, "+
		"names: {kind: %[3]s, plural: %[1]s}, versions: [%[4]s]}}\n",
		plural, group, kindOfPlural(plural), strings.Join(versions, ", "))
}

func kindOfPlural(plural string) string { return strings.ToUpper(plural[:1]) + plural[1:] }

func fromYAML(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	check(t, yaml.Unmarshal([]byte(text), &object))
	return object
}

// applyCRD offers a CRD to the API server, and reports whether it was accepted.
func (st *stage) applyCRD(document string) bool {
	crd := fromYAML(st.t, document)
	name := crd["metadata"].(map[string]any)["name"].(string)
	path := "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + name + "?fieldManager=chart&force=true"
	code, _ := st.cluster.call(st.t, http.MethodPatch, path, crd, nil)
	return code < http.StatusMultipleChoices
}

func (st *stage) objectPath(plural, version, name string) string {
	return fmt.Sprintf("/apis/%s/%s/namespaces/%s/%s/%s", st.domain, version, st.namespace, plural, name)
}

// applyObject applies an object with more fields in flow YAML, and returns what the API server made of
// it, or nil if it refused. The query must name a field manager.
func (st *stage) applyObject(plural, version, name, fields, query string) (applied map[string]any) {
	object := fromYAML(st.t, fmt.Sprintf("{apiVersion: %s/%s, kind: %s, metadata: {name: %s}, %s}",
		st.domain, version, kindOfPlural(plural), name, fields))
	st.cluster.call(st.t, http.MethodPatch, st.objectPath(plural, version, name)+"?"+query, object, &applied)
	return applied
}

// storeObject creates an object, as soon as its CRD is served.
func (st *stage) storeObject(plural, version, name, fields string) {
	st.t.Helper()
	if !eventually(func() bool { return st.applyObject(plural, version, name, fields, "fieldManager=user") != nil }) {
		st.t.Fatalf("%s %s was not accepted", plural, name)
	}
}

// What an upgrade is seen to do.
const (
	upgradeRejected = "rejected"
	upgradeLoses    = "loses data"
	upgradeRefuses  = "refuses"
	upgradeIsFine   = "fine"
)

// upgradeCase is an edit to a CRD whose .spec has the schema spec, over an object that has the value.
type upgradeCase struct {
	spec, old, with string
	value           string
	first           compat.Kind
	want            string
	// write is what a client then applies to the stored object, under a field manager of its own. It
	// is set for the changes that no stored object is affected by.
	write string
}

func upgradeCases() map[string]upgradeCase {
	const (
		size    = "properties: {a: {type: integer}}"
		text    = "properties: {a: {type: string}}"
		null    = "properties: {a: {type: string, nullable: true}}"
		texts   = "properties: {a: {type: array, maxItems: 9, items: {type: string, maxLength: 20}}}"
		textMap = "properties: {a: {type: object, additionalProperties: {type: string}}}"
		both    = "properties: {a: {type: integer}, b: {type: boolean}}"
		a3, ax  = "{a: 3}", "{a: x}"
	)
	rule := func(text string) string { return fmt.Sprintf("x-kubernetes-validations: [{rule: %q}], ", text) }
	v1 := apiVersionWith("v1", true, size)
	v2 := func(storage bool, spec string) string { return apiVersionWith("v2", storage, spec) }
	unstored := apiVersionWith("v1", false, size)
	more := func(spec, keyword, value string, first compat.Kind, want string) upgradeCase {
		return upgradeCase{spec, "{a: {", "{a: {" + keyword + ", ", value, first, want, ""}
	}
	written := func(c upgradeCase, write string) upgradeCase {
		c.write = write
		return c
	}
	return map[string]upgradeCase{
		"dropped": {size, v1, v2(true, size), a3, compat.StorageVersionRemoved, upgradeRejected, ""},
		"scope":   {size, "Namespaced", "Cluster", a3, compat.ScopeChanged, upgradeRejected, ""},
		"kind":    {size, "kind: Kind", "kind: Other", a3, compat.KindChanged, upgradeRejected, ""},
		"costly": {rule("self.a.all(x, self.a.exists_one(y, x == y))") + texts, "maxItems: 9, ", "", "{a: [x]}",
			compat.CRDInvalid, upgradeRejected, ""},
		"baddefault": more(size, "default: x", a3, compat.CRDInvalid, upgradeRejected),

		"removed": {size, "{a:", "{b:", a3, compat.FieldRemoved, upgradeLoses, ""},
		"pruned": {"x-kubernetes-preserve-unknown-fields: true", "x-kubernetes-preserve-unknown-fields: true", "", a3,
			compat.UnknownFieldsPruned, upgradeLoses, ""},
		"flattened": {textMap, textMap, text, "{a: {k: v}}", compat.FieldRetyped, upgradeLoses, ""},
		"lacking":   {size, v1, v1 + ", " + v2(false, ""), a3, compat.VersionLacksField, upgradeLoses, ""},
		"narrower":  {size, v1, unstored + ", " + v2(true, ""), a3, compat.FieldRemoved, upgradeLoses, ""},
		"reported": {size, "served: true", "served: true, subresources: {status: {}}", a3,
			compat.StatusSubresourceAdded, upgradeLoses, "status: ready"},

		"retyped":  {size, "integer", "boolean", a3, compat.FieldRetyped, upgradeRefuses, ""},
		"required": {both, both, both + ", required: [b]", a3, compat.FieldRequired, upgradeRefuses, ""},
		"tripped": {rule("has(self.a) != has(self.b)") + both, "boolean", "boolean, default: true", a3,
			compat.DefaultConflicts, upgradeRefuses, ""},
		"nullrequired": {null + ", required: [a]", ", nullable: true", "", "{a: null}",
			compat.ValidationTightened, upgradeRefuses, ""},
		"bound":   more(size, "maximum: 1", a3, compat.BoundTightened, upgradeRefuses),
		"enum":    more(text, "enum: [z]", ax, compat.EnumNarrowed, upgradeRefuses),
		"pattern": more(text, "pattern: z", ax, compat.PatternChanged, upgradeRefuses),
		"rule":    more(size, rule("self > 3")+"title: t", a3, compat.RuleAdded, upgradeRefuses),
		"format":  more(text, "format: ipv4", ax, compat.ValidationTightened, upgradeRefuses),
		"narrow":  more(size, "format: int32", "{a: 4000000000}", compat.OtherChange, upgradeIsFine),
		"set": more(texts, "x-kubernetes-list-type: set", "{a: [x, x]}",
			compat.ValidationTightened, upgradeRefuses),
		"immutable": written(more(both, rule("self == oldSelf")+"title: t", a3, compat.FieldImmutable, upgradeRefuses),
			"spec: {a: 4}"),
		"atomic": written(more(textMap, "x-kubernetes-map-type: atomic", "{a: {k: v}}", compat.MergeChanged,
			upgradeRefuses), "spec: {a: {other: v}}"),

		"moved":    {size, v1, unstored + ", " + v2(true, size), a3, compat.StorageVersionChanged, upgradeIsFine, ""},
		"nullable": {null, ", nullable: true", "", "{a: null}", compat.NullDropped, upgradeIsFine, ""},
		"ignored":  more(text, "format: uri-reference", `{a: "%"}`, compat.OtherChange, upgradeIsFine),
		"defaulted": {both, "boolean}}", "boolean, default: true}}, required: [b]", a3,
			compat.DefaultChanged, upgradeIsFine, ""},
	}
}

// TestVerdictsAgreeWithTheAPIServer upgrades a CRD over a stored object for each kind of verdict.
// The API server must do what diff and cluster check said that it would.
func TestVerdictsAgreeWithTheAPIServer(t *testing.T) {
	t.Parallel()
	st := newStage(newShell(t), false)
	cases := upgradeCases()
	upgraded := map[string]string{}
	for plural, c := range cases {
		before := crdWithVersions(plural, st.domain, apiVersionWith("v1", true, c.spec))
		upgraded[plural] = strings.Replace(before, c.old, c.with, 1)
		st.write("old/"+plural+".yaml", before)
		st.write("new/"+plural+".yaml", upgraded[plural])
		if !st.applyCRD(before) {
			t.Fatalf("rejected: %s", before)
		}
	}
	for plural, c := range cases {
		st.storeObject(plural, "v1", "stored", "spec: "+c.value)
	}
	changes := st.diff("old", "new").Changes
	outcomes := st.checkUpgrade("new").CRDs

	for plural, c := range cases {
		name := plural + "." + st.domain
		first := changes[slices.IndexFunc(changes, func(c compat.Change) bool { return c.CRD == name })]
		if first.Kind != c.first || foretoldByDiff(first) != c.want {
			t.Errorf("%s: diff starts with %+v", plural, first)
		}
		outcome := outcomes[slices.IndexFunc(outcomes, func(o clustercheck.Outcome) bool { return o.Name == name })]
		if c.write == "" && foretoldByCheck(outcome) != c.want || c.write != "" && outcome.Affected() {
			t.Errorf("%s: check says %+v", plural, outcome)
		}
		if got := st.observeUpgrade(plural, c, upgraded[plural]); got != c.want {
			t.Errorf("%s: the upgrade %s, want %s", plural, got, c.want)
		}
	}
}

func foretoldByDiff(change compat.Change) string {
	switch {
	case change.Rejected:
		return upgradeRejected
	case change.LosesData:
		return upgradeLoses
	case change.Severity == compat.Breaking:
		return upgradeRefuses
	}
	return upgradeIsFine
}

func foretoldByCheck(outcome clustercheck.Outcome) string {
	switch {
	case len(outcome.Rejections) > 0:
		return upgradeRejected
	case len(outcome.Losses) > 0:
		return upgradeLoses
	case len(outcome.Failures) > 0:
		return upgradeRefuses
	}
	return upgradeIsFine
}

// observeUpgrade applies a CRD, and finds out what then becomes of the case's object.
func (st *stage) observeUpgrade(plural string, c upgradeCase, crd string) string {
	// A default that only the new CRD has shows when the API server has taken it up.
	marked := strings.ReplaceAll(crd, "{status: {type", "{mark: {type: boolean, default: true}, status: {type")
	if !st.applyCRD(marked) {
		return upgradeRejected
	}
	version := "v1"
	if strings.Contains(crd, "name: v2") {
		version = "v2"
	}
	var object map[string]any
	eventually(func() bool {
		object = nil
		return st.cluster.get(st.t, st.objectPath(plural, version, "stored"), &object) && object["mark"] == true
	})
	// A client that reads an object and writes it back, as `kubectl label` does.
	st.cluster.call(st.t, http.MethodPut, st.objectPath(plural, version, "stored"), object, nil)
	object = nil
	st.cluster.get(st.t, st.objectPath(plural, "v1", "stored"), &object)
	spec, _ := object["spec"].(map[string]any)
	if !reflect.DeepEqual(spec["a"], fromYAML(st.t, c.value)["a"]) {
		return upgradeLoses
	}

	fields := cmp.Or(c.write, "spec: "+c.value)
	var written map[string]any
	switch {
	case c.write == "":
		manifest := fromYAML(st.t, "{metadata: {name: new}, "+fields+"}")
		manifest["apiVersion"], manifest["kind"] = object["apiVersion"], object["kind"]
		st.cluster.call(st.t, http.MethodPost, st.objectPath(plural, "v1", "")+"?dryRun=All", manifest, &written)
	case c.first == compat.MergeChanged:
		written = st.applyObject(plural, version, "stored", fields, "fieldManager=another")
	default:
		written = st.applyObject(plural, version, "stored", fields, "fieldManager=another&force=true")
	}
	switch {
	case written == nil:
		return upgradeRefuses
	case strings.HasPrefix(fields, "status") && written["status"] == nil:
		return upgradeLoses
	}
	return upgradeIsFine
}

// TestDroppedWebhookIsForetold drops a webhook whose CA bundle another manager has injected.
func TestDroppedWebhookIsForetold(t *testing.T) {
	t.Parallel()
	st := newStage(newShell(t), false)
	after := crdWithVersions("widgets", st.domain, apiVersionWith("v1", true, ""))
	before := strings.Replace(after, "scope:", "conversion: {strategy: Webhook, webhook: "+
		"{conversionReviewVersions: [v1], clientConfig: {service: {name: a, namespace: b}}}}, scope:", 1)
	st.applyCRD(before)
	bundle, err := json.Marshal(newCertificate(t, t.TempDir()).pem)
	check(t, err)
	st.run("kubectl", "patch", "crd", "widgets."+st.domain, "--type=merge", "--field-manager=injector", "--patch",
		`{"spec":{"conversion":{"webhook":{"clientConfig":{"caBundle":`+string(bundle)+`}}}}}`)

	first := st.diff(st.write("old.yaml", before), st.write("new.yaml", after)).Changes[0]
	if first.Kind != compat.WebhookRemoved || !first.Rejected || st.applyCRD(after) {
		t.Fatalf("diff starts with %+v, or the API server took the CRD", first)
	}
	if report := st.checkUpgrade("old.yaml"); report.CRDs[0].Action != clustercheck.Unchanged {
		t.Errorf("the injected bundle counts as a change: %+v", report)
	}
	_, remedy, _ := strings.Cut(st.checkUpgrade("new.yaml").CRDs[0].Rejections[0], "first run: ")
	st.run("sh", "-c", remedy)
	if st.checkUpgrade("new.yaml").Affected() || !st.applyCRD(after) {
		t.Errorf("%s did not help", remedy)
	}
}

func TestDiffOfRealCharts(t *testing.T) {
	t.Parallel()
	if !flux.available() {
		t.Skip("needs CORPUS")
	}
	for _, test := range []struct {
		name, before, after string
		want                compat.Kind
	}{
		{"flux2", "2.12.4", "2.18.3", compat.StorageVersionRemoved},
		{"traefik", "27.0.2", "41.3.0", compat.CRDRemoved},
		{"s3-chart", "1.0.14", "1.10.0", compat.CRDRemoved},
	} {
		sh := newShell(t)
		after := corpusArchive(upstream{name: test.name, version: test.after})
		report := sh.diff(corpusArchive(upstream{name: test.name, version: test.before}), after)
		if !slices.ContainsFunc(report.Changes, func(c compat.Change) bool { return c.Kind == test.want }) {
			t.Errorf("%s: no %s among %s", test.name, test.want, report.Summary())
		}
		sh.run("crdsplit", "package", after, "--strip-descriptions", "-d", ".")
		for _, name := range []string{test.name, test.name + "-crds"} {
			if report := sh.diff(after, name+"-"+test.after+".tgz"); len(report.Changes) > 0 {
				t.Errorf("%s without descriptions: %s", name, report.Summary())
			}
		}
	}
}
