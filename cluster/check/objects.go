package check

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kuberuntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/internal/objects"
	"github.com/crdsplit/crdsplit/internal/apiserver"
	"github.com/crdsplit/crdsplit/packager/compat"
)

// maxJudges bounds the goroutines that judge one CRD's objects. One connection feeds no more.
const maxJudges = 4

// reading is one pass over a CRD's objects: the live version to list them in, and the next
// versions to judge them by.
type reading struct {
	version string
	judges  []judge
}

// judge holds the next schema of a version, and the live schema of the baseline version that objects
// meet in its place now. Only what the one does and the other does not is due to the upgrade.
type judge struct {
	version, baseline string
	live, next        *apiserver.Schema
}

// objects reads the objects of a CRD that changes, and records what would become of them.
func (c checker) objects(ctx context.Context, u upgrade, outcome *Outcome) error {
	apiserver.DropIgnoredFormats(&u.live.Spec, c.client.Version)
	apiserver.DropIgnoredFormats(&u.next.Spec, c.client.Version)
	readings := u.readings()
	var losses, failures objects.Tally
	for _, pass := range readings {
		all := objects.Collection{Client: c.client, CRD: u.live, Version: pass.version, Progress: c.progress}
		// Most CRDs have no objects, and compiling their rules is what takes time.
		sample, err := all.Sample(ctx)
		if err != nil || sample.Name == "" {
			return err
		}
		if err := u.compile(pass); err != nil {
			return fmt.Errorf("CRD %s: %w", outcome.Name, err)
		}
		outcome.Objects, err = all.Each(ctx, min(runtime.GOMAXPROCS(0), maxJudges), func(text []byte) error {
			object, err := objects.Decode(text)
			if err != nil {
				return err
			}
			// No schema has a say in these, and they are often half of an object.
			unstructured.RemoveNestedField(object, "metadata", "managedFields")
			ref := objects.RefOf(object)
			lost, failed := pass.judge(ctx, object)
			losses.Add(ref, lost)
			failures.Add(ref, failed)
			return nil
		})
		if err != nil {
			return err
		}
	}
	outcome.Losses = losses.Findings()
	outcome.Failures = failures.Findings()
	if len(readings) == 0 {
		outcome.Notes = append(outcome.Notes, "Its objects were not checked, because it serves no version.")
	}
	if outcome.Objects > 0 {
		outcome.Notes = append(outcome.Notes, u.notes()...)
	}
	return nil
}

// readings plans the passes over a CRD's objects.
func (u upgrade) readings() []reading {
	first := readableVersion(u.live)
	if first == "" {
		return nil
	}
	readings := []reading{{version: first}}
	for _, version := range u.next.Spec.Versions {
		name := version.Name
		// Objects lie in the version that they are read in, and move to the storage version.
		holdsObjects := name == first || version.Storage
		if !holdsObjects && !u.breaks(name) {
			continue
		}
		wasServed := apiserver.Serves(&u.live.Spec, name)
		// Only the server can show objects as a webhook converts them, or as an older version stores them.
		converted := name != first && apiserver.HasWebhook(&u.next.Spec)
		storedApart := !holdsObjects && wasServed && slices.Contains(u.live.Status.StoredVersions, name)
		switch {
		case converted && (!wasServed || !u.breaks(name)):
			// The version is as it was, or only the next webhook knows what objects look like in it.
		case converted, storedApart:
			readings = append(readings, reading{version: name, judges: []judge{{version: name, baseline: name}}})
		case wasServed && !holdsObjects:
			readings[0].judges = append(readings[0].judges, judge{version: name, baseline: name})
		default:
			readings[0].judges = append(readings[0].judges, judge{version: name, baseline: first})
		}
	}
	return readings
}

