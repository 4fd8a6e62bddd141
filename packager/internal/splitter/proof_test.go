package splitter

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/prove"
	"github.com/crdsplit/crdsplit/packager/internal/split"
)

// formatOne returns a chart of testdata/format1, and the parent that the last release of format 1 made of it.
func formatOne(t *testing.T, name string) (upstream, parent []byte) {
	t.Helper()
	files, err := txtar.ParseFile("testdata/format1/" + name + ".txtar")
	if err != nil {
		t.Fatal(err)
	}
	parent, err = os.ReadFile("testdata/format1/" + name + ".tgz")
	if err != nil {
		t.Fatal(err)
	}
	return testchart.FromTxtar(files).Pack(t), parent
}

// proveAsIfSplit makes the proof of Split on a parent that Split did not make.
func proveAsIfSplit(t *testing.T, upstream, parent []byte) error {
	t.Helper()
	w, err := begin(upstream, SplitOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if err := w.discover(t.Context(), false); err != nil {
		t.Fatal(err)
	}
	chart, err := chartfile.Load(parent)
	if err != nil {
		t.Fatal(err)
	}
	w.split = &split.Charts{Parent: chart, Companion: format.CompanionOf(chart).Chart}
	_, err = w.proveSplit(t.Context())
	return err
}

func TestEachFaultOfFormatOneFailsTheProof(t *testing.T) {
	for name, want := range map[string]string{
		"empty-key":         `a.one.io: it is missing from crds/ .*app-crds=null`,
		"order":             `a.one.io: .* another place in the order .*the switches unset`,
		"nested-conditions": `with mid.[\w.]+=false, the switches unset`,
		"second-document":   `ConfigMap/config data.size: upstream has "large", the split "small" .*Helm 4`,
		"null-default":      `spec.names.categories.* categories.ours=null, app-crds on its own`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			upstream, parent := formatOne(t, name)
			err := proveAsIfSplit(t, upstream, parent)
			if !errors.Is(err, ErrProof) || !regexp.MustCompile(want).MatchString(err.Error()) {
				t.Errorf("got %v, want %s", err, want)
			}
			if _, err := Split(t.Context(), upstream, SplitOptions{}); err != nil {
				t.Errorf("today's split: %v", err)
			}
		})
	}
}

func TestVerifyTellsTheGapsOfFormatOneFromItsFaults(t *testing.T) {
	upstream, parent := formatOne(t, "empty-key")
	for _, quick := range []bool{false, true} {
		result, err := Verify(t.Context(), upstream, parent, VerifyOptions{Quick: quick})
		if err != nil || result.Format != "1" || !slices.Contains(result.Gaps, prove.GapEmptyKey) {
			t.Errorf("got %+v, %v", result, err)
		}
	}
	for _, name := range []string{"order", "nested-conditions", "second-document", "null-default"} {
		upstream, parent := formatOne(t, name)
		if _, err := Verify(t.Context(), upstream, parent, VerifyOptions{}); !errors.Is(err, ErrProof) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
