package publisher

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/crdsplit/crdsplit/packager/internal/splitter"
	"github.com/crdsplit/crdsplit/packager/sign"
	"github.com/crdsplit/crdsplit/packager/source"
)

// Options configures [Package]. Only Chart is required.
type Options struct {
	// Chart names the upstream chart.
	Chart source.Ref
	// Sources holds the connection settings and logins, for the push too.
	Sources source.Options
	// Verify says which signatures upstream must have. Default: none.
	Verify sign.Policy
	// Split shapes the charts and feeds the proof. Its Repository defaults to
	// Push, if that is a registry.
	Split splitter.SplitOptions
	// Dir, if set, is the folder that gets NAME-VERSION.tgz of each chart.
	Dir string
	// Push, if set, is "oci://HOST/PATH" or an OCI layout folder.
	Push string
	// Force replaces a different chart under the same tag.
	Force bool
	// Signer signs both charts. Default: no signatures.
	Signer sign.Signer
}

// Result is what [Package] did.
type Result struct {
	Upstream source.Listing
	// Pair holds the charts and what the split found.
	Pair *splitter.Pair
	// Publication says where they went.
	Publication *Publication
}

// Package fetches a chart, verifies it, splits and proves it, and then writes,
// pushes and signs the result. If a check fails, nothing is written or pushed.
func Package(ctx context.Context, opts Options) (*Result, error) {
	sources, err := source.NewClient(opts.Sources)
	if err != nil {
		return nil, err
	}
	pipeline := Pipeline{Sources: sources, Dir: opts.Dir, Force: opts.Force, Signer: opts.Signer}
	if opts.Push != "" {
		if pipeline.Destination, err = sources.Registries().Destination(opts.Push); err != nil {
			return nil, err
		}
	}
	if err := opts.Signer.Check(pipeline.Destination); err != nil {
		return nil, err
	}

	charts, err := sources.Resolve(ctx, opts.Chart, 1)
	if err != nil {
		return nil, err
	}
	upstream, err := pipeline.Fetch(ctx, charts[0], opts.Verify)
	if err != nil {
		return nil, err
	}
	pair, err := pipeline.Split(ctx, upstream, opts.Split)
	if err != nil {
		return nil, err
	}
	if err := spareUpstream(upstream, pair, opts.Dir); err != nil {
		return nil, err
	}
	origin, err := pipeline.Origin(upstream.Listing, opts.Split)
	if err != nil {
		return nil, err
	}
	publication, err := pipeline.Publish(ctx, PublishRequest{Pair: pair, Origin: origin})
	if err != nil {
		return nil, err
	}
	return &Result{Upstream: upstream.Listing, Pair: pair, Publication: publication}, nil
}

// spareUpstream refuses to write the parent over the archive it was made from,
// which has the same file name.
func spareUpstream(upstream *source.Download, pair *splitter.Pair, dir string) error {
	if dir == "" || upstream.Path == "" || pair.Companion == nil {
		return nil
	}
	input, inputErr := os.Stat(upstream.Path)
	output, outputErr := os.Stat(filepath.Join(dir, fileName(pair.Parent.Metadata)))
	if inputErr == nil && outputErr == nil && os.SameFile(input, output) {
		return fmt.Errorf("the split chart would replace its upstream, %s; choose another folder with -d", upstream.Path)
	}
	return nil
}
