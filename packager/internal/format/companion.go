// Package format holds what a published chart says about itself: the annotations of a
// companion, the keys of its values, and the codes of its refusals. The stage that writes
// charts and the stage that judges them share this and nothing else. Published charts hold
// these names, so their meaning never changes.
package format

import (
	"encoding/json"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// Current is the chart format that this release writes.
const Current = "2"

// The annotations in a companion's Chart.yaml.
const (
	VersionAnnotation = "crdsplit/format"
	ParentAnnotation  = chartfile.CompanionAnnotation
	ValuesAnnotation  = "crdsplit/crd-values"
	StripAnnotation   = "crdsplit/strip-descriptions"
	GroupsAnnotation  = "crdsplit/only-groups"
)

// Companion is a companion chart, and the options that it says it was made with.
type Companion struct {
	*chartfile.Chart
	// Format is the version of the chart format, such as "1".
	Format string
	// CRDValues are the upstream values that give the CRDs which it installs on its own.
	CRDValues         map[string]any
	StripDescriptions bool
	// Only lists the API groups of a shared chart, which has no parent.
	Only []string
}

// AsCompanion returns c as a companion, or nil if crdsplit did not generate it.
func AsCompanion(c *chartfile.Chart) *Companion {
	annotations := c.Helm.Metadata.Annotations
	if annotations[VersionAnnotation] == "" || annotations[ParentAnnotation] == "" {
		return nil
	}
	companion := &Companion{
		Chart:             c,
		Format:            annotations[VersionAnnotation],
		StripDescriptions: annotations[StripAnnotation] == "true",
		Only:              strings.Fields(annotations[GroupsAnnotation]),
	}
	// A damaged annotation leaves the values empty, and a proof of the chart then fails.
	_ = json.Unmarshal([]byte(annotations[ValuesAnnotation]), &companion.CRDValues)
	return companion
}

// CompanionOf returns the companion inside a parent, or nil if c is not a parent.
func CompanionOf(c *chartfile.Chart) *Companion {
	for _, sub := range c.Subcharts {
		companion := AsCompanion(sub)
		if companion != nil && sub.Helm.Metadata.Annotations[ParentAnnotation] == c.Name() {
			return companion
		}
	}
	return nil
}

// GroupKey returns the key of an API group under the groups value.
func GroupKey(group string) string { return strings.ReplaceAll(group, ".", "-") }
