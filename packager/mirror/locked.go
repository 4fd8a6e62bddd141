package mirror

import (
	"fmt"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/strictyaml"
)

// lockedQueries asks for each version in the lock file, and refuses a lock that no longer fits the config.
func (r *run) lockedQueries(recipes []*recipe) ([]query, error) {
	if !r.lock.exists() {
		return nil, fmt.Errorf("%w: there is no %s", ErrLock, r.LockFile)
	}
	byName := map[string][]*recipe{}
	for _, recipe := range recipes {
		byName[recipe.Name] = append(byName[recipe.Name], recipe)
	}
	notSelected := func(record *lockRecord) bool { return !r.selects(record.entryName()) }
	records := slices.DeleteFunc(r.lock.sorted(), notSelected)

	faults := r.config.faults()
	used := map[*recipe]bool{}
	made := map[versionKey]bool{}
	var queries []query
	for _, record := range records {
		if record.From != "" {
			continue
		}
		candidates := admitting(byName[record.entryName()], record)
		if len(candidates) == 0 {
			r.lockFault(faults, "charts", "has %s %s, which no entry selects", record.Name, record.Version)
			continue
		}
		for _, candidate := range candidates {
			used[candidate] = true
		}
		best := slices.MaxFunc(candidates, func(a, b *recipe) int { return a.fit(record) - b.fit(record) })
		q := r.newQuery(best, record.listedVersion(), 1)
		q.locked = record
		queries = append(queries, q)
		for _, o := range r.newJob(best, record.listing()).outputs {
			made[keyOf(o.Name, o.Version)] = true
			if !o.fitsLock() {
				r.lockFault(faults, best.key, "does not have %s with these options", o.Title())
			}
		}
	}
	for _, record := range records {
		if record.From != "" && !made[keyOf(record.Name, record.Version)] {
			r.lockFault(faults, "shared", "has the shared chart %s %s, which this file does not make",
				record.Name, record.Version)
		}
	}
	for _, recipe := range recipes {
		if !used[recipe] {
			r.lockFault(faults, recipe.key, "has no version for this entry of %s", recipe.Name)
		}
	}
	return queries, faults.Err()
}

func (r *run) lockFault(faults *strictyaml.Faults, key, format string, args ...any) {
	faults.Add(key, "%w: %s %s", ErrLock, r.LockFile, fmt.Sprintf(format, args...))
}

// admitting returns the recipes whose range holds a locked version.
func admitting(recipes []*recipe, record *lockRecord) []*recipe {
	return slices.DeleteFunc(slices.Clone(recipes), func(r *recipe) bool { return !r.admits(record.listedVersion()) })
}

// fit ranks the entries that admit a locked version by how likely each is to have selected it.
func (r *recipe) fit(record *lockRecord) int {
	const sameRepo = 3 // More than any precision.
	switch {
	case r.Digest != "" && r.Versions == "" && r.Digest != record.Upstream:
		return -1
	case r.publicRepo == record.Repo:
		return sameRepo + r.precision()
	}
	return r.precision()
}

// fitsLock reports whether the lock has an output with its options, wherever the mirror then was.
func (o *output) fitsLock() bool {
	recipe := o.job.recipe
	if o.locked == nil || o.locked.Options != recipe.optionsDigest(o.locked.Repository, o.sharedGroups) {
		return false
	}
	return o.From != "" || recipe.imageOptions == "" || recipe.imageOptions == o.locked.ImageOptions
}

// checkLocked refuses, in a locked run, to leave another digest in the mirror than the lock demands.
func (r *run) checkLocked(o *output, digest string) error {
	if !r.Locked {
		return nil
	}
	if o.locked == nil {
		return fmt.Errorf("%w: %s does not have %s", ErrLock, r.LockFile, o.Title())
	}
	// Without the key, a dry run cannot know the digest of a signed chart.
	unsigned := r.DryRun && r.Signer.Key == nil && r.config.Sign.Key != "" && !o.kept
	demanded := r.lockedDigest(o.locked)
	if demanded == "" || demanded == digest || unsigned {
		return nil
	}
	return fmt.Errorf("%w: %s has the digest %s, not %s; only the release of crdsplit and the signing key "+
		"that wrote it can give that", ErrLock, r.LockFile, demanded, digest)
}
