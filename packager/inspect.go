package packager

import (
	"context"

	"github.com/crdsplit/crdsplit/packager/internal/splitter"
)

type (
	// Inspection says what CRDs a chart has, how they arrive, and what a split would do.
	Inspection = splitter.Inspection
	// InspectedCRD is a CRD and what its spec says.
	InspectedCRD = splitter.InspectedCRD
	// Job is a Job that acts on CRDs by itself, out of the reach of any switch.
	Job = splitter.Job
	// Resources counts the custom resources of one kind.
	Resources = splitter.Resources
	// SecretSize is the forecast size of Helm's release Secret in one mode.
	SecretSize = splitter.SecretSize
	// Mode is a way to install a chart or its split.
	Mode = splitter.Mode
)

// The modes.
const (
	ModeUpstream    = splitter.ModeUpstream
	ModeParent      = splitter.ModeParent
	ModeOff         = splitter.ModeOff
	ModeInstallOnce = splitter.ModeInstallOnce
	ModeTemplates   = splitter.ModeTemplates
	ModeCompanion   = splitter.ModeCompanion
)

// SecretLimit is the most that Helm's release Secret may hold.
const SecretLimit = splitter.SecretLimit

// Inspect reports on a chart archive. Like Split, it uses no network, disk or clock.
func Inspect(ctx context.Context, archive []byte, opts SplitOptions) (*Inspection, error) {
	return splitter.Inspect(ctx, archive, opts)
}
