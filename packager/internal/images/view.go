package images

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/worker"
)

// viewer renders one chart under many sets of values. It reads each distinct output once.
type viewer struct {
	engine *render.Engine
	chart  *chartfile.Chart
	// instances are the chart and all its subcharts, enabled or not.
	instances []instance
	// upgrades is set if the chart may render other objects in an upgrade than in an install.
	upgrades bool
	contents map[string]*content
	// renders counts the views so far.
	renders  int
	progress worker.Progress
}

// rendersPerStep is how many renders share a worker's allowance of time, which is made for one split.
const rendersPerStep = 10

// view is what a chart renders under one set of values, as an install and as an upgrade.
type view struct {
	// values are the given values merged with the defaults. They must not be modified.
	values   map[string]any
	enabled  []instance
	files    []file
	mentions []mention
	// err is why no template could run, if none could.
	err error
}

// fileID finds the same file in another view.
type fileID struct {
	path    string
	upgrade bool
}

// file is one template's output, or a file of crds/.
type file struct {
	id     fileID
	output render.Output
	*content
}

// content is the objects in a file.
type content struct {
	objects []reading
	// broken is why the text is not YAML, if it is not. It was then read as plain words.
	broken error
}

// templateFilter picks the templates to run. A nil one picks all.
type templateFilter = func(chart *chartfile.Chart, name string) bool

func newViewer(engine *render.Engine, chart *chartfile.Chart, progress worker.Progress) *viewer {
	v := &viewer{
		engine:    engine,
		chart:     chart,
		instances: instancesOf(chart),
		contents:  map[string]*content{},
		progress:  progress,
	}
	for _, n := range v.instances {
		for _, template := range n.chart.Helm.Templates {
			for _, field := range []string{".IsUpgrade", ".IsInstall", ".Revision"} {
				v.upgrades = v.upgrades || bytes.Contains(template.Data, []byte(field))
			}
		}
	}
	return v
}

// view renders the chart, and fails if no template can run.
func (v *viewer) view(ctx context.Context, values map[string]any, only templateFilter) (*view, error) {
	seen, err := v.attempt(ctx, values, only)
	if err != nil {
		return nil, err
	}
	return seen, seen.err
}

// attempt is view for values that the chart may not accept. It fails only at a limit, or if ctx
// has ended.
func (v *viewer) attempt(ctx context.Context, values map[string]any, only templateFilter) (*view, error) {
	v.renders++
	if v.renders%rendersPerStep == 0 {
		v.progress(v.renders, maxRenders)
	}
	seen := &view{}
	for _, upgrade := range []bool{false, true} {
		if upgrade && !v.upgrades {
			break
		}
		release := render.Probe
		release.Upgrade = upgrade
		outputs, err := v.engine.Render(ctx, v.chart, render.Request{Values: values, Release: release, Only: only})
		if errors.Is(err, render.ErrLimit) {
			return nil, err
		}
		if err != nil {
			return &view{err: err}, ctx.Err()
		}
		seen.values = outputs.Values
		isOff := func(n instance) bool { return !outputs.Enabled[n.id()] }
		seen.enabled = slices.DeleteFunc(slices.Clone(v.instances), isOff)
		for _, output := range slices.Concat(outputs.CRDFiles, outputs.Templates) {
			seen.add(file{id: fileID{output.Path, upgrade}, output: output, content: v.read(output)})
		}
	}
	return seen, nil
}

func (w *view) add(f file) {
	w.files = append(w.files, f)
	for index, object := range f.objects {
		for _, m := range object.mentions {
			m.File, m.Object = f.id.path, object.object
			m.id.file, m.id.object = f.id, index
			w.mentions = append(w.mentions, m)
		}
	}
}

// read returns the objects in an output.
func (v *viewer) read(output render.Output) *content {
	text, parse := output.Text, manifest.Parse
	switch {
	case render.IsCRDFile(output.File):
		text = string(output.Data)
		parse = func(_ string, depth manifest.Depth) ([]manifest.Object, error) {
			return manifest.ParseFile(chartfile.Text(output.Data), depth)
		}
	case !output.IsManifest():
		return &content{}
	}
	if known := v.contents[text]; known != nil {
		return known
	}
	objects, err := parse(text, manifest.Heads)
	read := &content{broken: err}
	for _, object := range objects {
		objectRead, err := readObject(object)
		read.objects = append(read.objects, objectRead)
		read.broken = cmp.Or(read.broken, err)
	}
	if read.broken != nil {
		read.objects = []reading{scan(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}, "", "")}
	}
	v.contents[text] = read
	return read
}

func readObject(object manifest.Object) (reading, error) {
	var read reading
	if object.IsCRD() && !mayDefaultToImage(object.Text) {
		read.rest = []leaf{{field: "spec", text: object.Text}}
	} else {
		var root yaml.Node
		if err := yaml.Unmarshal([]byte(object.Text+"\n"), &root); err != nil {
			return read, err
		}
		read = scan(&root, object.Kind, object.Name())
	}
	read.object = object.Kind + "/" + object.Name()
	return read, nil
}

// imageAfterKey matches what follows a key whose value has a slash or a tag in it.
var imageAfterKey = regexp.MustCompile(`^"?:\s*["']?[\w.-]+[/:@]\w`)

// mayDefaultToImage tells whether a CRD is worth parsing. CRDs are most of a chart's bytes, and name
// an image only as the default of a field.
func mayDefaultToImage(crd string) bool {
	for _, key := range []string{"default", "mage"} {
		_, rest, found := strings.Cut(crd, key)
		for found {
			if imageAfterKey.MatchString(rest[:min(len(rest), 300)]) {
				return true
			}
			_, rest, found = strings.Cut(rest, key)
		}
	}
	return false
}

// complete fails if the objects of a template are unknown, since a short list would pass for a whole one.
func (w *view) complete() error {
	for _, f := range w.files {
		switch {
		case f.id.upgrade || !f.output.IsManifest():
		case f.output.Err != nil && f.output.Refusal != "":
			return fmt.Errorf("%w: %s: %s", ErrIncomplete, f.id.path, oneLine(f.output.Refusal))
		case f.output.Err != nil:
			return fmt.Errorf("%w: %w", ErrIncomplete, f.output.Err)
		case f.broken != nil && f.output.Refusal == "":
			return fmt.Errorf("%w: %s: %w", ErrIncomplete, f.id.path, f.broken)
		}
	}
	return nil
}

// notices says where an install may pull images that the view does not show.
func (w *view) notices() []string {
	notices := []string{}
	refusals := map[string]bool{}
	for _, f := range w.files {
		if f.id.upgrade {
			continue
		}
		if refusal := oneLine(f.output.Refusal); refusal != "" && !refusals[refusal] {
			refusals[refusal] = true
			const format = "%s refuses these values, and values that it accepts may bring in other images: %s"
			notices = append(notices, fmt.Sprintf(format, f.id.path, refusal))
		}
		for _, object := range f.objects {
			for _, field := range object.partial {
				const format = "%s does not give a whole name in %s, so the image that it runs is not listed."
				notices = append(notices, fmt.Sprintf(format, object.object, field))
			}
		}
	}
	slices.Sort(notices)
	return slices.Compact(notices)
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
