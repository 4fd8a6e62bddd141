package compat

import (
	"maps"
	"strings"

	"github.com/Masterminds/semver/v3"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crdsplit/crdsplit/packager/internal/manifest"
)

// A bundle is a set of CRDs that a project releases together, as Gateway API does. These
// annotations give its version and its channel.
const (
	bundleVersionSuffix = "/bundle-version"
	gatewayChannel      = "gateway.networking.k8s.io/channel"
)

// judgedAnnotations returns the few annotations that can make the API server reject a CRD.
func judgedAnnotations(annotations map[string]string) map[string]string {
	judged := map[string]string{}
	for key, value := range annotations {
		if key == v1.KubeAPIApprovedAnnotation || key == gatewayChannel || strings.HasSuffix(key, bundleVersionSuffix) {
			judged[key] = value
		}
	}
	return judged
}

// onlyRelabelled reports whether two texts differ only in metadata that never counts. Most
// templated CRDs do so from one version of their chart to the next.
func onlyRelabelled(oldText, newText []byte) bool {
	before, hasOldHead := manifest.ParseHead(string(oldText))
	after, hasNewHead := manifest.ParseHead(string(newText))
	if !hasOldHead || !hasNewHead {
		return false
	}
	was := judgedAnnotations(before.Section("annotations"))
	is := judgedAnnotations(after.Section("annotations"))
	return manifest.SameBody(before, after) && maps.Equal(was, is)
}

// bundle reports a bundle whose version goes down, or that leaves the standard channel.
func (f findings) bundle(before, after map[string]string) {
	for _, key := range sortedKeys(before, nil) {
		if !strings.HasSuffix(key, bundleVersionSuffix) {
			continue
		}
		was, oldErr := semver.NewVersion(before[key])
		is, newErr := semver.NewVersion(after[key])
		if oldErr == nil && newErr == nil && is.LessThan(was) {
			f.add(BundleChanged, "bundle version goes down from %s to %s", before[key], after[key])
		}
	}
	if before[gatewayChannel] == "standard" && after[gatewayChannel] == "experimental" {
		f.add(BundleChanged, "bundle moves from the standard channel to the experimental one")
	}
}
