package packager

import (
	"context"

	"github.com/crdsplit/crdsplit/packager/internal/images"
)

type (
	// ImageOptions say how Images renders a chart, and what it reports. The zero value is ready to use.
	ImageOptions = images.Options
	// ImageReport lists the images of one version of a chart.
	ImageReport = images.Report
	// Image is one image, with all the places that name it.
	Image = images.Image
	// ImagePlace says where an image was found.
	ImagePlace = images.Place
	// ImageConfidence says how sure it is that a text names an image.
	ImageConfidence = images.Confidence
	// Relocation holds the proved values that point a chart at the mirror of its images.
	Relocation = images.Relocation
	// UnmovedImage is an image that a relocation's values do not move.
	UnmovedImage = images.Unmoved
	// ContainerdMirror is a file that makes a node pull one registry's images from the mirror.
	ContainerdMirror = images.ContainerdMirror
)

// The degrees of confidence, from the highest down.
const (
	ImageCertain = images.Certain
	ImageLikely  = images.Likely
	ImageGuess   = images.Guess
)

// ErrImagesUnknown marks a chart whose images cannot all be known, because a template does not render.
var ErrImagesUnknown = images.ErrIncomplete

// Images lists the container images that a chart archive names, whether it is split or not. Like
// Split, it uses no network, disk or clock.
func Images(ctx context.Context, archive []byte, opts ImageOptions) (*ImageReport, error) {
	return images.Find(ctx, archive, opts)
}
