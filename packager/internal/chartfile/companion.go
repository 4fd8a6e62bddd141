package chartfile

import (
	"encoding/json"
	"strings"

	"github.com/crdsplit/crdsplit/internal/format"
)

// Companion is a companion chart, and the options that it says it was made with.
type Companion struct {
	*Chart
	// Format is the version of the chart format, such as "1".
	Format string
	// CRDValues are the upstream values that give the CRDs which it installs on its own.
	CRDValues         map[string]any
	StripDescriptions bool
	// Only lists the API groups of a shared chart, which has no parent.
	Only []string
}

// AsCompanion returns c as a companion, or nil if crdsplit did not generate it.
func AsCompanion(c *Chart) *Companion {
	annotations := c.Helm.Metadata.Annotations
	if annotations[format.VersionAnnotation] == "" || annotations[format.ParentAnnotation] == "" {
		return nil
	}
	companion := &Companion{
		Chart:             c,
		Format:            annotations[format.VersionAnnotation],
		StripDescriptions: annotations[format.StripAnnotation] == "true",
		Only:              strings.Fields(annotations[format.GroupsAnnotation]),
	}
	// A damaged annotation leaves the values empty, and a proof of the chart then fails.
	_ = json.Unmarshal([]byte(annotations[format.ValuesAnnotation]), &companion.CRDValues)
	return companion
}

// CompanionOf returns the companion inside a parent, or nil if c is not a parent.
func CompanionOf(c *Chart) *Companion {
	for _, sub := range c.Subcharts {
		companion := AsCompanion(sub)
		if companion != nil && sub.Helm.Metadata.Annotations[format.ParentAnnotation] == c.Name() {
			return companion
		}
	}
	return nil
}
