package protect

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/release"
)

// Undo is what taking the lock off some CRDs will write. Their other marks stay, and so do the revisions.
type Undo struct {
	// Unlock names the CRDs that lose the lock's label.
	Unlock []string `json:"unlock"`
	// RemovePolicy is set if the admission policy goes too, because it would hold no CRD any more.
	RemovePolicy bool `json:"removePolicy"`
	// StillLocked counts the CRDs for which the policy stays.
	StillLocked int `json:"stillLocked"`
	// Held gives, by name, the CRDs of the releases that stay locked, and the other releases that they were
	// locked for, as NAMESPACE/NAME.
	Held map[string][]string `json:"held,omitempty"`

	client *cluster.Client
	// labels gives, by name, the labels that come off each CRD.
	labels map[string][]string
}

// NewUndo works out what unlocks the CRDs of the named release, or without a name of all in the client's
// scope, and checks that the user may write it. It writes nothing.
func NewUndo(ctx context.Context, client *cluster.Client, name string) (*Undo, error) {
	inventory, releases, err := release.Survey(ctx, client, name)
	if err != nil {
		return nil, err
	}
	undo := &Undo{Unlock: []string{}, Held: map[string][]string{}, client: client, labels: map[string][]string{}}
	// All of the cluster includes the CRDs of releases that are gone.
	isAll := name == "" && client.Scope == ""
	for _, crd := range inventory.Names() {
		undo.consider(inventory, inventory.CRDs[crd], releases, isAll)
	}
	state, err := ReadLock(ctx, client)
	if err != nil {
		return nil, err
	}
	undo.RemovePolicy = undo.StillLocked == 0 && state != LockAbsent

	rights := cluster.CRDRights(slices.Sorted(maps.Keys(undo.labels)), "patch")
	if undo.RemovePolicy {
		rights = append(rights, lockRights("delete")...)
	}
	return undo, client.Require(ctx, rights...)
}

// consider works out which labels come off a CRD.
func (u *Undo) consider(inventory *release.Inventory, crd *metav1.ObjectMeta, releases []*release.Release, isAll bool) {
	var own, others []string
	for _, label := range holderLabels(crd) {
		switch {
		case isAll || slices.ContainsFunc(releases, func(r *release.Release) bool { return holderLabel(r) == label }):
			own = append(own, label)
		case isRunning(inventory, label):
			others = append(others, strings.TrimPrefix(label, holderPrefix))
		}
	}
	if len(own) > 0 {
		u.labels[crd.Name] = own
	}

	hasCRD := func(r *release.Release) bool { return slices.Contains(r.CRDs, crd.Name) }
	switch {
	case !MarksOf(crd).Lock:
		return
	case !isAll && len(own) == 0 && !slices.ContainsFunc(releases, hasCRD):
		u.StillLocked++
	case len(others) > 0:
		u.StillLocked++
		u.Held[crd.Name] = others
	default:
		u.Unlock = append(u.Unlock, crd.Name)
		u.labels[crd.Name] = append(holderLabels(crd), LockLabel)
	}
}

// Empty reports whether there is no lock to take off.
func (u *Undo) Empty() bool { return len(u.labels) == 0 && !u.RemovePolicy }

// Apply carries out the plan.
func (u *Undo) Apply(ctx context.Context) error {
	for i, name := range slices.Sorted(maps.Keys(u.labels)) {
		u.client.Progress("Unlocking", i, len(u.labels))
		if err := removeLabels(ctx, u.client, name, u.labels[name]); err != nil {
			return err
		}
	}
	if u.RemovePolicy {
		return removeLock(ctx, u.client)
	}
	return nil
}

// WriteText describes the plan for a person.
func (u *Undo) WriteText(w io.Writer) {
	if len(u.Unlock) > 0 {
		fmt.Fprintf(w, "\nTake the label %s off:\n  %s\n", LockLabel, strings.Join(u.Unlock, "\n  "))
	}
	if len(u.Held) > 0 {
		fmt.Fprintln(w, "\nLeave these locked for other releases:")
		for _, name := range slices.Sorted(maps.Keys(u.Held)) {
			fmt.Fprintf(w, "  %s, for %s\n", name, cluster.Some(u.Held[name]))
		}
	}
	if u.RemovePolicy {
		fmt.Fprintf(w, "\nRemove the admission policy %s.\n", PolicyName)
	} else if u.StillLocked > 0 {
		fmt.Fprintf(w, "\nThe admission policy %s stays, because it locks other CRDs too.\n", PolicyName)
	}
}
