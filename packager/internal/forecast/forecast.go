// Package forecast predicts the size of the Secret in which Helm stores a release. That is a record
// of the top chart's files and the rendered objects, in JSON, compressed hard, and then in base64.
package forecast

import (
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Limit is the most that Kubernetes lets a Secret hold.
const Limit = 1 << 20

// Size returns the bytes of a first release's Secret, by encoding the record just as Helm does.
func Size(c *chartfile.Chart, rendering discover.Rendering) int {
	stored := newRecord(c, rendering)
	var manifest []string
	for source, text := range manifestOf(rendering) {
		manifest = append(manifest, source, text)
	}
	stored.Manifest = strings.Join(manifest, "")

	var size counter
	compressor, _ := gzip.NewWriterLevel(&size, gzip.BestCompression) // The level is valid.
	_ = json.NewEncoder(compressor).Encode(stored)                    // What was read from YAML can be encoded.
	_ = compressor.Close()
	return base64.StdEncoding.EncodedLen(int(size))
}

// counter is a writer that keeps only the number of bytes.
type counter int

func (c *counter) Write(data []byte) (int, error) {
	*c += counter(len(data))
	return len(data), nil
}

// record has the parts of Helm's record of a release that take any room.
type record struct {
	Info     map[string]string `json:"info"`
	Chart    *chart.Chart      `json:"chart"`
	Manifest string            `json:"manifest"`
	Hooks    []hook            `json:"hooks"`
}

type hook struct {
	Name     string `json:"name"`
	Kind     string `json:"kind"`
	Path     string `json:"path"`
	Manifest string `json:"manifest"`
}

// newRecord returns a record without its manifest. Its chart is a copy, whose fields may be replaced.
func newRecord(c *chartfile.Chart, rendering discover.Rendering) record {
	top := *c.Helm
	if len(top.Metadata.Dependencies) > 0 {
		top.Values = rendering.Values // Helm merges the values of the subcharts into the chart's own.
	}
	const anyTime = "2026-10-29T17:43:58.926147305Z"
	stored := record{Chart: &top, Info: map[string]string{
		"first_deployed": anyTime, "last_deployed": anyTime, "deleted": "", "status": "deployed",
		"description": "Install complete", "name": "release", "namespace": "default",
	}}
	for _, output := range rendering.Templates {
		if output.Instance == "" && !output.IsManifest() {
			stored.Info["notes"] = output.Text
		}
	}
	for _, o := range storedObjects(rendering) {
		if o.Hook() != "" {
			stored.Hooks = append(stored.Hooks, hook{o.Name(), o.Kind, o.From.Path, o.Text})
		}
	}
	return stored
}

// manifestOf yields each object of the release's manifest, after the lines that Helm puts before it.
func manifestOf(rendering discover.Rendering) iter.Seq2[string, string] {
	return func(yield func(source, text string) bool) {
		for _, o := range storedObjects(rendering) {
			if o.Hook() == "" && !yield("\n---\n# Source: "+o.From.Path+"\n", o.Text) {
				return
			}
		}
	}
}

// storedObjects returns the objects that the record holds, those of one kind together as Helm has them.
func storedObjects(rendering discover.Rendering) []render.Object {
	isNotStored := func(o render.Object) bool { return o.InFolder() || o.IsDeadHook() }
	objects := slices.DeleteFunc(slices.Clone(rendering.Objects), isNotStored)
	slices.SortStableFunc(objects, func(a, b render.Object) int {
		return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.From.Path, b.From.Path))
	})
	return objects
}
