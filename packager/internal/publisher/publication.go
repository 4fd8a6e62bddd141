package publisher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/compat"
	"github.com/crdsplit/crdsplit/packager/internal/splitter"
	"github.com/crdsplit/crdsplit/packager/source"
)

// These annotations let a run on another machine, or of another release of
// crdsplit, see that a version is published. Their meaning must never change.
const (
	annotationUpstream = oci.AnnotationPrefix + "upstream"
	annotationOptions  = oci.AnnotationPrefix + "options"
	annotationCRDs     = oci.AnnotationPrefix + "crds"
)

// Origin is what a published chart was made from.
type Origin struct {
	// Upstream is the digest of upstream's archive.
	Upstream string `json:"upstream"`
	// Options is a digest of the options that shape the output.
	Options string `json:"options"`
}

// Publication is a version of a chart as it was written or pushed.
type Publication struct {
	Parent Placement `json:"parent"`
	// Companion is nil for a chart that was mirrored as it is.
	Companion *Placement `json:"companion,omitempty"`
	// Origin is zero for a chart that crdsplit did not publish.
	Origin Origin `json:"origin"`
	// CRDs has the fingerprint of each of the chart's CRDs, by name: see
	// compat.Fingerprint. It is empty where the CRD's text is not known.
	CRDs map[string]string `json:"-"`

	signer string
	// incomplete: the destination lacks the companion that the parent names.
	incomplete bool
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

// Origin returns the origin of what Split makes from chart with opts. Extra is
// whatever else shapes the output, such as the groups of a shared chart.
func (p *Pipeline) Origin(chart source.Listing, opts splitter.SplitOptions, extra ...string) (Origin, error) {
	opts = p.withRepository(opts)
	if opts.CRDsName == chart.Name+"-crds" {
		opts.CRDsName = ""
	}
	// Unset options are left out, so that adding an option changes no digest.
	shaping, err := json.Marshal(struct {
		CRDsName          string          `json:"crdsName,omitempty"`
		Repository        string          `json:"repository,omitempty"`
		CRDValues         splitter.Values `json:"crdValues,omitempty"`
		KubeVersion       string          `json:"kubeVersion,omitempty"`
		APIVersions       []string        `json:"apiVersions,omitempty"`
		StripDescriptions bool            `json:"stripDescriptions,omitempty"`
		Extra             []string        `json:"extra,omitempty"`
	}{
		opts.CRDsName, opts.Repository, opts.CRDValues, strings.TrimPrefix(opts.KubeVersion, "v"),
		slices.Compact(slices.Sorted(slices.Values(opts.APIVersions))), opts.StripDescriptions, extra,
	})
	if err != nil {
		return Origin{}, fmt.Errorf("the CRD values of %s: %w", chart.Name, err)
	}
	return Origin{Upstream: chart.Digest, Options: digest.FromBytes(shaping).String()}, nil
}

// Published describes a version in the destination from its manifests, in one
// request for each chart. The error is [oci.ErrNotFound] if the version is not there.
func (p *Pipeline) Published(ctx context.Context, name, version string) (*Publication, error) {
	manifest, err := p.Destination.Lookup(ctx, name, version)
	if err != nil {
		return nil, err
	}
	manifest.Version = cmp.Or(manifest.Version, version)
	parent := oci.Outcome{Manifest: manifest, Status: oci.Unchanged}
	required, digest := manifest.Requires()
	if required == "" {
		return p.publication([]oci.Outcome{parent}), nil
	}
	// A registry's retention rules know nothing of pairs.
	found, err := p.Destination.Lookup(ctx, required, manifest.Version)
	if err != nil && !errors.Is(err, oci.ErrNotFound) {
		return nil, err
	}
	companion := &oci.Manifest{Name: required, Version: manifest.Version, Digest: digest}
	publication := p.publication([]oci.Outcome{{Manifest: companion, Status: oci.Unchanged}, parent})
	publication.incomplete = found == nil || found.Digest != digest
	return publication, nil
}

// publication describes a companion, if there is one, and then its parent.
func (p *Pipeline) publication(outcomes []oci.Outcome) *Publication {
	parent := outcomes[len(outcomes)-1]
	publication := &Publication{
		Origin: originOf(parent.Manifest),
		CRDs:   parseCRDs(parent.Annotations[annotationCRDs]),
		signer: parent.Signer,
	}
	if len(outcomes) > 1 {
		publication.Companion = &Placement{}
	}
	for i, artifact := range publication.Placements() {
		chart := outcomes[i]
		*artifact = Placement{
			Name:      chart.Name,
			Version:   chart.Version,
			Reference: p.Destination.Reference(chart.Name, chart.Version),
			Digest:    chart.Digest,
			Status:    chart.Status,
			Signed:    chart.Signer != "" && chart.Status != oci.Unchanged,
		}
	}
	return publication
}

// formatCRDs is like "NAME=FINGERPRINT NAME=FINGERPRINT".
func formatCRDs(crds []splitter.CRD) string {
	words := make([]string, len(crds))
	for i, crd := range crds {
		if words[i] = crd.Name + "="; len(crd.YAML) > 0 {
			words[i] += compat.Fingerprint(crd.YAML)
		}
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

func parseCRDs(annotation string) map[string]string {
	crds := map[string]string{}
	for word := range strings.FieldsSeq(annotation) {
		name, fingerprint, _ := strings.Cut(word, "=")
		crds[name] = fingerprint
	}
	return crds
}

func originOf(manifest *oci.Manifest) Origin {
	return Origin{Upstream: manifest.Annotations[annotationUpstream], Options: manifest.Annotations[annotationOptions]}
}

// Current reports whether a publication needs no new push: it is complete, has
// this origin, and a provenance by the pipeline's key if there is one. It may
// still need Cosign.
func (p *Pipeline) Current(publication *Publication, origin Origin) bool {
	signer := p.Signer.Key.Fingerprint()
	return !publication.incomplete && origin.Upstream != "" && publication.Origin == origin && (signer == "" || signer == publication.signer)
}

// Cosign signs those of a publication's charts that have no cosign signature,
// the companion first. It does nothing unless the Signer has arguments for cosign.
func (p *Pipeline) Cosign(ctx context.Context, publication *Publication) error {
	for _, artifact := range publication.Placements() {
		signed, err := p.Signer.CosignOnce(ctx, p.Destination, artifact.Name, artifact.Digest)
		if err != nil {
			return err
		}
		artifact.Signed = artifact.Signed || signed
	}
	return nil
}
