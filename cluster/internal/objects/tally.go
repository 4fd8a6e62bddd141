package objects

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// These limits keep a tally small whatever the number of objects.
const (
	maxFindings = 200
	maxNames    = 1000
	// namesInText is how many objects a finding names for a person.
	namesInText = 10
)

// Problem is something that is wrong with one field of an object.
type Problem struct {
	// Version is the API version in which it is wrong.
	Version string `json:"version,omitempty"`
	// Path is like ".spec.ports[*].name".
	Path string `json:"path,omitempty"`
	// Reason is the API server's message. It is empty for a field that is lost.
	Reason string `json:"reason,omitempty"`
}

// Finding is a problem and the objects that have it.
type Finding struct {
	Problem
	Count int `json:"count"`
	// Objects names up to 1,000 of them, as NAMESPACE/NAME.
	Objects []string `json:"objects"`
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// FieldPath turns the API server's "spec.ports[2].name" into ".spec.ports[*].name".
func FieldPath(path string) string {
	return "." + listIndex.ReplaceAllString(strings.TrimPrefix(path, "<nil>"), "[*]")
}

// Tally groups objects by their problems. The zero value is ready, and safe for concurrent use.
type Tally struct {
	mu       sync.Mutex
	findings map[Problem]*Finding
}

// Add records the problems of one object, if it has any.
func (t *Tally) Add(object Ref, problems []Problem) {
	if len(problems) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.findings == nil {
		t.findings = map[Problem]*Finding{}
	}
	counted := map[Problem]bool{}
	for _, problem := range problems {
		// The keys of a map, or the values in a message, can make every problem a new one.
		if t.findings[problem] == nil && len(t.findings) >= maxFindings {
			problem = Problem{Path: "(other fields)"}
		}
		if counted[problem] {
			continue
		}
		counted[problem] = true
		finding := t.findings[problem]
		if finding == nil {
			finding = &Finding{Problem: problem}
			t.findings[problem] = finding
		}
		finding.Count++
		if len(finding.Objects) < maxNames {
			finding.Objects = append(finding.Objects, object.String())
		}
	}
}

// Findings returns what was recorded, sorted.
func (t *Tally) Findings() []Finding {
	t.mu.Lock()
	defer t.mu.Unlock()
	var findings []Finding
	for _, finding := range t.findings {
		slices.Sort(finding.Objects)
		findings = append(findings, *finding)
	}
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Version, b.Version), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Reason, b.Reason))
	})
	return findings
}

// Write writes two lines for each finding: what so many objects do, and their names.
func Write(w io.Writer, verb string, findings []Finding) {
	for _, finding := range findings {
		text := fmt.Sprintf("%s %s %s", Count(finding.Count, "object"), verb, finding.Path)
		if finding.Version != "" {
			text += " in " + finding.Version
		}
		if finding.Reason != "" {
			text = strings.TrimSpace(text) + ": " + finding.Reason
		}
		shown := finding.Objects[:min(len(finding.Objects), namesInText)]
		names := strings.Join(shown, ", ")
		if more := finding.Count - len(shown); more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		fmt.Fprintf(w, "  %s\n    %s\n", OneLine(text), OneLine(names))
	}
}

// Count is like "1 object" or "3 objects".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// OneLine keeps text from a chart or a cluster on the line that it is printed in.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
