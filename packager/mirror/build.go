package mirror

import (
	"context"
	"slices"

	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/internal/publisher"
	"github.com/crdsplit/crdsplit/packager/source"
)

// needsArchive reports whether a judged job has work that takes upstream's archive.
func (r *run) needsArchive(j *job) bool {
	searchesImages := r.images != nil && j.images == nil && j.main().Status == ""
	return searchesImages || slices.ContainsFunc(j.open(), func(o *output) bool { return o.needsDraft })
}

// download gives a job its archive, if it needs it. Where the repository lists no digest, only the
// download tells whether it does.
func (r *run) download(ctx context.Context, j *job) error {
	if j.chart.Digest != "" && !r.needsArchive(j) {
		return nil
	}
	if j.gone != nil {
		return j.gone
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	listing := j.chart
	if listing.Commit != "" && j.recipe.Digest == "" {
		listing.Digest = "" // It is the lock's, and the same commit may come with newer dependencies.
	}
	download, err := r.sources.Fetch(ctx, listing)
	if err != nil {
		return err
	}
	if j.chart.Digest != download.Digest {
		j.chart.Digest = download.Digest
		r.judge(ctx, j)
	}
	if r.needsArchive(j) {
		j.download = download
	}
	return nil
}

// build makes the drafts that a job needs, and finds its images. It returns the chart's CRDs if it has split it.
func (r *run) build(ctx context.Context, j *job) *crdSet {
	var crds *crdSet
	j.each(func(o *output) error {
		if !o.needsDraft {
			return nil
		}
		pair, upstream, err := r.split(ctx, o)
		if err != nil {
			return err
		}
		request := publisher.PublishRequest{Pair: pair, Origin: o.origin(), Upstream: upstream}
		o.draft, err = publisher.NewDraft(ctx, request, r.Signer.Key)
		if err != nil {
			return err
		}
		if o.stored != nil && !o.kept && !r.Force {
			if err := r.confirm(ctx, o); err != nil {
				return err
			}
		}
		if !o.kept {
			o.Notices = append(o.Notices, pair.Notices...)
		}
		if o == j.main() {
			crds = &crdSet{version: j.chart.Version, documents: packager.Documents(pair.CRDs)}
		}
		return nil
	})
	if r.images != nil && j.images == nil {
		j.do(func() error { return r.findImages(ctx, j) })
	}
	return crds
}

// split returns an output's proved charts, and the upstream chart if they stand for it.
func (r *run) split(ctx context.Context, o *output) (*packager.Pair, source.Listing, error) {
	defer r.limits.takeCore(o.job)()
	if err := ctx.Err(); err != nil {
		return nil, source.Listing{}, err
	}
	j := o.job
	if o.From == "" {
		pair, err := publisher.Split(ctx, j.download, j.recipe.split)
		return pair, j.chart, err
	}
	shared, err := packager.Shared(ctx, j.download.Data, o.Name, o.sharedGroups, j.recipe.split)
	if err != nil {
		return nil, source.Listing{}, err
	}
	return &packager.Pair{Parent: *shared}, source.Listing{}, nil
}
