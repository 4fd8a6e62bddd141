package mirror

import (
	"slices"

	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/internal/publisher"
	"github.com/crdsplit/crdsplit/packager/source"
)

// job is the work on one upstream version.
type job struct {
	recipe *recipe
	// chart has no Digest until the download, if its repository lists none.
	chart source.Listing
	// outputs has the chart itself, and then the shared charts that are made from it.
	outputs []*output
	// gone is set if upstream has dropped this locked version. That is a failure only where the
	// job needs something from upstream.
	gone error
	// download is nil unless the job needs upstream's archive.
	download *source.Download
	// images is nil until the chart's images are known, from the lock file or from a search.
	images []lockedImage

	// rank is the job's place in the queues for memory and cores. It is set when the job is admitted.
	rank int64
	// previous and next are the jobs beside this one in its series, if any.
	previous, next *job
	// Each of these is closed when the job has passed that point, which those of a series do in order.
	admitted, gated chan struct{}
	// done is closed when the job has ended, which may be before the previous one has.
	done chan struct{}
}

// output is a chart that a job publishes. It is open while its Status is empty.
type output struct {
	*VersionReport
	job *job
	// sharedGroups is set for a shared chart.
	sharedGroups []string
	// options is the digest of the options that shape it.
	options string
	// locked is what the lock file has of this version, and stored what the mirror has. Either may be nil.
	locked *lockRecord
	stored *publisher.StoredVersion
	// wasStored is set if the survey found a copy. Unlike stored, other jobs may read it at any time.
	wasStored bool
	// kept is set once stored is to stay. Unless it is Unconfirmed, it is then known to be crdsplit's
	// own work, from this upstream and these options.
	kept bool
	// cosigned is set if stored has the cosign signatures that this run asks for.
	cosigned bool
	// cosignStamp stands for those signatures in the lock.
	cosignStamp string
	// needsDraft is set if the output must be built: to push it, to check stored, or to repair that.
	needsDraft bool
	draft      *publisher.Draft
}

func (r *run) newJob(recipe *recipe, chart source.Listing) *job {
	j := &job{
		recipe:   recipe,
		chart:    chart,
		admitted: make(chan struct{}),
		gated:    make(chan struct{}),
		done:     make(chan struct{}),
	}
	add := func(report *VersionReport, sharedGroups []string) {
		report.Version = chart.Version
		report.Commit = chart.Commit
		j.outputs = append(j.outputs, &output{
			VersionReport: report,
			job:           j,
			sharedGroups:  slices.Compact(slices.Sorted(slices.Values(sharedGroups))),
			options:       recipe.optionsDigest(r.config.repository(), sharedGroups),
			locked:        r.lock.find(report.Name, chart.Version),
		})
	}
	add(&VersionReport{Name: chart.Name, Repo: recipe.publicRepo}, nil)
	for _, shared := range r.config.Shared {
		if shared.From == recipe.Name {
			add(&VersionReport{Name: shared.Name, From: shared.From}, shared.Groups)
		}
	}
	return j
}

func (j *job) key() versionKey { return keyOf(j.chart.Name, j.chart.Version) }

// main returns the output of the chart itself.
func (j *job) main() *output { return j.outputs[0] }

// open returns the outputs that have not ended.
func (j *job) open() []*output {
	return slices.DeleteFunc(slices.Clone(j.outputs), func(o *output) bool { return o.Status != "" })
}

// each runs a step on each open output, and fails those for which it returns an error. A chart's
// failure is that of its shared charts too, which must not get ahead of it.
func (j *job) each(step func(*output) error) {
	for _, o := range j.open() {
		err := step(o)
		if err != nil && o == j.main() {
			j.fail(err)
			return
		}
		if err != nil {
			o.fail(err)
		}
	}
}

// do runs a step that concerns the whole job, unless that has ended.
func (j *job) do(step func() error) {
	if len(j.open()) == 0 {
		return
	}
	if err := step(); err != nil {
		j.fail(err)
	}
}

func (j *job) fail(err error) {
	for _, o := range j.open() {
		o.fail(err)
	}
}

// isGated reports whether breaking changes can hold this version back.
func (j *job) isGated() bool { return j.recipe.gates(j.chart.Version) }

// origin is what the output is to be made from.
func (o *output) origin() packager.Origin {
	return packager.Origin{Upstream: o.job.chart.Digest, Options: o.options}
}

// isCopy reports whether the mirror has the very manifest that upstream has, as where upstream is
// another crdsplit mirror.
func (o *output) isCopy() bool {
	_, original := o.job.chart.InRegistry()
	return o.stored != nil && publisher.InMirror(o.job.chart) && original.Digest == o.stored.Digest()
}
