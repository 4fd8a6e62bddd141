package repoindex

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// These expressions find the entries of an index that is laid out as Helm writes it.
var (
	entriesBlock = regexp.MustCompile(`(?m)^entries:\r?\n(?:(?:[ #].*|\r?)\n)*`)
	entryText    = regexp.MustCompile(`(?m)^  - .*\n(?:(?:   .*|\r?)\n)*`)
	stubText     = regexp.MustCompile(`(?m)^  - \{` + stubKey + `: (\d+), .*\}\r?\n`)
)

const stubKey = "crdsplit-shelved"

// shelf holds the text of the entries that an update does not change. A one-line stub with the entry's version takes
// the place of each, so the entries keep their bytes, and only one at a time is held as a tree. That takes a fifth of
// the memory.
type shelf [][]byte

// shelve returns the index with a stub for each entry whose version is not that of one of the charts.
// It reports false if an entry cannot be read by itself, as when it refers to an anchor in another.
func shelve(index []byte, charts []Addition) (rest []byte, shelved shelf, ok bool) {
	ok = true
	stub := func(text []byte) []byte {
		var parsed []listed
		if err := yaml.Unmarshal(text, &parsed); err != nil || len(parsed) != 1 {
			ok = false
			return text
		}
		version := parsed[0].Version
		if slices.ContainsFunc(charts, func(a Addition) bool { return a.Metadata.Version == version }) {
			return text
		}
		shelved = append(shelved, text)
		return fmt.Appendf(nil, "  - {%s: %d, version: %q}\n", stubKey, len(shelved)-1, version)
	}
	rest = entriesBlock.ReplaceAllFunc(index, func(block []byte) []byte {
		return entryText.ReplaceAllFunc(block, stub)
	})
	return rest, shelved, ok && !bytes.Contains(index, []byte(stubKey))
}

// restore puts the entries back in place of their stubs. It reports false if a stub is no longer a line of its own.
func (s shelf) restore(rest []byte) (index []byte, ok bool) {
	restored := 0
	index = stubText.ReplaceAllFunc(rest, func(stub []byte) []byte {
		at, err := strconv.Atoi(string(stubText.FindSubmatch(stub)[1]))
		if err != nil || at >= len(s) {
			return stub
		}
		restored++
		return s[at]
	})
	return index, restored == len(s)
}
