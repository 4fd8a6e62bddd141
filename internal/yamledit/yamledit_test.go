package yamledit

import (
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	yaml "go.yaml.in/yaml/v3"
	helmyaml "sigs.k8s.io/yaml"
)

func appendItem(data string) (string, error) {
	edited, err := EditEntry([]byte(data), "list", yaml.SequenceNode, func(list *yaml.Node) {
		list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "new"})
	})
	return string(edited), err
}

var edits = map[string]string{
	"":                                   "list:\n- new\n",
	"a:    1.10 # odd":                   "a:    1.10 # odd\nlist:\n- new\n",
	"list: []\nz:   1\n":                 "list:\n- new\nz:   1\n",
	"list:\n- old\n\n# about z\nz:  1\n": "list:\n- old\n- new\n\n# about z\nz:  1\n",
	"\ufeffa: 1\r\nlist:\r\n  - old\r\n": "\ufeffa: 1\r\nlist:\r\n  - old\r\n  - new\r\n",
	"\ufefflist:\r\n- old\r\nz: 1\r\n":   "list:\r\n- old\r\n- new\r\nz: 1\r\n",
	`{"a": "1.10"}`:                      `{"a": "1.10", list: [new]}` + "\n",
	"a: |\n  no newline":                 "a: |-\n  no newline\nlist:\n- new\n",
	"{a}":                                "{a: null, list: [new]}\n",
	"a: 1\n...\n":                        "a: 1\nlist:\n- new\n",
}

func TestEditEntry(t *testing.T) {
	for before, want := range edits {
		got, err := appendItem(before)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%q: %s %v", before, diff, err)
		}
	}
}

// FuzzEditEntry holds an edit to change its own entry and no other.
func FuzzEditEntry(f *testing.F) {
	for before := range edits {
		f.Add(before)
	}
	f.Fuzz(func(t *testing.T, before string) {
		var want, got map[string]any
		if helmyaml.Unmarshal([]byte(before), &want) != nil || want == nil {
			return
		}
		after, err := appendItem(before)
		if err != nil {
			return
		}
		list, _ := want["list"].([]any)
		want["list"] = append(list, "new")
		if err := helmyaml.Unmarshal([]byte(after), &got); err != nil || !reflect.DeepEqual(want, got) {
			t.Errorf("%q became %q: %v", before, after, err)
		}
	})
}

var streams = map[string]string{
	"":                             "new: 1\n",
	"# only a comment":             "# only a comment\nnew: 1\n",
	"---\na:   1\n":                "---\na:   1\nnew: 1\n",
	"a: 1\r\n---\r\nb:   2":        "a: 1\r\nnew: 1\r\n---\r\nb:   2",
	"a: 1\n...\n":                  "a: 1\nnew: 1\n...\n",
	"  a: 1\n":                     "a: 1\nnew: 1\n",
	"{\"a\": 1}\n--- # next\nb: 2": "\"a\": 1\nnew: 1\n--- # next\nb: 2",
	"a: |\n  no newline":           "a: |-\n  no newline\nnew: 1\n",
}

func appendToFirstDocument(stream string) (string, error) {
	first, rest := CutFirstDocument([]byte(stream))
	edited, err := Append(first, []byte("new: 1\n"))
	return string(edited) + string(rest), err
}

func TestAppendToTheFirstDocument(t *testing.T) {
	for before, want := range streams {
		got, err := appendToFirstDocument(before)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%q: %s %v", before, diff, err)
		}
	}
}

// FuzzAppend holds the first document to gain the entry, and to change in nothing else.
func FuzzAppend(f *testing.F) {
	for before := range streams {
		f.Add(before)
	}
	f.Fuzz(func(t *testing.T, before string) {
		var want, got map[string]any
		if helmyaml.Unmarshal([]byte(before), &want) != nil || want == nil {
			return
		}
		after, err := appendToFirstDocument(before)
		if err != nil {
			return
		}
		want["new"] = 1.0
		if err := helmyaml.Unmarshal([]byte(after), &got); err != nil || !reflect.DeepEqual(want, got) {
			t.Errorf("%q became %q: %v", before, after, err)
		}
	})
}
