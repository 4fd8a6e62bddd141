package packager

import (
	"context"

	"github.com/crdsplit/crdsplit/packager/internal/prove"
	"github.com/crdsplit/crdsplit/packager/internal/publisher"
	"github.com/crdsplit/crdsplit/packager/internal/splitter"
	"github.com/crdsplit/crdsplit/packager/source"
)

// The reasons why a proof fails, for [errors.Is].
var (
	// ErrProof marks a split that differs from upstream. Where an object or a file is at fault, the
	// error wraps a [*MismatchError].
	ErrProof = splitter.ErrProof
	// ErrNeedsValues marks a chart that does not render with the values that it was given.
	ErrNeedsValues = prove.ErrNeedsValues
)

type (
	// VerifyOptions adjust Verify. The zero value is ready to use.
	VerifyOptions = splitter.VerifyOptions
	// Verification says what Verify compared.
	Verification = splitter.Verification
	// ProofSummary counts the work of a proof.
	ProofSummary = splitter.ProofSummary
	// MismatchError is the first difference that a proof found.
	MismatchError = prove.MismatchError
	// Gap is a promise of today's charts that chart format 1 never made.
	Gap = prove.Gap
)

// The gaps of chart format 1.
const (
	GapEmptyKey   = prove.GapEmptyKey
	GapValuesFile = prove.GapValuesFile
	GapOrder      = prove.GapOrder
)

// Verify holds a split chart to its promises over a wide range of values, in every mode. The split
// chart is a parent, or a companion by itself. A difference is an error that wraps ErrProof.
func Verify(ctx context.Context, upstream, splitChart []byte, opts VerifyOptions) (*Verification, error) {
	return splitter.Verify(ctx, upstream, splitChart, opts)
}

// VerifyPublished is Verify for charts that are still to be fetched. Upstream is taken at the split's
// version, and the companion beside a parent must equal the copy inside it. If upstream is a folder,
// give the changes that it was packaged with.
func VerifyPublished(
	ctx context.Context, sources *source.Client, upstream, split source.Ref, folder FolderOptions, opts VerifyOptions,
) (*Verification, error) {
	return publisher.VerifyPublished(ctx, sources, upstream, split, folder, opts)
}
