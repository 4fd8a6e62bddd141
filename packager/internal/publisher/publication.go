package publisher

import (
	"cmp"

	"github.com/crdsplit/crdsplit/oci"
)

// Publication is a version of a chart as it was written or pushed.
type Publication struct {
	Parent Placement `json:"parent"`
	// Companion is nil for a chart that was mirrored as it is.
	Companion *Placement `json:"companion,omitempty"`
	// Origin is zero for a chart that crdsplit did not publish.
	Origin Origin `json:"origin"`
	// Format is the chart format, such as "2". It is empty for a chart that crdsplit did not rewrite.
	Format string `json:"format,omitempty"`
	// CRDs has the fingerprint of each of the chart's CRDs by name, or "" where its text is not known.
	CRDs map[string]string `json:"-"`
}

// Placement says where one chart is.
type Placement struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// File is the archive's path, if it was written to a folder.
	File string `json:"file,omitempty"`
	// Reference, Digest (of the manifest) and Status are set if there is a destination.
	Reference string     `json:"reference,omitempty"`
	Digest    string     `json:"digest,omitempty"`
	Status    oci.Status `json:"status,omitempty"`
	// Signed is set if this run gave the chart a signature.
	Signed bool `json:"signed,omitempty"`
}

// Placements returns the companion, if there is one, and then the parent.
func (p *Publication) Placements() []*Placement {
	if p.Companion == nil {
		return []*Placement{&p.Parent}
	}
	return []*Placement{p.Companion, &p.Parent}
}

// newPublication describes a companion, if there is one, and then its parent. The store may be nil.
func newPublication(store *oci.Store, charts []oci.Outcome) *Publication {
	parent := charts[len(charts)-1].Manifest
	publication := &Publication{Origin: recordedOrigin(parent), CRDs: recordedFingerprints(parent)}
	if len(charts) > 1 {
		publication.Companion = &Placement{}
	}
	if publication.Origin.Upstream != "" && publication.Origin.Upstream != parent.ChartDigest {
		// The first format did not record itself.
		publication.Format = cmp.Or(parent.Annotations[annotationFormat], "1")
	}
	for i, placement := range publication.Placements() {
		chart := charts[i]
		placement.Name = chart.Name
		placement.Version = chart.Version
		placement.Signed = chart.Signer != "" && chart.Status != oci.Unchanged
		if store != nil {
			placement.Reference = store.Reference(chart.Name, chart.Version)
			placement.Digest = chart.Digest
			placement.Status = chart.Status
		}
	}
	return publication
}
