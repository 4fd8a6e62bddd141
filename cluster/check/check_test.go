package check

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/internal/apiserver"
	"github.com/crdsplit/crdsplit/packager/compat"
)

const widgets = "widgets.example.com"

// crdOf is a CRD with served versions, each given as its name and then the schemas of its root's
// fields. The last is the storage version.
func crdOf(versions ...string) []byte {
	var list []string
	for i, version := range versions {
		name, fields, _ := strings.Cut(version, " ")
		list = append(list, fmt.Sprintf(
			"{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {%s}}}}",
			name, i == len(versions)-1, fields))
	}
	return fmt.Appendf(nil, "{apiVersion: apiextensions.k8s.io/v1, spec: {group: example.com, scope: Cluster, "+
		"names: {kind: Widget, plural: widgets}, versions: [%s]}}", strings.Join(list, ", "))
}

func TestOnlyWhatTheUpgradeCausesCounts(t *testing.T) {
	const (
		a     = " a: {type: integer}"
		small = " a: {type: integer, maximum: 1}"
		b     = " b: {type: integer}"
		newC  = ", c: {type: string}"
	)
	for _, test := range []struct {
		name       string
		live, next []string
		want       string
	}{
		{"a field goes", []string{"v1" + a}, []string{"v1" + b}, "[{v1 .a }] []"},
		{"a bound arrives", []string{"v1" + a}, []string{"v1" + small},
			"[] [{v1 .a Invalid value: should be less than or equal to 1}]"},
		{"the object fails already", []string{"v1" + small}, []string{"v1" + small + newC}, "[] []"},
		{"the storage version lacks it", []string{"v1" + a}, []string{"v1" + a, "v2" + b}, "[{v2 .a }] []"},
		{"a new served version lacks it", []string{"v1" + a}, []string{"v2", "v1" + a}, "[{v2 .a }] []"},
		{"an old version never had it", []string{"v1beta1" + b, "v1" + a}, []string{"v1beta1", "v1" + a}, "[] []"},
	} {
		live, err := apiserver.Decode(crdOf(test.live...))
		if err != nil {
			t.Fatal(err)
		}
		u, err := compare(widgets, live, crdOf(test.next...))
		if err != nil {
			t.Fatal(err)
		}
		pass := u.readings()[0]
		if err := u.compile(pass); err != nil {
			t.Fatal(err)
		}
		object := map[string]any{"apiVersion": "example.com/v1", "kind": "Widget", "a": int64(3)}
		if got := fmt.Sprint(pass.judge(t.Context(), object)); got != test.want {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}

func TestStepThrough(t *testing.T) {
	history := func(crds ...[]byte) History {
		return func(context.Context) iter.Seq2[string, compat.Set] {
			return func(yield func(string, compat.Set) bool) {
				for i, crd := range crds {
					if !yield(fmt.Sprint(len(crds)-i), compat.Set{widgets: crd}) {
						return
					}
				}
			}
		}
	}
	stuck := []Outcome{{Name: widgets, storage: "v1", stored: []string{"v1"}, DroppedVersions: []string{"v1"}}}
	for want, versions := range map[string]History{
		"3": history(crdOf("v2"), crdOf("v1", "v2"), crdOf("v1", "v2"), crdOf("v1")),
		"1": history(crdOf("v3"), crdOf("v2", "v3"), crdOf("v1", "v2")),
		"":  history(crdOf("v2"), crdOf("v2", "v1")),
	} {
		report := Report{CRDs: slices.Clone(stuck)}
		report.planSteps(t.Context(), versions)
		if report.Through != want {
			t.Errorf("got %q, want %q", report.Through, want)
		}
	}
}

func TestACompanionsValuesChooseItsCRDs(t *testing.T) {
	companion := &release.Revision{
		Chart: release.ChartMetadata{Annotations: map[string]string{"crdsplit/companion-of": "app"}},
		Values: map[string]any{
			"exclude": []any{"b.one.io"},
			"groups":  map[string]any{"one-io": true, "two-io": false},
		},
	}
	chosen := chosenBy(companion, compat.Set{"a.one.io": nil, "b.one.io": nil, "c.two.io": nil})
	if got := slices.Collect(maps.Keys(chosen)); !slices.Equal(got, []string{"a.one.io"}) {
		t.Errorf("got %v", got)
	}
}
