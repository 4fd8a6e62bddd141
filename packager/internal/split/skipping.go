package split

import (
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
)

// findSkipping returns the templates that may print a CRD only while the cluster lacks it, and those
// that tell them so. An upgrade to the parent would drop such a CRD from the manifest before it has
// the keep policy. No render can try every cluster, so this goes by their text, and errs towards yes.
func (s *splitter) findSkipping() map[discover.Ref]bool {
	skipping := map[discover.Ref]bool{}
	for _, asking := range s.imitatedTemplates() {
		if !asking.HeedsCluster && !slices.ContainsFunc(asking.APIChecks, s.isOwnAPI) {
			continue
		}
		skipping[asking.Ref] = true
		for _, t := range filter(s.inv.Templates, asking.Prepares) {
			skipping[t.Ref] = true
		}
	}
	return skipping
}

// isOwnAPI tells whether an API version, as templates ask the cluster for it, is of the chart's own CRDs.
func (s *splitter) isOwnAPI(api string) bool {
	group, _, _ := strings.Cut(api, "/")
	return slices.Contains(s.groups(), group)
}

var (
	// callOfLookup matches the function's name and the start of its first argument.
	callOfLookup = regexp.MustCompile(`([\s({|])lookup(\s+["$.(])`)
	// callOfHas matches the usual way to ask for an API, and captures the way to .Capabilities.
	callOfHas = regexp.MustCompile(`([\s({|])((?:\$\w*)?(?:\.\w+)*\.Capabilities)\.APIVersions\.Has\b`)
)

// beforeFirstInstall makes each lookup in a template return an empty dict, as under helm template. It also has
// the template ask for an API among those that are not the chart's own, which the companion puts in .OtherAPIs.
func beforeFirstInstall(source string) string {
	return editActions(source, func(_ action, text string) string {
		text = callOfLookup.ReplaceAllString(text, "${1}omit dict${2}")
		return callOfHas.ReplaceAllString(text, "${1}hasKey ${2}.OtherAPIs")
	})
}

// skippingNames returns the names of the CRDs that the skipping templates can make.
func (s *splitter) skippingNames() []string {
	var names []string
	for _, known := range s.inv.Known {
		if s.skipping[discover.Ref{Chart: known.Instance.Chart, File: known.File}] {
			names = append(names, known.Name)
		}
	}
	return slices.Compact(names)
}
