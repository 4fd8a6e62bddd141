package mirror

import (
	"testing"

	"github.com/crdsplit/crdsplit/internal/testserver"
)

func TestSharedCRDs(t *testing.T) {
	const name = "exports.services.example.com"
	member := func(chart, shared string) testserver.Chart {
		return testserver.NewChart(t, chart, "1.0.0", map[string]string{
			"crds/own.yaml":    crd("things." + chart + ".example.com"),
			"crds/shared.yaml": shared,
		})
	}
	const defaultOf = "            default: "
	f := newFixture(t,
		member("a", crd(name)+defaultOf+"80\n"),
		member("b", "# generated\n"+crd(name)+defaultOf+"80\n"),
		member("c", crd(name)+defaultOf+"'80'\n"),
		operator(t, "d", "1.0.0"))
	entries := []string{"name: a", "name: b", "name: c, crdsName: c-types", "name: d"}
	f.sync(f.config(entries...), Options{},
		"a 1.0.0 published, b 1.0.0 published, c 1.0.0 published, d 1.0.0 published")

	config := f.config(append(entries, "\nshared: [{name: s, groups: [services.example.com], from: b}]")...)
	const members = "a 1.0.0 unchanged, b 1.0.0 unchanged, c 1.0.0 unchanged, d 1.0.0 unchanged, "
	f.sync(config, Options{}, members+"s 1.0.0 published")
	report := f.sync(config, Options{Locked: true}, members+"s 1.0.0 unchanged")
	f.wantNoDownloads()
	copies := [][]Carrier{{{"a", "1.0.0"}, {"b", "1.0.0"}}, {{"c", "1.0.0"}}}
	wantEqual(t, []Overlap{{CRD: name, Copies: copies}}, report.Overlaps)

	const off = "groups.services-example-com=false"
	wantEqual(t, []Member{
		{"a", []string{"a-crds." + off}, "a-crds", []string{off}},
		{"b", []string{"b-crds." + off}, "b-crds", []string{off}},
		{"c", []string{"c-types." + off}, "c-types", []string{off}},
	}, report.SharedCharts[0].Members)
}
