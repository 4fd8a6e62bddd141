package sign_test

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/provenance"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/packager/sign"
	"github.com/crdsplit/crdsplit/packager/source"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func save(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantError(t *testing.T, err, kind error, part string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), part) {
		t.Errorf("error = %v, want %v with %q", err, kind, part)
	}
}

func TestHelmAcceptsOurProvenance(t *testing.T) {
	keys, app := testserver.NewKeyring(t, "Mirror", ""), testserver.NewChart(t, "app", "v1.0.0+up1", nil)
	signed := func() []byte {
		metadata := &chart.Metadata{Name: app.Name, Version: app.Version, Description: "- dashes\n...\nand dots"}
		return must(must(sign.LoadKey(keys.Secret, "Mirror", nil)).Provenance(metadata, app.Data))
	}
	if !bytes.Equal(signed(), signed()) {
		t.Error("two signatures of one chart differ")
	}
	helm := must(provenance.NewFromKeyring(keys.Public, ""))
	for _, version := range []string{"v1.0.0+up1", "v1.0.0_up1", "1.0.0+up1", "1.0.0_up1"} {
		path := save(t, filepath.Join(t.TempDir(), "app-"+version+".tgz"), app.Data)
		if _, err := helm.Verify(path, save(t, path+".prov", signed())); err != nil {
			t.Error(err)
		}
	}
}

func TestVerifyHelmsProvenance(t *testing.T) {
	keys, app := testserver.NewKeyring(t, "Upstream", ""), testserver.NewChart(t, "app", "1.0.0", nil)
	helm := must(provenance.NewFromKeyring(keys.Secret, "Upstream"))
	signed := must(helm.ClearSign(save(t, filepath.Join(t.TempDir(), app.File()), app.Data)))
	tampered := testserver.NewChart(t, "app", "1.0.0", map[string]string{"templates/more.yaml": ""})
	withOtherDigest := strings.Replace(signed, app.Digest(), tampered.Digest(), 1)
	withAddition := signed + "\n...\nfiles:\n  a: " + tampered.Digest()

	for name, test := range map[string]struct {
		chart               testserver.Chart
		provenance, keyring string
		want                string
	}{
		"good":               {app, signed, keys.Public, ""},
		"BOM and CRLF":       {app, "\ufeff" + strings.ReplaceAll(signed, "\n", "\r\n"), keys.Public, ""},
		"armored keyring":    {app, signed, keys.Armored, ""},
		"tampered archive":   {tampered, signed, keys.Public, "not the archive that was signed"},
		"tampered digest":    {tampered, withOtherDigest, keys.Public, "does not hold"},
		"unsigned addition":  {tampered, withAddition, keys.Public, "not the archive that was signed"},
		"someone else's key": {app, signed, testserver.NewKeyring(t, "Other", "").Public, "no key in the keyring"},
		"not signed":         {app, "files: {}", keys.Public, "not a signed message"},
		"missing":            {app, "", keys.Public, "has no provenance file"},
	} {
		t.Run(name, func(t *testing.T) {
			site := testserver.Site(test.chart)
			if test.provenance != "" {
				site[app.File()+".prov"] = &fstest.MapFile{Data: []byte(test.provenance)}
			}
			sources := must(source.NewClient(source.Options{}))
			repo := testserver.New(t, http.FileServerFS(site))
			download := must(sources.Load(t.Context(), source.Ref{Chart: "app", Repo: repo.URL}))
			err := sign.Policy{Keyring: test.keyring}.Verify(t.Context(), sources, download.Listing)
			if test.want != "" {
				wantError(t, err, sign.ErrRejected, test.want)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestLoadKey(t *testing.T) {
	keys := testserver.NewKeyring(t, "Mirror", "open sesame")
	saying := func(text string) func(string) ([]byte, error) {
		return func(string) ([]byte, error) { return []byte(text), nil }
	}
	key := must(sign.LoadKey(keys.Secret, "Mirror", saying("open sesame")))
	must(sign.LoadKey(keys.Secret, strings.ToLower(key.Fingerprint()[24:]), saying("open sesame")))

	for want, test := range map[string]struct{ keyring, name string }{
		"does not unlock":           {keys.Secret, "Mirror"},
		`0 keys match "Nobody"`:     {keys.Secret, "Nobody"},
		"has only the public key":   {keys.Public, "Mirror"},
		"is not an OpenPGP keyring": {save(t, filepath.Join(t.TempDir(), "pubring.kbx"), []byte("KBXf")), "Mirror"},
		"gpg --export":              {filepath.Join(t.TempDir(), "missing"), "Mirror"},
	} {
		_, err := sign.LoadKey(test.keyring, test.name, saying("wrong"))
		wantError(t, err, nil, want)
	}
}
