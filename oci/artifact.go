package oci

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"helm.sh/helm/v3/pkg/chart"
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

// Artifact is a chart's manifest with its blobs, ready to push.
type Artifact struct {
	*Manifest
	blobs blobSource
	// isCopy is set for a chart that is published elsewhere, and should keep its digest.
	isCopy bool
}

// NewArtifact lays a chart out as `helm push` does, but with no time of
// creation, and with the chart always the first layer, which Flux relies on.
// The manifest depends on nothing but the arguments.
func NewArtifact(c ChartContent) (*Artifact, error) {
	config, err := json.Marshal(c.Metadata)
	if err != nil {
		return nil, err
	}
	blobs := memoryBlobs{}
	fields := ocispec.Manifest{
		Versioned:   specs.Versioned{SchemaVersion: 2},
		Config:      blobs.add(configMediaType, config),
		Layers:      []ocispec.Descriptor{blobs.add(chartMediaType, c.Archive)},
		Annotations: helmAnnotations(c.Metadata),
	}
	maps.Copy(fields.Annotations, c.Annotations)
	if c.Provenance != nil {
		fields.Layers = append(fields.Layers, blobs.add(provenanceMediaType, c.Provenance))
		fields.Annotations[annotationSigner] = c.Signer
	}
	manifest, err := encodeManifest(c.Metadata.Name, fields)
	if err != nil {
		return nil, err
	}
	return &Artifact{Manifest: manifest, blobs: blobs}, nil
}

// Requiring returns the artifact with a manifest that names the chart that is
// published ahead of it. [Store.Push] does this by itself.
func (a *Artifact) Requiring(required *Manifest) (*Artifact, error) {
	return a.Annotated(annotationRequires, required.Name+"@"+required.Digest)
}

// Annotated returns the artifact with a manifest that has this annotation too.
func (a *Artifact) Annotated(key, value string) (*Artifact, error) {
	if a.Annotations[key] == value {
		return a, nil
	}
	// The manifest is read again, since the document has filled in a missing media type.
	var fields ocispec.Manifest
	if err := json.Unmarshal(a.doc.raw, &fields); err != nil {
		return nil, err
	}
	fields.Annotations[key] = value
	manifest, err := encodeManifest(a.Name, fields)
	if err != nil {
		return nil, err
	}
	return &Artifact{Manifest: manifest, blobs: a.blobs, isCopy: a.isCopy}, nil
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
