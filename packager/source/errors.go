package source

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/crdsplit/crdsplit/internal/transport"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/source/internal/git"
)

var (
	// ErrNotFound means that there is no such chart, version or file.
	ErrNotFound = oci.ErrNotFound
	// ErrDigest means that an archive is not the one that the index or the pin names.
	ErrDigest = oci.ErrDigest
	// ErrOnlyPrereleases comes with [ErrNotFound] where [Ref.Devel] would find a version.
	ErrOnlyPrereleases = errors.New("only pre-releases")
	// ErrNoRepository comes with [ErrNotFound] where the name may be meant for a [Ref.Repo].
	ErrNoRepository = errors.New("no repository")
	// ErrOutsideLink means that a chart from Git has a link that leads out of its repository.
	ErrOutsideLink = git.ErrOutside
)

// noChart says that a repository lacks a chart, and names those that may be meant.
func noChart(name, where string, names []string) error {
	var similar []string
	for _, other := range names {
		if areSimilar(strings.ToLower(name), strings.ToLower(other)) {
			similar = append(similar, other)
		}
	}
	const shown = 5
	advice := "check the name and the repository"
	switch {
	case strings.Contains(name, "@"):
		advice = "give the version by itself, not after an @"
	case len(names) == 0 && filepath.Base(where) == name:
		advice = "the repository is the place above the chart, so leave its name off the address"
	case len(similar) > 0:
		advice = "did you mean " + strings.Join(similar[:min(shown, len(similar))], " or ") + "?"
	case len(names) > 0 && len(names) <= shown:
		advice = "it has " + strings.Join(names, ", ")
	}
	return fmt.Errorf("%s: %w in %s; %s", name, ErrNotFound, where, transport.Scrub(advice))
}

// areSimilar reports whether one name holds the other, or both start alike.
func areSimilar(a, b string) bool {
	const start = 3
	return strings.Contains(a, b) || strings.Contains(b, a) || a[:min(start, len(a))] == b[:min(start, len(b))]
}