// compile readies a reading's judges.
func (u upgrade) compile(r reading) (err error) {
	for i := range r.judges {
		j := &r.judges[i]
		live := apiserver.Root(&u.live.Spec, apiserver.Version(&u.live.Spec, j.baseline))
		next := apiserver.Root(&u.next.Spec, apiserver.Version(&u.next.Spec, j.version))
		j.live, err = apiserver.CompileChanges(live, next)
		if err != nil {
			return err
		}
		j.next, err = apiserver.CompileChanges(next, live)
		if err != nil {
			return err
		}
	}
	return nil
}

// breaks reports whether a version has a breaking change.
func (u upgrade) breaks(version string) bool {
	return slices.ContainsFunc(u.changes, func(change compat.Change) bool {
		return change.Version == version && change.Severity == compat.Breaking
	})
}

// notes returns what the users of a CRD's objects should know, although no object is affected by it.
func (u upgrade) notes() (notes []string) {
	for _, change := range u.changes {
		switch change.Kind {
		case compat.StorageVersionRemoved, compat.VersionRemoved, compat.VersionUnserved:
			if apiserver.Serves(&u.live.Spec, change.Version) {
				notes = append(notes, "Manifests and clients that still use "+change.Version+" will fail.")
			}
		case compat.StatusSubresourceAdded:
			notes = append(notes, "In "+change.Version+", a status written with the rest of an object will be dropped.")
		case compat.StorageVersionChanged:
			if apiserver.HasWebhook(&u.next.Spec) {
				notes = append(notes, "A webhook will convert the objects to "+change.Version+". That was not checked.")
			}
		}
	}
	return notes
}

// readableVersion returns the served version that shows the most of what is stored, or "".
func readableVersion(crd *cluster.CRD) string {
	candidates := []string{apiserver.StorageVersion(&crd.Spec).Name}
	candidates = append(candidates, crd.Status.StoredVersions...)
	for _, version := range crd.Spec.Versions {
		candidates = append(candidates, version.Name)
	}
	for _, name := range candidates {
		if apiserver.Serves(&crd.Spec, name) {
			return name
		}
	}
	return ""
}

// judge returns the fields that an object would lose, and the checks that it would fail. What
// several versions do to it is told of the first.
func (r reading) judge(ctx context.Context, object map[string]any) (lost, failed []objects.Problem) {
	for _, j := range r.judges {
		after := kuberuntime.DeepCopyJSON(object)
		lostAfter := j.next.Prune(after)
		failedAfter := j.next.Validate(ctx, after)
		if len(lostAfter) == 0 && len(failedAfter) == 0 {
			continue
		}

		before := kuberuntime.DeepCopyJSON(object)
		lostBefore := j.live.Prune(before)
		for _, path := range lostAfter {
			if _, known := slices.BinarySearch(lostBefore, path); !known {
				lost = addProblem(lost, objects.Problem{Version: j.version, Path: objects.FieldPath(path)})
			}
		}
		if len(failedAfter) == 0 {
			continue
		}

		failedBefore := map[string]bool{}
		for _, failure := range j.live.Validate(ctx, before) {
			failedBefore[failure.Error()] = true
		}
		for _, failure := range failedAfter {
			if !failedBefore[failure.Error()] {
				failed = addProblem(failed, problemOf(j.version, failure))
			}
		}
	}
	return lost, failed
}

func addProblem(problems []objects.Problem, problem objects.Problem) []objects.Problem {
	if slices.ContainsFunc(problems, func(p objects.Problem) bool {
		return p.Path == problem.Path && p.Reason == problem.Reason
	}) {
		return problems
	}
	return append(problems, problem)
}

// problemOf leaves the value and its place out of the API server's message, so that objects
// which fail alike are counted together.
func problemOf(version string, failure *field.Error) objects.Problem {
	reason := failure.Type.String()
	if failure.Detail != "" {
		reason += ": " + strings.TrimPrefix(failure.Detail, failure.Field+" in body ")
	}
	return objects.Problem{Version: version, Path: objects.FieldPath(failure.Field), Reason: reason}
}
