package packager

import "github.com/crdsplit/crdsplit/packager/internal/publisher"

type (
	// Pipeline holds the steps of [Package], for a caller that runs them itself.
	Pipeline = publisher.Pipeline
	// PublishRequest is a proved pair, ready for Pipeline.Publish.
	PublishRequest = publisher.PublishRequest
	// Publication is a version of a chart as it was written or pushed.
	Publication = publisher.Publication
	// Placement says where one chart of a Publication is.
	Placement = publisher.Placement
	// Origin is what a published chart was made from.
	Origin = publisher.Origin
	// Upload is what became of the charts and images of a layout in Pipeline.Upload.
	Upload = publisher.Upload
	// UploadedChart is what became of one chart of an Upload.
	UploadedChart = publisher.UploadedChart
	// UploadedImage is what became of one image of an Upload.
	UploadedImage = publisher.UploadedImage
)

// These are the reasons, beside those of package oci, for which a chart is not published.
var (
	// ErrForeign means that a tag holds something other than what crdsplit published there.
	ErrForeign = publisher.ErrForeign
	// ErrDamaged means that a store has lost a part of a version, and that it cannot be made again.
	ErrDamaged = publisher.ErrDamaged
	// ErrNameTaken means that a chart of somebody else's has the name that the companion was to get.
	ErrNameTaken = publisher.ErrNameTaken
	// ErrFolder means that the folder for the archives cannot be made.
	ErrFolder = publisher.ErrFolder
)
