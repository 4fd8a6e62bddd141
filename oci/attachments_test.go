package oci_test

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
)

func cosignTag(digest, suffix string) string { return strings.Replace(digest, ":", "-", 1) + suffix }

// cosignManifest holds signatures as older releases of cosign store them.
func cosignManifest(signatures ...string) v1.Image {
	image := imageOf()
	for _, signature := range signatures {
		image = must(mutate.Append(image, mutate.Addendum{
			Layer:       static.NewLayer([]byte("payload"), "application/vnd.dev.cosign.simplesigning.v1+json"),
			Annotations: map[string]string{"signature": signature},
		}))
	}
	return image
}

// attach adds a referrer to a manifest in a repository, and returns the referrer's digest.
func attach(t *testing.T, repository, subject, content string) string {
	descriptor := v1.Descriptor{MediaType: types.OCIManifestSchema1, Digest: must(v1.NewHash(subject))}
	referrer := mutate.Subject(imageOf(content), descriptor)
	return write(t, repository+"@"+digestOf(string(must(referrer.RawManifest()))), referrer)
}

func wantReferrers(t *testing.T, repository, subject string, want ...string) {
	t.Helper()
	var got []string
	listed := must(remote.Referrers(must(name.NewDigest(repository + "@" + subject))))
	for _, referrer := range must(listed.IndexManifest()).Manifests {
		got = append(got, must(crane.Digest(repository+"@"+referrer.Digest.String())))
	}
	equal(t, "referrers", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func registryWith(t *testing.T, referrersAPI bool) *testserver.Server {
	quiet := registry.Logger(log.New(io.Discard, "", 0))
	return testserver.New(t, registry.New(quiet, registry.WithReferrersSupport(referrersAPI)))
}

func TestAttachmentsCrossALayout(t *testing.T) {
	emptyHome(t)
	for _, fromAPI := range []bool{false, true} {
		up, dir := upstream{registryWith(t, fromAPI), t}, t.TempDir()
		index := twoPlatforms("app")
		digest := up.put("app:1", index)
		platform := must(index.IndexManifest()).Manifests[0].Digest.String()
		bill := attach(t, up.Host+"/cache/app", digest, "bill of materials")
		signature := attach(t, up.Host+"/cache/app", digest, "signature")
		billSignature := attach(t, up.Host+"/cache/app", bill, "signature of the bill")
		tagged := map[string]string{}
		for suffix, subject := range map[string]string{".sig": digest, ".att": digest, ".sbom": platform} {
			tag := cosignTag(subject, suffix)
			tagged[tag] = up.put("app:"+tag, cosignManifest(tag))
		}
		up.copyTo(dir, up.resolve("app:1"))
		images := must(open(plain, dir).Images(t.Context()))
		equal(t, "images in the layout", len(images), 1)

		for _, toAPI := range []bool{false, true} {
			mirror := registryWith(t, toAPI)
			app := mirror.Host + "/m/images.example.com/app"
			own := attach(t, app, digest, "the mirror's own signature")
			up.copyTo(mirror.OCI("m"), images[0])
			wantReferrers(t, app, digest, bill, signature, own)
			wantReferrers(t, app, bill, billSignature)
			for tag, want := range tagged {
				equal(t, tag, must(crane.Digest(app+":"+tag)), want)
			}
			mirror.Forget()
			equal(t, "status of a second run", up.copyTo(mirror.OCI("m"), images[0]), oci.Unchanged)
			equal(t, "its writes", len(mirror.Writes()), 0)
		}
	}
}

func TestRefusedReferrersFallBackToTheTag(t *testing.T) {
	for _, status := range []int{400, 404, 405, 406} {
		up, mirror := newUpstream(t), testserver.Registry(t)
		digest := up.put("app:1", imageOf("app"))
		signature := attach(t, up.Host+"/cache/app", digest, "signature")
		up.Inject(testserver.On("/referrers/", testserver.Status(status, "NAME_UNKNOWN")))
		mirror.Inject(testserver.On("/referrers/", testserver.Status(status, "")))
		up.copyTo(mirror.OCI("m"), up.resolve("app:1"))
		mirror.Inject(nil)
		wantReferrers(t, mirror.Host+"/m/images.example.com/app", digest, signature)
	}
}

func TestSignaturesThatCannotBeListedAreNotDropped(t *testing.T) {
	up := newUpstream(t)
	up.put("app:1", imageOf("app"))
	up.Inject(testserver.On("/referrers/", testserver.Status(http.StatusForbidden, "DENIED")))
	_, err := open(plain, t.TempDir()).PushImage(t.Context(), up.resolve("app:1"), oci.PushOptions{})
	wantError(t, err, oci.ErrDenied, "signatures")
}

func TestSignaturesUnderOneTagAreMerged(t *testing.T) {
	up, mirror := newUpstream(t), testserver.Registry(t)
	tag := "app:" + cosignTag(up.put("app:1", imageOf("app")), ".sig")
	mirrored := mirror.Host + "/m/images.example.com/" + tag
	write(t, mirrored, cosignManifest("ours"))
	for _, theirs := range [][]string{{"first"}, {"first", "second"}} {
		up.put(tag, cosignManifest(theirs...))
		equal(t, "status", up.copyTo(mirror.OCI("m"), up.resolve("app:1")), oci.Pushed)
		equal(t, "status of a second run", up.copyTo(mirror.OCI("m"), up.resolve("app:1")), oci.Unchanged)
		var got []string
		for _, layer := range must(v1.ParseManifest(bytes.NewReader(must(crane.Manifest(mirrored))))).Layers {
			got = append(got, layer.Annotations["signature"])
		}
		equal(t, "signatures", got, append([]string{"ours"}, theirs...))
	}
}

func TestSignedPairCrossesALayout(t *testing.T) {
	first, second := testserver.Registry(t), testserver.Registry(t)
	from, layout := open(plain, first.OCI("m")), open(plain, t.TempDir())
	published := must(from.Push(t.Context(), oci.PushOptions{}, pair("v1.0.0", "")...))
	companion, parent := published[0], published[1]
	signature := attach(t, first.Host+"/m/app-crds", companion.Digest, "signature")
	tag := "/m/app:" + cosignTag(parent.Digest, ".sig")
	tagged := write(t, first.Host+tag, cosignManifest("one"))

	must(oci.CopyChart(t.Context(), from, layout, parent.Manifest, oci.PushOptions{}))
	for _, want := range []oci.Status{oci.Pushed, oci.Unchanged} {
		copies := must(oci.Copy(t.Context(), layout, open(plain, second.OCI("m")), oci.PushOptions{}))
		equal(t, "error", copies[0].Err, nil)
		equal(t, "status", copies[0].Outcomes[1].Status, want)
	}
	equal(t, "parent", must(crane.Digest(second.Host+"/m/app:1.0.0")), parent.Digest)
	equal(t, "its signature", must(crane.Digest(second.Host+tag)), tagged)
	wantReferrers(t, second.Host+"/m/app-crds", companion.Digest, signature)
}

func TestCopyDoesNotPassOverSignaturesForAnotherManifest(t *testing.T) {
	server := testserver.Registry(t)
	from, to := open(plain, server.OCI("m")), open(plain, t.TempDir())
	original := artifact("app", "1.0.0", "")
	push(t, from, oci.PushOptions{}, original)
	push(t, to, oci.PushOptions{}, must(oci.NewArtifact(oci.ChartContent{
		Metadata: &chart.Metadata{Name: "app", Version: "1.0.0", Description: "another manifest"},
		Archive:  []byte("app"),
	})))
	copyChart := func(opts oci.PushOptions) ([]oci.Outcome, error) {
		return oci.CopyChart(t.Context(), from, to, original.Manifest, opts)
	}
	equal(t, "status while unsigned", must(copyChart(oci.PushOptions{}))[0].Status, oci.Unchanged)
	attach(t, server.Host+"/m/app", original.Digest, "signature")
	_, err := copyChart(oci.PushOptions{})
	wantError(t, err, oci.ErrConflict, "signatures")
	equal(t, "digest when forced", must(copyChart(oci.PushOptions{Force: true}))[0].Digest, original.Digest)
}
