package packager

import (
	"context"

	"github.com/crdsplit/crdsplit/packager/internal/assemble"
	"github.com/crdsplit/crdsplit/packager/internal/publisher"
	"github.com/crdsplit/crdsplit/packager/internal/repoindex"
)

type (
	// Options configures [Package]. Only Chart is required.
	Options = publisher.Options
	// FolderOptions set the versions of a chart that is read from its folder, and fetch its dependencies.
	FolderOptions = publisher.FolderOptions
	// Result is what [Package] did: the upstream chart, the pair, and where that went.
	Result = publisher.Result
	// IndexUpdate describes the index.yaml that lists a pair.
	IndexUpdate = publisher.IndexUpdate
)

// The reasons for which [Package] refuses a chart or its options.
var (
	// ErrNotFolder means that FolderOptions were given for a chart that is not read from its folder.
	ErrNotFolder = publisher.ErrNotFolder
	// ErrStaleLock means that Chart.lock does not pin a dependency as Chart.yaml declares it.
	ErrStaleLock = assemble.ErrStaleLock
	// ErrReplacesUpstream means that the parent would be written over the archive that it was made from.
	ErrReplacesUpstream = publisher.ErrReplacesUpstream
	// ErrIndexConflict means that index.yaml lists the version with another digest.
	ErrIndexConflict = repoindex.ErrConflict
	// ErrInvalidIndex means that the folder's index.yaml is not that of a Helm repository.
	ErrInvalidIndex = repoindex.ErrInvalid
)

// Package fetches a chart, verifies it, splits and proves it, and then writes,
// pushes and signs the result. If a check fails, nothing is written or pushed.
func Package(ctx context.Context, opts Options) (*Result, error) { return publisher.Package(ctx, opts) }
