package mirror

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/sign"
	"github.com/crdsplit/crdsplit/packager/source"
)

// requestsAtOnce bounds the small requests that are under way together.
const requestsAtOnce = 64

// recipe is an entry with its files read and its defaults filled in.
type recipe struct {
	*Entry
	// key is the entry's place in the config, and repo its Repo without secrets.
	key, repo string
	split     packager.SplitOptions
	policy    sign.Policy
	gate      Gate
}

// query asks a repository for versions.
type query struct {
	recipe *recipe
	ref    source.Ref
	limit  int
}

// plan turns the config into jobs, by name and then oldest first. An entry that
// its repository cannot resolve becomes a failed result.
func (r *run) plan(ctx context.Context) (jobs []*job, unresolved []*Result, _ error) {
	recipes, err := r.recipes()
	if err != nil {
		return nil, nil, err
	}
	var queries []query
	if r.Locked {
		if queries, err = r.lockedQueries(recipes); err != nil {
			return nil, nil, err
		}
	} else {
		for _, recipe := range recipes {
			queries = append(queries, r.query(recipe, recipe.Versions, recipe.limit()))
		}
	}
	queries = slices.DeleteFunc(queries, func(q query) bool { return !r.Shard.has(q.recipe.Name) })
	for _, q := range queries {
		r.pipeline.Sources.Want(q.ref)
	}

	found, failures := make([][]source.Listing, len(queries)), make([]error, len(queries))
	each(queries, requestsAtOnce, func(i int, q query) {
		found[i], failures[i] = r.pipeline.Sources.Resolve(ctx, q.ref, q.limit)
	})
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	for i, q := range queries {
		if r.Locked && errors.Is(failures[i], source.ErrNotFound) {
			record := r.lock.charts[keyOf(q.recipe.Name, q.ref.Version)]
			j := r.newJob(q.recipe, source.Listing{Name: record.Name, Version: record.Version, Digest: record.Upstream})
			j.gone, jobs = failures[i], append(jobs, j)
			continue
		}
		if failures[i] != nil {
			result := &Result{Name: q.recipe.Name, Version: q.ref.Version, Repo: q.recipe.repo}
			result.fail(failures[i])
			unresolved = append(unresolved, result)
			continue
		}
		for _, chart := range found[i] {
			jobs = append(jobs, r.newJob(q.recipe, chart))
		}
	}
	jobs, err = r.distinct(jobs)
	return jobs, unresolved, err
}

func (r *run) query(recipe *recipe, version string, limit int) query {
	return query{recipe, source.Ref{Chart: recipe.Name, Repo: r.config.locate(recipe.Repo), Version: version, Digest: recipe.Digest}, limit}
}

func (r *run) recipes() ([]*recipe, error) {
	faults := r.config.faults()
	recipes := make([]*recipe, len(r.config.Charts))
	for i := range r.config.Charts {
		entry := &r.config.Charts[i]
		var files []string
		for _, file := range entry.ValuesFiles {
			files = append(files, r.config.locate(file))
		}
		values, err := packager.ReadValues(files, nil)
		if err != nil {
			faults.add(entryKey(i)+".valuesFiles", "%w", err)
		}
		policy := r.Verify
		policy.Keyring = cmp.Or(r.config.locate(entry.Verify.Keyring), policy.Keyring)
		if len(entry.Verify.Cosign) > 0 {
			policy.Cosign = entry.Verify.Cosign
		}
		recipes[i] = &recipe{
			Entry: entry, key: entryKey(i), repo: withoutSecrets(entry.Repo),
			policy: policy, gate: cmp.Or(entry.Breaking, r.config.Breaking, GateReport),
			split: packager.SplitOptions{
				CRDsName: entry.CRDsName, Repository: r.config.repository(), CRDValues: entry.CRDValues, Values: values,
				KubeVersion: entry.KubeVersion, APIVersions: entry.APIVersions, StripDescriptions: entry.StripDescriptions,
			},
		}
	}
	return recipes, faults.err()
}

// withoutSecrets drops an address's login and query.
func withoutSecrets(repo string) string {
	if !strings.Contains(repo, "://") {
		return repo
	}
	u, err := url.Parse(repo)
	if err != nil {
		return ""
	}
	return strings.TrimRight((&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String(), "/")
}

// distinct sorts jobs and keeps one for each version. An entry that names the
// version wins over one whose range holds it; equals must agree.
func (r *run) distinct(jobs []*job) ([]*job, error) {
	slices.SortStableFunc(jobs, func(a, b *job) int {
		if a.chart.Name != b.chart.Name {
			return cmp.Compare(a.chart.Name, b.chart.Name)
		}
		return cmp.Or(compareVersions(a.chart.Version, b.chart.Version), b.recipe.precision()-a.recipe.precision())
	})
	faults := r.config.faults()
	var kept []*job
	for _, next := range jobs {
		if len(kept) == 0 || kept[len(kept)-1].key() != next.key() {
			kept = append(kept, next)
		} else if first := kept[len(kept)-1]; first.recipe.precision() == next.recipe.precision() && !first.sameAs(next) {
			faults.add(next.recipe.key, "%w: this entry and an earlier one both select %s %s, with different settings or archives; narrow one's versions, or give that version an entry of its own",
				ErrCollision, next.chart.Name, next.chart.Version)
		}
	}
	return kept, faults.err()
}

// precision ranks a pinned version over a named one, and that over a range.
func (r *recipe) precision() int {
	switch {
	case r.Digest != "":
		return 2
	case r.exact():
		return 1
	}
	return 0
}

func (j *job) sameAs(other *job) bool {
	a, b := j.recipe, other.recipe
	return j.chart.Digest == other.chart.Digest && j.gated() == other.gated() &&
		reflect.DeepEqual(a.split, b.split) && reflect.DeepEqual(a.policy, b.policy)
}

// each calls do for every item, at most limit at once, and waits.
func each[T any](items []T, limit int, do func(i int, item T)) {
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error { do(i, item); return nil })
	}
	_ = group.Wait() // No call returns an error.
}
