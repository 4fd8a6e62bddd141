package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/internal/versions"
)

// resolvesAtOnce bounds the manifests of one chart that are asked for together.
const resolvesAtOnce = 8

// repository lists the versions of charts.
type repository interface {
	list(ctx context.Context, name string) ([]candidate, error)
}

// candidate is an entry of a repository's list. Of several with one version, the
// first counts, unless a pin names another.
type candidate struct {
	version string
	// digest is empty where the list does not give it.
	digest  string
	resolve func(context.Context) (Listing, error)
}

func (p place) resolve(ctx context.Context, ref Ref, limit int) ([]Listing, error) {
	if p.single != nil {
		return p.resolveSingle(ctx, ref)
	}
	// A registry can be asked for a version without listing the others.
	if registry, ok := p.repository.(*registry); ok {
		if chart, err := registry.direct(ctx, p.name, ref); !errors.Is(err, ErrNotFound) {
			return []Listing{chart}, err
		}
	}
	candidates, err := p.repository.list(ctx, p.name)
	if err != nil {
		return nil, err
	}
	chosen, err := p.choose(candidates, ref, limit)
	if err != nil {
		return nil, err
	}
	charts := make([]Listing, len(chosen))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(resolvesAtOnce)
	for i, candidate := range chosen {
		group.Go(func() (err error) {
			charts[i], err = candidate.resolve(ctx)
			charts[i].Listed = candidate.version
			return err
		})
	}
	return charts, group.Wait()
}

func (p place) resolveSingle(ctx context.Context, ref Ref) ([]Listing, error) {
	chart, err := p.single(ctx)
	if err != nil || ref.Version == "" {
		return []Listing{chart}, err
	}
	matches, err := matching([]string{chart.Version, chart.Listed}, ref)
	if err == nil && len(matches) == 0 {
		err = fmt.Errorf("%s is version %s, not %s; leave the version out", chart.Location, chart.Version, ref.Version)
	}
	return []Listing{chart}, err
}

// choose returns the candidates that ref admits, newest first.
func (p place) choose(candidates []candidate, ref Ref, limit int) ([]candidate, error) {
	isPinned := func(c candidate) bool { return ref.Digest != "" && c.digest == ref.Digest }
	if ref.Digest != "" && ref.Version == "" {
		if i := slices.IndexFunc(candidates, isPinned); i >= 0 {
			return candidates[i : i+1], nil
		}
		return nil, fmt.Errorf("%s %s: %w in %s; give the version too", p.name, ref.Digest, ErrNotFound, p.where)
	}
	var all []string
	byVersion := map[string]candidate{}
	for _, candidate := range candidates {
		if _, seen := byVersion[candidate.version]; !seen || isPinned(candidate) {
			byVersion[candidate.version] = candidate
			all = append(all, candidate.version)
		}
	}
	matches, err := matching(all, ref)
	if err != nil {
		return nil, err
	}
	if len(matches) == 0 {
		return nil, p.noVersion(versions.Newest(all), ref)
	}
	if limit > 0 {
		matches = matches[:min(limit, len(matches))]
	}
	chosen := make([]candidate, len(matches))
	for i, version := range matches {
		chosen[i] = byVersion[version]
	}
	return chosen, nil
}

func (p place) noVersion(newest []string, ref Ref) error {
	if len(newest) == 0 {
		return fmt.Errorf("%s: %w: none of its versions in %s is valid SemVer", p.name, ErrNotFound, p.where)
	}
	if ref.Version == "" {
		return fmt.Errorf("%s: %w: %s has %w, such as %s; name one",
			p.name, ErrNotFound, p.where, ErrOnlyPrereleases, newest[0])
	}
	const shown = 3
	return fmt.Errorf("%s %s: %w in %s; its newest versions are %s",
		p.name, ref.Version, ErrNotFound, p.where, strings.Join(newest[:min(shown, len(newest))], ", "))
}

// matching follows Helm: the same spelling wins, and anything else is a range,
// so "1.2" is 1.2.x and "1.2.3" admits "v1.2.3" and "1.2.3+up4". Unlike Helm,
// it never answers "1.2.3+up4" with another build.
func matching(all []string, ref Ref) ([]string, error) {
	wanted := strings.TrimSpace(ref.Version)
	switch {
	case wanted != "" && slices.Contains(all, wanted):
		return []string{wanted}, nil
	case wanted == "" && ref.Devel:
		wanted = ">=0.0.0-0"
	case wanted == "":
		wanted = "*"
	}
	constraint, err := semver.NewConstraint(wanted)
	if err != nil {
		const advice = `write 1.2.3, ^1.2 or ">=1.2 <2", or leave it out for the newest`
		return nil, fmt.Errorf("%q is not a version or a range; %s", wanted, advice)
	}
	exact := exactVersion(wanted)
	matches := slices.DeleteFunc(versions.Newest(all), func(text string) bool {
		version := semver.MustParse(text)
		otherBuild := exact != nil && exact.Metadata() != "" && exact.Metadata() != version.Metadata()
		return otherBuild || !constraint.Check(version)
	})
	if exact == nil || len(matches) <= 1 {
		return matches, nil
	}
	// Of several builds of one version, the plain one wins, and else the latest.
	for _, match := range matches {
		if versions.Strict(match) == exact.String() {
			return []string{match}, nil
		}
	}
	return matches[:1], nil
}

// exactVersion returns nil for a range.
func exactVersion(text string) *semver.Version {
	version, err := semver.StrictNewVersion(strings.TrimPrefix(text, "v"))
	if err != nil {
		return nil
	}
	return version
}
