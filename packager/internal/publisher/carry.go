package publisher

import (
	"context"
	"errors"
	"fmt"

	"github.com/crdsplit/crdsplit/oci"
)

// Upload is the result for one version of a chart in a layout.
type Upload struct {
	// Publication has only the parent's name and version if Err is set.
	Publication *Publication
	Err         error
}

// Upload pushes the charts of an OCI layout folder to the destination, with the
// same digests, and cosigns them if the Signer says so. One chart's failure does
// not stop the others; the error is for a layout that cannot be read.
func (p *Pipeline) Upload(ctx context.Context, dir string) ([]Upload, error) {
	if err := p.Signer.Check(p.Destination); err != nil {
		return nil, err
	}
	layout, err := oci.OpenLayout(dir)
	if err != nil {
		return nil, err
	}
	copies, err := oci.Copy(ctx, layout, p.Destination, oci.PushOptions{Force: p.Force})
	if err != nil {
		return nil, err
	}
	uploads := make([]Upload, len(copies))
	for i, copied := range copies {
		publication, err := p.uploaded(ctx, copied)
		if err != nil {
			publication = &Publication{Parent: Placement{Name: copied.Name, Version: copied.Version}}
		}
		uploads[i] = Upload{publication, err}
	}
	return uploads, ctx.Err()
}

func (p *Pipeline) uploaded(ctx context.Context, copied oci.Copied) (*Publication, error) {
	if _, ok := errors.AsType[*oci.ConflictError](copied.Err); ok {
		return nil, fmt.Errorf("%w; --force replaces it", copied.Err)
	} else if copied.Err != nil {
		return nil, copied.Err
	}
	publication := p.publication(copied.Outcomes)
	return publication, p.Cosign(ctx, publication)
}
