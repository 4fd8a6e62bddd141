package splitter

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager/internal/prove"
)

// smallPair returns a chart with one static CRD, and its split for a registry.
func smallPair(t *testing.T) ([]byte, *Pair) {
	t.Helper()
	upstream := testchart.Files{
		"Chart.yaml":  testchart.Metadata("app"),
		"crds/a.yaml": testchart.CRD("a.one.io"),
	}.Pack(t)
	pair, err := Split(t.Context(), upstream, SplitOptions{Repository: "oci://registry.example.com/m"})
	if err != nil {
		t.Fatal(err)
	}
	return upstream, pair
}

func TestVerifyFindsADormantTemplateWithAGeneratedName(t *testing.T) {
	upstream, pair := smallPair(t)
	for _, test := range []struct {
		archive []byte
		file    string
	}{
		{pair.Parent.Data, "templates/crdsplit/more.yaml"},
		{pair.Parent.Data, "charts/app-crds/templates/crds.yaml"},
		{pair.Companion.Data, "templates/more.yaml"},
	} {
		if _, err := Verify(t.Context(), upstream, test.archive, VerifyOptions{Quick: true}); err != nil {
			t.Fatal(err)
		}
		files := testchart.Unpack(t, test.archive)
		files[test.file] += "{{ if .Values.x }}{apiVersion: v1, kind: Secret, metadata: {name: added}}{{ end }}"
		_, err := Verify(t.Context(), upstream, files.Pack(t), VerifyOptions{Quick: true})
		mismatch, ok := errors.AsType[*prove.MismatchError](err)
		if !ok || !strings.HasSuffix(mismatch.Object, test.file) {
			t.Errorf("got %v, want a difference in %s", err, test.file)
		}
	}
}

func TestVerifyTakesACompanionByItselfWithAnyRepository(t *testing.T) {
	upstream := testchart.Files{
		"Chart.yaml":       testchart.Metadata("app"),
		"templates/a.yaml": testchart.CRD("a.one.io"),
	}.Pack(t)
	for _, repository := range []string{"", "oci://registry.example.com/m/", "https://example.com/~team's/charts"} {
		pair, err := Split(t.Context(), upstream, SplitOptions{Repository: repository})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Verify(t.Context(), upstream, pair.Companion.Data, VerifyOptions{Quick: true}); err != nil {
			t.Errorf("with the repository %q: %v", repository, err)
		}
	}
}

func TestVerifyTakesAParentAfterItsDependenciesWereBuilt(t *testing.T) {
	upstream, pair := smallPair(t)
	files := testchart.Unpack(t, pair.Parent.Data)
	files["charts/app-crds-1.0.0.tgz"] = string(pair.Companion.Data)
	if _, err := Verify(t.Context(), upstream, files.Pack(t), VerifyOptions{Quick: true}); err != nil {
		t.Errorf("with the companion as a folder and as an archive: %v", err)
	}

	edited := testchart.Unpack(t, pair.Companion.Data)
	edited["templates/more.yaml"] = "{{ if .Values.x }}{apiVersion: v1, kind: Secret, metadata: {name: a}}{{ end }}"
	files["charts/app-crds-1.0.0.tgz"] = string(edited.Pack(t))
	if _, err := Verify(t.Context(), upstream, files.Pack(t), VerifyOptions{Quick: true}); !errors.Is(err, ErrProof) {
		t.Errorf("with an archive that differs from the folder: got %v, want a difference", err)
	}
}

func TestVerifyTakesARepackedParentBesideItsCompanion(t *testing.T) {
	upstream, pair := smallPair(t)
	// Helm writes each Chart.yaml anew, without its comments.
	files := testchart.Unpack(t, pair.Parent.Data)
	_, files["charts/app-crds/Chart.yaml"], _ = strings.Cut(files["charts/app-crds/Chart.yaml"], "\n")
	published := func(context.Context, string, string) ([]byte, error) { return pair.Companion.Data, nil }
	result, err := Verify(t.Context(), upstream, files.Pack(t), VerifyOptions{Quick: true, Companion: published})
	if err != nil || !result.PublishedCompanion {
		t.Errorf("got %+v, %v; want the published companion to match", result, err)
	}
}
