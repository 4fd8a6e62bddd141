package render_test

import (
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

func TestMain(m *testing.M) {
	log.SetOutput(io.Discard) // Helm warns of each table that meets a scalar.
	os.Exit(m.Run())
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// randomValues draws from few keys, so that the tables of a chart, its subcharts and the user often meet.
func randomValues(random *rand.Rand, depth int) values {
	table := values{}
	for range random.IntN(6) {
		key := pick(random, "a", "b", "c", "d", "on", "sub", "sub", "other", "alias", "global", "tags")
		mustBeTable := len(key) > 2 && random.IntN(30) > 0
		if depth > 0 && (mustBeTable || random.IntN(2) == 0) {
			table[key] = randomValues(random, depth-1)
		} else if !mustBeTable {
			table[key] = pick[any](random, true, false, true, false, nil, "text", []any{nil, values{"a": nil}})
		}
	}
	return table
}

func addRandomChart(random *rand.Rand, files testchart.Files, folder, name string, depth int) {
	var dependencies []values
	for _, sub := range []string{"sub", "other", "sub.other"} {
		if depth == 0 || random.IntN(3) == 0 {
			continue
		}
		addRandomChart(random, files, folder+"charts/"+sub+"/", sub, depth-1)
		for _, alias := range pick(random, nil, []string{""}, []string{""}, []string{"", "alias"}) {
			if alias != "" && sub != "sub" {
				continue
			}
			dependencies = append(dependencies, values{
				"name": sub, "version": pick(random, "1.0.0", "1.0.0", "1.x", "2.0.0"), "alias": alias,
				"condition": pick(random, "", sub+".on", "a.on,on", "global.on", "sub.on,other.a", "global.a.b.on"),
				"tags":      pick(random, nil, []string{"on"}),
			})
		}
	}
	if random.IntN(6) == 0 {
		missing := values{"name": "missing", "version": "1.0.0", "condition": pick(random, "", "sub.on", "on")}
		missing["alias"] = pick(random, "", "c")
		dependencies = append(dependencies, missing)
	}
	random.Shuffle(len(dependencies), reflect.Swapper(dependencies))
	files[folder+"crds/a.yaml"] = ""
	if depth > 0 { // Helm 3 gives one path to the subcharts of a chart that is used twice.
		files[folder+"templates/about.yaml"] = "{{ toJson .Chart }}"
	}
	files[folder+"Chart.yaml"] = testchart.Metadata(name, "dependencies: "+render.JSON(dependencies))
	if random.IntN(4) == 0 {
		files[folder+"Chart.yaml"] = "{apiVersion: v1, version: 1.0.0, name: " + name + "}"
		files[folder+"requirements.yaml"] = "dependencies: " + render.JSON(dependencies)
	}
	files[folder+"values.yaml"] = render.JSON(randomValues(random, 4)) + "\n"
}

func pathsOf(outputs []render.Output) []string {
	var paths []string
	for _, output := range outputs {
		paths = append(paths, output.Path)
	}
	return paths
}

// FuzzValuesMergeAsInHelm holds the folding of values, and their merging in parts, to Helm's plain way.
func FuzzValuesMergeAsInHelm(f *testing.F) {
	for seed := range uint64(30) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		files := testchart.Files{}
		addRandomChart(random, files, "", "app", 2)
		engine, chart := newEngine(t), load(t, files)
		for i := range 6 {
			given := randomValues(random, 3)
			if i%2 == 0 {
				path := pick(random, "", "sub.", "alias.", "sub.other.") + pick(random, "a", "b", "on", "a.b", "c.d")
				given = nested(path, i == 0)
			}
			for _, helm := range render.Helms {
				want, helmErr := engine.For(helm).Native().Render(t.Context(), chart, render.Request{Values: given})
				got, err := engine.For(helm).Render(t.Context(), chart, render.Request{Values: given})
				about := fmt.Sprintf("%s with %s in %q", helm, render.JSON(given), files)
				if (err == nil) != (helmErr == nil) {
					t.Fatalf("%s: Helm says %v, and render says %v", about, helmErr, err)
				}
				if err != nil {
					continue
				}
				diff := cmp.Diff(want.Values, got.Values) + cmp.Diff(textsOf(want), textsOf(got)) +
					cmp.Diff(pathsOf(want.CRDFiles), pathsOf(got.CRDFiles))
				if diff != "" {
					t.Fatalf("%s (-Helm +render):\n%s", about, diff)
				}
			}
		}
	})
}

func TestTheNextVersionOfAChartKeepsItsOwnMetadata(t *testing.T) {
	for _, version := range []string{"1.0.0", "2.0.0"} {
		chart := load(t, testchart.Files{
			"Chart.yaml": "{apiVersion: v2, name: app, version: " + version +
				", dependencies: [{name: sub, version: " + version + "}]}",
			"templates/a.yaml":      "{{ .Subcharts.sub.Chart.Version }} {{ (first .Chart.Dependencies).Version }}",
			"charts/sub/Chart.yaml": "{apiVersion: v2, name: sub, version: " + version + "}",
		})
		for _, helm := range render.Helms {
			got, err := newEngine(t).For(helm).Render(t.Context(), chart, render.Request{})
			if err != nil {
				t.Fatal(err)
			}
			if text := got.Templates[0].Text; text != version+" "+version {
				t.Errorf("%s renders version %s as %q", helm, version, text)
			}
		}
	}
}

func TestSortingTheTagsOfADependencyChangesNoLaterRender(t *testing.T) {
	chart := load(t, testchart.Files{
		"Chart.yaml":            testchart.Metadata("app", "dependencies: [{name: sub, version: 1.0.0, tags: [b, a]}]"),
		"templates/a.yaml":      "{{ with (first .Chart.Dependencies).Tags }}{{ . }}{{ $_ := sortAlpha . }}{{ end }}",
		"charts/sub/Chart.yaml": testchart.Metadata("sub"),
	})
	for range 2 {
		got, err := newEngine(t).Render(t.Context(), chart, render.Request{})
		if err != nil {
			t.Fatal(err)
		}
		if text := got.Templates[0].Text; text != "[b a]" {
			t.Errorf("the tags are %s", text)
		}
	}
}
