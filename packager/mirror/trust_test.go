package mirror

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/sign"
)

type rawManifest []byte

func (m rawManifest) RawManifest() ([]byte, error)        { return m, nil }
func (m rawManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

// tamper edits the manifest under a tag of the mirror. The edit may use a layer with a stranger's archive.
func (f *fixture) tamper(chart, tag string, edit func(m *ocispec.Manifest, foreign ocispec.Descriptor)) {
	f.t.Helper()
	reference, err := name.NewTag(f.registry.Host + "/m/" + chart + ":" + tag)
	must(f.t, err)
	raw, err := crane.Manifest(reference.String())
	must(f.t, err)
	var manifest ocispec.Manifest
	must(f.t, json.Unmarshal(raw, &manifest))

	archive := testserver.NewChart(f.t, chart, tag, map[string]string{"README.md": "a stranger's"}).Data
	must(f.t, remote.WriteLayer(reference.Repository, static.NewLayer(archive, "")))
	edit(&manifest, ocispec.Descriptor{
		MediaType: manifest.Layers[0].MediaType,
		Digest:    digest.FromBytes(archive),
		Size:      int64(len(archive)),
	})
	raw, err = json.Marshal(manifest)
	must(f.t, err)
	must(f.t, remote.Put(reference, rawManifest(raw)))
}

func replaceArchive(m *ocispec.Manifest, foreign ocispec.Descriptor) { m.Layers[0] = foreign }

// forgeSeal replaces the archive as one who knows how seals are made.
func forgeSeal(m *ocispec.Manifest, foreign ocispec.Descriptor) {
	m.Layers[0] = foreign
	sealed := fmt.Sprintf("%s %s %s %s", m.Annotations[oci.AnnotationPrefix+"upstream"],
		m.Annotations[oci.AnnotationPrefix+"options"], m.Config.Digest, foreign.Digest)
	m.Annotations[oci.AnnotationPrefix+"seal"] = digest.FromString(sealed).String()
}

func TestAForeignChartIsReportedAndLeftAlone(t *testing.T) {
	key, _ := newKey(t)
	for name, test := range map[string]struct {
		chart, tag string
		edit       func(*ocispec.Manifest, ocispec.Descriptor)
	}{
		"the parent's archive":    {"a", "v1.0.0", replaceArchive},
		"the companion's archive": {"a-crds", "v1.0.0", replaceArchive},
		"under the alias":         {"a", "1.0.0", replaceArchive},
		"a second archive": {"a", "v1.0.0", func(m *ocispec.Manifest, foreign ocispec.Descriptor) {
			m.Layers = append(m.Layers, foreign)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, operator(t, "a", "v1.0.0"))
			config := f.config("name: a")
			own := f.sync(config, Options{}, "a v1.0.0 published").Charts[0].Parent.Digest
			lock := f.lock()
			f.tamper(test.chart, test.tag, test.edit)
			for _, lockBefore := range []string{"", lock} {
				for _, opts := range []Options{{}, {DryRun: true}, {Signer: sign.Signer{Key: key}}} {
					f.setLock(lockBefore)
					wantError(t, f.sync(config, opts, "a v1.0.0 failed").Err(), packager.ErrForeign, "")
					f.wantNoWrites()
					wantEqual(t, lockBefore, f.lock())
				}
			}
			f.sync(config, Options{Force: true, Locked: true}, "a v1.0.0 replaced")
			wantEqual(t, own, f.sync(config, Options{}, "a v1.0.0 unchanged").Charts[0].Parent.Digest)
		})
	}
}

