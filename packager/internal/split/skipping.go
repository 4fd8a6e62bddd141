package split

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
)

// Upstream may print a CRD only while the cluster lacks it. An upgrade to the parent would drop such a CRD
// from the manifest before it has the keep policy, which parent/guard.tpl prevents. The companion could
// neither adopt nor upgrade it, so companion/skipped.tpl hides the cluster from upstream's text.

// callOfTpl matches the function's name, with the character before and after it.
var callOfTpl = regexp.MustCompile(`^[\s({|]tpl\s`)

// routeTpl turns each "tpl A B" in a template into "list A B | include HELPER", so that the
// helper can edit the text before it runs.
func routeTpl(source, helper string) string {
	return editActions(source, func(_ action, text string) string {
		for i := 0; i < len(text); i = skipString(text, i) + 1 {
			if !callOfTpl.MatchString(text[i:]) {
				continue
			}
			args := i + len(" tpl")
			end := commandEnd(text, args)
			text = text[:i+1] + "list" + text[args:end] + " | include " + strconv.Quote(helper) + text[end:]
		}
		return text
	})
}

// commandEnd returns where the command ends whose operands start at an offset of an action.
func commandEnd(text string, offset int) int {
	for {
		start := len(text) - len(strings.TrimLeft(text[offset:], spaces))
		if text[start:] == "-}}" {
			return start - len(" ") // The space belongs to the trim marker.
		}
		offset = operandEnd(text, start)
		if offset == start {
			return start
		}
	}
}

// ownGroups returns a pattern for the API groups of upstream's CRDs.
func (s *splitter) ownGroups() string {
	groups := s.inv.Groups()
	for i, group := range groups {
		groups[i] = regexp.QuoteMeta(group)
	}
	return "(" + strings.Join(groups, "|") + ")"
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
