//go:build e2e

package e2e

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/crdsplit/crdsplit/internal/testchart"
)

// TestShapesUnderRealHelm gives the split of each test chart to both Helm
// programs. The library's own test of these charts compares every field.
func TestShapesUnderRealHelm(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob(filepath.Join(repoRoot, "packager/testdata/shapes/*.txtar"))
	needsMore := regexp.MustCompile(`(?m)^(error|proof-only|given):`)
	eachHelm(t, func(t *testing.T, sh *shell) {
		split := 0
		for _, path := range paths {
			archive, err := txtar.ParseFile(path)
			check(t, err)
			if needsMore.Match(archive.Comment) {
				continue
			}
			name := strings.TrimSuffix(filepath.Base(path), ".txtar")
			upstream := sh.write(name+".tgz", string(testchart.FromTxtar(archive).Pack(t)))
			sh.run("crdsplit", "package", upstream, "-d", name)
			companions, _ := filepath.Glob(sh.path(name + "/app-*crds-1.0.0.tgz"))
			if len(companions) != 1 || name == "only-crds" {
				continue
			}
			split++
			sh.run("tar", "-xzf", name+"/app-1.0.0.tgz", "-C", name)
			checkRendering(sh, upstream, name+"/app", companions[0])
			checkOtherCommands(sh, upstream, name+"/app", companions[0])
		}
		if split < 20 {
			t.Errorf("only %d charts were split", split)
		}
	})
}

// printedObjects returns the sorted KIND/NAME of what a Helm command prints.
func (sh *shell) printedObjects(args ...string) []string {
	sh.t.Helper()
	parsed, err := (&testchart.Rendered{Templates: map[string]string{"": sh.run("helm", args...)}}).Objects()
	check(sh.t, err)
	var names []string
	for _, o := range parsed {
		names = append(names, o.Kind+"/"+o.Name)
	}
	return names
}

// checkRendering renders the unpacked parent, to which Helm applies its .helmignore.
func checkRendering(sh *shell, upstream, parent, companion string) {
	t := sh.t
	t.Helper()
	objects := func(chart string, args ...string) []string {
		return sh.printedObjects(append([]string{"template", "rel", chart, "--include-crds"}, args...)...)
	}
	isCRD := func(object string) bool { return strings.HasPrefix(object, "CustomResourceDefinition/") }
	want := objects(upstream)
	if diff := cmp.Diff(want, objects(parent)); diff != "" {
		t.Errorf("%s (-upstream +parent):\n%s", parent, diff)
	}

	// The companion's README has the flags that leave the CRDs out.
	flags := regexp.MustCompile(`(?m)^helm install .*? (--set .*)$`).
		FindStringSubmatch(sh.run("helm", "show", "readme", companion))
	if off := objects(parent, strings.Fields(flags[1])...); !slices.Equal(slices.DeleteFunc(want, isCRD), off) {
		t.Errorf("%s, switched off, has %v", parent, off)
	}
	if alone := objects(companion); len(alone) == 0 || len(slices.DeleteFunc(alone, isCRD)) > 0 {
		t.Errorf("%s has no CRD, or something else", companion)
	}
}

// checkOtherCommands holds each command that works on upstream to work on the parent.
func checkOtherCommands(sh *shell, upstream, parent, companion string) {
	t := sh.t
	t.Helper()
	sh.run("helm", "lint", "--strict", companion)
	sh.run("mkdir", parent+"-upstream")
	sh.run("tar", "-xzf", upstream, "--strip-components=1", "-C", parent+"-upstream")
	// Helm gives each subchart the top chart's values here, as they are.
	const value = "--set=ofTheParent=1"
	if sh.try("helm", "lint", "--strict", "--with-subcharts", value, parent+"-upstream").code == 0 {
		sh.run("helm", "lint", "--strict", "--with-subcharts", value, parent)
	} else if sh.try("helm", "lint", upstream).code == 0 {
		sh.run("helm", "lint", parent)
	}

	// Helm 3 prints the files with nothing between them, and they must not merge.
	shown := sh.run("helm", "show", "crds", parent)
	if documents, kinds := len(objectNames(t, shown)), strings.Count(shown, "\nkind: "); documents < kinds {
		t.Errorf("%s: helm show crds gives %d documents for %d objects", parent, documents, kinds)
	}

	// A repository that the test chart makes up cannot be reached.
	built := sh.try("helm", "dependency", "build", parent)
	if built.code != 0 && !strings.Contains(built.stderr, "no repository definition") {
		t.Errorf("%s: %s", parent, built.stderr)
	}
}
