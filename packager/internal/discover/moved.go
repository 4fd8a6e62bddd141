package discover

import (
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// These have moved to the packages valuetree and manifest.
var (
	ValueAt   = valuetree.At
	With      = valuetree.With
	Booleans  = valuetree.Booleans
	ValidName = manifest.ValidCRDName
)
