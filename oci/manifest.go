package oci

import (
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/crdsplit/crdsplit/internal/versions"
)

// Manifest describes a chart in a store.
type Manifest struct {
	// Name is the last part of the chart's repository.
	Name string
	// Version is as the chart spells it, or empty if the manifest does not say.
	Version string
	// Digest is that of the manifest, and ChartDigest that of the chart's archive.
	Digest, ChartDigest string
	// Address is HOST/PATH@DIGEST of what was looked up in a registry, at the host
	// that answered. For a chart under an index, that is the index.
	Address string
	// Signer is the fingerprint of the key behind the provenance, if crdsplit signed it.
	Signer      string
	Annotations map[string]string

	doc *document
}

func encodeManifest(name string, fields ocispec.Manifest) (*Manifest, error) {
	doc, err := encodeDocument(fields)
	if err != nil {
		return nil, err
	}
	return chartManifest(name, doc)
}

// chartManifest reads a document as a chart's manifest, or returns ErrNotChart.
func chartManifest(name string, doc *document) (*Manifest, error) {
	m := &Manifest{
		Name:        name,
		Version:     doc.Annotations[ocispec.AnnotationVersion],
		Digest:      doc.digest.String(),
		Signer:      doc.Annotations[annotationSigner],
		Annotations: doc.Annotations,
		doc:         doc,
	}
	archive, ok := m.layer(chartMediaType, legacyChartMediaType)
	if !ok || doc.Config.MediaType != configMediaType {
		return nil, ErrNotChart
	}
	m.ChartDigest = archive.Digest.String()
	return m, nil
}

// Requires returns the name and manifest digest of the chart, of the same
// version, that was published ahead of this one. Both are empty if none was.
func (m *Manifest) Requires() (name, digest string) {
	name, digest, _ = strings.Cut(m.Annotations[annotationRequires], "@")
	return name, digest
}

// Content returns the digests of the config and of every layer but the provenance.
func (m *Manifest) Content() []string {
	return append([]string{m.doc.Config.Digest.String()}, m.contentLayers()...)
}

func (m *Manifest) contentLayers() []string {
	var digests []string
	for _, layer := range m.doc.Layers {
		if layer.MediaType != provenanceMediaType {
			digests = append(digests, layer.Digest.String())
		}
	}
	return digests
}

// layer returns the last layer of a kind, which is the one that Helm reads.
func (m *Manifest) layer(mediaTypes ...string) (ocispec.Descriptor, bool) {
	for _, layer := range slices.Backward(m.doc.Layers) {
		if slices.Contains(mediaTypes, layer.MediaType) {
			return layer, true
		}
	}
	return ocispec.Descriptor{}, false
}

// blob labels the chart's archive for the progress hook. Its other blobs are too small to report.
func (m *Manifest) blob(descriptor ocispec.Descriptor) blob {
	if descriptor.Digest.String() != m.ChartDigest {
		return blob{Descriptor: descriptor}
	}
	return blob{Descriptor: descriptor, label: strings.TrimSpace(m.Name + " " + m.Version)}
}

// Tag returns the tag of a version. A tag cannot hold "+", so Helm writes "_".
func Tag(version string) string { return strings.ReplaceAll(version, "+", "_") }

// Tags returns the tags of a version in the order of writing. Helm's ranges see
// only strict SemVer, so "v1.2.3" is also tagged "1.2.3". The version's own tag
// comes last, so whoever finds it knows that the push was finished.
func Tags(version string) []string {
	return slices.Compact([]string{Tag(versions.Strict(version)), Tag(version)})
}
