package oci

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/crdsplit/crdsplit/internal/transport"
)

// annotationAttests marks an entry of an index as Docker's attestation of another, by its digest.
const annotationAttests = "vnd.docker.reference.digest"

// platform is one that a user asks for. Without a variant, it admits all variants.
type platform struct{ os, architecture, variant string }

var platformText = regexp.MustCompile(`^([a-z0-9]+)/([a-z0-9]+)(?:/([a-z0-9.]+))?$`)

// CheckPlatforms reports why [Client.ResolveImage] would refuse a list of platforms.
func CheckPlatforms(platforms []string) error {
	_, err := parsePlatforms(platforms)
	return err
}

func parsePlatforms(texts []string) ([]platform, error) {
	var platforms []platform
	for _, text := range texts {
		parts := platformText.FindStringSubmatch(text)
		if parts == nil {
			return nil, fmt.Errorf("%q is not a platform; write OS/ARCH or OS/ARCH/VARIANT, such as linux/amd64", text)
		}
		platforms = append(platforms, platform{parts[1], parts[2], parts[3]})
	}
	return platforms, nil
}

// defaultVariants are those that an index means when it gives none.
var defaultVariants = map[string]string{"amd64": "v1", "arm": "v7", "arm64": "v8"}

func (p platform) admits(built *ocispec.Platform) bool {
	variant := cmp.Or(built.Variant, defaultVariants[built.Architecture])
	return p.os == built.OS && p.architecture == built.Architecture && (p.variant == "" || p.variant == variant)
}

// keepPlatforms returns an index with only the wanted platforms, their
// attestations, and the entries that have no platform. If that leaves nothing
// out, or if doc is no index, it returns doc.
func keepPlatforms(doc *document, wanted []platform) (*document, error) {
	kept := map[digest.Digest]bool{}
	var others []string
	for _, child := range doc.children {
		switch {
		case child.Platform == nil, child.Annotations[annotationAttests] != "":
		case slices.ContainsFunc(wanted, func(p platform) bool { return p.admits(child.Platform) }):
			kept[child.Digest] = true
		default:
			others = append(others, path.Join(child.Platform.OS, child.Platform.Architecture, child.Platform.Variant))
		}
	}
	if len(others) == 0 {
		return doc, nil
	}
	if len(kept) == 0 {
		return nil, fmt.Errorf("%w: it is built for %s", ErrNoPlatform, transport.Scrub(strings.Join(others, ", ")))
	}

	// The fields stay raw, so that those unknown to this program survive.
	var fields map[string]json.RawMessage
	var entries []json.RawMessage
	if json.Unmarshal(doc.raw, &fields) != nil || json.Unmarshal(fields["manifests"], &entries) != nil ||
		len(entries) != len(doc.children) {
		return nil, errBadManifest
	}
	var remaining []json.RawMessage
	for i, child := range doc.children {
		if child.Platform == nil || kept[child.Digest] || kept[digest.Digest(child.Annotations[annotationAttests])] {
			remaining = append(remaining, entries[i])
		}
	}
	list, err := json.Marshal(remaining)
	if err != nil {
		return nil, err
	}
	fields["manifests"] = list
	raw, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	return parseDocument(raw, doc.MediaType)
}
