package split

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	yaml "go.yaml.in/yaml/v3"
	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/internal/yamledit"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// declare writes a chart's new dependencies into its list of them, and into its lock. A subchart
// that was edited loses its repository, or else helm dependency build would bring upstream's back.
func (s *splitter) declare(d *draft, added *additions) error {
	upstream := d.upstream.Helm.Metadata.Dependencies
	var declared, locked []*dependency
	for i, original := range upstream {
		entry := *original
		sub := render.Resolve(d.upstream, original)
		pin := pinOf(d.upstream, i, sub)
		if sub != nil && s.rewrites(sub) {
			entry.Repository = ""
			pin.Repository = ""
		} else if strings.HasPrefix(entry.Repository, "@") || strings.HasPrefix(entry.Repository, "alias:") {
			// Helm resolves the name of a repository before it takes the digest.
			entry.Repository = pin.Repository
		}
		declared = append(declared, &entry)
		locked = append(locked, pin)
	}

	listFile, lockFile := dependencyFiles(d.upstream)
	const why = "It declares the added subcharts. A subchart that was edited no longer names its repository."
	err := s.editFile(d, listFile, why, func(data []byte) ([]byte, error) {
		return yamledit.EditEntry(data, "dependencies", yaml.SequenceNode, func(list *yaml.Node) {
			for i, node := range list.Content {
				if upstream[i].Repository != "" && declared[i].Repository == "" {
					yamledit.Child(node, "repository", yaml.ScalarNode).SetString("")
				}
			}
			list.Content = insertAdded(list.Content, added, addedNode)
		})
	})
	if err != nil || d.upstream != s.inv.Chart && !d.files.has(lockFile) {
		return err
	}
	declared = insertAdded(declared, added, func(entry *dependency) *dependency { return entry })
	locked = insertAdded(locked, added, pinned)
	return s.editFile(d, lockFile, "It pins the added subcharts.", func(data []byte) ([]byte, error) {
		return writeLock(data, declared, locked)
	})
}

// insertAdded puts the added entries at their places among upstream's.
func insertAdded[T any](upstream []T, added *additions, convert func(*dependency) T) []T {
	var all []T
	for i, item := range upstream {
		for _, entry := range added.before[i] {
			all = append(all, convert(entry))
		}
		all = append(all, item)
	}
	for _, entry := range added.last {
		all = append(all, convert(entry))
	}
	return all
}

// pinned returns a dependency as a lock records it.
func pinned(d *dependency) *dependency {
	return &dependency{Name: d.Name, Version: d.Version, Repository: d.Repository}
}

// pinOf returns the lock's entry for one of a chart's dependencies, or else pins the version
// of the subchart that stands for it.
func pinOf(c *chartfile.Chart, index int, sub *chartfile.Chart) *dependency {
	pin := pinned(c.Helm.Metadata.Dependencies[index])
	if lock := c.Helm.Lock; lock != nil && index < len(lock.Dependencies) {
		if entry := lock.Dependencies[index]; entry != nil && entry.Name == pin.Name {
			return pinned(entry)
		}
	}
	if sub != nil {
		pin.Version = sub.Helm.Metadata.Version
	}
	return pin
}

// dependencyFiles returns the files from which Helm reads a chart's dependencies and their lock.
func dependencyFiles(c *chartfile.Chart) (list, lock string) {
	files := fileSet(c.Files)
	isV1 := c.Helm.Metadata.APIVersion == chart.APIVersionV1
	list, lock = "Chart.yaml", "Chart.lock"
	if isV1 && len(c.Helm.Metadata.Dependencies) == 0 || hasRequirements(c) {
		list = "requirements.yaml"
	}
	if files.has("requirements.lock") || isV1 && !files.has("Chart.lock") {
		lock = "requirements.lock"
	}
	return list, lock
}

func hasRequirements(c *chartfile.Chart) bool {
	data, _ := chartfile.Find(c.Files, "requirements.yaml")
	var requirements map[string]yaml.Node
	return yaml.Unmarshal(data, &requirements) == nil && requirements["dependencies"].Kind != 0
}

// writeLock edits a lock, with the digest that helm dependency build expects.
func writeLock(data []byte, declared, locked []*dependency) ([]byte, error) {
	hashed, err := json.Marshal([2][]*dependency{declared, locked})
	if err != nil {
		return nil, err
	}
	return yamledit.Rewrite(data, func(root *yaml.Node) {
		list := yamledit.Child(root, "dependencies", yaml.SequenceNode)
		list.Content = nil
		for _, entry := range locked {
			list.Content = append(list.Content, entryNode(entry))
		}
		yamledit.Child(root, "digest", yaml.ScalarNode).SetString(fmt.Sprintf("sha256:%x", sha256.Sum256(hashed)))
		if generated := yamledit.Child(root, "generated", yaml.ScalarNode); generated.Value == "" {
			generated.SetString(chartfile.Epoch.Format(time.RFC3339))
		}
	})
}

// addedNode returns an entry for the list of dependencies, marked as ours.
func addedNode(d *dependency) *yaml.Node {
	node := entryNode(d)
	node.HeadComment = "Added by crdsplit."
	return node
}

func entryNode(d *dependency) *yaml.Node {
	entry := struct {
		Name       string   `yaml:"name"`
		Version    string   `yaml:"version"`
		Repository string   `yaml:"repository"`
		Condition  string   `yaml:"condition,omitempty"`
		Tags       []string `yaml:"tags,omitempty"`
	}{d.Name, d.Version, d.Repository, d.Condition, slices.Clone(d.Tags)}
	node := new(yaml.Node)
	// Strings always encode.
	_ = node.Encode(entry)
	return node
}
