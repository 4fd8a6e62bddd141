package mirror

import (
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/sign"
)

// repack replaces the archives of a pair, or of a chart by itself, and keeps all annotations but the seal.
func repack(t *testing.T, store *oci.Store, version string, edit func([]byte) []byte, names ...string) {
	t.Helper()
	var artifacts []*oci.Artifact
	for _, name := range names {
		stored, err := store.Lookup(t.Context(), name, version)
		must(t, err)
		archive, err := store.Pull(t.Context(), stored)
		must(t, err)
		content := oci.ChartContent{Archive: edit(archive), Annotations: maps.Clone(stored.Annotations)}
		delete(content.Annotations, oci.AnnotationPrefix+"seal")
		content.Metadata, err = chartfile.ReadMetadata(content.Archive)
		must(t, err)
		artifact, err := oci.NewArtifact(content)
		must(t, err)
		artifacts = append(artifacts, artifact)
	}
	_, err := store.Push(t.Context(), oci.PushOptions{Force: true}, artifacts...)
	must(t, err)
}

// editingCompanion edits a file of the companion, both where it is published and inside its parent.
func editingCompanion(t *testing.T, name, file string, edit func(string) string) func([]byte) []byte {
	return func(archive []byte) []byte {
		files := testchart.Unpack(t, archive)
		path := "charts/" + name + "/" + file
		if files["charts/"+name+"/Chart.yaml"] == "" {
			path = file
		}
		files[path] = edit(files[path])
		return files.Pack(t)
	}
}

func TestWhatOnlyUnknownValuesRenderIsForeign(t *testing.T) {
	key, _ := newKey(t)
	dormant := func(text string) string {
		return text + "{{ if .Values.x }}{apiVersion: v1, kind: Secret, metadata: {name: added}}{{ end }}"
	}
	otherValues := func(text string) string {
		return strings.Replace(text, `{"installCRDs"`, `{"a":1,"installCRDs"`, 1)
	}
	for name, test := range map[string]struct {
		file string
		edit func(string) string
	}{
		"an added template": {"templates/crdsplit-more.yaml", dormant},
		"an edited one":     {"templates/crds.yaml", dormant},
		"other options":     {"Chart.yaml", otherValues},
	} {
		t.Run(name, func(t *testing.T) {
			f, config, store := format1(t)
			only := []string{"git-operator"}
			for range []string{"in format 1", "in today's"} {
				repack(t, store, "2.1.0", editingCompanion(t, "git-apis", test.file, test.edit), "git-apis", only[0])
				f.setLock("")
				for _, signer := range []sign.Signer{{}, {Key: key}} {
					report := f.sync(config, Options{Only: only, Signer: signer}, "git-operator 2.1.0 failed")
					wantError(t, report.Err(), packager.ErrForeign, "")
					wantEqual(t, "", f.lock())
				}
				f.sync(config, Options{Only: only, Force: true}, "git-operator 2.1.0 replaced")
			}
		})
	}
}

func TestTheSameFilesInAnotherCompressionAreKept(t *testing.T) {
	f, config, store := format1(t)
	only := []string{"git-operator"}
	f.sync(config, Options{Only: only, Force: true}, "git-operator 2.1.0 replaced")
	recompress := func(archive []byte) []byte {
		unpacked, err := gzip.NewReader(bytes.NewReader(archive))
		must(t, err)
		var packed bytes.Buffer
		packer, err := gzip.NewWriterLevel(&packed, gzip.NoCompression)
		must(t, err)
		_, err = io.Copy(packer, io.LimitReader(unpacked, chartfile.MaxArchiveSize))
		must(t, err)
		must(t, packer.Close())
		return packed.Bytes()
	}
	repack(t, store, "2.1.0", recompress, "git-apis", "git-operator")
	f.setLock("")
	f.sync(config, Options{Only: only}, "git-operator 2.1.0 unchanged")
}
