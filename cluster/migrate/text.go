package migrate

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/internal/table"
)

// WriteText describes the plan for a person.
func (p *Plan) WriteText(w io.Writer) {
	p.Protection.WriteText(w)
	for _, move := range p.Moves {
		if move.Writes() || move.Manifests != "" {
			fmt.Fprintln(w)
			move.writeText(w)
		}
	}
}

func (m *Move) writeText(w io.Writer) {
	// A table keeps each name from the cluster on its line.
	line := func(indent, format string, args ...any) {
		table.Write(w, indent, [][]string{{fmt.Sprintf(format, args...)}})
	}
	const step, detail = "  ", "    "

	if m.Tool == release.Helm {
		line("", "Move %s (%s %s):", m.release, m.Chart, m.Version)
	} else {
		line("", "Print the manifests with which %s will move %s (%s %s):", m.Tool, m.release, m.Chart, m.Version)
	}
	for _, unfinished := range m.Unfinished {
		line(step, "Discard the unfinished revision %d of %s.", unfinished.Revision, unfinished.Release)
	}
	if len(m.Adopt) > 0 {
		line(step, "Have the release %s adopt:", m.Companion)
		for _, name := range m.Adopt {
			line(detail, "%s", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Leave)) {
		line(step, "Leave %s to %s.", name, m.Leave[name])
	}
	if m.Changes != nil {
		line(step, "The adoption changes the spec of %s.", cluster.Some(m.Changes.CRDs))
		var changes strings.Builder
		m.Changes.writeText(&changes)
		for text := range strings.Lines(changes.String()) {
			if strings.TrimSpace(text) != "" {
				line(detail, "%s", text)
			}
		}
	}
	if m.Switch {
		line(step, "Upgrade %s to the mirror's chart, with its values and its CRDs off.", m.Name)
	}
	for _, change := range m.Objects {
		line(detail, "That also %s.", change)
	}
	if len(m.Revisions) > 0 {
		line(step, "Take the CRDs out of its stored %s.", release.NameRevisions(m.Revisions))
	}
}
