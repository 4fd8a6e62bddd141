package mirror

import (
	"fmt"
	"slices"

	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/source"
)

// lockedQueries asks for each version in the lock file, and refuses a lock that
// no longer fits the config.
func (r *run) lockedQueries(recipes []*recipe) ([]query, error) {
	const advice = "run sync without --locked to update it"
	if r.lock.text == nil {
		return nil, fmt.Errorf("%w: there is no %s; run sync without --locked to write it", ErrLock, r.LockFile)
	}
	byName := map[string][]*recipe{}
	for _, recipe := range recipes {
		byName[recipe.Name] = append(byName[recipe.Name], recipe)
	}
	faults := r.config.faults()
	covered := map[*recipe]bool{}
	made := map[versionKey]bool{}
	var queries []query
	for _, chart := range r.lock.sorted() {
		if chart.From != "" {
			continue
		}
		candidates := slices.DeleteFunc(slices.Clone(byName[chart.Name]), func(c *recipe) bool { return !c.admits(chart.Version) })
		if len(candidates) == 0 {
			faults.add("charts", "%w: %s has %s %s, which no entry selects; %s", ErrLock, r.LockFile, chart.Name, chart.Version, advice)
			continue
		}
		for _, candidate := range candidates {
			covered[candidate] = true
		}
		best := slices.MaxFunc(candidates, func(a, b *recipe) int { return a.fit(chart) - b.fit(chart) })
		queries = append(queries, r.query(best, chart.Version, 1))
		for _, output := range r.newJob(best, source.Listing{Name: chart.Name, Version: chart.Version}).outputs {
			record, known := r.lock.charts[keyOf(output.Name, chart.Version)]
			made[keyOf(output.Name, chart.Version)] = true
			if !known || record.Options != output.optionsAt(best, record.Repository) {
				faults.add(best.key, "%w: %s does not have %s %s with these options; %s", ErrLock, r.LockFile, output.Name, chart.Version, advice)
			}
		}
	}
	for _, chart := range r.lock.sorted() {
		if chart.From != "" && !made[keyOf(chart.Name, chart.Version)] {
			faults.add("shared", "%w: %s has the shared chart %s %s, which this file does not make; %s", ErrLock, r.LockFile, chart.Name, chart.Version, advice)
		}
	}
	for _, recipe := range recipes {
		if !covered[recipe] {
			faults.add(recipe.key, "%w: %s has no version for this entry of %s; %s", ErrLock, r.LockFile, recipe.Name, advice)
		}
	}
	return queries, faults.err()
}

// fit ranks the entries that admit a locked version by how likely each is to have selected it.
func (r *recipe) fit(chart locked) int {
	switch {
	case r.Digest != "" && r.Versions == "" && r.Digest != chart.Upstream:
		return -1
	case r.repo == chart.Repo:
		return 3 + r.precision()
	}
	return r.precision()
}

// checkLocked refuses, in a locked run, a publication with other digests than
// the lock's. Charts name their repository, so a mirror at another address has
// digests of its own, and is bound by upstream's alone.
func (r *run) checkLocked(name, version string, publication *packager.Publication) error {
	record := r.lock.charts[keyOf(name, version)]
	if !r.Locked || record.Repository != r.config.repository() || record.Digest == publication.Parent.Digest {
		return nil
	}
	return fmt.Errorf("%w: %s has the digest %s, not %s; use the release of crdsplit and the signing key that wrote it, or run sync without --locked",
		ErrLock, r.LockFile, record.Digest, publication.Parent.Digest)
}
