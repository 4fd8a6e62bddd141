// Package forecast predicts the size of the Secret in which Helm stores a release.
package forecast

import (
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/flate"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Limit is the most that Kubernetes lets a Secret hold.
const Limit = 1 << 20

// Size returns the bytes of a first release's Secret, encoded as Helm does it:
// JSON, compressed hard, in base64.
func Size(c *chartfile.Chart, rendering discover.Rendering) int {
	var size counter
	zipper, _ := gzip.NewWriterLevel(&size, gzip.BestCompression) // the level is valid
	_ = json.NewEncoder(zipper).Encode(stored(c, rendering))      // it was read from YAML, and a counter takes every write
	_ = zipper.Close()
	return base64.StdEncoding.EncodedLen(int(size))
}

// The estimates below are many times faster than Size and up to a tenth too
// high. They are for the parts of a Secret, and can be added up.

// EstimateChart returns what a chart's own files take.
func EstimateChart(c *chartfile.Chart) int {
	return estimate(func(w io.Writer) { _ = json.NewEncoder(w).Encode(c.Helm) })
}

// EstimateObjects returns what objects take in the manifest.
func EstimateObjects(objects []render.Object) int {
	return estimate(func(w io.Writer) {
		for _, o := range objects {
			_, _ = io.WriteString(w, o.Text)
		}
	})
}

func estimate(write func(io.Writer)) int {
	var size counter
	zipper, _ := flate.NewWriter(&size, 5) // the level is valid, and a counter takes every write
	write(zipper)
	_ = zipper.Close()
	return base64.StdEncoding.EncodedLen(int(size))
}

// release has the parts of Helm's record that grow with the chart. Of the
// chart's files it has only those of the top chart.
type release struct {
	Info     map[string]string `json:"info"`
	Chart    any               `json:"chart"`
	Manifest string            `json:"manifest"`
	Hooks    []hook            `json:"hooks"`
}

type hook struct {
	Name     string `json:"name"`
	Kind     string `json:"kind"`
	Path     string `json:"path"`
	Manifest string `json:"manifest"`
}

func stored(c *chartfile.Chart, rendering discover.Rendering) release {
	top := *c.Helm
	if len(top.Metadata.Dependencies) > 0 {
		top.Values = rendering.Values // Helm merges those of the subcharts into them
	}
	r := release{Chart: &top, Info: map[string]string{
		"first_deployed": "2026-10-29T17:43:58.926147305Z", "last_deployed": "2026-10-29T17:43:58.926147305Z",
		"deleted": "", "description": "Install complete", "status": "deployed", "name": "release", "namespace": "default",
	}}
	for _, output := range rendering.Templates {
		if output.Instance == "" && !output.IsManifest() {
			r.Info["notes"] = output.Text
		}
	}
	objects := slices.DeleteFunc(slices.Clone(rendering.Objects), func(o render.Object) bool { return o.InFolder() || o.IsDeadHook() })
	slices.SortStableFunc(objects, func(a, b render.Object) int {
		return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.From.Path, b.From.Path))
	})
	var manifest []string
	for _, o := range objects {
		if o.Hook() != "" {
			r.Hooks = append(r.Hooks, hook{o.Name(), o.Kind, o.From.Path, o.Text})
		} else {
			manifest = append(manifest, "---\n# Source: ", o.From.Path, "\n", o.Text, "\n")
		}
	}
	r.Manifest = strings.Join(manifest, "")
	return r
}

type counter int

func (c *counter) Write(data []byte) (int, error) {
	*c += counter(len(data))
	return len(data), nil
}
