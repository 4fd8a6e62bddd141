package splitter

import "helm.sh/helm/v3/pkg/chart"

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
	// SwitchOff holds the settings, as KEY=VALUE, that leave every CRD out of a parent that was just made.
	SwitchOff []string
	// Notices are what the user should know before publishing.
	Notices []Notice
	// Proof says what was compared.
	Proof ProofSummary
}
