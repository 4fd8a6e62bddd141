package oci

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
)

const (
	// A Sigstore bundle holds a signature or an attestation; its predicate tells which.
	bundlePredicate    = "dev.sigstore.bundle.predicateType"
	signaturePredicate = "https://sigstore.dev/cosign/sign/v1"
	// signatureMediaType is a layer of a signature in cosign's older format.
	signatureMediaType = "application/vnd.dev.cosign.simplesigning.v1+json"
)

// HasCosignSignature reports whether the store holds a cosign signature of a
// manifest, as a referrer or under cosign's older tag. It does not verify it.
func (s *Store) HasCosignSignature(ctx context.Context, name, manifestDigest string) (bool, error) {
	subject, err := digest.Parse(manifestDigest)
	if err != nil {
		return false, fmt.Errorf("the digest of %s: %w", name, err)
	}
	repo := s.storage.repository(name)
	referrers, err := listReferrers(ctx, repo, subject)
	if err != nil {
		return false, err
	}
	var candidates []string
	for _, referrer := range referrers {
		candidates = append(candidates, referrer.Digest.String())
	}
	for _, reference := range append(candidates, referrersTag(subject)+".sig") {
		doc, err := repo.manifest(ctx, reference)
		if errors.Is(err, ErrNotFound) {
			continue
		}
		if err != nil {
			return false, err
		}
		if isSignature(doc) {
			return true, nil
		}
	}
	return false, nil
}

func isSignature(doc *document) bool {
	if len(doc.Layers) == 0 {
		return false
	}
	return doc.Annotations[bundlePredicate] == signaturePredicate || doc.Layers[0].MediaType == signatureMediaType
}
