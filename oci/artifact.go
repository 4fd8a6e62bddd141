package oci

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"helm.sh/helm/v3/pkg/chart"
	"oras.land/oras-go/v2/content"

	"github.com/crdsplit/crdsplit/internal/versions"
)

const (
	configMediaType      = "application/vnd.cncf.helm.config.v1+json"
	chartMediaType       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	legacyChartMediaType = "application/tar+gzip"
	provenanceMediaType  = "application/vnd.cncf.helm.chart.provenance.v1.prov"
)

const (
	// AnnotationPrefix starts the annotations that crdsplit writes. A chart's
	// own annotations with this prefix are not copied to its manifest.
	AnnotationPrefix = "io.github.crdsplit."
	// annotationRequires is NAME@DIGEST of a chart of the same version that must be published first.
	annotationRequires = AnnotationPrefix + "requires"
	annotationSigner   = AnnotationPrefix + "signer"
)

// ChartContent is what goes into an artifact.
type ChartContent struct {
	Metadata *chart.Metadata
	Archive  []byte
	// Provenance is the chart's .prov file, if any, and Signer the fingerprint of its key.
	Provenance []byte
	Signer     string
	// Annotations are added to those that Helm derives from Metadata.
	Annotations map[string]string
}

// Artifact is a manifest with its blobs, ready to push.
type Artifact struct {
	*Manifest
	blobs map[digest.Digest][]byte
}

// NewArtifact lays a chart out as `helm push` does, but with no time of
// creation, and with the chart always the first layer, which Flux relies on.
func NewArtifact(c ChartContent) (*Artifact, error) {
	config, err := json.Marshal(c.Metadata)
	if err != nil {
		return nil, err
	}
	artifact := &Artifact{blobs: map[digest.Digest][]byte{}}
	add := func(mediaType string, data []byte) ocispec.Descriptor {
		descriptor := content.NewDescriptorFromBytes(mediaType, data)
		artifact.blobs[descriptor.Digest] = data
		return descriptor
	}
	manifest := ocispec.Manifest{
		Versioned:   specs.Versioned{SchemaVersion: 2},
		Config:      add(configMediaType, config),
		Layers:      []ocispec.Descriptor{add(chartMediaType, c.Archive)},
		Annotations: helmAnnotations(c.Metadata),
	}
	maps.Copy(manifest.Annotations, c.Annotations)
	if c.Provenance != nil {
		manifest.Layers = append(manifest.Layers, add(provenanceMediaType, c.Provenance))
		manifest.Annotations[annotationSigner] = c.Signer
	}
	artifact.Manifest, err = encodeManifest(c.Metadata.Name, manifest)
	return artifact, err
}

// requiring returns the artifact with a manifest that names what it requires.
func (a *Artifact) requiring(required *Manifest) (*Artifact, error) {
	manifest := a.parsed
	manifest.Annotations = maps.Clone(manifest.Annotations)
	manifest.Annotations[annotationRequires] = required.Name + "@" + required.Digest
	encoded, err := encodeManifest(a.Name, manifest)
	return &Artifact{Manifest: encoded, blobs: a.blobs}, err
}

func helmAnnotations(metadata *chart.Metadata) map[string]string {
	var authors []string
	for _, maintainer := range metadata.Maintainers {
		if maintainer == nil {
			continue
		}
		author := maintainer.Name
		if maintainer.Email != "" {
			author += " (" + maintainer.Email + ")"
		}
		authors = append(authors, author)
	}
	annotations := map[string]string{
		ocispec.AnnotationDescription: metadata.Description,
		ocispec.AnnotationURL:         metadata.Home,
		ocispec.AnnotationAuthors:     strings.Join(authors, ", "),
	}
	if len(metadata.Sources) > 0 {
		annotations[ocispec.AnnotationSource] = metadata.Sources[0]
	}
	maps.DeleteFunc(annotations, func(_, value string) bool { return strings.TrimSpace(value) == "" })
	maps.Copy(annotations, metadata.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, AnnotationPrefix) })
	annotations[ocispec.AnnotationTitle] = metadata.Name
	annotations[ocispec.AnnotationVersion] = metadata.Version
	return annotations
}

// Manifest describes a chart in a store.
type Manifest struct {
	// Name is the last part of the chart's repository.
	Name string
	// Version is as the chart spells it, or empty if the manifest does not say.
	Version string
	// Digest is that of the manifest, and ChartDigest that of the chart's archive.
	Digest, ChartDigest string
	// Signer is the fingerprint of the key behind the provenance, if crdsplit signed it.
	Signer      string
	Annotations map[string]string

	raw    []byte
	parsed ocispec.Manifest
}

func encodeManifest(name string, manifest ocispec.Manifest) (*Manifest, error) {
	raw, err := json.Marshal(manifest)
	if err != nil {
		return nil, err
	}
	return parseManifest(name, raw)
}

func parseManifest(name string, raw []byte) (*Manifest, error) {
	m := &Manifest{Name: name, Digest: digest.FromBytes(raw).String(), raw: raw}
	if json.Unmarshal(raw, &m.parsed) != nil || m.parsed.Config.MediaType != configMediaType {
		return nil, ErrNotChart
	}
	layer, ok := m.layer(chartMediaType, legacyChartMediaType)
	if !ok {
		return nil, ErrNotChart
	}
	for _, blob := range m.descriptors() {
		if blob.Digest.Validate() != nil || blob.Size < 0 {
			return nil, fmt.Errorf("%w: its manifest is damaged", ErrNotChart)
		}
	}
	m.ChartDigest = layer.Digest.String()
	m.Annotations = m.parsed.Annotations
	m.Version = m.Annotations[ocispec.AnnotationVersion]
	m.Signer = m.Annotations[annotationSigner]
	return m, nil
}

// Requires returns the name and manifest digest of the chart, of the same
// version, that was published ahead of this one. Both are empty if none was.
func (m *Manifest) Requires() (name, digest string) {
	name, digest, _ = strings.Cut(m.Annotations[annotationRequires], "@")
	return name, digest
}

func (m *Manifest) layer(mediaTypes ...string) (ocispec.Descriptor, bool) {
	for _, layer := range m.parsed.Layers {
		if slices.Contains(mediaTypes, layer.MediaType) {
			return layer, true
		}
	}
	return ocispec.Descriptor{}, false
}

func (m *Manifest) descriptors() []ocispec.Descriptor {
	return append(slices.Clone(m.parsed.Layers), m.parsed.Config)
}

func (m *Manifest) descriptor() ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: digest.Digest(m.Digest), Size: int64(len(m.raw))}
}

// Tag returns the tag of a version. A tag cannot hold "+", so Helm writes "_".
func Tag(version string) string { return strings.ReplaceAll(version, "+", "_") }

// tags returns the tags of a version in the order of writing. Helm's ranges see
// only strict SemVer, so "v1.2.3" is also tagged "1.2.3". The version's own tag
// comes last: whoever finds it knows that the push was finished.
func tags(version string) []string {
	return slices.Compact([]string{Tag(versions.Strict(version)), Tag(version)})
}
