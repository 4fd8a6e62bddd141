package mirror

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/publisher"
)

// Overlap is a CRD that several charts carry.
type Overlap struct {
	CRD string `json:"crd"`
	// Agree is true if the copies have the same spec, descriptions aside.
	Agree bool `json:"agree"`
	// Copies has a list for each spec, of the charts that carry it.
	Copies [][]Carrier `json:"copies"`
}

// Carrier is a version of a chart.
type Carrier struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// SharedUse says how to leave a shared chart's groups out of the charts that carry them.
type SharedUse struct {
	Name    string   `json:"name"`
	Groups  []string `json:"groups"`
	Members []Member `json:"members"`
}

// Member is a chart that carries a shared chart's groups.
type Member struct {
	Name string `json:"name"`
	// Set has the values that leave the groups out of that chart, as Helm's --set takes them.
	Set []string `json:"set"`
	// CompanionSet has those for its Companion, where that is installed by itself.
	Companion    string   `json:"companion"`
	CompanionSet []string `json:"companionSet"`
}

// newestOf returns the newest mirrored version of each chart among sorted outputs.
func newestOf(outputs []*output) []*output {
	var newest []*output
	for _, o := range outputs {
		if o.Parent == nil || o.From != "" {
			continue
		}
		if last := len(newest) - 1; last >= 0 && newest[last].Name == o.Name {
			newest = newest[:last]
		}
		newest = append(newest, o)
	}
	return newest
}

// carriersOf returns the charts that carry each CRD that is in more than one.
func carriersOf(charts []*output) map[string][]*output {
	carriers := map[string][]*output{}
	for _, chart := range charts {
		for crd, fingerprint := range chart.CRDs {
			if fingerprint != "" {
				carriers[crd] = append(carriers[crd], chart)
			}
		}
	}
	for crd := range carriers {
		if len(carriers[crd]) < 2 {
			delete(carriers, crd)
		}
	}
	return carriers
}

func (r *run) overlaps(ctx context.Context, charts []*output) []Overlap {
	r.renewFingerprints(ctx, carriersOf(charts))
	carriers := carriersOf(charts)
	overlaps := []Overlap{}
	for _, crd := range sortedKeys(carriers) {
		overlap := Overlap{CRD: crd}
		var fingerprints []string
		for _, chart := range carriers[crd] {
			if !slices.Contains(fingerprints, chart.CRDs[crd]) {
				fingerprints = append(fingerprints, chart.CRDs[crd])
				overlap.Copies = append(overlap.Copies, nil)
			}
			i := slices.Index(fingerprints, chart.CRDs[crd])
			overlap.Copies[i] = append(overlap.Copies[i], Carrier{chart.Name, chart.Version})
		}
		overlap.Agree = len(overlap.Copies) == 1
		overlaps = append(overlaps, overlap)
	}
	return overlaps
}

// oldFingerprintLength marks the fingerprints that manifests of chart format 1 record. They take
// 80 and "80" for the same, and equal none of today's.
const oldFingerprintLength = 12

// renewFingerprints downloads the carriers whose fingerprints are old, and takes them anew. One
// that cannot be read is left with none, so that the report says nothing of its copies.
func (r *run) renewFingerprints(ctx context.Context, carriers map[string][]*output) {
	outdated := map[*output]bool{}
	for crd, charts := range carriers {
		for _, chart := range charts {
			if len(chart.CRDs[crd]) == oldFingerprintLength && chart.stored != nil {
				outdated[chart] = true
			}
		}
	}
	var renewing sync.WaitGroup
	for chart := range outdated {
		renewing.Go(func() {
			crds, err := r.crdsOf(ctx, chart.stored, chart.job)
			if err != nil {
				chart.note(noticeNotCompared, "Its CRDs could not be compared with those of other charts: %v.", err)
			}
			renewed := publisher.Fingerprints(crds)
			for crd := range chart.CRDs {
				chart.CRDs[crd] = renewed[crd]
			}
		})
	}
	renewing.Wait()
}

func sharedUses(sharedCharts []Shared, charts []*output) []SharedUse {
	uses := []SharedUse{}
	for _, shared := range sharedCharts {
		use := SharedUse{Name: shared.Name, Groups: shared.Groups}
		for _, chart := range charts {
			if member := memberOf(chart, shared.Groups); len(member.Set) > 0 {
				use.Members = append(use.Members, member)
			}
		}
		if len(use.Members) > 0 {
			uses = append(uses, use)
		}
	}
	return uses
}

// memberOf returns the values that leave out those of the groups that a chart carries.
func memberOf(chart *output, groups []string) Member {
	if chart.Companion == nil {
		return Member{}
	}
	carried := map[string]bool{}
	for crd := range chart.CRDs {
		carried[manifest.GroupOf(crd)] = true
	}
	member := Member{Name: chart.Name, Companion: chart.Companion.Name}
	companionKey := strings.ReplaceAll(member.Companion, ".", `\.`)
	for _, group := range groups {
		if carried[group] {
			off := "groups." + format.GroupKey(group) + "=false"
			member.Set = append(member.Set, companionKey+"."+off)
			member.CompanionSet = append(member.CompanionSet, off)
		}
	}
	return member
}
