package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"golang.org/x/sync/errgroup"

	"github.com/crdsplit/crdsplit/internal/transport"
	"github.com/crdsplit/crdsplit/internal/versions"
)

// resolvesAtOnce bounds the manifests of one chart that are asked for together.
const resolvesAtOnce = 8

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
	releases, err := p.repository.list(ctx, p.name)
	if err != nil {
		return nil, err
	}
	if releases, err = p.choose(releases, ref, limit); err != nil {
		return nil, err
	}
	charts := make([]Listing, len(releases))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(resolvesAtOnce)
	for i, release := range releases {
		group.Go(func() (err error) {
			charts[i], err = release.resolve(ctx)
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
	matches, err := matching([]string{chart.Version}, ref)
	if err == nil && len(matches) == 0 {
		err = fmt.Errorf("%s is version %s, not %s; leave the version out", chart.Location, chart.Version, ref.Version)
	}
	return []Listing{chart}, err
}

// choose returns the releases that ref admits, newest first.
func (p place) choose(releases []release, ref Ref, limit int) ([]release, error) {
	if ref.Digest != "" && ref.Version == "" {
		if i := slices.IndexFunc(releases, func(r release) bool { return r.digest == ref.Digest }); i >= 0 {
			return releases[i : i+1], nil
		}
		return nil, fmt.Errorf("%s %s: %w in %s; give the version too", p.name, ref.Digest, ErrNotFound, p.where)
	}
	var all []string
	byVersion := map[string]release{}
	for _, release := range releases {
		if _, seen := byVersion[release.version]; !seen {
			byVersion[release.version] = release
			all = append(all, release.version)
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
	chosen := make([]release, len(matches))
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
		return fmt.Errorf("%s: %w: %s has only pre-releases, such as %s; name one, or pass --devel", p.name, ErrNotFound, p.where, newest[0])
	}
	return fmt.Errorf("%s %s: %w in %s; its newest versions are %s",
		p.name, ref.Version, ErrNotFound, p.where, strings.Join(newest[:min(3, len(newest))], ", "))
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
		return nil, fmt.Errorf("%q is not a version or a range; write 1.2.3, ^1.2 or \">=1.2 <2\", or leave it out for the newest", wanted)
	}
	exact := exactVersion(wanted)
	matches := slices.DeleteFunc(versions.Newest(all), func(text string) bool {
		version := semver.MustParse(text)
		otherBuild := exact != nil && exact.Metadata() != "" && exact.Metadata() != version.Metadata()
		return otherBuild || !constraint.Check(version)
	})
	if exact != nil && len(matches) > 1 {
		i := max(0, slices.IndexFunc(matches, func(text string) bool { return versions.Strict(text) == exact.String() }))
		return matches[i : i+1], nil
	}
	return matches, nil
}

// exactVersion returns nil for a range.
func exactVersion(text string) *semver.Version {
	version, err := semver.StrictNewVersion(strings.TrimPrefix(text, "v"))
	if err != nil {
		return nil
	}
	return version
}

// noChart says that a repository lacks a chart, and names those that may be meant.
func noChart(name, where string, names []string) error {
	var similar []string
	for _, other := range names {
		a, b := strings.ToLower(name), strings.ToLower(other)
		if a != b && !strings.Contains(a, b) && !strings.Contains(b, a) && a[:min(3, len(a))] != b[:min(3, len(b))] {
			continue
		}
		similar = append(similar, other)
	}
	const shown = 5
	advice := "check the name and the repository"
	if len(similar) > 0 {
		advice = "did you mean " + strings.Join(similar[:min(shown, len(similar))], " or ") + "?"
	} else if len(names) > 0 && len(names) <= shown {
		advice = "it has " + strings.Join(names, ", ")
	}
	return fmt.Errorf("%s: %w in %s; %s", name, ErrNotFound, where, transport.Scrub(advice))
}
