// Package images finds the container images that a chart names, and the values that point the
// chart at a mirror of them. It learns both by rendering, and uses no network, disk or clock.
//
// The package has these terms:
//
//   - A mention is one place where a rendered object names an image.
//   - A label is what introduces a piece of text: a mapping's key, a variable's name or a flag.
//   - A view is what a chart renders under one set of values, read for mentions.
//   - A knob is a value, or one word of a value, that may supply a part of an image's name.
//   - A marker is a made-up word that is put in a knob to see where the knob's text comes out.
//   - A goal is a mention that does not name the mirror yet, and a lead is a knob that may mend it.
package images

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/worker"
)

// ErrIncomplete marks a chart whose images cannot all be known, because a template does not render.
var ErrIncomplete = errors.New("the chart does not render with these values, so its images are unknown")

// Report lists the images of one version of a chart.
type Report struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Images are sorted by reference.
	Images []Image `json:"images"`
	// Notices say where the list may fall short.
	Notices []string `json:"notices"`
	// Relocation is set if Options.Relocate is.
	Relocation *Relocation `json:"relocation,omitempty"`
}

// Image is one image, with all the places that name it.
type Image struct {
	// Reference is the full name, such as docker.io/library/nginx:1.29.
	Reference string `json:"reference"`
	// Confidence is the highest among the places.
	Confidence Confidence `json:"confidence"`
	// Optional is set if only other values would bring the image in.
	Optional bool    `json:"optional,omitempty"`
	Places   []Place `json:"places"`
}

// Place says where an image was found.
type Place struct {
	// File is the template, or the Chart.yaml or values.yaml, as Helm prints its path.
	File string `json:"file"`
	// Object is KIND/NAME. It is empty for a place that is in no rendered object.
	Object string `json:"object,omitempty"`
	// Field is the path to the text. A " > " leads into a document that a string holds.
	Field string `json:"field"`
	// Text is the name as it is written there, with its parts joined if it has several fields.
	Text       string     `json:"text"`
	Confidence Confidence `json:"confidence"`
}

// Confidence says how sure it is that a text names an image.
type Confidence string

const (
	// Certain is the image of a container or a volume, or one that the chart declares.
	Certain Confidence = "certain"
	// Likely is a whole name under a label that speaks of images, or a name with a digest.
	Likely Confidence = "likely"
	// Guess is text that only has the shape of an image's name.
	Guess Confidence = "guess"
)

func (c Confidence) rank() int { return slices.Index([]Confidence{Guess, Likely, Certain}, c) }

// input is what a worker is sent.
type input struct {
	Archive []byte
	Options Options
}

var findTask = worker.Define("images", find)

// Find lists the images of a chart archive. It is safe for concurrent use.
func Find(ctx context.Context, archive []byte, opts Options) (*Report, error) {
	return findTask.Run(ctx, opts.Workers, input{Archive: archive, Options: opts}, nil)
}

func find(ctx context.Context, in input, progress worker.Progress) (*Report, error) {
	opts := in.Options
	if err := opts.Check(); err != nil {
		return nil, err
	}
	chart, err := chartfile.Load(in.Archive)
	if err != nil {
		return nil, err
	}
	// A chart renders without a dependency that it lacks, and the images of that would go unlisted.
	if _, err := discover.Instances(chart); err != nil {
		return nil, err
	}
	engine, err := render.NewEngine(opts.cluster())
	if err != nil {
		return nil, err
	}
	engine, err = engine.ForChart(ctx, chart, opts.Values)
	if err != nil {
		return nil, err
	}
	viewer := newViewer(engine, chart, progress)
	given, err := viewer.view(ctx, opts.Values, nil)
	if err != nil {
		return nil, err
	}
	if err := given.complete(); err != nil {
		return nil, err
	}

	found := catalog{exclude: newPatterns(opts.Exclude), images: map[string]*Image{}, whole: map[string]bool{}}
	found.add(given.mentions, given.declared())
	if len(opts.Values) > 0 {
		// The defaults alone need not render: the chart may require some of the given values.
		defaults, err := viewer.attempt(ctx, nil, nil)
		if err != nil {
			return nil, err
		}
		found.add(defaults.mentions, defaults.declared())
	}
	if opts.All {
		optional, err := viewer.optional(ctx, opts.Values)
		if err != nil {
			return nil, err
		}
		found.addOptional(optional)
	}

	report := &Report{
		Name:    chart.Name(),
		Version: chart.Helm.Metadata.Version,
		Images:  found.sorted(),
		Notices: given.notices(),
	}
	if opts.All {
		report.Notices = append(report.Notices, searchNotice)
	}
	if opts.Relocate != "" {
		report.Relocation, err = relocate(ctx, viewer, given, opts, report.Images)
		if err != nil {
			return nil, err
		}
	}
	return report, nil
}

// catalog gathers mentions by the image that they name.
type catalog struct {
	exclude patterns
	images  map[string]*Image
	// whole holds the references and the repositories of the mentions that are more than a stem.
	whole map[string]bool
}

func (c catalog) add(lists ...[]mention) {
	for _, m := range slices.Concat(lists...) {
		c.note(m, false)
	}
}

// addOptional adds the images that are not known yet.
func (c catalog) addOptional(mentions []mention) {
	for _, m := range mentions {
		known := c.images[m.name.String()]
		if known == nil || known.Optional {
			c.note(m, true)
		}
	}
}

func (c catalog) note(m mention, optional bool) {
	if m.Confidence == "" || c.exclude.match(m.name) {
		return
	}
	reference := m.name.String()
	image := c.images[reference]
	if image == nil {
		image = &Image{Reference: reference, Optional: optional}
		c.images[reference] = image
	}
	if !m.isStem {
		c.whole[reference] = true
		c.whole[withoutSuffix(reference)] = true
	}
	if m.Confidence.rank() > image.Confidence.rank() {
		image.Confidence = m.Confidence
	}
	image.Places = append(image.Places, m.Place)
}

func (c catalog) sorted() []Image {
	images := make([]Image, 0, len(c.images))
	for _, reference := range slices.Sorted(maps.Keys(c.images)) {
		if !c.whole[reference] && c.whole[withoutSuffix(reference)] {
			continue // The chart names this repository with a tag elsewhere, so "latest" is not meant.
		}
		image := *c.images[reference]
		slices.SortFunc(image.Places, comparePlaces)
		image.Places = slices.Compact(image.Places)
		images = append(images, image)
	}
	return images
}

// comparePlaces puts the surest place first.
func comparePlaces(a, b Place) int {
	return cmp.Or(
		cmp.Compare(b.Confidence.rank(), a.Confidence.rank()),
		cmp.Compare(a.File, b.File),
		cmp.Compare(a.Object, b.Object),
		cmp.Compare(a.Field, b.Field),
		cmp.Compare(a.Text, b.Text),
	)
}
