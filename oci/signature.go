package oci

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
)

const (
	// A Sigstore bundle holds a signature or an attestation; its predicate tells which.
	bundlePredicate    = "dev.sigstore.bundle.predicateType"
	signaturePredicate = "https://sigstore.dev/cosign/sign/v1"
	// signatureMediaType is a layer of a signature in cosign's older format.
	signatureMediaType = "application/vnd.dev.cosign.simplesigning.v1+json"
)

// CosignSignatures returns the sorted digests of the manifests that hold cosign signatures of a
// manifest, as referrers or under cosign's older tag. It does not verify them.
func (s *Store) CosignSignatures(ctx context.Context, name, manifestDigest string) ([]string, error) {
	subject, err := digest.Parse(manifestDigest)
	if err != nil {
		return nil, fmt.Errorf("the digest of %s: %w", name, err)
	}
	repo := s.storage.repository(name)
	referrers, err := listReferrers(ctx, repo, subject)
	if err != nil {
		return nil, err
	}
	var candidates []string
	for _, referrer := range referrers {
		candidates = append(candidates, referrer.Digest.String())
	}
	var signatures []string
	for _, reference := range append(candidates, referrersTag(subject)+".sig") {
		doc, err := repo.manifest(ctx, reference)
		if errors.Is(err, ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if isSignature(doc) {
			signatures = append(signatures, doc.digest.String())
		}
	}
	slices.Sort(signatures)
	return signatures, nil
}

func isSignature(doc *document) bool {
	if len(doc.Layers) == 0 {
		return false
	}
	return doc.Annotations[bundlePredicate] == signaturePredicate || doc.Layers[0].MediaType == signatureMediaType
}
