package migrate

import (
	"context"
	"fmt"
	"io"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/check"
	"github.com/crdsplit/crdsplit/cluster/internal/spec"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// Changes says how an adoption changes the specs of CRDs. That happens where the cluster's copy is of
// another version than the release's chart, as it often is for a CRD from crds/.
type Changes struct {
	CRDs []string `json:"crds"`
	// Report lists the changes that matter to objects. It is empty if only descriptions change.
	Report *compat.Report `json:"report"`
	// Check says what the changes would do to the objects in the cluster.
	Check *check.Report `json:"check"`
}

// compareSpecs works out what the companion's copies, in JSON by name, make of the CRDs that it adopts.
func (p *Plan) compareSpecs(ctx context.Context, move *Move, rendered map[string][]byte) error {
	move.expected = map[string]*cluster.CRD{}
	var (
		names         []string
		before, after []*cluster.CRD
	)
	for _, name := range move.Adopt {
		if rendered[name] == nil {
			return fmt.Errorf("%w: with the release's values, %s has no CRD %s", ErrUnfit, move.parent.Companion, name)
		}
		live := p.live[name]
		expected, err := spec.Applied(live, rendered[name])
		if err != nil {
			return err
		}
		if !spec.SameWebhook(live, expected) {
			return webhookError(move, name)
		}
		move.expected[name] = expected
		if !spec.Same(live, expected) {
			names = append(names, name)
			before = append(before, live)
			after = append(after, expected)
		}
	}
	if len(names) == 0 {
		return nil
	}

	report, err := compat.Compare(spec.Set(before...), spec.Set(after...))
	if err != nil {
		return err
	}
	report.Old, report.New = "the cluster", move.parent.Companion+" "+move.parent.Version
	move.Changes = &Changes{CRDs: names, Report: report}
	move.Changes.Check, err = check.Run(ctx, p.client, spec.Set(after...), check.Options{Progress: p.client.Progress})
	return err
}

// webhookError refuses to change how a CRD converts. No check could tell whether the new webhook answers,
// and while it does not, nobody can read the objects.
func webhookError(move *Move, name string) error {
	advice := "first give the release the values that describe the live webhook"
	if !move.parent.HasExclude {
		advice += ", or for an injected CA publish the chart again with this release of crdsplit"
	}
	return fmt.Errorf("%w: that would change the conversion webhook of %s; %s", ErrUnfit, name, advice)
}

// affected returns an error that wraps [ErrAffected] if the check of any adoption has said no.
func (p *Plan) affected() error {
	var names []string
	for _, move := range p.Moves {
		if move.Changes != nil && move.Changes.Check.Affected() {
			names = append(names, move.release.String())
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("%w, for %s; nothing was changed", ErrAffected, cluster.Some(names))
}

func (c *Changes) writeText(w io.Writer) {
	c.Report.WriteText(w)
	fmt.Fprintf(w, "\nIn this cluster: %s.\n", c.Check.Summary())
	if c.Check.Affected() {
		c.Check.WriteText(w)
	}
}
