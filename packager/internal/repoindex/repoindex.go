// Package repoindex adds charts to the index.yaml of a classic Helm repository, which is a folder of archives that a
// web server offers. Whatever else the index holds is kept, with its order, its comments and its unknown keys.
package repoindex

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v3/pkg/chart"
	k8syaml "sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/internal/versions"
	"github.com/crdsplit/crdsplit/internal/yamledit"
)

var (
	// ErrConflict means that the index lists the version with another digest.
	ErrConflict = errors.New("version conflict")
	// ErrInvalid means that the file is not the index of a Helm repository.
	ErrInvalid = errors.New("not the index of a Helm repository")
)

// Addition is a chart to list.
type Addition struct {
	Metadata *chart.Metadata
	// File is the archive's name in the repository's folder.
	File    string
	Archive []byte
}

// Options say how charts are listed.
type Options struct {
	// URL is the address of the folder. Without it, the index names archives relative to itself.
	URL string
	// Force replaces an entry that has another digest.
	Force bool
	// Now is the time that new entries record.
	Now time.Time
}

// entry is one version of a chart, as Helm reads and writes it.
type entry struct {
	*chart.Metadata
	URLs    []string  `json:"urls"`
	Created time.Time `json:"created"`
	Digest  string    `json:"digest"`
}

// Add returns the index with the charts listed. An empty index starts a new one. If it lists them all already, Add
// returns it as it is.
func Add(index []byte, opts Options, charts ...Addition) ([]byte, error) {
	rest, shelved, ok := shelve(index, charts)
	if !ok {
		return rewrite(index, opts, charts)
	}
	edited, err := rewrite(rest, opts, charts)
	if errors.Is(err, ErrConflict) {
		return nil, err
	}
	restored, ok := shelved.restore(edited)
	if err != nil || !ok {
		// Only the whole text tells whether the index is at fault, and in which line.
		return rewrite(index, opts, charts)
	}
	return restored, nil
}

// rewrite is [Add] for a text that it parses and encodes as a whole.
func rewrite(index []byte, opts Options, charts []Addition) ([]byte, error) {
	changed := false
	var addErr error
	edited, err := yamledit.Rewrite(index, func(root *yaml.Node) {
		changed, addErr = addAll(root, opts, charts)
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w; correct it, or move it away to start anew", ErrInvalid, err)
	case addErr != nil:
		return nil, addErr
	case !changed:
		return index, nil
	case json.Valid(index):
		// `helm repo index --json` wrote it, and its readers may rely on that.
		return k8syaml.YAMLToJSON(edited)
	case bytes.Contains(index, []byte("\r\n")):
		return bytes.ReplaceAll(edited, []byte("\n"), []byte("\r\n")), nil
	}
	return edited, nil
}

// outline is what Add needs to know of an index.
type outline struct {
	APIVersion string `yaml:"apiVersion"`
	Entries    map[string][]listed
}

type listed struct {
	Version, Digest string
	URLs            []string
}

func addAll(root *yaml.Node, opts Options, charts []Addition) (changed bool, err error) {
	var before outline
	if err := root.Decode(&before); err != nil {
		return false, fmt.Errorf("%w: %s; correct it", ErrInvalid, strings.Join(strings.Fields(err.Error()), " "))
	}
	if len(root.Content) == 0 {
		yamledit.Child(root, "apiVersion", yaml.ScalarNode).SetString("v1")
	} else if before.APIVersion != "v1" {
		return false, fmt.Errorf("%w: its apiVersion is not v1; choose another folder", ErrInvalid)
	}

	entries := yamledit.Child(root, "entries", yaml.MappingNode)
	for _, addition := range charts {
		name := addition.Metadata.Name
		added, err := add(yamledit.Child(entries, name, yaml.SequenceNode), before.Entries[name], addition, opts)
		if err != nil {
			return false, err
		}
		changed = changed || added
	}
	yamledit.Child(root, "generated", yaml.ScalarNode).SetString(opts.Now.Format(time.RFC3339Nano))
	return changed, nil
}

// add puts a chart into the list of its versions, of which known is the outline, and reports whether it had to.
func add(list *yaml.Node, known []listed, addition Addition, opts Options) (bool, error) {
	name, version := addition.Metadata.Name, addition.Metadata.Version
	if len(known) != len(list.Content) {
		return false, fmt.Errorf("%w: the list of %s has an empty entry; remove it", ErrInvalid, name)
	}
	wanted := entry{
		Metadata: addition.Metadata,
		URLs:     []string{address(opts.URL, addition.File)},
		Created:  opts.Now,
		Digest:   digest.FromBytes(addition.Archive).Encoded(),
	}
	node, err := wanted.node()
	if err != nil {
		return false, err
	}

	at := slices.IndexFunc(known, func(l listed) bool { return l.Version == version })
	if at < 0 {
		list.Content = slices.Insert(list.Content, position(known, version), node)
		return true, nil
	}
	sameArchive := strings.TrimPrefix(known[at].Digest, "sha256:") == wanted.Digest
	switch {
	case sameArchive && (opts.URL == "" || slices.Contains(known[at].URLs, wanted.URLs[0])):
		return false, nil
	case sameArchive:
		// The repository has moved, or had no address before.
		urls := yamledit.Child(list.Content[at], "urls", yaml.SequenceNode)
		urls.Content = slices.Concat(yamledit.Child(node, "urls", yaml.SequenceNode).Content, urls.Content)
	case opts.Force:
		list.Content[at] = node
	default:
		return false, fmt.Errorf("%w: it lists %s %s with other content; give the chart a new version",
			ErrConflict, name, version)
	}
	return true, nil
}

// position returns where a version belongs in a list that has the newest first, as Helm writes it.
func position(known []listed, version string) int {
	for at, other := range known {
		if slices.Index(versions.Newest([]string{other.Version, version}), version) == 0 {
			return at
		}
	}
	return len(known)
}

func address(base, file string) string {
	if base == "" {
		return url.PathEscape(file)
	}
	return strings.TrimRight(base, "/") + "/" + url.PathEscape(file)
}

// node goes through Helm's own encoder, which knows the metadata's keys and quotes what Helm would misread.
func (e entry) node() (*yaml.Node, error) {
	text, err := k8syaml.Marshal(e)
	if err != nil {
		return nil, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	return document.Content[0], nil
}
