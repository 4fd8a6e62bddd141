package splitter

import (
	"helm.sh/helm/v3/pkg/chart"
)

// Archive is a packed chart.
type Archive struct {
	Metadata *chart.Metadata
	Data     []byte
}

// Pair is the proved result of a split.
type Pair struct {
	// Parent has upstream's name and version.
	Parent Archive
	// Companion is nil where there was nothing to split.
	Companion *Archive
	// Mirrored says why Parent is upstream's archive byte for byte. It is
	// empty where the chart was rewritten.
	Mirrored string
	// CRDs are those that the companion installs on its own, each once, by name.
	CRDs []CRD
	// Notices are what the user should know before publishing.
	Notices []Notice
	// Proof says what was compared.
	Proof ProofSummary
}

// Delivery is the way that a CRD reaches the cluster.
type Delivery string

// The ways that a chart delivers a CRD.
const (
	FromCRDsFolder Delivery = "crds/"
	FromTemplate   Delivery = "template"
	FromHook       Delivery = "hook"
)

// CRD describes one CustomResourceDefinition of a chart.
type CRD struct {
	Name  string `json:"name"`
	Group string `json:"group"`
	// File is the path of its file or template in the chart.
	File     string   `json:"file"`
	Delivery Delivery `json:"delivery"`
	// Default tells whether upstream's default values deliver it.
	Default bool `json:"default"`
	// Gates are the upstream values that decide whether it is delivered.
	Gates []string `json:"gates,omitempty"`
	// Bytes is the size of YAML.
	Bytes int `json:"bytes"`
	// YAML is the document. It is empty for a CRD that no known values render.
	YAML []byte `json:"-" cbor:"yaml"`
}
