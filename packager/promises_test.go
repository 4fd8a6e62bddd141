package packager_test

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager"
)

// Helm warns on the standard logger of every null that the tests give a condition.
func init() { log.SetOutput(io.Discard) }

// judge holds a split to its promises with Helm's own engine.
type judge struct {
	*testing.T
	upstream []byte
	pair     *packager.Pair
	// helm is the name of the Helm that renders. Default: helm3.
	helm string
	// mayRefuse tells whether the parent or the companion may fail with this error.
	mayRefuse func(err error) bool
}

// objects are those of one render: first those of crds/ in their order, and then the others.
type objects []testchart.Object

func isCRD(o testchart.Object) bool { return o.Kind == "CustomResourceDefinition" }

func (all objects) without(drop func(testchart.Object) bool) objects {
	return slices.DeleteFunc(slices.Clone(all), drop)
}

func (all objects) crds() objects {
	return all.without(func(o testchart.Object) bool { return !isCRD(o) })
}

func (all objects) others() objects { return all.without(isCRD) }

func (all objects) names() string {
	var names []string
	for _, o := range all {
		names = append(names, o.Name)
	}
	return strings.Join(names, " ")
}

// specs returns the spec of the first copy of each CRD. Helm skips a crd-install hook, so any other copy wins.
func (all objects) specs() map[string]any {
	specs := map[string]any{}
	for _, deadHook := range []bool{false, true} {
		for _, crd := range all.crds() {
			if specs[crd.Name] == nil && deadHook == (crd.Annotations()["helm.sh/hook"] == "crd-install") {
				specs[crd.Name] = crd.Fields["spec"]
			}
		}
	}
	return specs
}

func (all objects) unprotected() objects {
	for _, crd := range all.crds() {
		delete(crd.Annotations(), "helm.sh/resource-policy")
		delete(crd.Annotations(), "argocd.argoproj.io/sync-options")
	}
	return all
}

func groupOf(crd string) string {
	_, group, _ := strings.Cut(crd, ".")
	return group
}

func (j judge) render(archive []byte, release string, sets ...string) (objects, error) {
	j.Helper()
	values, err := packager.ReadValues(nil, sets)
	if err != nil {
		j.Fatal(err)
	}
	rendered, err := testchart.Helms[cmp.Or(j.helm, "helm3")](archive, release, values)
	if err != nil {
		return nil, err
	}
	all, err := rendered.Objects()
	if err != nil {
		j.Fatal(err)
	}
	return all, nil
}

// split renders the parent or the companion, checks the protection of its CRDs, and takes that off.
func (j judge) split(archive []byte, release string, sets ...string) (all objects, ok bool) {
	j.Helper()
	all, err := j.render(archive, release, sets...)
	return j.accept(all, err, sets)
}

func (j judge) accept(all objects, err error, sets []string) (objects, bool) {
	j.Helper()
	if err != nil && (j.mayRefuse == nil || !j.mayRefuse(err)) {
		j.Errorf("%s, %v: %v", j.helm, sets, err)
	}
	for _, crd := range all.crds() {
		options := fmt.Sprint(crd.Annotations()["argocd.argoproj.io/sync-options"])
		if crd.Annotations()["helm.sh/resource-policy"] != "keep" ||
			!strings.Contains(options, "Prune=false,Delete=false") {
			j.Errorf("%v: %s is not protected: %v", sets, crd.Name, crd.Annotations())
		}
	}
	return all.unprotected(), err == nil
}

func (j judge) same(what string, sets []string, want, got any) {
	j.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		j.Errorf("%s, with %s %v (-upstream +split):\n%s", what, j.helm, sets, diff)
	}
}

// specsVia returns each CRD's spec by name, and checks that they all arrive one way, as no hook.
func (j judge) specsVia(all objects, inFolder bool) map[string]any {
	j.Helper()
	seen := map[string]bool{}
	for _, crd := range all.crds() {
		if crd.InFolder != inFolder || !inFolder && (seen[crd.Name] || crd.Annotations()["helm.sh/hook"] != nil) {
			j.Errorf("%s arrives twice, as a hook, or the wrong way", crd.Name)
		}
		seen[crd.Name] = true
	}
	return all.specs()
}

var advice = regexp.MustCompile(`--set (\S+)`)

// switched renders the parent with some switches. Where Helm's conditions cannot express
// them, it does as the message says.
func (j judge) switched(sets []string, switches ...string) (given []string, all objects, ok bool) {
	j.Helper()
	given = slices.Clone(sets)
	for _, s := range switches {
		given = append(given, j.pair.Companion.Metadata.Name+"."+s)
	}
	for {
		rendered, err := j.render(j.pair.Parent.Data, "rel", given...)
		if err == nil || format.RefusalIn(err.Error()) != format.RefusalConditions {
			all, ok = j.accept(rendered, err, given)
			return given, all, ok
		}
		for _, match := range advice.FindAllStringSubmatch(err.Error(), -1) {
			if slices.Contains(given, match[1]) {
				j.Fatalf("%v: the advice has been followed already: %v", given, err)
			}
			given = append(given, match[1])
		}
	}
}