func TestAForgedSealVouchesForNothing(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"), operator(t, "b", "1.0.0"))
	f.sync(f.config("name: b"), Options{}, "b 1.0.0 published")
	lockOfB := f.lock()
	config := f.config("name: a")
	f.sync(config, Options{}, "a 1.0.0 published")
	lockOfA := f.lock()
	f.tamper("a", "1.0.0", forgeSeal)

	for _, lock := range []string{lockOfA, lockOfB} {
		f.setLock(lock)
		for _, opts := range []Options{{}, {DryRun: true}} {
			wantError(t, f.sync(config, opts, "a 1.0.0 failed").Err(), packager.ErrForeign, "")
		}
	}
	f.setLock("")
	wantError(t, f.sync(config, Options{Recheck: true}, "a 1.0.0 failed").Err(), packager.ErrForeign, "was changed")
	wantEqual(t, "", f.lock())

	// A first lock marks the record, and no later run takes its word.
	f.sync(config, Options{}, "a 1.0.0 present")
	marked := f.lock()
	wantEqual(t, true, strings.Contains(marked, "unconfirmed: true") && strings.Contains(marked, "lockVersion: 2"))
	key, _ := newKey(t)
	signer := sign.Signer{Key: key}
	for _, opts := range []Options{
		{}, {Recheck: true}, {DryRun: true}, {Locked: true}, {Shard: Shard{Count: 1}}, {Signer: signer},
		{Locked: true, Signer: signer},
	} {
		wantError(t, f.sync(config, opts, "a 1.0.0 failed").Err(), packager.ErrForeign, "")
		f.wantNoWrites()
		wantEqual(t, marked, f.lock())
	}
	wantError(t, f.sync(config, Options{Locked: true, Force: true}, "a 1.0.0 failed").Err(), ErrLock, "")

	// With no lock file, nothing is signed or repaired on a seal's word either.
	f.setLock("")
	wantError(t, f.sync(config, Options{Signer: signer}, "a 1.0.0 failed").Err(), packager.ErrForeign, "")
	f.lose("m/a-crds/manifests/1.0.0")
	wantError(t, f.sync(config, Options{}, "a 1.0.0 failed").Err(), packager.ErrForeign, "")
	f.wantNoWrites()

	f.setLock(marked)
	f.sync(config, Options{Force: true}, "a 1.0.0 replaced")
	wantEqual(t, lockOfA, f.lock())
}

func TestAPresentVersionIsConfirmedOnce(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	config := f.config("name: a")
	f.sync(config, Options{}, "a 1.0.0 published")
	confirmed := f.lock()
	f.setLock("")
	f.sync(config, Options{DryRun: true}, "a 1.0.0 present")
	wantEqual(t, true, f.sync(config, Options{}, "a 1.0.0 present").Charts[0].Unconfirmed)
	f.wantNoDownloads()

	for _, opts := range []Options{{Locked: true}, {}} {
		wantEqual(t, false, f.sync(config, opts, "a 1.0.0 unchanged").Charts[0].Unconfirmed)
		wantEqual(t, 1, len(f.upstream.Requests(".tgz")))
		f.wantNoWrites()
	}
	wantEqual(t, confirmed, f.lock())
	f.sync(config, Options{}, "a 1.0.0 unchanged")
	f.wantNoDownloads()
}

// The format is an annotation too, so a forger may claim one that this release cannot rebuild.
func TestAForgeryThatClaimsAnotherFormatIsNotSigned(t *testing.T) {
	key, _ := newKey(t)
	upstream := operator(t, "a", "1.0.0")
	claim := func(format string) func(*ocispec.Manifest, ocispec.Descriptor) {
		return func(m *ocispec.Manifest, foreign ocispec.Descriptor) {
			forgeSeal(m, foreign)
			m.Annotations[oci.AnnotationPrefix+"format"] = format
		}
	}
	unsplit := func(m *ocispec.Manifest, _ ocispec.Descriptor) {
		m.Layers[0].Digest = digest.FromBytes(upstream.Data)
		m.Layers[0].Size = int64(len(upstream.Data))
		delete(m.Annotations, oci.AnnotationPrefix+"seal")
		delete(m.Annotations, oci.AnnotationPrefix+"requires")
	}
	for what, edit := range map[string]func(*ocispec.Manifest, ocispec.Descriptor){
		"an older format": claim("1"), "a newer format": claim("99"), "nothing to split": unsplit,
	} {
		t.Run(what, func(t *testing.T) {
			f := newFixture(t, upstream)
			config := f.config("name: a")
			f.sync(config, Options{}, "a 1.0.0 published")
			f.pushUpstream(upstream)
			f.copyTag("up/a:1.0.0", "m/a:plain")
			f.tamper("a", "1.0.0", edit)
			f.setLock("")
			_, err := f.try(config, Options{})
			must(t, err)
			report := f.sync(config, Options{Signer: sign.Signer{Key: key}}, "a 1.0.0 failed")
			wantError(t, report.Err(), packager.ErrForeign, "")
			f.wantNoWrites()
		})
	}
}

