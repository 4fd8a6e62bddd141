package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/source"
)

// job is the work on one upstream version.
type job struct {
	recipe *recipe
	chart  source.Listing
	// outputs has the chart itself, and then the shared charts that are made from it.
	outputs []*output
	// gone says that upstream has dropped this locked version. That is a failure
	// only if the mirror lacks it too.
	gone error
}

// output is a chart that a job publishes. Its Status is Planned while it needs work.
type output struct {
	*Result
	// groups is set for a shared chart.
	groups []string
	// existing is what the mirror had under this name and version, if anything.
	existing *packager.Publication
}

func (r *run) newJob(recipe *recipe, chart source.Listing) *job {
	j := &job{recipe: recipe, chart: chart}
	add := func(result Result, groups []string) {
		result.Version, result.Upstream, result.Status = chart.Version, chart.Digest, Planned
		made := &output{Result: &result, groups: slices.Compact(slices.Sorted(slices.Values(groups)))}
		made.options = made.optionsAt(recipe, recipe.split.Repository)
		j.outputs = append(j.outputs, made)
	}
	add(Result{Name: chart.Name, Repo: recipe.repo}, nil)
	for _, shared := range r.config.Shared {
		if shared.From == recipe.Name {
			add(Result{Name: shared.Name, From: shared.From}, shared.Groups)
		}
	}
	return j
}

// optionsAt returns the digest of the options that shape the output, for a
// mirror at the given address. It is empty if they cannot be written down,
// which the split then reports.
func (o *output) optionsAt(recipe *recipe, repository string) string {
	opts := recipe.split
	opts.Repository = repository
	origin, _ := new(packager.Pipeline).Origin(source.Listing{Name: recipe.Name}, opts, o.groups...)
	return origin.Options
}

func (o *output) origin() packager.Origin {
	return packager.Origin{Upstream: o.Upstream, Options: o.options}
}

func (j *job) key() versionKey { return keyOf(j.chart.Name, j.chart.Version) }

// planned returns the outputs that still need work.
func (j *job) planned() []*output {
	return slices.DeleteFunc(slices.Clone(j.outputs), func(o *output) bool { return o.Status != Planned })
}

func (j *job) fail(err error) {
	for _, output := range j.planned() {
		output.fail(err)
	}
}

// accepted reports whether the entry names this version under accept.
func (j *job) accepted() bool {
	return slices.ContainsFunc(j.recipe.Accept, func(version string) bool { return keyOf(j.chart.Name, version) == j.key() })
}

// gated reports whether a breaking change holds this version back.
func (j *job) gated() bool { return j.recipe.gate == GateFail && !j.accepted() }

// survey asks the mirror about every job, in one request for each chart, and
// returns the jobs that need their chart.
func (r *run) survey(ctx context.Context, jobs []*job) []*job {
	limit := requestsAtOnce
	if r.Signer.Cosign != nil {
		limit = downloadsAtOnce // each may start a program
	}
	each(jobs, limit, func(_ int, j *job) {
		for _, output := range j.outputs {
			var err error
			if output.existing, err = r.pipeline.Published(ctx, output.Name, output.Version); errors.Is(err, oci.ErrNotChart) {
				output.fail(fmt.Errorf("%w: %w, and is never replaced; mirror to another path", oci.ErrConflict, err))
			} else if err != nil && !errors.Is(err, oci.ErrNotFound) {
				output.fail(err)
			}
		}
		if j.chart.Digest != "" {
			r.judge(ctx, j)
		}
		if j.gone != nil {
			j.fail(j.gone)
		}
	})
	return slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool {
		if r.DryRun && (j.chart.Digest != "" || !r.seenBefore(j)) {
			return true
		}
		return len(j.planned()) == 0
	})
}

// seenBefore reports whether the mirror or the lock has a digest to compare a job's with.
func (r *run) seenBefore(j *job) bool {
	_, inLock := r.lock.charts[j.key()]
	return inLock || slices.ContainsFunc(j.outputs, func(o *output) bool { return o.existing != nil })
}

// judge settles the outputs that need no push, once upstream's digest is known.
func (r *run) judge(ctx context.Context, j *job) {
	for _, output := range j.planned() {
		output.Upstream = j.chart.Digest
		if err := r.checkDrift(j, output); err != nil {
			output.fail(err)
			continue
		}
		if output.existing == nil {
			continue
		}
		// A chart that needs no split may have reached the mirror by other means, or
		// under other options. Only the lock then knows that it is the right one.
		if record := r.lock.charts[keyOf(output.Name, output.Version)]; record.Digest == output.existing.Parent.Digest &&
			record.Upstream == output.Upstream && record.Options == output.options && !r.Force {
			output.existing.Origin = output.origin()
		}
		if !r.pipeline.Current(output.existing, output.origin()) {
			output.Replaces = output.existing.Parent.Digest
			if r.DryRun && !r.Force && output.existing.Companion != nil && output.existing.Origin.Options != output.options {
				output.fail(fmt.Errorf("%w: the mirror's copy was made with other options; if they change the charts, only --force replaces it", oci.ErrConflict))
			}
			continue
		}
		err := r.checkLocked(output.Name, output.Version, output.existing)
		if err == nil && !r.DryRun {
			err = r.pipeline.Cosign(ctx, output.existing)
		}
		output.finish(output.existing, err)
	}
	j.follow()
}

// follow gives a chart's failure to its shared charts, which must not get ahead of it.
func (j *job) follow() {
	if err := j.outputs[0].Err; err != nil {
		j.fail(err)
	}
}

func (r *run) checkDrift(j *job, output *output) error {
	drift := func(where, was, remedy string) error {
		return fmt.Errorf("%w: %s was made from the archive %s, and upstream now has %s. Find out why; then %s",
			ErrDrift, where, was, j.chart.Digest, remedy)
	}
	record, inLock := r.lock.charts[keyOf(output.Name, output.Version)]
	lockDiffers := inLock && record.Upstream != j.chart.Digest
	switch existing := output.existing; {
	case existing != nil && existing.Origin.Upstream != "" && existing.Origin.Upstream != j.chart.Digest && !r.Force:
		return drift("the mirror's copy", existing.Origin.Upstream,
			"take upstream's with --force, or keep the mirror's by giving this version an entry with the first as its digest")
	case lockDiffers && r.Locked:
		return drift("the record in "+r.LockFile, record.Upstream, "take upstream's with --force and without --locked")
	case lockDiffers && !r.Force && j.recipe.Digest == "" && (existing == nil || existing.Origin.Upstream == ""):
		return drift("the record in "+r.LockFile, record.Upstream, "take upstream's with --force")
	}
	return nil
}
