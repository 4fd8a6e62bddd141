package strictyaml

import "go.yaml.in/yaml/v3"

// target returns what an alias stands for, and any other node as it is.
func target(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// expanded returns a copy of a node with no aliases.
func expanded(node *yaml.Node) *yaml.Node {
	clone := *target(node)
	clone.Anchor = ""
	clone.Content = nil
	for _, child := range target(node).Content {
		clone.Content = append(clone.Content, expanded(child))
	}
	return &clone
}

type keyValue struct{ key, value *yaml.Node }

// pairs returns a mapping's own keys, and then those that "<<" adds to them.
func pairs(mapping *yaml.Node) []keyValue {
	var all []keyValue
	seen := map[string]bool{}
	add := func(pair keyValue) {
		if !seen[pair.key.Value] {
			seen[pair.key.Value] = true
			all = append(all, pair)
		}
	}
	var merged []*yaml.Node
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := target(mapping.Content[i]), mapping.Content[i+1]
		switch {
		case key.ShortTag() != "!!merge":
			add(keyValue{key, value})
		case value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		default:
			merged = append(merged, value)
		}
	}
	for _, other := range merged {
		for _, pair := range pairs(target(other)) {
			add(pair)
		}
	}
	return all
}
