package publisher

import (
	"context"
	"fmt"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/splitter"
	"github.com/crdsplit/crdsplit/packager/sign"
	"github.com/crdsplit/crdsplit/packager/source"
)

// PublishRequest is a proved pair, ready to publish.
type PublishRequest struct {
	Pair   *splitter.Pair
	Origin Origin
	// Upstream is the chart that the pair was made from. If it is in another crdsplit mirror and
	// needed no split, it is copied from there with its digests and signatures.
	Upstream source.Listing
	// Check, if set, sees the digests that the push would leave, before anything is written. Its
	// error ends the push.
	Check func(*Publication) error
}

// Draft is a version that is built and not yet written anywhere. It holds only packed archives.
type Draft struct {
	// charts has the companion, if there is one, and then the parent.
	charts []draftChart
	// original is set where the version is to be copied as it is from another crdsplit mirror.
	original *StoredVersion
}

// draftChart is one chart of a Draft.
type draftChart struct {
	content  oci.ChartContent
	artifact *oci.Artifact
}

// NewDraft gives a pair its manifests, and its provenances if key is not nil.
func NewDraft(ctx context.Context, request PublishRequest, key *sign.Key) (*Draft, error) {
	pair := request.Pair
	if pair.Mirrored != "" && InMirror(request.Upstream) {
		return draftOfCopy(ctx, request.Upstream, key)
	}
	archives := []splitter.Archive{pair.Parent}
	if pair.Companion != nil {
		archives = []splitter.Archive{*pair.Companion, pair.Parent}
	}
	draft := &Draft{}
	for i, archive := range archives {
		content := oci.ChartContent{
			Metadata: archive.Metadata,
			Archive:  archive.Data,
			Annotations: map[string]string{
				annotationUpstream: request.Origin.Upstream,
				annotationOptions:  request.Origin.Options,
			},
		}
		if isParent := i == len(archives)-1; isParent && len(pair.CRDs) > 0 {
			content.Annotations[annotationCRDs] = formatFingerprints(Fingerprints(pair.CRDs))
		}
		if pair.Mirrored == "" {
			content.Annotations[annotationFormat] = format.Current
		}
		// Upstream's own archive needs no seal, and so keeps its digest from one release to the next.
		needsSeal := pair.Mirrored == "" || pair.Companion != nil
		if err := draft.add(content, key, needsSeal); err != nil {
			return nil, err
		}
	}
	return draft, nil
}

// add appends a chart, which requires the one before it.
func (d *Draft) add(content oci.ChartContent, key *sign.Key, needsSeal bool) error {
	if key != nil {
		provenance, err := key.Provenance(content.Metadata, content.Archive)
		if err != nil {
			return err
		}
		content.Provenance = provenance
		content.Signer = key.Fingerprint()
	}
	artifact, err := oci.NewArtifact(content)
	if err == nil && needsSeal {
		content.Annotations[annotationSeal] = sealOf(artifact.Manifest)
		artifact, err = artifact.Annotated(annotationSeal, content.Annotations[annotationSeal])
	}
	if err == nil && len(d.charts) > 0 {
		artifact, err = artifact.Requiring(d.parent().artifact.Manifest)
	}
	if err != nil {
		return err
	}
	d.charts = append(d.charts, draftChart{content, artifact})
	return nil
}

// InMirror reports whether a chart is one that crdsplit published to a registry, under its own name.
func InMirror(chart source.Listing) bool {
	_, manifest := chart.InRegistry()
	return manifest != nil && manifest.Name == chart.Name && recordedOrigin(manifest).Upstream != ""
}

// draftOfCopy reads a version from another crdsplit mirror. A provenance is a part of the
// manifest, so only a version that is not signed anew can keep its digests.
func draftOfCopy(ctx context.Context, chart source.Listing, key *sign.Key) (*Draft, error) {
	store, manifest := chart.InRegistry()
	original, err := examineFrom(ctx, store, manifest, oci.Tag(manifest.Version))
	if err != nil {
		return nil, err
	}
	if err := original.CheckSeals(); err != nil {
		return nil, fmt.Errorf("upstream: %w", err)
	}
	draft, err := original.Redraft(ctx, key)
	if err != nil {
		return nil, err
	}
	if !original.LacksProvenance(key.Fingerprint()) {
		draft.original = original
	}
	return draft, nil
}

// Redraft downloads a version's archives and gives them new manifests, with provenances if key is
// not nil. The archives keep their bytes, whatever their chart format.
func (s *StoredVersion) Redraft(ctx context.Context, key *sign.Key) (*Draft, error) {
	draft := &Draft{}
	for _, chart := range s.charts {
		archive, err := s.Pull(ctx, chart.Name)
		if err != nil {
			return nil, err
		}
		metadata, err := chartfile.ReadMetadata(archive)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.store.Reference(chart.Name, chart.Version), err)
		}
		content := oci.ChartContent{Metadata: metadata, Archive: archive, Annotations: ownAnnotations(chart.Manifest)}
		// Any seal is among the annotations already.
		if err := draft.add(content, key, false); err != nil {
			return nil, err
		}
	}
	return draft, nil
}

func (d *Draft) parent() draftChart { return d.charts[len(d.charts)-1] }

// Digest is that of the parent's manifest, which names the companion's and so covers both charts.
func (d *Draft) Digest() string {
	if d.original != nil {
		return d.original.Digest()
	}
	return d.parent().artifact.Digest
}

// IsCopy reports whether the draft is to be copied as it is from another crdsplit mirror.
func (d *Draft) IsCopy() bool { return d.original != nil }
