package check

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/cluster/internal/objects"
	"github.com/crdsplit/crdsplit/internal/helmcmd"
)

// Finding is a field, what is wrong with it, and the objects in which it is.
type Finding = objects.Finding

// Report says what an upgrade would do to each CRD of a cluster and to its objects.
type Report struct {
	// CRDs is sorted by name.
	CRDs []Outcome `json:"crds"`
	// Through is the version of the chart to go through, if the upgrade drops a version that
	// objects are stored in, and the chart's history has one that can move them.
	Through string `json:"through,omitempty"`
}

// Action is what an upgrade does with a CRD.
type Action string

// The actions.
const (
	Unchanged Action = "unchanged"
	Created   Action = "created"
	Updated   Action = "updated"
	// Abandoned is for a CRD that the chart no longer has, and that stays in the cluster.
	Abandoned Action = "abandoned"
	// Deleted is for one that Helm then deletes, with all its objects.
	Deleted Action = "deleted"
)

// Outcome is what an upgrade would do to one CRD.
type Outcome struct {
	Name   string `json:"name"`
	Action Action `json:"action"`
	// Objects counts those that were read. They are not read if the CRD does not change.
	Objects int `json:"objects"`
	// Rejections holds the API server's reasons to reject the new CRD.
	Rejections []string `json:"rejections,omitempty"`
	// DroppedVersions lists what status.storedVersions has and the new CRD lacks.
	DroppedVersions []string `json:"droppedVersions,omitempty"`
	// Bridge is a command after which objects can leave those versions, if no version of the chart allows that.
	Bridge string `json:"bridge,omitempty"`
	// Losses holds the fields that objects would lose, and Failures the checks that they would fail.
	Losses   []Finding `json:"losses,omitempty"`
	Failures []Finding `json:"failures,omitempty"`
	// Notes hold what does not count as affected, and what could not be checked.
	Notes []string `json:"notes,omitempty"`

	// storage is the version that the cluster now stores new objects in.
	storage string
	// stored is the live status.storedVersions.
	stored []string
}

// Affected reports whether the CRD would be rejected, or an object would be deleted, lose a
// field or fail validation.
func (o Outcome) Affected() bool {
	return len(o.Rejections)+len(o.Losses)+len(o.Failures) > 0 || o.Action == Deleted && o.Objects > 0
}

// needsStep reports whether objects cannot leave a dropped version under the CRD that the cluster has.
func (o Outcome) needsStep() bool { return slices.Contains(o.DroppedVersions, o.storage) }

// Affected reports whether any CRD is.
func (r *Report) Affected() bool { return slices.ContainsFunc(r.CRDs, Outcome.Affected) }

// Summary is like "1 CRD affected; 3 updated, 9 unchanged; 120 objects checked".
func (r *Report) Summary() string {
	affected, read := 0, 0
	actions := map[Action]int{}
	for _, crd := range r.CRDs {
		if crd.Affected() {
			affected++
		}
		read += crd.Objects
		actions[crd.Action]++
	}
	verdict := "nothing here is affected"
	if affected > 0 {
		verdict = objects.Count(affected, "CRD") + " affected"
	}
	var counts []string
	for _, action := range []Action{Created, Updated, Deleted, Abandoned, Unchanged} {
		if actions[action] > 0 {
			counts = append(counts, fmt.Sprint(actions[action], " ", action))
		}
	}
	if len(counts) == 0 {
		return verdict + ", because the chart has no CRDs"
	}
	return fmt.Sprintf("%s (%s; %s read)", verdict, strings.Join(counts, ", "), objects.Count(read, "object"))
}

// WriteText writes what was found of each CRD, and then the way past any dropped version.
func (r *Report) WriteText(w io.Writer) {
	for _, crd := range r.CRDs {
		if !crd.Affected() && crd.Action != Deleted && len(crd.Notes) == 0 {
			continue
		}
		fmt.Fprintf(w, "\n%s\n", objects.OneLine(crd.Name))
		if crd.Action == Deleted {
			fmt.Fprintf(w, "  Deleted with its %s: the chart no longer has it, and it lacks the keep policy. "+
				"Protect the release first.\n", objects.Count(crd.Objects, "object"))
		}
		for _, rejection := range crd.Rejections {
			fmt.Fprintf(w, "  Rejected: %s\n", objects.OneLine(rejection))
		}
		objects.Write(w, "would lose", crd.Losses)
		objects.Write(w, "would fail at", crd.Failures)
		for _, note := range crd.Notes {
			fmt.Fprintf(w, "  Note: %s\n", objects.OneLine(note))
		}
	}
	r.writeAdvice(w)
	r.writeSteps(w)
}

// names returns those of the CRDs whose outcome passes a test.
func (r *Report) names(test func(Outcome) bool) (names []string) {
	for _, crd := range r.CRDs {
		if test(crd) {
			names = append(names, crd.Name)
		}
	}
	return names
}

func (r *Report) writeAdvice(w io.Writer) {
	if losing := r.names(func(o Outcome) bool { return len(o.Losses) > 0 }); len(losing) > 0 {
		fmt.Fprintf(w, "\nBefore the upgrade, move the values that you need to other fields, or save them:\n  %s\n",
			helmcmd.Line("kubectl", "get", strings.Join(losing, ","), "--all-namespaces", "-o", "yaml"))
	}
	if failing := r.names(func(o Outcome) bool { return len(o.Failures) > 0 }); len(failing) > 0 {
		fmt.Fprint(w, "\nObjects that fail stay, but cannot be created again or changed there. Correct them first.\n")
	}
}

func (r *Report) writeSteps(w io.Writer) {
	const migrate = "crdsplit cluster migrate-storage "
	bridged := r.names(func(o Outcome) bool { return o.Bridge != "" })
	others := r.names(func(o Outcome) bool { return o.Bridge == "" && len(o.DroppedVersions) > 0 })
	var steps []string
	for _, crd := range r.CRDs {
		if crd.Bridge != "" {
			steps = append(steps, crd.Bridge)
		}
	}
	if len(bridged) > 0 {
		steps = append(steps, migrate+helmcmd.Line(bridged...))
	}
	switch {
	case r.Through != "":
		steps = append(steps, "Check version "+objects.OneLine(r.Through)+" of the chart, and upgrade the CRDs to it.")
	case slices.ContainsFunc(r.CRDs, func(o Outcome) bool { return o.needsStep() && o.Bridge == "" }):
		steps = append(steps, "Upgrade the CRDs to a version of the chart that still has the dropped versions, "+
			"and stores objects in newer ones.\n     None was found where this chart comes from.")
	}
	if len(others) > 0 {
		steps = append(steps, migrate+helmcmd.Line(others...))
	}
	if len(steps) == 0 {
		return
	}
	fmt.Fprint(w, "\nTo move the objects out of the dropped versions first:\n")
	for i, step := range append(steps, "Run this check again.") {
		fmt.Fprintf(w, "  %d. %s\n", i+1, step)
	}
	if len(bridged) > 0 {
		fmt.Fprint(w, "A patch stands in for a version of the chart that has both API versions, as none was found.\n"+
			"After it, Helm 4 needs --force-conflicts for the next upgrade.\n")
	}
}
