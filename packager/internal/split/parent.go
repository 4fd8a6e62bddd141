package split

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/yamledit"
	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// editParent returns the parent, complete but for the companion and its .helmignore.
func (s *splitter) editParent() (*draft, error) {
	parent, err := s.rewrite(s.inv.Chart, "")
	if err != nil {
		return nil, err
	}
	p := s.page
	if p.ParentTakesPart || p.hides() {
		if err := s.addTemplates(parent, p); err != nil {
			return nil, err
		}
	}
	added, err := s.fill("parent/values.yaml", p)
	if err != nil {
		return nil, err
	}
	why := "It gains the key " + s.name + ", with the switches."
	err = s.editFile(parent, "values.yaml", why, func(data []byte) ([]byte, error) {
		return addValues(data, added)
	})
	return parent, err
}

// addTemplates adds the helpers, and the templates that run last and first of all.
func (s *splitter) addTemplates(parent *draft, p page) error {
	folder := freeName("templates/crdsplit", "", parent.files.hasFolder)
	if p.ParentTakesPart {
		helpers, err := s.helpers(folder, p, parentHelpers(p.needs)...)
		if err != nil {
			return err
		}
		parent.files = append(parent.files, helpers...)
	}

	last := "templates/0-crdsplit.yaml"
	for _, t := range s.inv.Chart.Helm.Templates {
		if !render.IsPartial(t.Name) && render.RunOrder(last, t.Name) <= 0 {
			last = strings.Replace(last, "/", "/+", 1)
		}
	}
	sources := map[string]string{last: "parent/last.yaml"}
	if p.hides() {
		sources[s.firstTemplate(folder)] = "parent/first.yaml"
	}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		data, err := s.fill(sources[name], p)
		if err != nil {
			return err
		}
		parent.files.put(name, data)
	}
	return nil
}

// parentHelpers names the embedded files of named templates that the parent needs while the
// companion is off. While that is on, the parent can also call the companion's.
func parentHelpers(n needs) []string {
	names := []string{"both/switches.tpl", "parent/divert.tpl"}
	if n.HasTemplates {
		names = append(names, "parent/guard.tpl")
	}
	if n.ParentReads {
		names = append(names, "both/read.tpl", "both/cut.tpl", "both/parse.tpl")
	}
	if n.HasCarriers {
		names = append(names, "both/carriers.tpl")
	}
	return names
}

// addValues adds a block of YAML to the first document of values.yaml, which is the only one
// that Helm 3 reads. Helm 4 merges the others into it, so they keep their bytes.
func addValues(data, block []byte) ([]byte, error) {
	key := cache.KeyOfBytes(data).Then(cache.KeyOfBytes(block))
	return editedFiles.Remember(key, len(data), func() ([]byte, error) {
		first, rest := yamledit.CutFirstDocument(data)
		edited, err := yamledit.Append(first, block)
		return slices.Concat(edited, rest), err
	})
}

// addedValues returns a pattern for the keys that Helm adds to a chart's values for the subcharts
// that it gains. It also matches those of other versions, which --reuse-values brings back.
func (s *splitter) addedValues(c *chartfile.Chart) string {
	patterns := []string{regexp.QuoteMeta(s.name) + "(-.+)?"}
	for _, n := range s.inv.Instances {
		// The first link of a chain is named for a path below one of the parent's subcharts.
		if n.Parent != nil && n.Parent.Chart == c && len(n.Chart.Subcharts) > 0 {
			patterns = append(patterns, regexp.QuoteMeta(n.Name)+`\..+`)
		}
	}
	wide := regexp.MustCompile(wholeKey(patterns))
	isUpstreams := slices.ContainsFunc(slices.Collect(maps.Keys(c.Helm.Values)), wide.MatchString) ||
		slices.ContainsFunc(s.inv.Instances, func(n *discover.Instance) bool {
			return n.Parent != nil && n.Parent.Chart == c && wide.MatchString(n.Name)
		})
	if !isUpstreams {
		return wide.String()
	}
	patterns = []string{regexp.QuoteMeta(s.name)}
	for _, chart := range s.additionsTo(c).charts {
		patterns = append(patterns, regexp.QuoteMeta(chart.Name))
	}
	return wholeKey(patterns)
}

func wholeKey(patterns []string) string { return "^(" + strings.Join(patterns, "|") + ")$" }
