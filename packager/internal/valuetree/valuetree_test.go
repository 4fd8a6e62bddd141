package valuetree_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

type table = map[string]any

func sample() table {
	return table{"on": true, "a": table{"off": false, "name": "x"}, "list": []any{true, table{"name": "y"}}}
}

func TestApplyLeavesItsInputAlone(t *testing.T) {
	values := sample()
	changed := valuetree.Apply(values, []valuetree.Setting{
		{Path: []string{"a", "off"}, Value: true},
		{Path: []string{"on", "deep"}, Value: "z"},
	})
	want := sample()
	want["a"] = table{"off": true, "name": "x"}
	want["on"] = table{"deep": "z"}
	if diff := cmp.Diff(want, changed) + cmp.Diff(sample(), values); diff != "" {
		t.Error(diff)
	}
	if got := valuetree.At(changed, []string{"a", "name", "below a string"}); got != nil {
		t.Errorf("At found %v", got)
	}
}

func TestBooleansAreThoseThatAPathCanName(t *testing.T) {
	var got []string
	valuetree.Booleans(sample(), func(path []string, value bool) {
		got = append(got, valuetree.Setting{Path: path, Value: value}.String())
	})
	if diff := cmp.Diff([]string{"a.off=false", "on=true"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestStringsLooksInsideLists(t *testing.T) {
	got := valuetree.Strings(sample())
	slices.Sort(got)
	if diff := cmp.Diff([]string{"x", "y"}, got); diff != "" {
		t.Error(diff)
	}
}
