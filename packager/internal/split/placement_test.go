package split

import (
	"fmt"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
)

// sketch is one chart in a tree, written as "ID if CONDITIONS has OBJECTS". The top chart's ID is
// "top". A condition that starts with # is a tag. An object is the API group of a CRD in crds/,
// "-" for another object there, or "template" for a template that makes CRDs.
type sketch string

// buildTree returns the folders of some charts, which are given in Helm's order.
func buildTree(
	sketches []sketch,
	values map[string]map[string]any,
) (folders []*folder, templated []*discover.Instance) {
	newChart := func(id string) *chartfile.Chart {
		return &chartfile.Chart{Helm: &chart.Chart{Metadata: &chart.Metadata{Name: id}, Values: values[id]}}
	}
	instances := map[string]*discover.Instance{"top": {Chart: newChart("top")}}
	for _, s := range sketches {
		head, objects, _ := strings.Cut(string(s), " has ")
		id, conditions, _ := strings.Cut(head, " if ")
		if id != "top" {
			n := &discover.Instance{ID: id, Name: id, Chart: newChart(id), Parent: instances["top"]}
			if dot := strings.LastIndexByte(id, '.'); dot >= 0 {
				n.Parent, n.Name = instances[id[:dot]], id[dot+1:]
			}
			for condition := range strings.FieldsSeq(conditions) {
				if tag, isTag := strings.CutPrefix(condition, "#"); isTag {
					n.Tags = append(n.Tags, tag)
				} else {
					n.Conditions = append(n.Conditions, condition)
				}
			}
			instances[id] = n
		}

		f := &folder{instance: instances[id]}
		for object := range strings.FieldsSeq(objects) {
			switch object {
			case "template":
				templated = append(templated, f.instance)
			case "-":
				f.objects = append(f.objects, folderObject{})
			default:
				f.objects = append(f.objects, folderObject{name: "things." + object, group: object})
			}
		}
		if len(f.objects) > 0 {
			folders = append(folders, f)
		}
	}
	return folders, templated
}

func TestPlace(t *testing.T) {
	for name, test := range map[string]struct {
		charts []sketch
		values map[string]map[string]any
		// want has the group and the home of each run, and the gate that the companion follows.
		want string
	}{
		"groups that take turns keep their order": {
			charts: []sketch{"top has a a b a"},
			want:   "a:companion b:companion a:companion",
		},
		"another object ends a stretch, and the longest goes to the companion": {
			charts: []sketch{"top has a - b c"},
			want:   "a:parent -:parent b:companion c:companion",
		},
		"a subchart without a condition continues the stretch": {
			charts: []sketch{"top has a", "sub has b"},
			want:   "a:companion b:companion",
		},
		"a gate in the middle ends it": {
			charts: []sketch{"top has a", "x if x.on has b", "y has c"},
			want:   "a:companion b:parent c:parent",
		},
		"the companion follows the one gate of all CRDs": {
			charts: []sketch{"x if x.on has a template", "x.y has b"},
			want:   "a:companion b:companion follows x",
		},
		"but not if a template lies outside": {
			charts: []sketch{"top has template", "x if x.on has a"},
			want:   "a:parent",
		},
		"one gate at any depth fits in one list": {
			charts: []sketch{"top has a", "x", "x.y if install has b"},
			want:   "a:companion b:parent",
		},
		"three gates make a chain": {
			charts: []sketch{"x if x.on", "x.y if y.on", "x.y.z if z.on has a b"},
			want:   "a:chain b:chain",
		},
		"a tag can be a link": {
			charts: []sketch{"x if x.on", "x.y if #extra has a"},
			want:   "a:chain",
		},
		"neighbours share a link": {
			charts: []sketch{"x if x.on", "x.y if crds.y has a", "x.z if crds.z has b"},
			want:   "a:chain b:chain",
		},
		"others cannot": {
			charts: []sketch{"x if x.on", "x.y if crds.y has a", "x.m has b", "x.z if crds.z has c"},
			want:   "a:chain b:parent c:upstream",
		},
		"a condition at the top of a gate's values has no link": {
			charts: []sketch{"x if x.on", "x.y if install has a"},
			want:   "a:upstream",
		},
		"nor do conditions in two tables": {
			charts: []sketch{"x if x.on", "x.y if y.on global.y has a"},
			want:   "a:upstream",
		},
		"the switch must not take another object with a chain": {
			charts: []sketch{"x if x.on", "x.y if y.on has a -"},
			want:   "a:upstream -:upstream",
		},
		"what lies between two that stay, stays": {
			charts: []sketch{"x if x.on has a", "x.y if one has b", "x.m has c", "x.z if two has d", "x.n has e"},
			want:   "a:parent b:upstream c:upstream d:upstream e:parent",
		},
		"a tag's default in a subchart is hidden from the parent": {
			charts: []sketch{"x", "x.y if #extra has a"},
			values: map[string]map[string]any{"x": {"tags": map[string]any{"extra": false}}},
			want:   "a:upstream",
		},
	} {
		t.Run(name, func(t *testing.T) {
			homes := map[home]string{
				homeCompanion: "companion", homeParent: "parent", homeChain: "chain", homeUpstream: "upstream",
			}
			p := place(buildTree(test.charts, test.values))
			var words []string
			for _, r := range p.runs {
				words = append(words, strings.Replace(runKey(r), "objects", "-", 1)+":"+homes[r.home])
			}
			if p.follows != nil {
				words = append(words, fmt.Sprint("follows ", p.follows.ID))
			}
			if got := strings.Join(words, " "); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}
