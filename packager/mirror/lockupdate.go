package mirror

import (
	"cmp"
	"maps"
)

// updateLock replaces the lock's records with those of this run. An entry that the run left out,
// or that had any failure, keeps its old records too, so that a bad night forgets no digest.
func (r *run) updateLock(outputs []*output) {
	troubled := map[string]bool{}
	for _, o := range outputs {
		if o.Err != nil {
			troubled[o.job.recipe.Name] = true
		}
	}
	maps.DeleteFunc(r.lock.records, func(_ versionKey, record *lockRecord) bool {
		return r.selects(record.entryName()) && !troubled[record.entryName()]
	})
	for _, o := range outputs {
		if o.Err == nil {
			r.lock.records[keyOf(o.Name, o.Version)] = r.newRecord(o)
		}
	}
}

func (r *run) newRecord(o *output) *lockRecord {
	record := &lockRecord{
		Name:        o.Name,
		Version:     o.Version,
		Repo:        o.Repo,
		From:        o.From,
		Upstream:    o.Upstream,
		Options:     o.options,
		Repository:  r.config.repository(),
		Digest:      o.Parent.Digest,
		Unconfirmed: o.Unconfirmed,
		Cosigned:    o.cosignStamp,
	}
	if o.Companion != nil {
		record.Companion = lockedCompanion{o.Companion.Name, o.Companion.Digest}
	}
	if o == o.job.main() {
		record.describeUpstream(o.job)
	}
	// What an earlier run has checked stays true, though this one did not ask for it.
	if o.locked != nil && o.locked.Upstream == record.Upstream {
		record.Verified = cmp.Or(record.Verified, o.locked.Verified)
	}
	if o.locked != nil && o.locked.Digest == record.Digest {
		record.Cosigned = cmp.Or(record.Cosigned, o.locked.Cosigned)
	}
	return record
}

func (r *lockRecord) describeUpstream(j *job) {
	if j.recipe.Name != r.Name {
		r.ListedName = j.recipe.Name
	}
	if keyOf(r.Name, j.chart.Listed) != j.key() {
		r.ListedVersion = j.chart.Listed
	}
	r.Commit = j.chart.Commit
	r.Verified = j.recipe.policyDigest
	r.ImageOptions = j.recipe.imageOptions
	r.Images = j.images
}
