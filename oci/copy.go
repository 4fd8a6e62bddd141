package oci

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
)

// copiesAtOnce bounds the connections of a layout's copy.
const copiesAtOnce = 16

// CopyChart copies a chart, after the chart that it requires, with the same
// digests and with their attachments. It treats the tags as [Store.Push] does.
// The outcomes have the required chart first.
func CopyChart(ctx context.Context, from, to *Store, m *Manifest, opts PushOptions) ([]Outcome, error) {
	charts, err := from.withRequired(ctx, m)
	if err != nil {
		return nil, err
	}
	checked := opts.Checked
	opts.Checked = func(outcomes []Outcome) error {
		err := checkAttachmentsApply(ctx, from, to, charts, outcomes)
		if err != nil || checked == nil {
			return err
		}
		return checked(outcomes)
	}
	outcomes, err := to.Push(ctx, opts, charts...)
	if err != nil {
		return nil, err
	}

	group, ctx := errgroup.WithContext(ctx)
	for i, chart := range charts {
		group.Go(func() error {
			copying := to.newCopier(from.storage.repository(chart.Name), chart.Name, opts.DryRun)
			copying.subjects = append(copying.subjects, chart.doc.digest)
			err := copying.copyAttachments(ctx)
			if copying.changed.Load() && outcomes[i].Status == Unchanged {
				outcomes[i].Status = Pushed
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return outcomes, nil
}

// withRequired returns a chart ready to be copied, after the chart that it requires.
func (s *Store) withRequired(ctx context.Context, m *Manifest) ([]*Artifact, error) {
	if m.Version == "" {
		return nil, fmt.Errorf("%s cannot be copied: its manifest gives no version", s.Reference(m.Name, m.Digest))
	}
	chain := []*Manifest{m}
	// The digest finds the very chart that this one was published with, wherever its tag points now.
	if name, digest := m.Requires(); name != "" {
		required, err := s.lookup(ctx, name, digest)
		if errors.Is(err, ErrNotFound) {
			return nil, fmt.Errorf("%s lacks %s, which %s requires", s, name, m.Name)
		}
		if err != nil {
			return nil, err
		}
		if required.Version != m.Version {
			return nil, fmt.Errorf("%s requires %s of another version", s.Reference(m.Name, m.Version), name)
		}
		chain = []*Manifest{required, m}
	}
	charts := make([]*Artifact, len(chain))
	for i, m := range chain {
		charts[i] = &Artifact{Manifest: m, blobs: s.storage.repository(m.Name), isCopy: true}
	}
	return charts, nil
}

// checkAttachmentsApply refuses to keep the same archive under another manifest
// if the original is signed, since the signatures would not hold for it.
func checkAttachmentsApply(ctx context.Context, from, to *Store, charts []*Artifact, outcomes []Outcome) error {
	for i, chart := range charts {
		if outcomes[i].Digest == chart.Digest {
			continue
		}
		attached, err := findAttachments(ctx, from.storage.repository(chart.Name), chart.doc.digest)
		if err != nil {
			return err
		}
		if len(attached.referrers) > 0 || len(attached.tagged) > 0 {
			conflict := to.conflict(Tag(chart.Version), outcomes[i].Manifest, chart.Manifest)
			return fmt.Errorf("%w: it has the same archive, but the signatures are for another manifest", conflict)
		}
	}
	return nil
}

// Copied is the result of copying one chart, with the chart that it requires.
type Copied struct {
	Name, Version string
	// Outcomes has the required chart first. It is empty if Err is set.
	Outcomes []Outcome
	Err      error
}

// Copy runs [CopyChart] for every chart of a layout, and leaves its images
// alone. One chart's failure does not stop the others; the error is for a layout
// that cannot be read.
func Copy(ctx context.Context, from, to *Store, opts PushOptions) ([]Copied, error) {
	charts, err := from.charts(ctx)
	if err != nil {
		return nil, err
	}
	required := map[string]bool{}
	for _, m := range charts {
		name, _ := m.Requires()
		required[name+":"+m.Version] = true
	}
	charts = slices.DeleteFunc(charts, func(m *Manifest) bool { return required[m.Name+":"+m.Version] })

	results := make([]Copied, len(charts))
	var group errgroup.Group
	group.SetLimit(copiesAtOnce)
	for i, m := range charts {
		group.Go(func() error {
			outcomes, err := CopyChart(ctx, from, to, m, opts)
			results[i] = Copied{Name: m.Name, Version: m.Version, Outcomes: outcomes, Err: err}
			return ctx.Err()
		})
	}
	return results, group.Wait()
}

// charts returns each chart of a layout once, however many tags it has.
func (s *Store) charts(ctx context.Context) ([]*Manifest, error) {
	entries, err := s.entries()
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf(
			"%s is not an OCI layout with charts in it; `crdsplit sync` makes one when its destination is a folder", s)
	}
	var charts []*Manifest
	seen := map[string]bool{}
	for _, entry := range slices.DeleteFunc(entries, layoutEntry.isImage) {
		m, err := s.lookup(ctx, entry.repository, entry.reference)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(Tags(m.Version), entry.reference) {
			return nil, fmt.Errorf("%s holds version %q; only a layout that crdsplit wrote can be pushed",
				s.Reference(entry.repository, entry.reference), m.Version)
		}
		if key := joinReference(m.Name, m.Digest); !seen[key] {
			seen[key] = true
			charts = append(charts, m)
		}
	}
	return charts, nil
}

func (s *Store) entries() ([]layoutEntry, error) {
	folder, ok := s.storage.(*layout)
	if !ok {
		return nil, fmt.Errorf("%s is not an OCI layout folder", s)
	}
	return folder.entries()
}
