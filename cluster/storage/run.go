package storage

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/crdsplit/crdsplit/cluster"
	"github.com/crdsplit/crdsplit/cluster/internal/objects"
)

// adoptionTimeout is how long the API server has to take up a storage version that was just set.
const adoptionTimeout = 30 * time.Second

// Run carries out the plan. An object that the API server refuses keeps its CRD's old versions
// listed, but holds up no other object or CRD. The error then wraps [ErrObjectsLeft].
func (p *Plan) Run(ctx context.Context) error {
	if err := p.Check(); err != nil {
		return err
	}
	if p.Backup != "" {
		if err := p.saveOriginals(ctx); err != nil {
			return fmt.Errorf("saving the originals in %s: %w; nothing was changed", p.Backup, err)
		}
	}
	var unfinished []string
	for _, m := range p.CRDs {
		if err := p.migrate(ctx, m); err != nil {
			return err
		}
		if !m.Done {
			unfinished = append(unfinished, m.Name)
		}
	}
	if len(unfinished) > 0 {
		return fmt.Errorf("%w of %s; correct or delete them, and run this again",
			ErrObjectsLeft, cluster.Some(unfinished))
	}
	return nil
}

func (p *Plan) migrate(ctx context.Context, m *Migration) error {
	if _, err := p.unchangedCRD(ctx, m); err != nil {
		return err
	}
	target := p.collection(m, m.To)
	var refusals objects.Tally
	count, err := target.EachRef(ctx, func(ctx context.Context, ref objects.Ref) error {
		_, err := touch(ctx, target, ref, forReal)
		switch {
		case err == nil, isGone(err, ref):
			return nil
		case concernsOneObject(err):
			refusals.Add(ref, refusalOf(err))
			return nil
		}
		return cluster.Explain("rewriting "+m.Name+" "+ref.String(), err)
	})
	if err != nil {
		return err
	}
	m.Objects = count
	m.Refusals = refusals.Findings()
	if len(m.Refusals) > 0 {
		return nil
	}
	if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return p.trim(ctx, m) }); err != nil {
		return err
	}
	m.Done = true
	return nil
}

// writeMode says whether a request changes anything.
type writeMode int

const (
	dryRun writeMode = iota
	forReal
)

// touch sends an empty patch, which changes no field but makes the API server store the object
// anew if it lies in another version. It cannot undo what another client has just written.
func touch(ctx context.Context, in objects.Collection, ref objects.Ref, mode writeMode) ([]byte, error) {
	request := in.Client.REST.Patch(types.MergePatchType).AbsPath(in.Path(ref)).Body([]byte("{}"))
	request = request.Param("fieldManager", cluster.FieldManager)
	if mode == dryRun {
		request = request.Param("dryRun", metav1.DryRunAll)
	}
	return bodyOf(request.Do(ctx))
}

// bodyOf returns an answer's JSON, or the API server's own status error.
func bodyOf(answer rest.Result) ([]byte, error) {
	if err := answer.Error(); err != nil {
		return nil, err
	}
	return answer.Raw()
}

// isGone reports whether an error says that this very object no longer exists. A version that
// has stopped being served, or a missing namespace, is "not found" too.
func isGone(err error, ref objects.Ref) bool {
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	details := failure.Status().Details
	return details != nil && details.Name == ref.Name && details.Kind != "namespaces"
}

// concernsOneObject tells a verdict on an object from a failure that the next would meet too,
// such as a webhook that cannot be reached.
func concernsOneObject(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// refusalOf returns the causes of a refusal without the object's name, where the server lists them.
func refusalOf(err error) (problems []objects.Problem) {
	if failure, ok := errors.AsType[*apierrors.StatusError](err); ok && failure.Status().Details != nil {
		for _, cause := range failure.Status().Details.Causes {
			reason := cause.Message
			if cause.Field != "" {
				reason = objects.FieldPath(cause.Field) + ": " + reason
			}
			problems = append(problems, objects.Problem{Reason: reason})
		}
	}
	if len(problems) == 0 {
		return []objects.Problem{{Reason: err.Error()}}
	}
	return problems
}

// awaitStorageVersion waits until the API server says that it writes the storage version. For
// a moment after a CRD has changed, it still writes the one before.
func (p *Plan) awaitStorageVersion(ctx context.Context, m *Migration) error {
	spec := m.crd.Spec
	sum := sha256.Sum256([]byte(spec.Group + "/" + m.To + "/" + spec.Names.Kind))
	want := base64.StdEncoding.EncodeToString(sum[:8])
	adopted := func(ctx context.Context) (bool, error) {
		var list metav1.APIResourceList
		err := p.client.GetJSON(ctx, path.Join("/apis", spec.Group, m.To), &list)
		if err != nil && !apierrors.IsNotFound(err) {
			return false, err
		}
		for _, resource := range list.APIResources {
			if resource.Name == spec.Names.Plural {
				return resource.StorageVersionHash == want || resource.StorageVersionHash == "", nil
			}
		}
		return false, nil
	}
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, adoptionTimeout, true, adopted)
	return cluster.Explain("waiting for the API server to store "+m.Name+" in "+m.To, err)
}

// unchangedCRD reads a CRD again, and fails if its spec is no longer the one that was planned for.
// The storage version may then have been another for a while, even if it is the same now.
func (p *Plan) unchangedCRD(ctx context.Context, m *Migration) (*cluster.CRD, error) {
	crd, err := p.client.CRD(ctx, m.Name)
	if err != nil {
		return nil, err
	}
	if crd == nil || crd.UID != m.crd.UID || crd.Generation != m.crd.Generation {
		return nil, fmt.Errorf("the CRD %s has changed since the plan, so its old versions stay listed; run this again",
			m.Name)
	}
	return crd, nil
}

// trim leaves only the storage version in status.storedVersions.
func (p *Plan) trim(ctx context.Context, m *Migration) error {
	crd, err := p.unchangedCRD(ctx, m)
	if err != nil {
		return err
	}
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]string{"resourceVersion": crd.ResourceVersion},
		"status":   map[string][]string{"storedVersions": {m.To}},
	})
	if err != nil {
		return err
	}
	request := p.client.REST.Patch(types.MergePatchType).AbsPath(cluster.CRDPath, m.Name, "status")
	err = request.Param("fieldManager", cluster.FieldManager).Body(patch).Do(ctx).Error()
	return cluster.Explain("trimming status.storedVersions of "+m.Name, err)
}
