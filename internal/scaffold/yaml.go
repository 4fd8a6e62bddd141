package scaffold

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	errTemplatedFile = errors.New("it is a template, or not valid YAML; " +
		"give what it renders to, such as the output of `helmfile build` or `helm template`")
	errTemplated = errors.New("its chart, repository or version is a template or a variable; " +
		"give what it renders to, or add its entry by hand")
)

// word is a name, an address or a version, as it is written: the version 1.10 is not the number 1.1.
type word string

// UnmarshalYAML implements yaml.Unmarshaler.
func (w *word) UnmarshalYAML(node *yaml.Node) error {
	switch {
	case node.Kind == yaml.ScalarNode:
		*w = word(strings.TrimSpace(node.Value))
	case node.Kind == yaml.MappingNode && node.Style == yaml.FlowStyle:
		// To YAML, a template action without quotes around it is a mapping.
		*w = "{{ }}"
	default:
		return fmt.Errorf("line %d: text is expected", node.Line)
	}
	return nil
}

// templated reports whether any of the words is yet to be filled in, by a Go template or by Flux's substitution.
func templated(words ...word) bool {
	for _, w := range words {
		if strings.Contains(string(w), "{{") || strings.Contains(string(w), "${") {
			return true
		}
	}
	return false
}

// field returns the value of a key, or an empty node if there is none.
func field(mapping *yaml.Node, key string) *yaml.Node {
	if mapping.Kind == yaml.MappingNode {
		for i := 0; i+1 < len(mapping.Content); i += 2 {
			if mapping.Content[i].Value == key {
				return mapping.Content[i+1]
			}
		}
	}
	return &yaml.Node{}
}

// decode fills in the struct that out points to.
func decode(node *yaml.Node, out any) error {
	if err := node.Decode(out); err != nil {
		return yamlError(err)
	}
	return nil
}

// excerpt matches where the YAML library quotes its input, which may be a password, and names Go types.
var excerpt = regexp.MustCompile("cannot unmarshal .*|unknown anchor .*|invalid map key.*")

func yamlError(err error) error {
	message := strings.NewReplacer("yaml: ", "", "unmarshal errors:\n", "").Replace(err.Error())
	message, _, _ = strings.Cut(strings.TrimSpace(message), "\n")
	message = excerpt.ReplaceAllString(message, "a value is not of the expected kind")
	if strings.Contains(message, "cannot start any token") {
		return fmt.Errorf("%s; indent with spaces, not tabs, and quote a value that starts with @, %% or `", message)
	}
	return fmt.Errorf("%s; correct the YAML", message)
}
