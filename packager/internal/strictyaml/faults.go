package strictyaml

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxFaults is how many faults of one file are reported.
const maxFaults = 20

// Faults collects what is wrong with a file, each fault with its line.
type Faults struct {
	file  string
	lines Lines
	found []error
}

// NewFaults returns an empty collection. With nil lines, as for a value that was built in code,
// each fault starts with its place instead of the file and the line.
func NewFaults(file string, lines Lines) *Faults { return &Faults{file: file, lines: lines} }

// Add reports a fault at a place, or at the nearest place above it that the file has.
func (f *Faults) Add(place, format string, args ...any) {
	fault := fmt.Errorf(format, args...)
	if f.lines == nil {
		f.found = append(f.found, fmt.Errorf("%s: %w", place, fault))
		return
	}
	for f.lines[place] == 0 && place != "" {
		place = place[:max(0, strings.LastIndexAny(place, ".["))]
	}
	f.addAt(max(1, f.lines[place]), "%w", fault)
}

func (f *Faults) addAt(line int, format string, args ...any) {
	f.found = append(f.found, fmt.Errorf("%s:%d: %w", f.file, line, fmt.Errorf(format, args...)))
}

// Err joins the first few faults, one a line. It is nil if there are none.
func (f *Faults) Err() error {
	if len(f.found) <= maxFaults {
		return errors.Join(f.found...)
	}
	rest := fmt.Errorf("and %d more", len(f.found)-maxFaults)
	return errors.Join(append(slices.Clone(f.found[:maxFaults]), rest)...)
}

// Suggest returns the end of a message about an unknown word: the known one that it is close to,
// or else all of them.
func Suggest(word string, known []string) string {
	const longestWord, mostEdits = 64, 2
	word = fold(word[:min(len(word), longestWord)])
	best, fewestEdits := "", mostEdits+1
	for _, candidate := range known {
		other := fold(candidate)
		edits := editDistance(word, other)
		if len(word) > 3 && (strings.HasPrefix(other, word) || strings.HasPrefix(word, other)) {
			edits = min(edits, mostEdits)
		}
		if edits < fewestEdits {
			best, fewestEdits = candidate, edits
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "the choices are " + strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), ", ")
}

// fold makes crd_name, crd-name and crdName the same word.
func fold(word string) string {
	return strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(word))
}

// editDistance is the Levenshtein distance between two strings of bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			replacing := diagonal
			if a[i] != b[j] {
				replacing++
			}
			diagonal = row[j+1]
			row[j+1] = min(replacing, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
