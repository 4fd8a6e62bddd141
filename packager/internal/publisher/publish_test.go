package publisher

import (
	"errors"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/internal/splitter"
	"github.com/crdsplit/crdsplit/packager/source"
)

// Mirrors hold this digest, so changing it would make every one of them split everything again.
func TestOptionsDigestIsStable(t *testing.T) {
	origin, err := OriginOf(source.Listing{}, splitter.SplitOptions{
		CRDsName:          "n",
		Repository:        "r",
		CRDValues:         splitter.Values{"b": 1, "a": true},
		Values:            splitter.Values{"only": "for the proof"},
		KubeVersion:       "v1.30.0",
		APIVersions:       []string{"y", "x"},
		StripDescriptions: true,
	}, "e")
	const encoded = `{"crdsName":"n","repository":"r","crdValues":{"a":true,"b":1},"kubeVersion":"1.30.0",` +
		`"apiVersions":["x","y"],"stripDescriptions":true,"extra":["e"]}`
	if want := digest.FromString(encoded).String(); err != nil || origin.Options != want {
		t.Errorf("digest = %s, %v; want %s", origin.Options, err, want)
	}
}

func archive(name, data string) splitter.Archive {
	return splitter.Archive{Metadata: &chart.Metadata{Name: name, Version: "1.0.0"}, Data: []byte(data)}
}

// splitRequest is a pair whose bytes depend on its origin, and on the release that made it.
func splitRequest(upstream, options, release string) PublishRequest {
	companion := archive("app-crds", "companion "+upstream+options+release)
	return PublishRequest{
		Pair:   &splitter.Pair{Parent: archive("app", "parent "+upstream+options+release), Companion: &companion},
		Origin: Origin{Upstream: digest.FromString(upstream).String(), Options: options},
	}
}

func unsplitRequest(name, upstream string) PublishRequest {
	return PublishRequest{
		Pair:   &splitter.Pair{Parent: archive(name, upstream), Mirrored: "it has no CRDs"},
		Origin: Origin{Upstream: digest.FromString(upstream).String()},
	}
}

func TestConflictsAreExplained(t *testing.T) {
	for want, existing := range map[string]PublishRequest{
		"it was made from upstream " + digest.FromString("old").String(): splitRequest("old", "a", "1"),

		"other options":      splitRequest("new", "b", "1"),
		"another release":    splitRequest("new", "a", "0"),
		"not split":          unsplitRequest("app", "new"),
		ErrNameTaken.Error(): unsplitRequest("app-crds", "upstream's own CRD chart"),
		"did not publish it": {Pair: &splitter.Pair{Parent: archive("app", "a stranger's")}},
	} {
		store, err := oci.OpenLayout(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		pipeline := Pipeline{Destination: store}
		if _, err := pipeline.Publish(t.Context(), existing); err != nil {
			t.Fatal(err)
		}
		_, err = pipeline.Publish(t.Context(), splitRequest("new", "a", "1"))
		if !errors.Is(err, oci.ErrConflict) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		pipeline.Force = true
		if _, err := pipeline.Publish(t.Context(), splitRequest("new", "a", "1")); err != nil {
			t.Errorf("by force: %v", err)
		}
	}
}

func TestUploadRefusesAChartWithABrokenSeal(t *testing.T) {
	dir := t.TempDir()
	layout, layoutErr := oci.OpenLayout(dir)
	destination, destinationErr := oci.OpenLayout(t.TempDir())
	replaced, artifactErr := oci.NewArtifact(oci.ChartContent{
		Metadata:    &chart.Metadata{Name: "app", Version: "1.0.0"},
		Archive:     []byte("a stranger's"),
		Annotations: map[string]string{annotationSeal: digest.FromString("other blobs").String()},
	})
	if err := errors.Join(layoutErr, destinationErr, artifactErr); err != nil {
		t.Fatal(err)
	}
	if _, err := layout.Push(t.Context(), oci.PushOptions{}, replaced); err != nil {
		t.Fatal(err)
	}
	pipeline := Pipeline{Destination: destination}
	upload, err := pipeline.Upload(t.Context(), dir, nil)
	if err != nil || !errors.Is(upload.Charts[0].Err, ErrForeign) {
		t.Errorf("got %+v, %v", upload, err)
	}
}
