package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/crdsplit/crdsplit/internal/versions"
	"github.com/crdsplit/crdsplit/packager/internal/strictyaml"
	"github.com/crdsplit/crdsplit/packager/source"
)

// query asks a repository for versions.
type query struct {
	recipe *recipe
	ref    source.Ref
	limit  int
	// locked is the record that a locked run asks for.
	locked *lockRecord
}

// plan returns the queries of each chart that this run works on. It makes no request.
func (r *run) plan() ([][]query, error) {
	if err := r.checkOnly(); err != nil {
		return nil, err
	}
	recipes, err := r.recipes()
	if err != nil {
		return nil, err
	}
	queries, err := r.queries(recipes)
	if err != nil {
		return nil, err
	}
	byName := map[string][]query{}
	for _, q := range queries {
		if r.Shard.has(q.recipe.Name) {
			r.sources.Want(q.ref)
			byName[q.recipe.Name] = append(byName[q.recipe.Name], q)
		}
	}
	var charts [][]query
	for _, name := range sortedKeys(byName) {
		charts = append(charts, byName[name])
	}
	return charts, nil
}

func (r *run) checkOnly() error {
	known := r.config.entryNames()
	for _, shared := range r.config.Shared {
		known = append(known, shared.Name)
	}
	for _, name := range r.Only {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%w: %q; %s", ErrNoEntry, name, strictyaml.Suggest(name, known))
		}
	}
	return nil
}

// selects reports whether Only admits the entries of a name. A shared chart stands for the chart that it is made from.
func (r *run) selects(entryName string) bool {
	if len(r.Only) == 0 || slices.Contains(r.Only, entryName) {
		return true
	}
	return slices.ContainsFunc(r.config.Shared, func(shared Shared) bool {
		return shared.From == entryName && slices.Contains(r.Only, shared.Name)
	})
}

func (r *run) recipes() ([]*recipe, error) {
	var recipes []*recipe
	for i := range r.config.Charts {
		entry := &r.config.Charts[i]
		if !r.selects(entry.Name) {
			continue
		}
		recipe, err := r.newRecipe(entryKey(i), entry)
		if err != nil {
			return nil, err
		}
		recipes = append(recipes, recipe)
	}
	return recipes, nil
}

func (r *run) queries(recipes []*recipe) ([]query, error) {
	if r.Locked {
		return r.lockedQueries(recipes)
	}
	queries := make([]query, len(recipes))
	for i, recipe := range recipes {
		queries[i] = r.newQuery(recipe, recipe.Versions, recipe.limit())
	}
	return queries, nil
}

func (r *run) newQuery(recipe *recipe, version string, limit int) query {
	ref := source.Ref{Chart: recipe.Name, Repo: r.config.locate(recipe.Repo), Version: version, Digest: recipe.Digest}
	return query{recipe: recipe, ref: ref, limit: limit}
}

// resolve turns queries into jobs, by name and then oldest first. A query that its repository
// cannot answer becomes a failed output.
func (r *run) resolve(ctx context.Context, queries []query) (jobs []*job, unresolved []*output) {
	found := make([][]source.Listing, len(queries))
	failures := make([]error, len(queries))
	var asking sync.WaitGroup
	for i, q := range queries {
		release := r.limits.sourceRequests.takeFor(q.recipe.publicRepo)
		asking.Go(func() {
			defer release()
			found[i], failures[i] = r.sources.Resolve(ctx, q.ref, q.limit)
		})
	}
	asking.Wait()

	for i, q := range queries {
		switch err := failures[i]; {
		case q.locked != nil && errors.Is(err, source.ErrNotFound):
			dropped := r.newJob(q.recipe, q.locked.listing())
			dropped.gone = err
			jobs = append(jobs, dropped)
		case err != nil:
			report := &VersionReport{Name: q.recipe.Name, Version: q.ref.Version, Repo: q.recipe.publicRepo}
			report.fail(err)
			unresolved = append(unresolved, &output{VersionReport: report, job: &job{recipe: q.recipe}})
		default:
			for _, chart := range found[i] {
				jobs = append(jobs, r.newJob(q.recipe, chart))
			}
		}
	}
	return r.distinct(jobs), unresolved
}

// distinct sorts jobs and keeps one for each version. An entry that names the
// version wins over one whose range holds it. Equals must agree, or the version fails.
func (r *run) distinct(jobs []*job) []*job {
	slices.SortStableFunc(jobs, func(a, b *job) int {
		return cmp.Or(
			cmp.Compare(a.chart.Name, b.chart.Name),
			compareVersions(a.chart.Version, b.chart.Version),
			b.recipe.precision()-a.recipe.precision(),
		)
	})
	var kept []*job
	for _, next := range jobs {
		if len(kept) == 0 || kept[len(kept)-1].key() != next.key() {
			kept = append(kept, next)
			continue
		}
		first := kept[len(kept)-1]
		agree := first.chart.Digest == next.chart.Digest && first.recipe.agreesWith(next.recipe, next.chart.Version)
		if first.recipe.precision() == next.recipe.precision() && !agree {
			first.fail(r.collision(first, next))
		}
	}
	return kept
}

func (r *run) collision(first, second *job) error {
	return r.config.fault(second.recipe.key, fmt.Errorf(
		"%w: %s %s is selected twice, as %s and as %s, with different settings or archives; "+
			"narrow the versions, or give that version an entry of its own",
		ErrCollision, second.chart.Name, second.chart.Version, first.chart.Location, second.chart.Location))
}

// versionKey identifies a version of a chart however the version is spelled.
type versionKey struct{ name, version string }

func keyOf(name, version string) versionKey { return versionKey{name, versions.Strict(version)} }

// compareVersions orders versions oldest first.
func compareVersions(a, b string) int {
	newestFirst := versions.Newest([]string{a, b})
	switch {
	case len(newestFirst) < 2:
		return cmp.Compare(versions.Strict(a), versions.Strict(b))
	case newestFirst[0] == a:
		return 1
	}
	return -1
}
