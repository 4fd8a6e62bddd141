package repoindex

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v3/pkg/chart"
)

// asHelmWrites has long lines that are folded, and text that looks like entries.
const asHelmWrites = `apiVersion: v1
entries:
  app:
  - annotations:
      changes: |+
        - version: 2.0.0

    description: A description that is so long that Helm's encoder breaks it in two
      lines.
    version: 3.0.0
  - description: "Quoted, with a line break\nand so long that Helm's encoder breaks
      it too."
    version: 1.0.0
  other:
  - urls:
    - other-0.1.0.tgz
    version: 0.1.0
generated: "2020-01-01T00:00:00Z"
`

var second = Addition{Metadata: &chart.Metadata{Name: "app", Version: "2.0.0"}, File: "app-2.0.0.tgz"}

func TestOtherEntriesKeepTheirBytes(t *testing.T) {
	for _, newline := range []string{"\n", "\r\n"} {
		before := strings.ReplaceAll(asHelmWrites, "\n", newline)
		after, err := Add([]byte(before), Options{}, second)
		if err != nil {
			t.Fatal(err)
		}
		newer, older, _ := strings.Cut(before, `  - description: "Quoted`)
		older, _, _ = strings.Cut(older, "generated:")
		added, hasNewer := strings.CutPrefix(string(after), newer)
		added, _, hasOlder := strings.Cut(added, older)
		if !hasNewer || !hasOlder || !strings.Contains(added, "version: 2.0.0"+newline) {
			t.Errorf("with %q at the end of each line, the index became:\n%s", newline, after)
		}
	}
}

// FuzzShelf checks that setting entries aside gives the index that a rewrite of the whole text gives.
func FuzzShelf(f *testing.F) {
	const head = "apiVersion: v1\nentries:\n  app:\n"
	for _, seed := range []string{
		asHelmWrites,
		strings.TrimSuffix(asHelmWrites, "\ngenerated: \"2020-01-01T00:00:00Z\"\n"),
		head + "  - &first {version: 1.0.0}\n  copy:\n  - *first\n",
		head + "  - &first {version: 1.0.0}\nlatest: *first\n",
		head + "  - version: 1.0.0\n    note: \"a\n  - version: 2.0.0\n    b\"\n",
		head + "  - version: 1.0.0\n# A comment.\n    digest: abc\n",
		head + "  - version: 1.0.0\n  # A comment.\n  - version: 0.1.0\n",
		head + "  - version: 1.0.0\n    urls:\n    - last-line.tgz",
		head + "  - version: 2.0.0\n    digest: other\n",
		head + "  -\n  - version: 1.0.0\n",
		head + "  - {" + stubKey + ": 0, version: 2.0.0}\n  - version: 1.0.0\n",
		"apiVersion: v1\nnote: \"\nentries:\n  - version: 1\n\"\n",
		"apiVersion: v1\nentries:\n  - version: 1\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, index []byte) {
		var got, want any
		plain, plainErr := rewrite(index, Options{}, []Addition{second})
		shelved, err := Add(index, Options{}, second)
		if (err == nil) != (plainErr == nil) {
			t.Fatalf("error = %v, want %v", err, plainErr)
		}
		if yaml.Unmarshal(plain, &want) != nil {
			t.Skip("the index has a fault outside its versions")
		}
		if err := yaml.Unmarshal(shelved, &got); err != nil {
			t.Fatalf("%v in:\n%s", err, shelved)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}
