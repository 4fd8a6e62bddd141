package assemble

import (
	"fmt"

	"github.com/Masterminds/semver/v3"
	"go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/internal/yamledit"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// setVersions writes into Chart.yaml each version that is given and differs.
func setVersions(c *chartfile.Chart, version, appVersion string) error {
	if version != "" && version != c.Helm.Metadata.Version {
		if _, err := semver.NewVersion(version); err != nil {
			return fmt.Errorf("%q cannot be a chart's version; write it like 1.2.3", version)
		}
		if err := setMetadata(c, "version", version); err != nil {
			return err
		}
	}
	if appVersion != "" && appVersion != c.Helm.Metadata.AppVersion {
		return setMetadata(c, "appVersion", appVersion)
	}
	return nil
}

func setMetadata(c *chartfile.Chart, key, text string) error {
	data, _ := chartfile.Find(c.Files, "Chart.yaml")
	data, err := detachAliases(data, key)
	if err != nil {
		return fmt.Errorf("%w: Chart.yaml: %w", chartfile.ErrInvalid, err)
	}
	data, err = yamledit.EditEntry(data, key, yaml.ScalarNode, func(value *yaml.Node) {
		value.SetString(text)
		// Without quotes, Helm would read 1.10 as 1.1 and "on" as "true".
		value.Style = yaml.DoubleQuotedStyle
	})
	if err != nil {
		return fmt.Errorf("%w: Chart.yaml: %w", chartfile.ErrInvalid, err)
	}
	put(c, "Chart.yaml", data)
	return nil
}

// detachAliases spells out each YAML alias of a key's value. Otherwise setting the version would also change an
// appVersion or a dependency that refers to it, which it does not in Helm.
func detachAliases(data []byte, key string) ([]byte, error) {
	detached := false
	var detach func(node, anchored *yaml.Node)
	detach = func(node, anchored *yaml.Node) {
		if node.Alias == anchored {
			*node = yaml.Node{Kind: anchored.Kind, Style: anchored.Style, Tag: anchored.Tag, Value: anchored.Value}
			detached = true
		}
		for _, child := range node.Content {
			detach(child, anchored)
		}
	}
	rewritten, err := yamledit.Rewrite(data, func(root *yaml.Node) {
		detach(root, yamledit.Child(root, key, yaml.ScalarNode))
	})
	if !detached {
		return data, nil
	}
	return rewritten, err
}
