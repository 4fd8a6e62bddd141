package packager

import "github.com/crdsplit/crdsplit/packager/internal/publisher"

type (
	// Pipeline holds the steps of [Package], for a caller that runs them over many charts.
	Pipeline = publisher.Pipeline
	// PublishRequest is a proved pair, ready for Pipeline.Publish.
	PublishRequest = publisher.PublishRequest
	// Publication is a version of a chart as it was written or pushed.
	Publication = publisher.Publication
	// Placement says where one chart of a Publication is.
	Placement = publisher.Placement
	// Origin is what a published chart was made from.
	Origin = publisher.Origin
	// Upload is the result for one version of a chart in a layout.
	Upload = publisher.Upload
)
