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

// Pipeline holds the steps of [Package], for a caller that runs them itself: Fetch, Split, Origin
// and Publish. It is safe for concurrent use, and may be copied to vary a field.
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
	download, err := p.Sources.Fetch(ctx, chart)
	if err != nil {
		return nil, err
	}
	if err := policy.Verify(ctx, p.Sources, download.Listing); err != nil {
		return nil, err
	}
	return download, nil
}

// Split splits and proves a chart. The parent's dependency points at the destination registry,
// unless opts names a repository.
func (p *Pipeline) Split(
	ctx context.Context, upstream *source.Download, opts splitter.SplitOptions,
) (*splitter.Pair, error) {
	return Split(ctx, upstream, p.withRepository(opts))
}

// Split splits and proves a download. Unlike [splitter.Split], it knows where the chart came from.
func Split(ctx context.Context, upstream *source.Download, opts splitter.SplitOptions) (*splitter.Pair, error) {
	pair, err := splitter.Split(ctx, upstream.Data, opts)
	if errors.Is(err, chartfile.ErrInvalid) {
		return nil, fmt.Errorf("%s: %w", upstream.Location, err)
	}
	if err != nil {
		return nil, err
	}
	pair.Notices = append(pair.Notices, splitter.LinkNotices(upstream.OutsideLinks)...)
	return pair, nil
}

// Origin returns the origin of what Split makes from chart with opts.
func (p *Pipeline) Origin(chart source.Listing, opts splitter.SplitOptions) (Origin, error) {
	return OriginOf(chart, p.withRepository(opts))
}

func (p *Pipeline) withRepository(opts splitter.SplitOptions) splitter.SplitOptions {
	if opts.Repository == "" && p.Destination != nil && !p.Destination.IsLayout() {
		opts.Repository = p.Destination.String()
	}
	return opts
}
