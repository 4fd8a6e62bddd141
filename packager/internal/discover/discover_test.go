package discover_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// tryFind takes stock of a chart that is written as for [testchart.FromTxtar].
func tryFind(t *testing.T, files string) (*discover.Inventory, error) {
	t.Helper()
	chart, err := chartfile.Load(testchart.FromTxtar(txtar.Parse([]byte(files))).Pack(t))
	if err != nil {
		t.Fatal(err)
	}
	engine, err := render.NewEngine(render.Cluster{})
	if err != nil {
		t.Fatal(err)
	}
	return discover.Find(t.Context(), engine, chart, discover.Options{})
}

func find(t *testing.T, files string) *discover.Inventory {
	t.Helper()
	inv, err := tryFind(t, files)
	if err != nil {
		t.Fatal(err)
	}
	return inv
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func TestKnownCRDsHaveTheirGates(t *testing.T) {
	inv := find(t, `
-- Chart.yaml --
{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: sub, version: 1.0.0, alias: db, condition: db.use}]}
-- values.yaml --
{extra: false, db: {use: false}}
-- crds/a.yaml --
@crd as.example.com
-- templates/b.yaml --
{{- if .Values.extra }}
@crd bs.example.com
{{- end }}
-- charts/sub/Chart.yaml --
@chart sub
-- charts/sub/templates/c.yaml --
{{- if not .Values.skip }}
@crd cs.example.com
{{- end }}
`)
	var got []string
	for _, known := range inv.Known {
		got = append(got, fmt.Sprint(known.Name, " ", known.Instance.Location(known.File), known.Gates))
	}
	same(t, []string{
		"as.example.com crds/a.yaml[]",
		"bs.example.com templates/b.yaml[extra]",
		"cs.example.com charts/db/templates/c.yaml[db.use db.skip]",
	}, got)
}

func TestWhatMustStayInTheParent(t *testing.T) {
	inv := find(t, `
-- templates/alone.yaml --
@crd alones.example.com
-- templates/mixed.yaml --
@crd mixeds.example.com
{{- if .Values.role }}
---
@object Role reader
{{- end }}
-- templates/summed.yaml --
@crd summeds.example.com
-- templates/writer.yaml --
{{- $_ := set .Values "seen" true }}
@crd writers.example.com
-- templates/deployment.yaml --
@object Deployment app
# {{ include (print .Template.BasePath "/summed.yaml") . | sha256sum }} {{ .Values.seen }}
-- templates/role.yaml --
@object Role mentions
# CustomResourceDefinition
`)
	stays := map[string]string{}
	for _, template := range inv.Templates {
		stays[template.File] = template.Stays
	}
	same(t, map[string]string{
		"templates/alone.yaml":  "",
		"templates/mixed.yaml":  "it also makes objects that are not CRDs",
		"templates/summed.yaml": "templates/deployment.yaml includes it",
		"templates/writer.yaml": "it sets values that templates/deployment.yaml reads",
	}, stays)
}

func TestTheValuesThatTurnCRDsOn(t *testing.T) {
	gated := func(condition, rest string) string {
		return "{{- if " + condition + " }}\n@crd as.example.com\n" + rest + "{{- end }}\n"
	}
	const (
		first     = "-- templates/a.yaml --\n"
		generated = "  conversion: {caBundle: {{ randAlpha 20 }}}\n"
		required  = "  conversion: {url: {{ required \"give a URL\" .Values.url }}}\n"
	)
	plain := "-- templates/b.yaml --\n" + gated(".Values.b", "")
	for name, test := range map[string]struct{ files, want string }{
		"on already": {first + gated("true", ""), `null`},
		"only those needed": {
			"-- values.yaml --\nb: true\n" + first + gated("and .Values.a .Values.b", ""),
			`{"a":true}`,
		},
		"a string": {first + gated(`eq .Values.mode "full"`, ""), `{"mode":"full"}`},
		"through a helper": {
			"-- templates/_h.tpl --\n{{ define `on` }}{{ if .Values.x }}yes{{ end }}{{ end }}\n" +
				first + gated("include `on` .", ""),
			`{"x":true}`,
		},
		"plain before generated": {first + gated(".Values.a", generated) + plain, `{"b":true}`},
		"plain before required":  {first + gated(".Values.a", required) + plain, `{"b":true}`},
		"generated before none":  {first + gated(".Values.a", generated), `{"a":true}`},
		"no setting that only hides the need": {
			"-- values.yaml --\n{a: false, own: false}\n" +
				first + gated(".Values.a", "{{- if not .Values.own }}\n"+generated+"{{- end }}\n"),
			`{"a":true}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			same(t, test.want, render.JSON(find(t, test.files).CRDValues))
		})
	}
}

func TestJobs(t *testing.T) {
	inv := find(t, `
-- values.yaml --
purge: false
purgeCommand: [kubectl, delete, crds, --all]
migrateCommand: [app, migrate]
sync: {enabled: true, args: [apply, -f, /crds]}
-- crds/a.yaml --
@crd as.example.com
-- files/setup.sh --
kubectl apply -f https://example.com/crds.yaml
-- templates/7-off-from-values.yaml --
{{- if .Values.purge }}
@object Job wipe
command: {{ toJson .Values.purgeCommand }}
---
@object Job migrate
command: {{ toJson .Values.migrateCommand }}
{{- end }}
-- templates/6-script-on-one-line.yaml --
@object ConfigMap short
data: {"up.sh": "set -e\nkubectl apply -f /crds/"}
---
@object Job up
command: [sh, /scripts/up.sh]
-- templates/5-off.yaml --
{{- if .Values.purge }}
@object Job purge
args: [delete, crd, as.example.com]
{{- end }}
-- templates/4-from-values.yaml --
{{- if .Values.sync.enabled }}
@object CronJob sync
args: {{ toJson .Values.sync.args }}
{{- end }}
-- templates/3-needs-values.yaml --
@object Job upgrade
args: [upgrade-crds, {{ .Values.no.such }}]
-- templates/2-script-in-a-file.yaml --
@object Pod setup
command: [sh, /scripts/setup.sh]
-- templates/1-script-in-a-map.yaml --
@object ConfigMap scripts
data:
  bye.sh: |
    kubectl delete crds --all
  other.sh: |
    kubectl apply -f /crds
---
@object Job bye
command: [/scripts/bye.sh]
-- templates/0-neither.yaml --
@object Job tidy
args: [delete, job, upgrade-crds]
`)
	same(t, []discover.Job{
		{File: "templates/7-off-from-values.yaml", Kind: "Job", Deletes: true, Off: []string{"purge=false"}},
		{File: "templates/6-script-on-one-line.yaml", Kind: "Job", Applies: true, Default: true},
		{File: "templates/5-off.yaml", Kind: "Job", Deletes: true, Off: []string{"purge=false"}},
		{
			File: "templates/4-from-values.yaml", Kind: "CronJob",
			Applies: true, Default: true, Off: []string{"sync.enabled=false"},
		},
		{File: "templates/3-needs-values.yaml", Kind: "Job", Applies: true, Default: true},
		{File: "templates/2-script-in-a-file.yaml", Kind: "Pod", Applies: true, Default: true, Foreign: true},
		{File: "templates/1-script-in-a-map.yaml", Kind: "Job", Deletes: true, Default: true},
	}, inv.Jobs)
}

func TestFixedWebhooks(t *testing.T) {
	crd := func(name, client string) string {
		return "@crd " + name + "\n  conversion: {strategy: Webhook, webhook: {clientConfig: " + client + "}}\n---\n"
	}
	inv := find(t, "-- Chart.yaml --\n@chart app\ndependencies: [{name: sub, version: 1.0.0, condition: use}]\n"+
		"-- values.yaml --\nuse: false\n"+
		"-- charts/sub/Chart.yaml --\n@chart sub\n"+
		"-- charts/sub/crds/a.yaml --\n"+
		crd("offs.example.com", "{url: 'https://hook.off.svc'}")+
		"-- crds/a.yaml --\n"+
		crd("statics.example.com", "{service: {name: hook, namespace: system}}")+
		crd("outsides.example.com", "{url: 'https://example.com/convert'}")+
		"-- templates/c.yaml --\n{{ if .Values.more }}\n"+
		crd("mores.example.com", "{url: 'https://hook.more.svc'}, conversionReviewVersions: [v1]")+"{{ end }}\n"+
		"-- templates/b.yaml --\n"+
		crd("followers.example.com", "{service: {name: hook, namespace: {{ .Release.Namespace }}}}")+
		crd("halves.example.com", "{url: 'https://{{ .Release.Name }}.system.svc'}"))
	same(t, []discover.FixedWebhook{
		{CRD: "halves.example.com", Target: "https://release-name.system.svc"},
		{CRD: "mores.example.com", Target: "https://hook.more.svc"},
		{CRD: "offs.example.com", Target: "https://hook.off.svc"},
		{CRD: "statics.example.com", Target: "system/hook"},
	}, inv.FixedWebhooks)
}

func TestRemoteSchemas(t *testing.T) {
	for schema, want := range map[string]string{
		`{"properties": {"a": {"$ref": "http://a.test/s.json#/b"}}}`:                 "http://a.test/s.json",
		`{"$id": "http://a.test/v.json", "items": {"$ref": "other.json"}}`:           "http://a.test/other.json",
		`{"$schema": "http://a.test/meta"}`:                                          "http://a.test/meta",
		`{"$schema": "http://json-schema.org/draft-07/schema#"}`:                     "",
		`{"$ref": "http://a.test/in", "$defs": {"in": {"$id": "http://a.test/in"}}}`: "",
		`{"default": {"$ref": "http://a.test/only-data"}}`:                           "",
	} {
		got := ""
		for _, remote := range find(t, "-- values.schema.json --\n"+schema).RemoteSchemas {
			got = remote.URL
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", schema, got, want)
		}
	}
}

func TestLooseFiles(t *testing.T) {
	inv := find(t, `
-- README.md --
@crd examples.example.com
-- bases/a.yaml --
@crd as.example.com
-- bases/patch.yaml --
@object CustomResourceDefinition as.example.com
`)
	same(t, []string{"bases/a.yaml"}, inv.LooseFiles)
}

func TestRefusals(t *testing.T) {
	const missing = "-- Chart.yaml --\n{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: gone}]}\n"
	for files, want := range map[string]struct {
		reason error
		says   string
	}{
		missing:                               {discover.ErrMissingDependency, `"gone"`},
		"-- crds/a.yaml --\n@crd No_Name\n":   {chartfile.ErrInvalid, "crds/a.yaml"},
		"-- templates/a.yaml --\n{{ end }}\n": {render.ErrTemplate, "templates/a.yaml:1"},
	} {
		_, err := tryFind(t, files)
		if !errors.Is(err, want.reason) || !strings.Contains(err.Error(), want.says) {
			t.Errorf("%q: got %v", files, err)
		}
	}
}
