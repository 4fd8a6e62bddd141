package publisher

import (
	"context"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/crdsplit/crdsplit/packager/sign"
)

// CosignStamp returns a digest that changes with the cosigner's key, and with the signatures of
// either chart of a publication.
func CosignStamp(ctx context.Context, cosigner *sign.Cosigner, publication *Publication) (string, error) {
	var stamps []string
	for _, chart := range publication.Placements() {
		stamp, err := cosigner.Stamp(ctx, chart.Name, chart.Digest)
		if err != nil {
			return "", err
		}
		stamps = append(stamps, stamp)
	}
	return digest.FromString(strings.Join(stamps, " ")).String(), nil
}

// Unsigned returns the charts of a publication that a cosigner has not signed, the companion
// first. There are none for a nil cosigner.
func Unsigned(ctx context.Context, cosigner *sign.Cosigner, publication *Publication) ([]*Placement, error) {
	if cosigner == nil {
		return nil, nil
	}
	var unsigned []*Placement
	for _, chart := range publication.Placements() {
		signed, err := cosigner.HasSigned(ctx, chart.Name, chart.Digest)
		if err != nil {
			return nil, err
		}
		if !signed {
			unsigned = append(unsigned, chart)
		}
	}
	return unsigned, nil
}

// Cosign signs the charts of a publication that a cosigner, which may be nil, has not signed.
// The caller must know that the publication is crdsplit's own work.
func Cosign(ctx context.Context, cosigner *sign.Cosigner, publication *Publication) error {
	unsigned, err := Unsigned(ctx, cosigner, publication)
	if err != nil {
		return err
	}
	for _, chart := range unsigned {
		if err := cosigner.Sign(ctx, chart.Name, chart.Digest); err != nil {
			return err
		}
		chart.Signed = true
	}
	return nil
}
