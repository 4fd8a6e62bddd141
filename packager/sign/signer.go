package sign

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/crdsplit/crdsplit/oci"
)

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

// Check reports, without running it, why cosign could not sign in a destination.
func (s Signer) Check(destination *oci.Store) error {
	if s.Cosign == nil {
		return nil
	}
	if destination == nil || destination.IsLayout() {
		return errors.New("cosign signs only in a registry; sign when you push to oci://HOST/PATH")
	}
	_, err := findCosign()
	return err
}

// Cosigner makes cosign signatures in one registry. It is safe for concurrent use.
type Cosigner struct {
	signer Signer
	store  *oci.Store
	// publicKey is in PEM form, and empty for keyless signing.
	publicKey string
}

// Cosigner opens cosign's key, so that one which is missing or locked is an error before anything
// is pushed. It returns nil if the Signer has no arguments for cosign.
func (s Signer) Cosigner(ctx context.Context, destination *oci.Store) (*Cosigner, error) {
	if err := s.Check(destination); err != nil {
		return nil, err
	}
	if s.Cosign == nil {
		return nil, nil
	}
	cosigner := &Cosigner{signer: s, store: destination}
	keyArgs := keyArguments(s.Cosign)
	if len(keyArgs) == 0 {
		return cosigner, nil
	}
	publicKey, err := cosign{verb: "public-key", args: keyArgs, stdin: s.Stdin, stderr: s.Stderr}.run(ctx)
	if err != nil {
		return nil, fmt.Errorf("the signing key cannot be opened: %w", err)
	}
	cosigner.publicKey = publicKey
	return cosigner, nil
}

// Stamp returns a digest of the key and of the signatures that a manifest has now, with no run of
// cosign. While it stays the same, so does the answer of HasSigned.
func (c *Cosigner) Stamp(ctx context.Context, name, manifestDigest string) (string, error) {
	signatures, err := c.signatures(ctx, name, manifestDigest)
	return digest.FromString(c.publicKey + strings.Join(signatures, " ")).String(), err
}

// HasSigned reports whether a manifest has a signature by this key, or a valid keyless one if
// there is no key.
func (c *Cosigner) HasSigned(ctx context.Context, name, manifestDigest string) (bool, error) {
	signatures, err := c.signatures(ctx, name, manifestDigest)
	if err != nil || len(signatures) == 0 {
		return false, err
	}
	err = c.verification().runOn(ctx, c.store.Client(), c.address(name, manifestDigest))
	if _, refused := errors.AsType[*cosignError](err); refused {
		return false, nil
	}
	return err == nil, err
}

func (c *Cosigner) verification() cosign {
	if c.publicKey == "" {
		args := []string{"--certificate-identity-regexp=.*", "--certificate-oidc-issuer-regexp=.*"}
		return cosign{verb: "verify", args: args}
	}
	const variable = "CRDSPLIT_PUBLIC_KEY"
	return cosign{
		verb: "verify",
		// The question is only whose signature it is, so no transparency log is asked.
		args: []string{"--key=env://" + variable, "--insecure-ignore-tlog"},
		env:  []string{variable + "=" + c.publicKey},
	}
}

// signatures looks where cosign keeps signatures: beside the chart, or in COSIGN_REPOSITORY.
func (c *Cosigner) signatures(ctx context.Context, name, manifestDigest string) ([]string, error) {
	elsewhere := os.Getenv("COSIGN_REPOSITORY")
	if elsewhere == "" {
		return c.store.CosignSignatures(ctx, name, manifestDigest)
	}
	store, err := c.store.Client().Destination(oci.Scheme + path.Dir(elsewhere))
	if err != nil {
		return nil, fmt.Errorf("COSIGN_REPOSITORY: %w", err)
	}
	return store.CosignSignatures(ctx, path.Base(elsewhere), manifestDigest)
}

// Sign signs a manifest by its digest.
func (c *Cosigner) Sign(ctx context.Context, name, manifestDigest string) error {
	signing := cosign{verb: "sign", args: c.signer.Cosign, stdin: c.signer.Stdin, stderr: c.signer.Stderr}
	if err := signing.runOn(ctx, c.store.Client(), c.address(name, manifestDigest)); err != nil {
		return fmt.Errorf("%s is pushed but not signed, which the next run will do: %w", name, err)
	}
	return nil
}

// address returns a manifest's address as cosign takes it.
func (c *Cosigner) address(name, manifestDigest string) string {
	return strings.TrimPrefix(c.store.Reference(name, manifestDigest), oci.Scheme)
}
