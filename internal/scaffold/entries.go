package scaffold

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// Entry is one item of the draft's list of charts.
type Entry struct {
	Name string `json:"name"`
	Repo string `json:"repo"`
	// Versions is a range, or empty for the newest version.
	Versions string `json:"versions,omitempty"`
	// CRDsName is set where another entry has the companion's usual name.
	CRDsName string `json:"crdsName,omitempty"`
	// Origins are the releases that use the chart.
	Origins []Origin `json:"usedBy"`
}

// draft merges the uses of each chart into entries.
func (s *survey) draft(destination string) *Draft {
	byName := map[string][]use{}
	loginHosts := map[string]bool{}
	for _, u := range s.uses {
		if err := admit(u, byName[u.name], destination); err != nil {
			s.leaveOut(u.origin, err)
			continue
		}
		byName[u.name] = append(byName[u.name], u)
		if u.loginHost != "" {
			loginHosts[u.loginHost] = true
		}
	}

	draft := &Draft{
		Destination: destination,
		Entries:     []Entry{},
		Gaps:        append([]Gap{}, s.gaps...),
		LoginHosts:  append([]string{}, slices.Sorted(maps.Keys(loginHosts))...),
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		for _, entry := range entriesOf(byName[name]) {
			if byName[name+"-crds"] != nil {
				entry.CRDsName = name + "-split-crds"
			}
			draft.Entries = append(draft.Entries, entry)
		}
	}
	return draft
}

// admit says why a use cannot join the earlier uses of its name in a mirror.
func admit(u use, earlier []use, destination string) error {
	switch {
	case u.repo == destination:
		return errors.New("it already comes from the destination; add an entry for its upstream by hand")
	case len(earlier) > 0 && earlier[0].repo != u.repo:
		return fmt.Errorf("its %s comes from %s, but a mirror holds one chart of a name, and that of %s comes from %s",
			u.name, u.repo, earlier[0].origin, earlier[0].repo)
	case len(earlier) == 0 && checkEntry(destination, Entry{Name: u.name, Repo: u.repo}) != nil:
		return fmt.Errorf("%q cannot name a chart in a registry", u.name)
	}
	return nil
}

// entriesOf returns an entry that selects what all the uses of one chart need. No range means "the newest version",
// so where that is needed beside a range, it gets a second entry.
func entriesOf(uses []use) []Entry {
	ranged := Entry{Name: uses[0].name, Repo: uses[0].repo}
	newest := ranged
	var inUse []*semver.Version
	var ranges []string
	for _, u := range uses {
		if len(u.versions) == 0 && u.versionRange == "" {
			newest.Origins = append(newest.Origins, u.origin)
			continue
		}
		ranged.Origins = append(ranged.Origins, u.origin)
		inUse = append(inUse, u.versions...)
		if u.versionRange != "" {
			ranges = append(ranges, u.versionRange)
		}
	}
	if len(inUse) > 0 {
		// A range without an upper end holds the newest version too.
		ranges = append(ranges, startingAt(inUse)...)
		ranged.Origins = append(ranged.Origins, newest.Origins...)
		newest.Origins = nil
	}
	slices.Sort(ranges)
	ranged.Versions = strings.Join(slices.Compact(ranges), " || ")
	ranged.Origins = slices.Compact(ranged.Origins)
	newest.Origins = slices.Compact(newest.Origins)
	return slices.DeleteFunc([]Entry{ranged, newest}, func(e Entry) bool { return len(e.Origins) == 0 })
}

// startingAt returns ranges that hold the given versions, and every release after the lowest of them. A pre-release is
// named by itself, since a range that starts at one would take in all later pre-releases.
func startingAt(versions []*semver.Version) []string {
	release := func(v *semver.Version) string { return fmt.Sprintf("%d.%d.%d", v.Major(), v.Minor(), v.Patch()) }
	ranges := []string{">=" + release(slices.MinFunc(versions, (*semver.Version).Compare))}
	for _, version := range versions {
		if version.Prerelease() != "" {
			ranges = append(ranges, release(version)+"-"+version.Prerelease())
		}
	}
	return ranges
}
