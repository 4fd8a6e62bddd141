package protect

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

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

	client *cluster.Client
}

// NewUndo works out what unlocks the named CRDs, and checks that the user may write it. It writes nothing.
func NewUndo(ctx context.Context, client *cluster.Client, inventory *release.Inventory, names []string) (*Undo, error) {
	undo := &Undo{Unlock: []string{}, client: client}
	for _, name := range inventory.Names() {
		switch {
		case !MarksOf(inventory.CRDs[name]).Lock:
			continue
		case slices.Contains(names, name):
			undo.Unlock = append(undo.Unlock, name)
		default:
			undo.StillLocked++
		}
	}
	state, err := ReadLock(ctx, client)
	if err != nil {
		return nil, err
	}
	undo.RemovePolicy = undo.StillLocked == 0 && state != LockAbsent

	rights := cluster.CRDRights(undo.Unlock, "patch")
	if undo.RemovePolicy {
		rights = append(rights, lockRights("delete")...)
	}
	return undo, client.Require(ctx, rights...)
}

// Empty reports whether there is no lock to take off.
func (u *Undo) Empty() bool { return len(u.Unlock) == 0 && !u.RemovePolicy }

// Apply carries out the plan.
func (u *Undo) Apply(ctx context.Context) error {
	for i, name := range u.Unlock {
		u.client.Progress("Unlocking", i, len(u.Unlock))
		if err := unlock(ctx, u.client, name); err != nil {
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
	if u.RemovePolicy {
		fmt.Fprintf(w, "\nRemove the admission policy %s.\n", PolicyName)
	} else if u.StillLocked > 0 {
		fmt.Fprintf(w, "\nThe admission policy %s stays, because it locks other CRDs too.\n", PolicyName)
	}
}
