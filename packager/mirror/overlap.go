package mirror

import (
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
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
	// Set has the values that leave the groups out, as Helm's --set takes them.
	Set []string `json:"set"`
}

// newestOf returns the newest mirrored version of each chart among sorted results.
func newestOf(results []*Result) (newest []*Result) {
	for _, result := range results {
		if result.Parent == nil || result.From != "" {
			continue
		}
		if last := len(newest) - 1; last >= 0 && newest[last].Name == result.Name {
			newest = newest[:last]
		}
		newest = append(newest, result)
	}
	return newest
}

func overlaps(charts []*Result) []Overlap {
	carriers := map[string][]*Result{}
	for _, chart := range charts {
		for crd, fingerprint := range chart.CRDs {
			if fingerprint != "" {
				carriers[crd] = append(carriers[crd], chart)
			}
		}
	}
	found := []Overlap{}
	for _, crd := range sortedKeys(carriers) {
		if len(carriers[crd]) < 2 {
			continue
		}
		overlap := Overlap{CRD: crd}
		copyOf := map[string]int{}
		for _, chart := range carriers[crd] {
			i, seen := copyOf[chart.CRDs[crd]]
			if !seen {
				i, overlap.Copies = len(overlap.Copies), append(overlap.Copies, nil)
				copyOf[chart.CRDs[crd]] = i
			}
			overlap.Copies[i] = append(overlap.Copies[i], Carrier{chart.Name, chart.Version})
		}
		overlap.Agree = len(overlap.Copies) == 1
		found = append(found, overlap)
	}
	return found
}

func sharedUses(entries []Shared, charts []*Result) []SharedUse {
	uses := []SharedUse{}
	for _, shared := range entries {
		use := SharedUse{Name: shared.Name, Groups: shared.Groups}
		for _, chart := range charts {
			member := Member{Name: chart.Name}
			for _, group := range shared.Groups {
				if chart.Companion != nil && slices.ContainsFunc(sortedKeys(chart.CRDs), func(crd string) bool { return manifest.GroupOf(crd) == group }) {
					companion := strings.ReplaceAll(chart.Companion.Name, ".", `\.`)
					member.Set = append(member.Set, companion+".groups."+format.GroupKey(group)+"=false")
				}
			}
			if len(member.Set) > 0 {
				use.Members = append(use.Members, member)
			}
		}
		if len(use.Members) > 0 {
			uses = append(uses, use)
		}
	}
	return uses
}
