// Package sign checks upstream's signatures on the way in and makes new ones on
// the way out, since rewriting a chart voids upstream's.
//
// Helm provenance is handled here. For cosign it runs the user's own program
// with the user's arguments, so keys, KMS and keyless signing all work.
package sign

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/crdsplit/crdsplit/packager/source"
)

// ErrRejected means that a chart lacks a signature that was required, or that
// the signature does not hold.
var ErrRejected = errors.New("verification failed")

// Policy says which signatures an upstream chart must have. The zero value asks for none.
type Policy struct {
	// Keyring, if set, is a file of public keys, one of which must have signed
	// the chart's provenance.
	Keyring string
	// Cosign, if not nil, holds the arguments of a `cosign verify` that must
	// accept the chart's manifest.
	Cosign []string
}

// Verify checks a fetched chart against the policy.
func (p Policy) Verify(ctx context.Context, sources *source.Client, archive *source.Download) error {
	if p.Keyring != "" {
		ring, err := readKeyring(p.Keyring)
		if err != nil {
			return err
		}
		provenance, err := sources.Provenance(ctx, archive.Listing)
		if errors.Is(err, source.ErrNotFound) {
			return fmt.Errorf("%w: %s has no provenance file; ask its publisher to sign it, or do not verify it", ErrRejected, archive.Location)
		} else if err != nil {
			return err
		}
		if err := checkProvenance(ring, provenance, archive.Digest); err != nil {
			return fmt.Errorf("%w: %s: %w", ErrRejected, archive.Location, err)
		}
	}
	if p.Cosign == nil {
		return nil
	}
	if archive.Manifest == "" {
		return fmt.Errorf("%w: %s is not in a registry, so it has no cosign signature; use its oci:// address", ErrRejected, archive.Location)
	}
	err := cosign{verb: "verify", args: p.Cosign}.run(ctx, sources.Registries(), archive.Manifest)
	if refusal, ok := errors.AsType[*cosignError](err); ok {
		return fmt.Errorf("%w: %s: %w", ErrRejected, archive.Location, refusal)
	}
	return err
}

// Signer says how to sign what is published. The zero value signs nothing.
type Signer struct {
	// Key, if set, gives each chart a Helm provenance.
	Key *Key
	// Cosign, if not nil, holds the arguments of `cosign sign`.
	Cosign []string
	// Stdin and Stderr, if set, let cosign ask for a password or show a login link.
	Stdin  io.Reader
	Stderr io.Writer
}
