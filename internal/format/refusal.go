package format

import (
	"regexp"
	"strings"
)

// Refusal is the stable code of a failure that a generated template raises on purpose.
// A message starts with its code in brackets, as in "[crdsplit:guard] ...".
type Refusal string

// The refusals of the generated templates.
const (
	// RefusalGuard means that an upgrade would let Helm delete a CRD that lacks the keep policy.
	RefusalGuard Refusal = "guard"
	// RefusalConditions means that the conditions of Helm's dependencies cannot give the right
	// files of crds/ for these switches. The message names the values to set or to unset.
	RefusalConditions Refusal = "conditions"
	// RefusalCopies means that a release would have to choose between differing copies of a CRD.
	RefusalCopies Refusal = "copies"
	// RefusalFixedSet means that installOnce=true cannot deliver a CRD as the values ask for it.
	RefusalFixedSet Refusal = "fixed-set"
	// RefusalRandom means that upstream generates part of a CRD anew at each render.
	RefusalRandom Refusal = "random"
	// RefusalMissing means that the companion is not in the parent's charts/ folder.
	RefusalMissing Refusal = "missing"
	// RefusalUndeclared means that the parent lies in an umbrella chart which declares no dependencies.
	RefusalUndeclared Refusal = "undeclared"
	// RefusalUnknown means that the companion's values have a key that it does not know.
	RefusalUnknown Refusal = "unknown"
	// RefusalExclude means that exclude is set where Helm cannot leave out a single CRD.
	RefusalExclude Refusal = "exclude"
	// RefusalImports means that parent.values turns several subcharts whose imported values shape the CRDs.
	RefusalImports Refusal = "imports"
	// RefusalConflict means that Helm 4 could apply some CRDs and stop at a conflict over another.
	RefusalConflict Refusal = "conflict"
	// RefusalAdoption means that adopting a live CRD would narrow it or change its webhook.
	RefusalAdoption Refusal = "adoption"
	// RefusalStoredVersion means that the API server would reject a CRD for a stored version.
	RefusalStoredVersion Refusal = "stored-version"
)

var refusalCode = regexp.MustCompile(`\[crdsplit:([a-z-]+)\]`)

// formatOneRefusals identifies the messages of chart format 1, which carry no code.
var formatOneRefusals = map[string]Refusal{
	"could make Helm delete these CRDs":        RefusalGuard,
	"Helm cannot express this combination":     RefusalConditions,
	"upstream has two different copies":        RefusalCopies,
	"installOnce=true cannot deliver":          RefusalFixedSet,
	"installOnce=true delivers a fixed set":    RefusalFixedSet,
	"upstream generates part of the CRD":       RefusalRandom,
	"is missing from charts/. Run helm depend": RefusalMissing,
}

// RefusalIn returns the code of a failure's message, or "" if no generated template raised it.
func RefusalIn(message string) Refusal {
	if match := refusalCode.FindStringSubmatch(message); match != nil {
		return Refusal(match[1])
	}
	for words, refusal := range formatOneRefusals {
		if strings.Contains(message, words) {
			return refusal
		}
	}
	return ""
}
