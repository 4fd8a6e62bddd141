package packager_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/internal/testchart"
	"github.com/crdsplit/crdsplit/packager"
)

// TestShapes splits each chart in testdata/shapes. Lines before the first file say what to expect:
//
//	crds: NAME...          the companion's own set
//	on: KEY=VALUE...       the values that turn it on
//	notices: KIND...       all the notices
//	given: KEY=VALUE...    values that upstream needs
//	try: KEY=VALUE...      values to check besides the defaults
//	refuses: REGEXP        an error that a mode may fail with
//	fails: KEY=VALUE... => REGEXP    a render of the parent that must fail
//	has: FILE => REGEXP    the text of a file in the parent
//	error: REGEXP          the split fails
//	proof-only:            Helm's output is random or in conflict, so only the proof judges it
func TestShapes(t *testing.T) {
	paths, _ := filepath.Glob("testdata/shapes/*.txtar")
	if len(paths) == 0 {
		t.Fatal("no shapes")
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			t.Parallel()
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			expect := map[string][]string{}
			for _, match := range expectation.FindAllStringSubmatch(string(archive.Comment), -1) {
				expect[match[1]] = append(expect[match[1]], match[2])
			}
			checkShape(t, testchart.FromTxtar(archive).Pack(t), expect)
		})
	}
}

var expectation = regexp.MustCompile(`(?m)^([a-z-]+): ?(.*)$`)

func checkShape(t *testing.T, upstream []byte, expect map[string][]string) {
	t.Helper()
	words := func(key string) []string { return strings.Fields(strings.Join(expect[key], " ")) }
	matches := func(pattern string, err error) bool {
		return err != nil && regexp.MustCompile(pattern).MatchString(err.Error())
	}
	pair, err := packager.Split(t.Context(), upstream, packager.SplitOptions{})
	if want := expect["error"]; want != nil {
		if !matches(want[0], err) || strings.Contains(err.Error(), "\n") {
			t.Fatalf("got error %v, want one line that matches %s", err, want[0])
		}
		return
	} else if err != nil {
		t.Fatal(err)
	}
	j := judge{T: t, upstream: upstream, pair: pair}
	j.mayRefuse = func(err error) bool {
		return slices.ContainsFunc(expect["refuses"], func(pattern string) bool { return matches(pattern, err) })
	}
	var names, notices []string
	for _, crd := range pair.CRDs {
		names = append(names, crd.Name)
	}
	for _, notice := range pair.Notices {
		notices = append(notices, string(notice.Kind))
	}
	j.same("the set", nil, words("crds"), names)
	j.same(fmt.Sprint(pair.Notices), nil, words("notices"), slices.Compact(notices))
	if _, err := packager.Verify(t.Context(), upstream, pair.Parent.Data, packager.VerifyOptions{}); err != nil {
		t.Error(err)
	}
	if pair.Companion == nil {
		j.same("the mirrored archive", nil, upstream, pair.Parent.Data)
		return
	}
	j.same("the values that turn the CRDs on", nil, words("on"), turnedOn(t, upstream))
	checkParentFiles(t, pair, expect["has"], slices.Contains(notices, "kept-in-parent"))
	for _, line := range expect["fails"] {
		sets, pattern, _ := strings.Cut(line, " => ")
		if _, err := j.render(pair.Parent.Data, "rel", strings.Fields(sets)...); !matches(pattern, err) {
			t.Errorf("%s: got error %v, want %s", sets, err, pattern)
		}
	}
	if expect["proof-only"] != nil {
		return
	}
	for _, line := range slices.Compact(append(expect["try"], "", strings.Join(words("on"), " "))) {
		sets := append(words("given"), strings.Fields(line)...)
		j.eachHelm(func(j judge) {
			j.parent(sets...)
			j.alone(words("on"), sets...)
		})
	}
}

func checkParentFiles(t *testing.T, pair *packager.Pair, has []string, keepsText bool) {
	t.Helper()
	files := testchart.Unpack(t, pair.Parent.Data)
	for _, line := range has {
		name, pattern, _ := strings.Cut(line, " => ")
		if !regexp.MustCompile(pattern).MatchString(files[name]) {
			t.Errorf("%s does not match %s:\n%s", name, pattern, files[name])
		}
	}
	generated := regexp.MustCompile(`(^|/)charts/(` + pair.Companion.Metadata.Name + `|[^/]*\.[^/]*/)|/crdsplit/`)
	for name, text := range files {
		if !keepsText && !generated.MatchString(name) && strings.Contains(text, "openAPIV3Schema") {
			t.Errorf("%s still holds a CRD, and no notice says so", name)
		}
	}
}

var randomCharts = flag.Uint64("charts", 24, "how many charts TestRandomCharts generates")

// TestRandomCharts checks generated charts in every mode, and that their splits repeat.
func TestRandomCharts(t *testing.T) {
	for seed := range *randomCharts {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			files, booleans := testchart.Random(seed)
			upstream := files.Pack(t)
			pair := mustSplit(t, upstream, packager.SplitOptions{})
			samePair(t, pair, mustSplit(t, upstream, packager.SplitOptions{}))
			const untouched = "templates/config.yaml"
			if got := testchart.Unpack(t, pair.Parent.Data)[untouched]; got != files[untouched] {
				t.Errorf("a file that needs no change became %q", got)
			}

			j := judge{T: t, upstream: upstream, pair: pair, helm: []string{"helm3", "helm4"}[seed%2]}
			j.mayRefuse = func(err error) bool {
				refusal := format.RefusalIn(err.Error())
				return refusal == format.RefusalFixedSet || refusal == format.RefusalCopies
			}
			random := rand.New(rand.NewPCG(seed, 1))
			var flips []string
			for _, path := range booleans {
				if random.IntN(2) == 0 {
					flips = append(flips, fmt.Sprintf("%s=%t", path, random.IntN(4) > 0))
				}
			}
			on := turnedOn(t, upstream)
			j.parent(flips...)
			j.alone(on, flips...)

			// With the values of the set, only differing copies are a reason to refuse.
			j.mayRefuse = func(err error) bool { return strings.Contains(err.Error(), "contested.") }
			j.parent(on...)
			j.alone(on)
		})
	}
}