// parent checks, for one set of values, that it is a drop-in, each switch, and the protection.
func (j judge) parent(sets ...string) {
	j.Helper()
	want, err := j.render(j.upstream, "rel", sets...)
	if err != nil {
		j.Fatalf("upstream, with %v: %v", sets, err)
	}
	want = want.unprotected()
	j.dropIn(want, sets)

	strict := j
	strict.mayRefuse = nil
	given, got, _ := strict.switched(sets, "enabled=true")
	j.same("the objects", given, want, got)
	for _, mode := range []string{"guard=true", "installOnce=true", "installOnce=false"} {
		given, got, _ := strict.switched(sets, "enabled=false", mode)
		j.same("the objects", given, want.others(), got)
	}

	j.lifecycles(want, sets, "guard=true", "")
	if crds := want.crds(); len(crds) > 0 {
		group := groupOf(crds[0].Name)
		key := "groups." + format.GroupKey(group)
		rest := want.without(func(o testchart.Object) bool { return isCRD(o) && groupOf(o.Name) == group })
		given, got, _ := strict.switched(sets, key+"=false")
		j.same("the objects", given, rest, got)
		given, got, _ = strict.switched(sets, key+"=true")
		j.same("the objects", given, want, got)
		j.lifecycles(rest, sets, key+"=false", group)
	}
}

// dropIn checks that the parent renders what upstream does, whatever becomes of its own values.
func (j judge) dropIn(want objects, sets []string) {
	j.Helper()
	j.mayRefuse = nil
	got, _ := j.split(j.pair.Parent.Data, "rel", sets...)
	j.same("the objects", sets, want, got)

	for _, below := range []string{"", ".groups"} {
		emptyKey := append(slices.Clone(sets), j.pair.Companion.Metadata.Name+below+"=null")
		got, _ = j.split(j.pair.Parent.Data, "rel", emptyKey...)
		j.same("the objects", emptyKey, want, got)
	}

	files := testchart.Unpack(j, j.pair.Parent.Data)
	files["values.yaml"] = testchart.Unpack(j, j.upstream)["values.yaml"]
	got, _ = j.split(files.Pack(j), "rel", sets...)
	j.same("the objects, with upstream's values.yaml", sets, want, got)
}

// lifecycles checks installOnce, true and false, beside a switch that leaves out one group or none.
func (j judge) lifecycles(want objects, sets []string, other, leftOut string) {
	j.Helper()
	if given, got, ok := j.switched(sets, other, "installOnce=false"); ok {
		j.same("the CRDs", given, want.specs(), j.specsVia(got, false))
		j.same("the other objects", given, want.others(), got.others())
	}
	if given, got, ok := j.switched(sets, other, "installOnce=true"); ok {
		j.same("the CRDs", given, want.specs(), j.askedFromFolder(got, want, leftOut))
		j.same("the other objects", given, want.others(), got.others())
	}
}

// askedFromFolder returns the specs that installOnce=true delivered. The rest of the companion's
// set may come too, unless its group is left out, and is not returned.
func (j judge) askedFromFolder(got, asked objects, leftOut string) map[string]any {
	j.Helper()
	specs, wanted := j.specsVia(got, true), asked.specs()
	for _, crd := range j.pair.CRDs {
		if wanted[crd.Name] == nil && groupOf(crd.Name) != leftOut {
			delete(specs, crd.Name)
		}
	}
	return specs
}

// alone checks the companion on its own: given sets, it renders what upstream does with on and sets.
func (j judge) alone(on []string, sets ...string) {
	j.Helper()
	want, err := j.render(j.upstream, "rel", slices.Concat(on, sets)...)
	if err != nil {
		j.Fatalf("upstream, with %v: %v", sets, err)
	}
	var below []string
	for _, set := range sets {
		below = append(below, "parent.values."+set)
	}
	if got, ok := j.split(j.pair.Companion.Data, "rel-crds", below...); ok {
		j.same("the companion's CRDs", below, want.specs(), j.specsVia(got, false))
		j.same("the companion's other objects", below, objects(nil), got.others())
	}
	once := slices.Concat(below, []string{"installOnce=true"})
	if got, ok := j.split(j.pair.Companion.Data, "rel-crds", once...); ok {
		j.same("the companion's CRDs", once, want.specs(), j.askedFromFolder(got, want, ""))
	}
}

// eachHelm runs a check under Helm 3 and under Helm 4.
func (j judge) eachHelm(check func(j judge)) {
	for _, j.helm = range slices.Sorted(maps.Keys(testchart.Helms)) {
		check(j)
	}
}

func mustSplit(tb testing.TB, archive []byte, opts packager.SplitOptions) *packager.Pair {
	tb.Helper()
	pair, err := packager.Split(tb.Context(), archive, opts)
	if err != nil {
		tb.Fatal(err)
	}
	return pair
}

// turnedOn returns the companion's own values as --set expressions.
func turnedOn(tb testing.TB, archive []byte) []string {
	tb.Helper()
	report, err := packager.Inspect(tb.Context(), archive, packager.SplitOptions{})
	if err != nil {
		tb.Fatal(err)
	}
	return slices.Sorted(slices.Values(asSets("", report.CRDValues)))
}

func asSets(prefix string, values map[string]any) []string {
	var sets []string
	for key, value := range values {
		if below, isTable := value.(map[string]any); isTable {
			sets = append(sets, asSets(prefix+key+".", below)...)
		} else {
			sets = append(
				sets,
				strings.NewReplacer("[", "{", "]", "}").Replace(fmt.Sprintf("%s%s=%v", prefix, key, value)),
			)
		}
	}
	return sets
}
