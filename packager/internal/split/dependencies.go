package split

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	yaml "go.yaml.in/yaml/v3"
	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/internal/yamledit"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// declare adds the companion and the carriers to the parent's dependencies and
// to its lock. A subchart that was edited loses its repository, or else helm
// dependency build would bring upstream's copy back.
func (s *splitter) declare(files *fileSet, carriers []*dependency) error {
	upstream := s.inv.Chart
	companion := &dependency{Name: s.name, Version: upstream.Helm.Metadata.Version, Repository: s.opts.Repository, Condition: s.name + ".enabled"}
	if follows := s.folders.follows; follows != nil {
		companion.Condition = strings.Join(append([]string{companion.Condition}, follows.ConditionPaths()...), ",")
		companion.Tags = follows.Tags
	}
	added := append([]*dependency{companion}, carriers...)

	var declared, locked []*dependency
	edited := map[int]bool{}
	for i, original := range upstream.Helm.Metadata.Dependencies {
		d, sub := *original, render.Resolve(upstream, original)
		pin := s.upstreamPin(i, d, sub)
		if edited[i] = sub != nil && s.edits(sub); edited[i] {
			d.Repository, pin.Repository = "", ""
		} else if strings.HasPrefix(d.Repository, "@") || strings.HasPrefix(d.Repository, "alias:") {
			d.Repository = pin.Repository // Helm resolves the alias before it takes the digest
		}
		declared, locked = append(declared, &d), append(locked, pin)
	}
	for _, d := range added {
		declared, locked = append(declared, d), append(locked, &dependency{Name: d.Name, Version: d.Version, Repository: d.Repository})
	}

	list, lock := dependencyFiles(upstream)
	err := files.edit(list, func(data []byte) ([]byte, error) {
		return yamledit.EditEntry(data, "dependencies", yaml.SequenceNode, func(entries *yaml.Node) {
			for i, entry := range entries.Content {
				if edited[i] && upstream.Helm.Metadata.Dependencies[i].Repository != "" {
					yamledit.Child(entry, "repository", yaml.ScalarNode).SetString("")
				}
			}
			entries.Content = append(entries.Content, dependencyNodes(added)...)
		})
	})
	if err != nil {
		return err
	}
	return files.edit(lock, func(data []byte) ([]byte, error) { return writeLock(data, declared, locked) })
}

// upstreamPin returns the lock's entry for one of upstream's dependencies, or
// else pins the version that is vendored.
func (s *splitter) upstreamPin(i int, d dependency, sub *chartfile.Chart) *dependency {
	if lock := s.inv.Chart.Helm.Lock; lock != nil && i < len(lock.Dependencies) && lock.Dependencies[i] != nil && lock.Dependencies[i].Name == d.Name {
		d = *lock.Dependencies[i]
	} else if sub != nil {
		d.Version = sub.Helm.Metadata.Version
	}
	return &dependency{Name: d.Name, Version: d.Version, Repository: d.Repository}
}

// dependencyFiles returns the files from which Helm reads a chart's
// dependencies and their lock.
func dependencyFiles(c *chartfile.Chart) (list, lock string) {
	files := fileSet(c.Files)
	v1 := c.Helm.Metadata.APIVersion == chart.APIVersionV1
	list, lock = "Chart.yaml", "Chart.lock"
	if v1 && len(c.Helm.Metadata.Dependencies) == 0 {
		list = "requirements.yaml"
	} else if data, ok := chartfile.Find(c.Files, "requirements.yaml"); ok {
		var requirements map[string]yaml.Node
		if _ = yaml.Unmarshal(data, &requirements); requirements["dependencies"].Kind != 0 { // Helm has parsed it
			list = "requirements.yaml"
		}
	}
	if files.has("requirements.lock") || v1 && !files.has("Chart.lock") {
		lock = "requirements.lock"
	}
	return list, lock
}

func writeLock(data []byte, declared, locked []*dependency) ([]byte, error) {
	hashed, err := json.Marshal([2][]*dependency{declared, locked})
	if err != nil {
		return nil, err
	}
	return yamledit.Rewrite(data, func(root *yaml.Node) {
		yamledit.Child(root, "dependencies", yaml.SequenceNode).Content = dependencyNodes(locked)
		yamledit.Child(root, "digest", yaml.ScalarNode).SetString(fmt.Sprintf("sha256:%x", sha256.Sum256(hashed)))
		if generated := yamledit.Child(root, "generated", yaml.ScalarNode); generated.Value == "" {
			generated.SetString(chartfile.Epoch.Format(time.RFC3339))
		}
	})
}

func dependencyNodes(dependencies []*dependency) []*yaml.Node {
	type entry struct {
		Name       string   `yaml:"name"`
		Version    string   `yaml:"version"`
		Repository string   `yaml:"repository"`
		Condition  string   `yaml:"condition,omitempty"`
		Tags       []string `yaml:"tags,omitempty"`
	}
	nodes := make([]*yaml.Node, len(dependencies))
	for i, d := range dependencies {
		nodes[i] = new(yaml.Node)
		_ = nodes[i].Encode(entry{d.Name, d.Version, d.Repository, d.Condition, d.Tags}) // strings always encode
	}
	return nodes
}
