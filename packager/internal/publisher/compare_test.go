package publisher

import (
	"testing"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/internal/splitter"
)

func TestAnEarlierReleaseMayHaveFoundOtherSwitches(t *testing.T) {
	stating := func(crdValues string) []byte {
		annotations := `annotations: {crdsplit/format: "1", crdsplit/companion-of: app, crdsplit/crd-values: '`
		return testchart.Files{"Chart.yaml": testchart.Metadata("app-crds", annotations+crdValues+"'}")}.Pack(t)
	}
	given := splitter.Values{"crds": map[string]any{"keep": true}}
	const found = `{"crds": {"keep": true, "install": true}}`

	for name, test := range map[string]struct {
		ours, theirs string
		want         bool
	}{
		"the same":              {found, found, true},
		"more switches":         {found, `{"crds": {"keep": true, "install": true}, "sub": {"enabled": true}}`, true},
		"other switches":        {found, `{"crds": {"keep": true, "create": true}}`, true},
		"a text":                {found, `{"crds": {"keep": true, "install": true, "url": "x"}}`, false},
		"a given value changed": {found, `{"crds": {"keep": false, "install": true}}`, false},
		"a given value lost":    {found, `{"crds": {"install": true}}`, false},
		"no need to search":     {`{"crds": {"keep": true}}`, found, false},
	} {
		draft := &Draft{charts: []draftChart{{content: oci.ChartContent{Archive: stating(test.ours)}}}}
		if got := draft.HasOptionsOf(stating(test.theirs), given); got != test.want {
			t.Errorf("%s: got %t, want %t", name, got, test.want)
		}
	}
}