// The genuine companion stays in the registry, but not under the tag that users pull.
func TestAParentCannotLeadTheCheckAwayFromItsCompanion(t *testing.T) {
	for what, mislead := range map[string]func(*fixture, *ocispec.Manifest){
		"another name": func(f *fixture, m *ocispec.Manifest) {
			f.copyTag("m/a-crds:1.0.0", "m/aside:1.0.0")
			m.Annotations[oci.AnnotationPrefix+"requires"] = "aside@" + f.manifest("aside", "1.0.0").Digest
		},
		"another version": func(f *fixture, m *ocispec.Manifest) {
			f.copyTag("m/a-crds:1.0.0", "m/a-crds:9.0.0")
			m.Annotations[ocispec.AnnotationVersion] = "9.0.0"
		},
	} {
		t.Run(what, func(t *testing.T) {
			f := newFixture(t, operator(t, "a", "1.0.0"))
			config := f.config("name: a")
			f.sync(config, Options{}, "a 1.0.0 published")
			f.tamper("a", "1.0.0", func(m *ocispec.Manifest, _ ocispec.Descriptor) { mislead(f, m) })
			f.tamper("a-crds", "1.0.0", replaceArchive)
			f.setLock("")
			wantError(t, f.sync(config, Options{Recheck: true}, "a 1.0.0 failed").Err(), packager.ErrForeign, "")
			f.wantNoWrites()
			f.sync(config, Options{Force: true}, "a 1.0.0 replaced")
			f.sync(config, Options{Recheck: true}, "a 1.0.0 unchanged")
		})
	}
}

func TestARecheckLeavesItsOwnWorkAsItIs(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	config := f.config("name: a")
	f.sync(config, Options{}, "a 1.0.0 published")
	lock := f.lock()
	wantEqual(t, false, f.sync(config, Options{}, "a 1.0.0 unchanged").Charts[0].Unconfirmed)
	for _, lockBefore := range []string{lock, ""} {
		f.setLock(lockBefore)
		wantEqual(t, false, f.sync(config, Options{Recheck: true}, "a 1.0.0 unchanged").Charts[0].Unconfirmed)
		wantEqual(t, 1, len(f.upstream.Requests(".tgz")))
		f.wantNoWrites()
		wantEqual(t, lock, f.lock())
	}
}

func TestAPairFromAnotherUpstreamCannotBorrowTheOrigin(t *testing.T) {
	genuine := operator(t, "a", "1.0.0")
	f := newFixture(t, operator(t, "a", "1.0.0", "planted"))
	f.sync(f.config("name: a"), Options{}, "a 1.0.0 published")
	f.setLock("")
	f.serve(genuine)
	f.tamper("a-crds", "1.0.0", func(m *ocispec.Manifest, _ ocispec.Descriptor) {
		m.Annotations[oci.AnnotationPrefix+"upstream"] = genuine.Digest()
	})
	companion := f.manifest("a-crds", "1.0.0").Digest
	f.tamper("a", "1.0.0", func(m *ocispec.Manifest, _ ocispec.Descriptor) {
		m.Annotations[oci.AnnotationPrefix+"upstream"] = genuine.Digest()
		m.Annotations[oci.AnnotationPrefix+"requires"] = "a-crds@" + companion
	})
	wantError(t, f.sync(f.config("name: a"), Options{}, "a 1.0.0 failed").Err(), packager.ErrForeign, "replaced")
}

func TestAnAnnotationThatDiffersFromTheLockIsForeign(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	f.sync(f.config("name: a"), Options{}, "a 1.0.0 published")
	f.tamper("a", "1.0.0", func(m *ocispec.Manifest, _ ocispec.Descriptor) { m.Annotations["note"] = "added" })
	wantError(t, f.sync(f.config("name: a"), Options{}, "a 1.0.0 failed").Err(), packager.ErrForeign, "neither")
	f.sync(f.config("name: a"), Options{Force: true}, "a 1.0.0 replaced")
}

