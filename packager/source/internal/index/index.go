// Package index reads the index of a Helm repository.
//
// An index can be hundreds of times larger than the entries that a run needs,
// so [Scan] streams past the other charts without parsing them. That also makes
// their faults harmless.
package index

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// ErrIrregular means that an index is written in a way that only [Parse] can
// read, such as with YAML's flow style or aliases, or is no index at all.
var ErrIrregular = errors.New("not laid out as Helm writes an index")

var errNoIndex = errors.New("not an index of charts")

const (
	// maxParsed bounds what is parsed at once, which takes many times its size in memory.
	maxParsed  = 32 << 20
	bufferSize = 256 << 10
)

// Index is the part of an index that was asked for.
type Index struct {
	// Names lists every chart, in order.
	Names []string
	// Entries has the versions of each wanted chart that the index has.
	Entries map[string][]Entry
}

// Entry is one version of a chart.
type Entry struct {
	Version string   `yaml:"version"`
	Digest  string   `yaml:"digest"`
	URLs    []string `yaml:"urls"`
}

// Scan reads an index in YAML or JSON in one pass, in memory that grows only
// with the wanted charts' entries and the names of the others.
//
// It is a shortcut for [Parse]. On 15 MB of YAML it takes a sixtieth of the time,
// and under 1 MB of memory where Parse allocates 270 MB. On JSON it takes a
// seventh of the time of a json.Decoder that skips the same entries.
func Scan(r io.Reader, wanted map[string]bool) (*Index, error) {
	in := bufio.NewReaderSize(r, bufferSize)
	const bom = "\ufeff"
	if start, _ := in.Peek(len(bom)); string(start) == bom {
		_, _ = in.Discard(len(bom)) // The bytes are in the buffer.
	}
	index := &Index{Entries: map[string][]Entry{}}
	scan := scanYAML
	if start, _ := in.Peek(512); bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		scan = scanJSON
	}
	if err := scan(in, wanted, index); err != nil {
		return nil, err
	}
	slices.Sort(index.Names)
	return index, nil
}

// Parse reads an index in any style of YAML, whole.
func Parse(r io.Reader, wanted map[string]bool) (*Index, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxParsed+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxParsed {
		return nil, fmt.Errorf("%w, and over the limit of %d MiB for other layouts", ErrIrregular, maxParsed>>20)
	}
	var file struct {
		APIVersion string               `yaml:"apiVersion"`
		Entries    map[string]yaml.Node `yaml:"entries"`
	}
	err = yaml.Unmarshal(data, &file)
	if err != nil && !isMistyped(err) {
		return nil, fmt.Errorf("%w: %w", errNoIndex, err)
	}
	if err != nil || file.APIVersion == "" && file.Entries == nil {
		return nil, errNoIndex
	}
	index := &Index{Names: slices.Sorted(maps.Keys(file.Entries)), Entries: map[string][]Entry{}}
	for name, list := range file.Entries {
		if !wanted[name] {
			continue
		}
		index.Entries[name] = nil
		var items []yaml.Node
		if list.Decode(&items) != nil {
			continue
		}
		for _, item := range items {
			var entry Entry
			if item.Decode(&entry) == nil {
				index.add(name, entry)
			}
		}
	}
	return index, nil
}

// isMistyped reports whether a document was well formed, but had a value of the wrong kind.
func isMistyped(err error) bool {
	_, inYAML := errors.AsType[*yaml.TypeError](err)
	_, inJSON := errors.AsType[*json.UnmarshalTypeError](err)
	return inYAML || inJSON
}

// add leaves out an entry that has no version, as Helm does.
func (x *Index) add(name string, entry Entry) {
	if entry.Version != "" {
		x.Entries[name] = append(x.Entries[name], entry)
	}
}

// begin notes a chart, and reports whether its entries are to be read.
func (x *Index) begin(name string, wanted map[string]bool) bool {
	x.Names = append(x.Names, name)
	if _, again := x.Entries[name]; wanted[name] && !again {
		x.Entries[name] = nil
	}
	return wanted[name]
}
