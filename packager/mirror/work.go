package mirror

import (
	"context"
	"fmt"
	"sync"

	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/source"
)

// work downloads, splits and publishes. Jobs start in order, so one that waits
// for an older version of its chart never waits for a job that has no room.
func (r *run) work(ctx context.Context, jobs []*job) {
	var running sync.WaitGroup
	room := newRoom()
	var previous *history
	for i, j := range jobs {
		if i == 0 || j.chart.Name != jobs[i-1].chart.Name {
			previous = r.newHistory(ctx, j.chart.Name)
		}
		past := previous
		previous = past.next()
		future := previous
		room.enter()
		running.Go(func() {
			archive, err := r.fetch(ctx, j, past)
			size := 0
			if err == nil {
				size = len(archive.Data)
			}
			room.downloaded(size)
			defer room.leave(size)

			var published *baseline
			if err == nil {
				published, err = r.publish(ctx, j, archive, past)
			}
			if err != nil {
				j.fail(err)
			}
			if i+1 < len(jobs) && jobs[i+1].chart.Name == j.chart.Name {
				future.pass(past, published)
			}
			r.announce(ctx, j)
		})
	}
	running.Wait()
}

func (r *run) announce(ctx context.Context, j *job) {
	for _, output := range j.outputs {
		if r.Progress != nil && ctx.Err() == nil && output.Status != Unchanged && output.Status != Planned {
			r.Progress(output.Result)
		}
	}
}

func (r *run) fetch(ctx context.Context, j *job, past *history) (*source.Download, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if j.outputs[0].existing == nil && !r.DryRun {
		go past.mirrored() //nolint:errcheck // The answer is kept for the comparison.
	}
	return r.pipeline.Fetch(ctx, j.chart, j.recipe.policy)
}

// publish makes and pushes a job's planned outputs. It returns the chart's CRDs
// if the mirror has gained this version.
func (r *run) publish(ctx context.Context, j *job, archive *source.Download, past *history) (published *baseline, err error) {
	if j.chart.Digest == "" {
		j.chart.Digest = archive.Digest
		r.judge(ctx, j)
	}
	if r.DryRun {
		return nil, nil
	}
	if j.outputs[0].Status == Planned {
		if published, err = r.publishChart(ctx, j, archive, past); err != nil {
			return nil, err
		}
	}
	for _, shared := range j.planned() {
		var chart *packager.Archive
		err := r.cores.do(ctx, len(archive.Data), func() (err error) {
			chart, err = packager.Shared(ctx, archive.Data, shared.Name, shared.groups, j.recipe.split)
			return err
		})
		if err == nil {
			err = r.push(ctx, shared, &packager.Pair{Parent: *chart})
		}
		if err != nil {
			shared.fail(err)
		}
	}
	return published, nil
}

func (r *run) publishChart(ctx context.Context, j *job, archive *source.Download, past *history) (*baseline, error) {
	var pair *packager.Pair
	err := r.cores.do(ctx, len(archive.Data), func() (err error) {
		pair, err = r.pipeline.Split(ctx, archive, j.recipe.split)
		return err
	})
	if err != nil {
		return nil, err
	}
	chart := j.outputs[0]
	chart.Notices = pair.Notices
	if chart.existing != nil && (!r.Force || chart.existing.Origin == chart.origin()) {
		return nil, r.push(ctx, chart, pair)
	}

	// The push waits for the comparison only at a gate, or where it replaces what that needs.
	current := &baseline{version: j.chart.Version, crds: packager.Documents(pair.CRDs)}
	if j.gated() || chart.existing != nil {
		if err = r.noteChanges(ctx, j, past, current); err == nil {
			err = r.push(ctx, chart, pair)
		}
	} else if err = r.push(ctx, chart, pair); err == nil {
		err = r.noteChanges(ctx, j, past, current)
	}
	if err != nil {
		return nil, err
	}
	return current, nil
}

// noteChanges compares a chart's CRDs with their past. Only a gate makes that an error.
func (r *run) noteChanges(ctx context.Context, j *job, past *history, current *baseline) (err error) {
	chart := j.outputs[0]
	chart.Accepted = j.accepted()
	switch chart.Changes, err = r.compare(ctx, j, past, current); {
	case j.gated() && err != nil:
		return fmt.Errorf("%w; to publish it unchecked, add %s to accept", err, chart.Version)
	case j.gated():
		return holdBack(chart.Changes, chart.Version)
	case err != nil:
		chart.Notices = append(chart.Notices, packager.Notice{Kind: noticeNotCompared, Message: err.Error()})
	}
	return nil
}

func (r *run) push(ctx context.Context, output *output, pair *packager.Pair) error {
	publication, err := r.pipeline.Publish(ctx, packager.PublishRequest{
		Pair:   pair,
		Origin: output.origin(),
		Check:  func(p *packager.Publication) error { return r.checkLocked(output.Name, output.Version, p) },
	})
	if err == nil {
		output.finish(publication, nil)
	}
	return err
}