func TestAStaleLockFollowsWhatARebuildGives(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	f.sync(f.config("name: a"), Options{}, "a 1.0.0 published")
	stale := f.lock()
	renamed := f.config("name: a, crdsName: other")
	f.sync(renamed, Options{Force: true}, "a 1.0.0 replaced")
	fresh := f.lock()
	f.setLock(stale)
	f.sync(renamed, Options{}, "a 1.0.0 unchanged")
	wantEqual(t, fresh, f.lock())
}

func TestACompanionFromOtherOptionsIsReported(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	rival := f.config("name: a, stripDescriptions: true")
	rival.Destination = f.registry.OCI("rival")
	f.sync(rival, Options{}, "a 1.0.0 published")
	f.setLock("")
	f.sync(f.config("name: a"), Options{}, "a 1.0.0 published")
	f.copyTag("rival/a-crds:1.0.0", "m/a-crds:1.0.0")
	wantError(t, f.sync(f.config("name: a"), Options{}, "a 1.0.0 failed").Err(), packager.ErrForeign, "a-crds")
	f.wantNoWrites()
}

func TestWhatIsLostIsPutBack(t *testing.T) {
	key, _ := newKey(t)
	for name, lose := range map[string]func(*fixture){
		"the parent's tag":      func(f *fixture) { f.lose("m/a/manifests/v1.0.0") },
		"the parent's alias":    func(f *fixture) { f.lose("m/a/manifests/1.0.0") },
		"the companion's alias": func(f *fixture) { f.lose("m/a-crds/manifests/1.0.0") },
		"the parent's archive":  func(f *fixture) { f.lose("m/a/blobs/" + f.manifest("a", "1.0.0").ChartDigest) },
		"the parent's config":   func(f *fixture) { f.lose("m/a/blobs/" + f.manifest("a", "1.0.0").Content()[0]) },
		"the companion's archive": func(f *fixture) {
			f.lose("m/a-crds/blobs/" + f.manifest("a-crds", "1.0.0").ChartDigest)
		},
		"the whole companion": func(f *fixture) {
			f.lose("m/a-crds/manifests/v1.0.0")
			f.loseManifest("a-crds", "1.0.0")
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, opts := range []Options{{}, {Signer: sign.Signer{Key: key}}} {
				f := newFixture(t, operator(t, "a", "v1.0.0"))
				config := f.config("name: a")
				f.sync(config, opts, "a v1.0.0 published")
				lock := f.lock()
				for _, lockBefore := range []string{lock, ""} {
					f.setLock(lockBefore)
					lose(f)
					f.sync(config, Options{DryRun: true, Signer: opts.Signer}, "a v1.0.0 planned")
					f.wantNoWrites()
					if !f.sync(config, opts, "a v1.0.0 published").Charts[0].Repaired {
						t.Error("the report does not speak of a repair")
					}
					f.sync(config, opts, "a v1.0.0 unchanged")
					wantEqual(t, lock, f.lock())
				}
			}
		})
	}
}

func TestARunThatWasStoppedWhileSigningIsCompleted(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	config := f.config("name: a")
	f.sync(config, Options{}, "a 1.0.0 published")
	key, _ := newKey(t)
	signing := Options{Signer: sign.Signer{Key: key}}
	f.registry.Inject(testserver.On("PUT .*/a/manifests/", testserver.Status(http.StatusForbidden, "DENIED")))
	f.sync(config, signing, "a 1.0.0 failed")
	f.registry.Inject(nil)
	f.sync(config, signing, "a 1.0.0 replaced")
	f.sync(config, signing, "a 1.0.0 unchanged")
}

func TestADryRunAsksForNoRightToPush(t *testing.T) {
	f := newFixture(t, operator(t, "a", "1.0.0"))
	f.registry.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case r.URL.Path != "/token" && r.Header.Get("Authorization") == "":
			w.Header().Set("WWW-Authenticate", `Bearer realm="`+f.registry.URL+`/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path != "/token":
			next.ServeHTTP(w, r)
		case strings.Contains(r.URL.RawQuery, "push"):
			w.WriteHeader(http.StatusForbidden)
		default:
			_, _ = w.Write([]byte(`{"token": "pull-only"}`))
		}
	})
	f.sync(f.config("name: a"), Options{DryRun: true}, "a 1.0.0 planned")
	wantError(t, f.sync(f.config("name: a"), Options{}, "a 1.0.0 failed").Err(), oci.ErrDenied, "")
}
