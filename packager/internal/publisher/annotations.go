package publisher

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/compat"
	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/splitter"
	"github.com/crdsplit/crdsplit/packager/source"
)

// These annotations let a run on another machine, or of another release of crdsplit, see that a
// version is published. Their meaning must never change.
const (
	annotationUpstream = oci.AnnotationPrefix + "upstream"
	annotationOptions  = oci.AnnotationPrefix + "options"
	annotationCRDs     = oci.AnnotationPrefix + "crds"
	annotationFormat   = oci.AnnotationPrefix + "format"
	annotationSeal     = oci.AnnotationPrefix + "seal"
)

// Origin is what a published chart was made from.
type Origin struct {
	// Upstream is the digest of upstream's archive.
	Upstream string `json:"upstream"`
	// Options is a digest of the options that shape the output.
	Options string `json:"options"`
}

// shapingOptions are the options that change a published chart. Those that are unset are left out
// of the JSON, so that adding an option changes no digest.
type shapingOptions struct {
	CRDsName          string          `json:"crdsName,omitempty"`
	Repository        string          `json:"repository,omitempty"`
	CRDValues         splitter.Values `json:"crdValues,omitempty"`
	KubeVersion       string          `json:"kubeVersion,omitempty"`
	APIVersions       []string        `json:"apiVersions,omitempty"`
	StripDescriptions bool            `json:"stripDescriptions,omitempty"`
	SharedGroups      []string        `json:"extra,omitempty"`
}

// OriginOf returns the origin of what a split with opts makes from chart. For a shared chart, give its groups.
func OriginOf(chart source.Listing, opts splitter.SplitOptions, sharedGroups ...string) (Origin, error) {
	if opts.CRDsName == chart.Name+"-crds" {
		opts.CRDsName = ""
	}
	shaping, err := json.Marshal(shapingOptions{
		CRDsName:          opts.CRDsName,
		Repository:        opts.Repository,
		CRDValues:         opts.CRDValues,
		KubeVersion:       strings.TrimPrefix(opts.KubeVersion, "v"),
		APIVersions:       sortedSet(opts.APIVersions),
		StripDescriptions: opts.StripDescriptions,
		SharedGroups:      sortedSet(sharedGroups),
	})
	if err != nil {
		return Origin{}, fmt.Errorf("the CRD values of %s: %w", chart.Name, err)
	}
	return Origin{Upstream: chart.Digest, Options: digest.FromBytes(shaping).String()}, nil
}

func sortedSet(words []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(words)))
}

// recordedOrigin returns the origin that a manifest claims. It is zero if crdsplit did not write the manifest.
func recordedOrigin(manifest *oci.Manifest) Origin {
	return Origin{Upstream: manifest.Annotations[annotationUpstream], Options: manifest.Annotations[annotationOptions]}
}

// ownAnnotations returns those of a manifest's annotations that this package writes.
func ownAnnotations(manifest *oci.Manifest) map[string]string {
	own := map[string]string{}
	keys := []string{annotationUpstream, annotationOptions, annotationCRDs, annotationFormat, annotationSeal}
	for _, key := range keys {
		if value, ok := manifest.Annotations[key]; ok {
			own[key] = value
		}
	}
	return own
}

// sealOf returns the seal that fits a manifest's origin and blobs. It leaves out the provenance,
// which may be added later.
func sealOf(manifest *oci.Manifest) string {
	origin := recordedOrigin(manifest)
	sealed := append([]string{origin.Upstream, origin.Options}, manifest.Content()...)
	return digest.FromString(strings.Join(sealed, " ")).String()
}

// sealBroken reports whether a manifest has a seal for another origin or other blobs than its own.
func sealBroken(manifest *oci.Manifest) bool {
	seal, sealed := manifest.Annotations[annotationSeal]
	return sealed && seal != sealOf(manifest)
}

// Fingerprints returns the [compat.Fingerprint] of each CRD by name, or "" where its text is not known.
func Fingerprints(crds []splitter.CRD) map[string]string {
	fingerprints := map[string]string{}
	for _, crd := range crds {
		fingerprints[crd.Name] = ""
		if len(crd.YAML) > 0 {
			fingerprints[crd.Name] = fingerprintOf(crd.YAML)
		}
	}
	return fingerprints
}

// knownFingerprints holds them by the body of the CRD, which most versions of a chart leave as it was.
var knownFingerprints = cache.New[cache.Key, string](1 << 20)

func fingerprintOf(crd []byte) string {
	const bytesPerFingerprint = 16
	fingerprint, _ := knownFingerprints.Remember(manifest.BodyKey(chartfile.Text(crd)), bytesPerFingerprint,
		func() (string, error) { return compat.Fingerprint(crd), nil })
	return fingerprint
}

// formatFingerprints returns a text like "NAME=FINGERPRINT NAME=FINGERPRINT".
func formatFingerprints(fingerprints map[string]string) string {
	var words []string
	for name, fingerprint := range fingerprints {
		words = append(words, name+"="+fingerprint)
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

// recordedFingerprints reads what formatFingerprints wrote.
func recordedFingerprints(manifest *oci.Manifest) map[string]string {
	fingerprints := map[string]string{}
	for word := range strings.FieldsSeq(manifest.Annotations[annotationCRDs]) {
		name, fingerprint, _ := strings.Cut(word, "=")
		fingerprints[name] = fingerprint
	}
	return fingerprints
}
