// Package format holds what a published chart says about itself: the annotations of a
// companion, the keys of its values, and the codes of its refusals. What writes charts, what
// judges them and what finds them in a cluster share this. Published charts hold these names,
// so their meaning never changes.
package format

import (
	"regexp"
	"strings"
)

// Current is the chart format that this release writes.
const Current = "2"

// The annotations in a companion's Chart.yaml.
const (
	VersionAnnotation = "crdsplit/format"
	ParentAnnotation  = "crdsplit/companion-of"
	ValuesAnnotation  = "crdsplit/crd-values"
	StripAnnotation   = "crdsplit/strip-descriptions"
	GroupsAnnotation  = "crdsplit/only-groups"
)

// RelocatedFolder holds the files of crds/ that templates read. Helm would install whatever stayed
// in crds/, whatever the switches say. The name sorts where crds/ does, which keeps the order of a wider glob.
const RelocatedFolder = "crds-upstream"

// GroupKey returns the key of an API group under the groups value.
func GroupKey(group string) string { return strings.ReplaceAll(group, ".", "-") }

// GroupKeyOf returns the key of the named CRD's API group under the groups value.
func GroupKeyOf(crdName string) string {
	_, group, _ := strings.Cut(crdName, ".")
	return GroupKey(group)
}

// A carrier is a subchart that delivers one API group from crds/. Its name is its kind, an underscore
// and the key of the group, and ends in an underscore and a number if that name is taken.
const (
	// CarrierDefault delivers upstream's crds/ in the parent, and in any release with installOnce=true.
	CarrierDefault = "crds"
	// CarrierOnce delivers frozen templates, with installOnce=true only.
	CarrierOnce = "once"
	// CarrierAlone delivers the static CRDs of the set that have another home in the parent. It does
	// so with installOnce=true only, and the parent's values turn it off.
	CarrierAlone = "alone"
	// CarrierKinds is a regular expression for any of these.
	CarrierKinds = CarrierDefault + "|" + CarrierOnce + "|" + CarrierAlone
)

var carrierKey = regexp.MustCompile(`"(?:` + CarrierKinds + `)_([a-z0-9-]+)(?:_\d+)?":`)

// CarriedGroups returns the keys of the API groups whose carriers have a key in some values, given as JSON.
func CarriedGroups(values []byte) []string {
	var groups []string
	for _, match := range carrierKey.FindAllSubmatch(values, -1) {
		groups = append(groups, string(match[1]))
	}
	return groups
}
