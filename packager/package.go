package packager

import (
	"context"

	"github.com/crdsplit/crdsplit/packager/internal/publisher"
)

type (
	// Options configures [Package]. Only Chart is required.
	Options = publisher.Options
	// Result is what [Package] did: the upstream chart, the pair, and where that went.
	Result = publisher.Result
)

// Package fetches a chart, verifies it, splits and proves it, and then writes,
// pushes and signs the result. If a check fails, nothing is written or pushed.
func Package(ctx context.Context, opts Options) (*Result, error) { return publisher.Package(ctx, opts) }
