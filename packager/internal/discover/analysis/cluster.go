package analysis

import (
	"bytes"
	"slices"
	"strings"
)

// clusterFields are the fields of a context that differ once an install has run.
var clusterFields = []string{"APIVersions", "IsInstall", "IsUpgrade", "Revision"}

// clusterWords are in any text for tpl that looks at the cluster.
var clusterWords = append([]string{"lookup"}, clusterFields...)

// IsOwnAPI tells whether an API version, as templates ask the cluster for it, is of the chart's own CRDs.
type IsOwnAPI func(api string) bool

// mayFindInstall tells whether the script could find out that an earlier install has run. To ask for
// another chart's API by a constant does not count.
func (s *Script) mayFindInstall(isOwn IsOwnAPI) bool {
	if slices.ContainsFunc(s.used, func(f *facts) bool { return slices.ContainsFunc(f.apiChecks, isOwn) }) {
		return true
	}
	if s.Has(seesCluster) || s.Has(computesNames) && s.program.traitsOfDefines()&seesCluster != 0 {
		return true
	}
	if !s.Has(usesTpl) {
		return false
	}
	texts := s.DefaultStrings()
	for _, f := range s.used {
		texts = append(texts, f.literals...)
	}
	for _, file := range s.Files {
		// A file with CRDs was followed as a template.
		if !bytes.Contains(file.Data(), []byte("openAPIV3Schema")) {
			texts = append(texts, string(file.Data()))
		}
	}
	return slices.ContainsFunc(texts, func(text string) bool {
		has := func(word string) bool { return strings.Contains(text, word) }
		return has("{{") && slices.ContainsFunc(clusterWords, has)
	})
}
