package split

import (
	"slices"

	yaml "go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/internal/yamledit"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// wakes tells whether the split would have Helm obey conditions, tags or aliases in a chart's
// dependencies which it ignores upstream. Helm stops at a chart that has no list of dependencies,
// and the split may give such a chart its first.
func (s *splitter) wakes(c *chartfile.Chart) bool {
	n := s.firstInstance(c)
	chooses := func(d *dependency) bool { return d.Condition != "" || len(d.Tags) > 0 || d.Alias != "" }
	if !n.IsDormant() || !slices.ContainsFunc(c.Helm.Metadata.Dependencies, chooses) {
		return false
	}
	for above := n.Parent; above != nil; above = above.Parent {
		if above.Chart.Helm.Metadata.Dependencies == nil && s.carriers.added[above.Chart] == nil {
			return false
		}
	}
	return true
}

// keepDormant takes the conditions, tags and aliases out of a draft's dependencies.
func (s *splitter) keepDormant(d *draft) error {
	listFile, _ := dependencyFiles(d.upstream)
	const why = "Its dependencies lose the conditions, tags and aliases that Helm ignores upstream, " +
		"where a chart above it lists no dependencies."
	return s.editFile(d, listFile, why, func(data []byte) ([]byte, error) {
		return yamledit.EditEntry(data, "dependencies", yaml.SequenceNode, func(list *yaml.Node) {
			byName := map[string]*yaml.Node{}
			var kept []*yaml.Node
			for _, node := range list.Content {
				name := yamledit.Child(node, "name", yaml.ScalarNode).Value
				if first := byName[name]; first != nil {
					// Without its aliases a chart can be listed only once.
					imports := yamledit.Child(first, "import-values", yaml.SequenceNode)
					more := yamledit.Child(node, "import-values", yaml.SequenceNode)
					imports.Content = append(imports.Content, more.Content...)
					continue
				}
				isUpstreams := func(entry *dependency) bool { return entry.Name == name }
				if slices.ContainsFunc(d.upstream.Helm.Metadata.Dependencies, isUpstreams) {
					yamledit.Delete(node, "condition")
					yamledit.Delete(node, "tags")
					yamledit.Delete(node, "alias")
				}
				byName[name] = node
				kept = append(kept, node)
			}
			list.Content = kept
		})
	})
}
