// Package publisher fetches charts, has them split, and writes, pushes and signs the pairs.
package publisher

import (
	"context"
	"errors"
	"fmt"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/splitter"
	"github.com/crdsplit/crdsplit/packager/sign"
	"github.com/crdsplit/crdsplit/packager/source"
)

// Pipeline holds the stages of [Package], for a caller that runs them over many
// charts: Published and Current to skip, then Fetch, Split and Publish. It is
// safe for concurrent use, and may be copied to vary a field.
type Pipeline struct {
	Sources *source.Client
	// Destination, if set, is where charts are pushed.
	Destination *oci.Store
	// Dir, if set, is where their archives are written.
	Dir string
	// Force replaces a different chart under the same tag.
	Force  bool
	Signer sign.Signer
}

// Fetch downloads a chart and checks its digest and the signatures that policy asks for.
func (p *Pipeline) Fetch(ctx context.Context, chart source.Listing, policy sign.Policy) (*source.Download, error) {
	archive, err := p.Sources.Fetch(ctx, chart)
	if err != nil {
		return nil, err
	}
	if err := policy.Verify(ctx, p.Sources, archive); err != nil {
		return nil, err
	}
	return archive, nil
}

// Split is the function [Split], with the parent's dependency pointing at the
// destination registry unless opts names a repository.
func (p *Pipeline) Split(ctx context.Context, upstream *source.Download, opts splitter.SplitOptions) (*splitter.Pair, error) {
	pair, err := splitter.Split(ctx, upstream.Data, p.withRepository(opts))
	if errors.Is(err, chartfile.ErrInvalid) {
		err = fmt.Errorf("%s: %w", upstream.Location, err)
	}
	return pair, err
}

func (p *Pipeline) withRepository(opts splitter.SplitOptions) splitter.SplitOptions {
	if opts.Repository == "" && p.Destination != nil && !p.Destination.IsLayout() {
		opts.Repository = p.Destination.String()
	}
	return opts
}
