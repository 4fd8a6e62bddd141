package migrate

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crdsplit/crdsplit/cluster/internal/pair"
)

func TestSettingsAskedFor(t *testing.T) {
	for failure, want := range map[string][]string{
		"[crdsplit:conditions] Change your values: --set a-crds.folders.b=false --set tags.a-crds=null": {
			"a-crds.folders.b=false", "tags.a-crds=null",
		},
		"Helm cannot express this combination of values: a-crds.enabled=false. " +
			"Leave unset the ones that are true, or set a-crds.folders.b=false.": {"a-crds.folders.b=false"},
		"upstream says: --set acceptLicence=true": nil,
	} {
		if diff := cmp.Diff(want, settingsAskedFor(errors.New(failure))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", failure, diff)
		}
	}
}

func TestLeaveOut(t *testing.T) {
	unwanted := []string{"b.own.io", "c.shared.io"}
	move := &Move{Adopt: []string{"a.own.io"}, parent: &pair.Parent{HasExclude: true}}
	values := map[string]any{}
	want := map[string]any{"groups": map[string]any{"shared-io": false}, "exclude": []string{"b.own.io"}}
	if inseparable := move.leaveOut(values, unwanted); inseparable != nil || !cmp.Equal(values, want) {
		t.Errorf("got %v, and %v left in", values, inseparable)
	}

	move.parent.HasExclude = false
	if got := move.leaveOut(values, unwanted); !cmp.Equal(got, []string{"b.own.io"}) || values["exclude"] != nil {
		t.Errorf("with chart format 1, got %v, and %v left in", values, got)
	}
}
