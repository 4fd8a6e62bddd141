package sign

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/opencontainers/go-digest"

	"github.com/crdsplit/crdsplit/packager/source"
)

// Policy says which signatures an upstream chart must have. The zero value asks for none.
type Policy struct {
	// Keyring, if set, is a file of public keys, one of which must have signed the provenance.
	Keyring string
	// Cosign, if not nil, holds the arguments of a `cosign verify` that must accept the manifest.
	Cosign []string
}

// Verify checks a chart against the policy. A signature covers a digest, so the chart must have
// its Digest and need not be downloaded.
func (p Policy) Verify(ctx context.Context, sources *source.Client, chart source.Listing) error {
	if p.Keyring != "" {
		if err := p.verifyProvenance(ctx, sources, chart); err != nil {
			return err
		}
	}
	if p.Cosign != nil {
		return p.verifyCosign(ctx, sources, chart)
	}
	return nil
}

func (p Policy) verifyProvenance(ctx context.Context, sources *source.Client, chart source.Listing) error {
	ring, err := readKeyring(p.Keyring)
	if err != nil {
		return err
	}
	provenance, err := sources.Provenance(ctx, chart)
	if errors.Is(err, source.ErrNotFound) {
		return fmt.Errorf("%w: %s has no provenance file; ask its publisher to sign it, or do not verify it",
			ErrRejected, chart.Location)
	}
	if err != nil {
		return err
	}
	if err := checkProvenance(ring, provenance, chart.Digest); err != nil {
		return fmt.Errorf("%w: %s: %w", ErrRejected, chart.Location, err)
	}
	return nil
}

func (p Policy) verifyCosign(ctx context.Context, sources *source.Client, chart source.Listing) error {
	if chart.Manifest == "" {
		return fmt.Errorf("%w: %s is not in a registry, so it has no cosign signature; use its oci:// address",
			ErrRejected, chart.Location)
	}
	err := cosign{verb: "verify", args: p.Cosign}.runOn(ctx, sources.Registries(), chart.Manifest)
	if refusal, ok := errors.AsType[*cosignError](err); ok {
		return fmt.Errorf("%w: %s: %w", ErrRejected, chart.Location, refusal)
	}
	return err
}

// Digest identifies what the policy asks for, so that a chart which passed it need not be checked
// again. It changes with the keys, and is empty for the zero Policy. A key that cannot be read is
// an error.
func (p Policy) Digest() (string, error) {
	if p.Keyring == "" && p.Cosign == nil {
		return "", nil
	}
	var demands []byte
	if p.Keyring != "" {
		ring, err := readKeyring(p.Keyring)
		if err != nil {
			return "", err
		}
		for _, entity := range ring {
			demands = fmt.Appendf(demands, "provenance %s %d\n", fingerprint(entity), len(entity.Revocations))
		}
	}
	if p.Cosign != nil {
		args, err := withKeyContent(p.Cosign)
		if err != nil {
			return "", err
		}
		demands = fmt.Appendf(demands, "cosign %q\n", args)
	}
	return digest.FromBytes(demands).String(), nil
}

// withKeyContent returns cosign's arguments with the key itself in place of its file, whose path
// differs from one machine to the next.
func withKeyContent(args []string) ([]string, error) {
	var readErr error
	args = MapKeyFile(args, func(path string) string {
		key, err := os.ReadFile(path)
		readErr = errors.Join(readErr, err)
		return string(key)
	})
	if readErr != nil {
		return nil, fmt.Errorf("cosign's key: %w", readErr)
	}
	return args, nil
}
