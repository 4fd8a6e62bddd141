package packager_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager"
)

const (
	followingWebhook = "  conversion: {strategy: Webhook, webhook: {clientConfig: " +
		"{service: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}}}}\n"
	ownResource = "-- templates/thing.yaml --\n{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}}\n"
)

func packTxtar(t *testing.T, files string) []byte {
	t.Helper()
	return testchart.FromTxtar(txtar.Parse([]byte(files))).Pack(t)
}

// pastTheSecret returns a field of a CRD that does not fit in a release Secret.
func pastTheSecret() string {
	noise := make([]byte, 900<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	return fmt.Sprintf("        title: x%x\n", noise)
}

func TestNoticesAreTrue(t *testing.T) {
	const (
		static    = "-- crds/a.yaml --\n@crd things.example.com\n"
		templated = "-- templates/a.yaml --\n@crd things.example.com\n"
		purge     = "-- templates/purge.yaml --\n@object Job purge\nargs: [delete, crd, things.example.com]\n"
	)
	for name, test := range map[string]struct {
		files      string
		says, omit []string
	}{
		"a Job that deletes": {
			files: static + purge,
			says:  []string{"templates/purge.yaml (on by default) deletes CRDs", "keep policy"},
			omit:  []string{"applies"},
		},
		"a fixed webhook": {
			files: static + "  conversion: {strategy: Webhook, webhook: {clientConfig: {url: 'https://a.b.svc'}}}\n",
			says:  []string{"things.example.com is fixed to https://a.b.svc"},
		},
		"a remote schema in a chart without CRDs": {
			files: "-- values.schema.json --\n" + `{"$ref": "https://schemas.invalid/a.json"}`,
			says:  []string{"it has no CRDs", "https://schemas.invalid/a.json"},
		},
		"CRD files that only a Job uses": {
			files: "-- bases/a.yaml --\n@crd things.example.com\n" + purge,
			says:  []string{"bases/a.yaml", "deletes CRDs"},
			omit:  []string{"no CRDs"},
		},
		"every mode works": {
			files: templated + ownResource,
			says:  []string{"Set app-crds.installOnce=true, or install app-crds first"},
		},
		"installOnce is ruled out": {
			files: templated + followingWebhook + ownResource,
			says:  []string{"installOnce=true cannot", "Install app-crds first"},
			omit:  []string{"Set app-crds.installOnce", "is fixed"},
		},
		"both are ruled out": {
			files: templated + pastTheSecret() + followingWebhook + ownResource,
			says:  []string{"installOnce=true cannot", "On its own, app-crds needs"},
			omit:  []string{"Set app-crds.installOnce", "nstall app-crds", "installOnce=true keeps"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			pair, err := packager.Split(t.Context(), packTxtar(t, test.files), packager.SplitOptions{})
			if err != nil {
				t.Fatal(err)
			}
			said := fmt.Sprint(pair.Mirrored, pair.Notices)
			for _, words := range test.says {
				if !strings.Contains(said, words) {
					t.Errorf("%q is missing from %s", words, said)
				}
			}
			for _, words := range test.omit {
				if strings.Contains(said, words) {
					t.Errorf("%q is in %s", words, said)
				}
			}
		})
	}
}

func TestCRDsFollowTheNamedRelease(t *testing.T) {
	upstream := packTxtar(t, "-- templates/a.yaml --\n@crd things.example.com\n"+followingWebhook)
	pair, err := packager.Split(t.Context(), upstream, packager.SplitOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, archive := range [][]byte{upstream, pair.Parent.Data, pair.Companion.Data} {
		crds, err := packager.CRDs(t.Context(), archive, packager.SplitOptions{ReleaseName: "shop", Namespace: "ops"})
		if err != nil || len(crds) != 1 || !strings.Contains(string(crds[0].YAML), "{name: shop, namespace: ops}") {
			t.Errorf("got %s, error %v", packager.Documents(crds), err)
		}
	}
}
