package mirror

import (
	"context"
	"fmt"
	"strings"

	"github.com/crdsplit/crdsplit/packager/compat"
)

// crdSet is the CRDs of one version.
type crdSet struct {
	version   string
	documents compat.Set
}

// gate compares a version that is about to be pushed with what the mirror has, and holds it back
// if its entry says so. A version that cannot be compared passes only where there is no gate.
func (s *series) gate(ctx context.Context, j *job, crds *crdSet) error {
	o := j.main()
	if s.changesMirror(o) {
		o.Accepted = j.recipe.accepts(o.Version)
		err := s.compare(ctx, j, crds)
		switch {
		case err != nil && j.isGated():
			return fmt.Errorf("its CRDs could not be compared: %w; to publish it unchecked, %s", err, o.howToAccept())
		case err != nil:
			o.note(noticeNotCompared, "Its CRDs could not be compared: %v.", err)
		case j.isGated():
			if err := s.holdBack(j); err != nil {
				return err
			}
		}
	}
	s.lower = crds
	return nil
}

// changesMirror reports whether a draft may have other CRDs than the mirror has had under this version.
func (s *series) changesMirror(o *output) bool {
	if o.stored == nil {
		return true
	}
	restores := o.draft.Digest() == s.lockedDigest(o.locked)
	return s.Force && !restores && !o.draft.HasArchivesOf(o.stored)
}

// compare adds to a job's report the changes from the copy that it replaces, from its lower
// neighbour, and to its higher neighbour.
func (s *series) compare(ctx context.Context, j *job, crds *crdSet) error {
	o := j.main()
	if o.stored != nil {
		// A copy that is foreign or damaged tells nothing, and the neighbours decide alone.
		if replaced, err := s.storedCRDs(ctx, j, o.stored, o.Version); err == nil {
			if err := o.addComparison(replaced, crds); err != nil {
				return err
			}
			if len(o.Changes.Changes) == 0 {
				return nil
			}
		}
	}
	mirrored, err := s.mirrored()
	if err != nil {
		return err
	}
	below, above := neighbours(mirrored, o.Version)
	if below != "" && (s.lower == nil || compareVersions(s.lower.version, below) < 0) {
		s.lower, err = s.mirroredCRDs(ctx, j, below)
		if err != nil {
			return err
		}
	}
	if s.lower != nil {
		if err := o.addComparison(s.lower, crds); err != nil {
			return err
		}
	}
	if above == "" {
		return nil
	}
	// With no gate, the report needs only the comparison of the last new version below a mirrored one.
	if !j.isGated() && j.next != nil && compareVersions(j.next.chart.Version, above) < 0 {
		return nil
	}
	if s.higher == nil || s.higher.version != above {
		s.higher, err = s.mirroredCRDs(ctx, j, above)
		if err != nil {
			return err
		}
	}
	return o.addComparison(crds, s.higher)
}

// addComparison compares two sets of CRDs for the output's report.
func (o *output) addComparison(before, after *crdSet) error {
	changes, err := compareSets(o.Name, before, after)
	if err != nil {
		return err
	}
	if o.Changes == nil {
		o.Changes = changes
	} else {
		o.MoreChanges = append(o.MoreChanges, changes)
	}
	return nil
}

func compareSets(name string, before, after *crdSet) (*compat.Report, error) {
	changes, err := compat.Compare(before.documents, after.documents)
	if err != nil {
		return nil, err
	}
	changes.Old = name + " " + before.version
	changes.New = name + " " + after.version
	return changes, nil
}

// holdBack returns an [ErrBreaking] if a gated job's comparisons have what its gate holds back.
func (s *series) holdBack(j *job) error {
	o := j.main()
	for _, changes := range o.Comparisons() {
		broken := j.recipe.gate.stops(changes)
		upwards := changes.New != o.Title()
		if len(broken) == 0 || upwards && j.acceptedUpTo(s.higher.version) {
			continue
		}
		return fmt.Errorf("%w from %s to %s (%s); read them, and to publish it %s",
			ErrBreaking, changes.Old, changes.New, firstFew(broken), o.howToAccept())
	}
	return nil
}

// acceptedUpTo reports whether breaking changes were accepted on the way from a job's version to a higher one.
func (j *job) acceptedUpTo(higher string) bool {
	if j.recipe.accepts(higher) {
		return true
	}
	for later := j.next; later != nil && compareVersions(later.chart.Version, higher) <= 0; later = later.next {
		if later.recipe.accepts(later.chart.Version) {
			return true
		}
	}
	return false
}

// stops returns the CRDs that have a change which the gate holds back.
func (g Gate) stops(changes *compat.Report) []string {
	if g == GateFailOnLoss {
		changes = changes.Severe()
	}
	return changes.Broken()
}

func (o *output) howToAccept() string {
	return fmt.Sprintf("add `accept: [%s]` to its entry", o.Version)
}

func firstFew(names []string) string {
	const few = 3
	if len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}

// awaitLower keeps a gated version out of the mirror until the one that it was compared with is
// in. Otherwise a version that failed for a night would later arrive between two that it may break.
func (j *job) awaitLower() error {
	if !j.isGated() || j.main().Changes == nil && j.main().stored != nil {
		return nil
	}
	for lower := j.previous; lower != nil; lower = lower.previous {
		<-lower.done
		o := lower.main()
		switch {
		case o.Status == Held:
			continue
		case o.Err == nil, o.Status == Drifted && o.stored != nil:
			return nil
		case o.Status == Interrupted:
			return o.Err
		}
		return fmt.Errorf("it waits for %s, which it must be compared with; to publish it first, %s",
			o.Title(), j.main().howToAccept())
	}
	return nil
}
