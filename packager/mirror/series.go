package mirror

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// series is the jobs of one chart, oldest first.
type series struct {
	*run
	name string
	jobs []*job
	// mirrored lists the versions that the mirror had before this series pushed any, oldest first. It asks once.
	mirrored func() ([]string, error)
	// lower is the newest version so far that has passed the gate, and higher is the last higher
	// neighbour that was downloaded. Only the job at the gate uses them.
	lower, higher *crdSet
}

// syncChart does all the work for the entries of one name, and returns their outputs.
func (r *run) syncChart(ctx context.Context, queries []query) []*output {
	jobs, outputs := r.resolve(ctx, queries)
	// In a registry, a chart's own name need not be its entry's, nor the same in each version.
	byName := map[string][]*job{}
	for _, j := range jobs {
		byName[j.chart.Name] = append(byName[j.chart.Name], j)
		outputs = append(outputs, j.outputs...)
	}
	for _, name := range sortedKeys(byName) {
		r.newSeries(name, byName[name]).sync(ctx)
	}
	return outputs
}

func (r *run) newSeries(name string, jobs []*job) *series {
	for i := 1; i < len(jobs); i++ {
		jobs[i].previous = jobs[i-1]
		jobs[i-1].next = jobs[i]
	}
	return &series{run: r, name: name, jobs: jobs}
}

func (s *series) sync(ctx context.Context) {
	// Entries of different names may turn out to hold one chart. Their series then take turns.
	defer s.limits.series.takeFor(s.name)()

	var running sync.WaitGroup
	for _, j := range s.jobs {
		j.do(func() error { return s.claim(j) })
		release := s.limits.seriesJobs.takeFor(s.name)
		running.Go(func() {
			defer release()
			s.survey(ctx, j)
		})
	}
	running.Wait()

	s.mirrored = sync.OnceValues(func() ([]string, error) { return s.listMirrored(ctx) })
	if slices.ContainsFunc(s.jobs, func(j *job) bool { return j.main().Status == "" && j.main().stored == nil }) {
		// The gate will need the list, and it can arrive during the downloads.
		running.Go(func() { _, _ = s.mirrored() })
	}
	// Jobs take their slots in order, so one that waits for an older one never waits for a job without a slot.
	for _, j := range s.jobs {
		releaseSeries := s.limits.seriesJobs.takeFor(s.name)
		releaseSource := s.limits.sourceJobs.takeFor(j.recipe.publicRepo)
		running.Go(func() {
			defer releaseSeries()
			defer releaseSource()
			s.work(ctx, j)
		})
	}
	running.Wait()
	s.checkNewcomers(ctx)
}

// work takes a surveyed job through the other steps.
func (s *series) work(ctx context.Context, j *job) {
	defer close(j.done)
	j.do(func() error { return s.download(ctx, j) })
	s.buildAndGate(ctx, j)
	s.deliver(ctx, j)

	j.download = nil
	for _, o := range j.outputs {
		o.draft = nil
		if s.Progress != nil && ctx.Err() == nil && !o.Status.isIdle() {
			s.Progress(o.VersionReport)
		}
	}
}

// buildAndGate runs the two steps that hold a chart unpacked. Jobs are admitted to them in order,
// so one that holds memory never waits at the gate for a job that has none.
func (s *series) buildAndGate(ctx context.Context, j *job) {
	if j.previous != nil {
		<-j.previous.admitted
	}
	release := s.limits.admit(j)
	defer release()
	close(j.admitted)

	crds := s.build(ctx, j)

	if j.previous != nil {
		<-j.previous.gated
	}
	defer close(j.gated)
	if crds != nil {
		j.do(func() error { return s.gate(ctx, j, crds) })
	}
}

// claim refuses a version that an entry of another name has selected too.
func (r *run) claim(j *job) error {
	r.claimsMu.Lock()
	defer r.claimsMu.Unlock()
	if first, taken := r.claims[j.key()]; taken {
		return r.config.fault(j.recipe.key, fmt.Errorf("%w: the entries %s and %s both hold the chart %s %s; keep one",
			ErrCollision, first.Name, j.recipe.Name, j.chart.Name, j.chart.Version))
	}
	r.claims[j.key()] = j.recipe
	return nil
}
