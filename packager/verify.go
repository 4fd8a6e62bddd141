package packager

import (
	"context"

	"github.com/crdsplit/crdsplit/packager/internal/prove"
	"github.com/crdsplit/crdsplit/packager/internal/splitter"
)

// ErrProof marks a split that renders differently from upstream. Such an error wraps a [*MismatchError].
var ErrProof = splitter.ErrProof

type (
	// VerifyOptions adjust Verify. The zero value is ready to use.
	VerifyOptions = splitter.VerifyOptions
	// Verification says what Verify compared.
	Verification = splitter.Verification
	// ProofSummary counts the work of a proof.
	ProofSummary = splitter.ProofSummary
	// MismatchError is the first difference that a proof found.
	MismatchError = prove.MismatchError
)

// Verify holds a split chart to its promises over a wide range of values, in
// every mode. The split chart is a parent, or a companion by itself. A
// difference is an error that wraps ErrProof.
func Verify(ctx context.Context, upstream, splitChart []byte, opts VerifyOptions) (*Verification, error) {
	return splitter.Verify(ctx, upstream, splitChart, opts)
}
