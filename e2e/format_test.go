//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/crdsplit/crdsplit/internal/testchart"
)

// TestUpgradeFromFormat1 installs charts that the first release of crdsplit made, in each mode,
// and upgrades them to the current format with the values that they have.
func TestUpgradeFromFormat1(t *testing.T) {
	t.Parallel()
	for mode, test := range map[string]struct {
		// companion is set if the CRDs have a release of their own.
		companion bool
		values    string
	}{
		"as upstream":         {},
		"as templates":        {values: "app-crds.installOnce=false"},
		"install once":        {values: "app-crds.installOnce=true"},
		"a group left out":    {values: "app-crds.enabled=true,app-crds." + groupOff("static.example.com")},
		"a folder overridden": {values: "mid.installCRDs=false,app-crds.folders.mid-defs=false"},
		"companion":           {companion: true, values: "app-crds.enabled=false"},
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			eachHelm(t, func(_ *testing.T, sh *shell) {
				s := &subject{stage: newStage(sh, false)}
				oldParent, oldCompanion := s.writeFormat1()
				if test.companion {
					s.must("install app-crds " + oldCompanion)
				}
				s.must("install app "+oldParent, "--set="+s.inOwnDomain(test.values))
				s.witness()
				before := s.releaseObjects("app")

				for _, flag := range []string{"--reuse-values", "--reset-then-reuse-values"} {
					if test.companion {
						s.must("upgrade app-crds current/app-crds-1.0.0.tgz", flag)
					}
					s.must("upgrade app current/app-1.0.0.tgz", flag)
					if after := s.releaseObjects("app"); !slices.Equal(after, before) {
						s.t.Fatalf("the release held %v, and now holds %v", before, after)
					}
				}
				s.wantAnnotation(keepPolicy, "keep")
			})
		})
	}
}

// writeFormat1 returns the paths of the stored pair, and splits its upstream anew into current/.
func (st *stage) writeFormat1() (parent, companion string) {
	st.t.Helper()
	dir := filepath.Join(repoRoot, "e2e", "testdata", "format1")
	upstream, err := txtar.ParseFile(filepath.Join(dir, "upstream.txtar"))
	check(st.t, err)
	st.run("crdsplit", "package", st.writeChart("upstream.tgz", testchart.FromTxtar(upstream)), "-d", "current")

	stored := func(name string) string {
		archive, err := os.ReadFile(filepath.Join(dir, name))
		check(st.t, err)
		return st.writeChart(name, testchart.Unpack(st.t, archive))
	}
	return stored("app-1.0.0.tgz"), stored("app-crds-1.0.0.tgz")
}

// writeChart packs a chart with its API groups moved into the stage's domain.
func (st *stage) writeChart(name string, files testchart.Files) string {
	st.t.Helper()
	moved := testchart.Files{}
	for path, text := range files {
		moved[st.inOwnDomain(path)] = st.inOwnDomain(text)
	}
	return st.write(name, string(moved.Pack(st.t)))
}

// inOwnDomain replaces example.com in API groups, and in their keys under the groups value.
func (st *stage) inOwnDomain(text string) string {
	key := strings.ReplaceAll(st.domain, ".", "-")
	return strings.NewReplacer("example.com", st.domain, "example-com", key).Replace(text)
}
