// Package storage moves the objects of CRDs out of the API versions that they were once stored in.
//
// A CRD's storage version is the one that objects are written in. Its old versions are the others
// that status.storedVersions lists: objects may still lie in those, so the API server refuses to
// drop them from the CRD. To migrate a CRD is to rewrite every object, and then to trim that list.
// Each step can be repeated, so a migration that was killed is simply run again.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/internal/objects"
	"github.com/crdsplit/crdsplit/internal/apiserver"
)

// The reasons for which a migration stops.
var (
	ErrNotFound = errors.New("the cluster has no such CRD")
	// ErrLoss means that objects would lose fields, and that there is no backup to save them in.
	ErrLoss = errors.New("fields would be lost")
	// ErrUnserved means that a version which the migration must read or write takes no requests.
	ErrUnserved = errors.New("a version is not served")
	// ErrObjectsLeft means that the API server refused to rewrite some objects.
	ErrObjectsLeft = errors.New("objects are left in an old version")
)

// Finding is a field that would be lost, or a refusal, and the objects concerned.
type Finding = objects.Finding

// Options shape a migration. The zero value migrates every CRD that needs it.
type Options struct {
	// CRDs names those to migrate. Default: all that have an old version.
	CRDs []string
	// Backup is a file in which to save the objects that lose fields. Without it, such an
	// object stops the migration. What an earlier run saved there is kept.
	Backup string
	// Progress, if set, is told now and then how many of a CRD's objects have been dealt with.
	Progress func(crd string, done, total int)
}

// Plan is a migration. [Plan.Run] carries it out, and records there what it did.
type Plan struct {
	// CRDs holds those that have an old version, by name.
	CRDs []*Migration `json:"crds"`
	// Backup is the file in which objects that lose fields are saved, if there are any.
	Backup string `json:"backup,omitempty"`

	client *cluster.Client
	opts   Options
}

// Migration is the part of a plan that concerns one CRD.
type Migration struct {
	Name string `json:"name"`
	// From holds the old versions, and To is the storage version.
	From    []string `json:"from"`
	To      string   `json:"to"`
	Objects int      `json:"objects"`
	// Losses holds the fields that the storage version does not keep.
	Losses []Finding `json:"losses,omitempty"`
	// Refusals holds the objects that the API server refused to rewrite.
	Refusals []Finding `json:"refusals,omitempty"`
	// Done is set once status.storedVersions lists only the storage version.
	Done bool `json:"done"`

	crd *cluster.CRD
}

// NewPlan finds the CRDs to migrate and what their objects would lose. It changes nothing, and
// fails if a right is missing or if the API server cannot rewrite objects now.
func NewPlan(ctx context.Context, client *cluster.Client, opts Options) (*Plan, error) {
	plan := &Plan{CRDs: []*Migration{}, client: client, opts: opts}
	if err := plan.findCRDs(ctx); err != nil {
		return nil, err
	}
	var rights []cluster.Right
	for _, m := range plan.CRDs {
		trim := cluster.Right{
			Verb: "patch", Resource: cluster.CRDResource.GroupResource(), Subresource: "status", Name: m.Name,
		}
		rights = append(rights, objects.Right("list", m.crd), objects.Right("patch", m.crd), trim)
	}
	if err := client.Require(ctx, rights...); err != nil {
		return nil, err
	}
	for _, m := range plan.CRDs {
		if err := plan.survey(ctx, m); err != nil {
			return nil, err
		}
	}
	if plan.losesFields() && opts.Backup != "" {
		plan.Backup = opts.Backup
		return plan, checkBackup(opts.Backup)
	}
	return plan, nil
}

func (p *Plan) findCRDs(ctx context.Context) error {
	if len(p.opts.CRDs) == 0 {
		return p.client.EachCRD(ctx, func(crd *cluster.CRD) error {
			p.add(crd)
			return nil
		})
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(p.opts.CRDs))) {
		crd, err := p.client.CRD(ctx, name)
		if err != nil {
			return err
		}
		if crd == nil || crd.Name != name {
			return fmt.Errorf("%s: %w; give its full name, as PLURAL.GROUP", name, ErrNotFound)
		}
		p.add(crd)
	}
	return nil
}

// add takes a CRD into the plan if it has an old version.
func (p *Plan) add(crd *cluster.CRD) {
	to := apiserver.StorageVersion(&crd.Spec).Name
	from := slices.DeleteFunc(slices.Clone(crd.Status.StoredVersions), func(name string) bool { return name == to })
	if len(from) > 0 {
		// The copy lets go of the page of CRDs that this one came in.
		p.CRDs = append(p.CRDs, &Migration{Name: crd.Name, From: from, To: to, crd: crd.DeepCopy()})
	}
}

func (p *Plan) collection(m *Migration, version string) objects.Collection {
	return objects.Collection{Client: p.client, CRD: m.crd, Version: version, Progress: p.opts.Progress}
}

func (p *Plan) losesFields() bool {
	return slices.ContainsFunc(p.CRDs, func(m *Migration) bool { return len(m.Losses) > 0 })
}

// Check returns an error that wraps [ErrLoss] if the plan loses fields that no backup saves.
func (p *Plan) Check() error {
	if p.losesFields() && p.Backup == "" {
		return fmt.Errorf("%w, so nothing was changed", ErrLoss)
	}
	return nil
}

// WriteText writes what the plan will do, or what it did for each CRD that it has run for.
func (p *Plan) WriteText(w io.Writer) {
	if len(p.CRDs) == 0 {
		fmt.Fprintln(w, "Nothing to migrate: no object can be in an old version.")
	}
	for _, m := range p.CRDs {
		count, from := objects.Count(m.Objects, "object"), strings.Join(m.From, ", ")
		switch {
		case m.Done:
			fmt.Fprintf(w, "%s: %s stored in %s; removed %s from status.storedVersions\n", m.Name, count, m.To, from)
		case len(m.Refusals) > 0:
			fmt.Fprintf(w, "%s: %s stays in status.storedVersions\n", m.Name, from)
			objects.Write(w, "could not be rewritten", m.Refusals)
		default:
			fmt.Fprintf(w, "%s: rewrite %s in %s, then remove %s from status.storedVersions\n",
				m.Name, count, m.To, from)
			objects.Write(w, "would lose", m.Losses)
		}
	}
	if p.Backup != "" {
		fmt.Fprintf(w, "The originals of the objects that lose fields go to %s.\n", p.Backup)
	}
}
