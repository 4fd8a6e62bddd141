package check

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/apiserver"
	"github.com/crdsplit/crdsplit/internal/helmcmd"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// History gives the earlier versions of a chart with their CRDs, newest first. It is read only if
// a stored version is dropped, and only as far as needed.
type History func(ctx context.Context) iter.Seq2[string, compat.Set]

// planSteps finds the version of the chart to go through, and keeps the bridges of only those
// CRDs that cannot go that way.
func (r *Report) planSteps(ctx context.Context, history History) {
	if history == nil || !slices.ContainsFunc(r.CRDs, Outcome.needsStep) {
		return
	}
	best := step{}
	for version, crds := range history(ctx) {
		candidate := tryStep(crds, r.CRDs)
		if candidate.helps && (!best.helps || len(candidate.rejected) < len(best.rejected)) {
			best = candidate
			r.Through = version
		}
		if len(candidate.rejected) == 0 {
			break // The cluster can take this version, and older ones store objects in nothing newer.
		}
	}
	for i, outcome := range r.CRDs {
		if best.helps && !slices.Contains(best.rejected, outcome.Name) {
			r.CRDs[i].Bridge = ""
		}
	}
}

// step is what an upgrade to an earlier version of the chart would do.
type step struct {
	// rejected names the CRDs that would lose a stored version.
	rejected []string
	// helps is set if the objects of another CRD could then leave a dropped version.
	helps bool
}

func tryStep(crds compat.Set, outcomes []Outcome) (result step) {
	for _, outcome := range outcomes {
		document, ok := crds[outcome.Name]
		if !ok || len(outcome.stored) == 0 {
			continue
		}
		crd, err := apiserver.Decode(document)
		if err != nil || len(dropped(outcome.stored, crd)) > 0 {
			result.rejected = append(result.rejected, outcome.Name)
			continue
		}
		storage := apiserver.StorageVersion(&crd.Spec)
		if outcome.needsStep() && storage != nil && !slices.Contains(outcome.DroppedVersions, storage.Name) {
			result.helps = true
		}
	}
	return result
}

// bridge returns a command that makes the next storage version that of the live CRD, for want of
// a chart that has both. A version that it adds keeps every field, so the command itself loses
// nothing. There is none if a webhook would have to convert objects.
func (u upgrade) bridge(objectCount int) string {
	target := apiserver.StorageVersion(&u.next.Spec)
	converts := apiserver.HasWebhook(&u.live.Spec) || apiserver.HasWebhook(&u.next.Spec)
	if target == nil || converts && objectCount > 0 {
		return ""
	}
	var edits []string
	for i, version := range u.live.Spec.Versions {
		set := func(operation, key string, value any) {
			edits = append(edits, fmt.Sprintf(`{"op":%q,"path":"/spec/versions/%d/%s","value":%#v}`,
				operation, i, key, value))
		}
		if version.Storage || version.Name == target.Name {
			set("test", "name", version.Name)
			set("replace", "storage", !version.Storage)
			set("replace", "served", true)
		}
	}
	if apiserver.Version(&u.live.Spec, target.Name) == nil {
		const keepsAll = `{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}`
		edits = append(edits, fmt.Sprintf(
			`{"op":"add","path":"/spec/versions/-","value":{"name":%q,"served":true,"storage":true,"schema":%s}}`,
			target.Name, keepsAll))
	}
	// A companion knows this manager, and does not take its patch for the work of another tool.
	return helmcmd.Line("kubectl", "patch", "crd", u.live.Name, "--field-manager=crdsplit-check",
		"--type=json", "-p", "["+strings.Join(edits, ",")+"]")
}
