package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/crdsplit/crdsplit/cluster"
)

// The reasons for which a release cannot be read.
var (
	ErrNotFound = errors.New("no such release")
	ErrDriver   = errors.New("cannot read Helm's storage")
)

// ErrChanged means that Helm has worked on a release since it was read, so a plan for it no longer holds.
var ErrChanged = errors.New("the release has changed since the plan")

// ErrBusy means that something else is at work on a release, or has left it half upgraded.
var ErrBusy = errors.New("the release is not at rest")

// Driver is a kind of object in which Helm stores revisions, spelt as in HELM_DRIVER.
type Driver string

// The drivers whose storage is in the cluster.
const (
	Secrets    Driver = "secret"
	ConfigMaps Driver = "configmap"
)

// Resource returns the API resource of the driver's objects.
func (d Driver) Resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: string(d) + "s"}
}

// chosenDriver returns the driver that the user's own Helm would use.
func chosenDriver() (Driver, error) {
	name := os.Getenv("HELM_DRIVER")
	switch driver := Driver(strings.TrimSuffix(name, "s")); driver {
	case "":
		return Secrets, nil
	case Secrets, ConfigMaps:
		return driver, nil
	}
	return "", fmt.Errorf("%w: HELM_DRIVER is %q, and crdsplit reads only secret and configmap", ErrDriver, name)
}

// Get returns the Helm release of that name in the client's namespace, with at least one revision.
// The error wraps [ErrNotFound] if there is none.
func Get(ctx context.Context, client *cluster.Client, name string) (*Release, error) {
	return GetIn(ctx, client, client.Namespace, name)
}

// GetIn is [Get] in any namespace.
func GetIn(ctx context.Context, client *cluster.Client, namespace, name string) (*Release, error) {
	releases, err := readStored(ctx, client, query{namespace: namespace, name: name})
	if err != nil {
		return nil, err
	}
	if len(releases) == 0 {
		return nil, fmt.Errorf("%w: %s in namespace %s of %s", ErrNotFound, name, namespace, client)
	}
	return releases[0], releases[0].Unreadable
}

// query says which of Helm's releases to read. Its zero value stands for every revision of all.
type query struct {
	namespace, name string
	// focus, if set, is the only namespace whose releases are read with more than their latest revision.
	focus string
}

func readStored(ctx context.Context, client *cluster.Client, q query) ([]*Release, error) {
	chosen, err := chosenDriver()
	if err != nil {
		return nil, err
	}
	wanted := labels.Set{"owner": "helm"}
	if q.name != "" {
		wanted["name"] = q.name
	}
	selector, err := labels.ValidatedSelectorFromSet(wanted)
	if err != nil {
		return nil, fmt.Errorf("%w: %q is not a valid name", ErrNotFound, q.name)
	}

	// The chosen driver goes first, so that its release wins if both have one of the same name.
	drivers := []Driver{Secrets, ConfigMaps}
	if chosen == ConfigMaps {
		slices.Reverse(drivers)
	}
	var releases []*Release
	for _, driver := range drivers {
		objects := client.Metadata.Resource(driver.Resource()).Namespace(q.namespace)
		list, err := objects.List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
		if apierrors.IsForbidden(err) && driver != chosen {
			continue
		}
		if err != nil {
			return nil, cluster.Explain("listing Helm's releases", err)
		}
		found, err := readRevisions(ctx, client, driver, q.choose(list.Items))
		if err != nil {
			return nil, err
		}
		releases = append(releases, found...)
	}
	slices.SortStableFunc(releases, compareNames)
	return releases, nil
}

// choose returns those of Helm's Secrets or ConfigMaps that the query needs.
func (q query) choose(objects []metav1.PartialObjectMetadata) []metav1.PartialObjectMetadata {
	latest := map[types.NamespacedName]int{}
	for _, object := range objects {
		latest[releaseOf(&object)] = max(latest[releaseOf(&object)], numberOf(&object))
	}
	return slices.DeleteFunc(objects, func(object metav1.PartialObjectMetadata) bool {
		isNeeded := q.focus == "" || q.focus == object.Namespace || numberOf(&object) == latest[releaseOf(&object)]
		return !isNeeded || !strings.HasPrefix(object.Name, "sh.helm.release.")
	})
}

func releaseOf(object *metav1.PartialObjectMetadata) types.NamespacedName {
	return types.NamespacedName{Namespace: object.Namespace, Name: object.Labels["name"]}
}

func numberOf(object *metav1.PartialObjectMetadata) int {
	number, _ := strconv.Atoi(object.Labels["version"]) // Helm always sets it.
	return number
}

func compareNames(a, b *Release) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// readRevisions fetches and decodes Secrets or ConfigMaps, and groups them into releases.
func readRevisions(
	ctx context.Context, client *cluster.Client, driver Driver, objects []metav1.PartialObjectMetadata,
) ([]*Release, error) {
	var (
		releases []*Release
		byName   = map[types.NamespacedName]*Release{}
		parser   crdParser
		mu       sync.Mutex
	)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cluster.Parallel)
	for i, object := range objects {
		client.Progress("Reading Helm's revisions", i, len(objects))
		key := releaseOf(&object)
		if byName[key] == nil {
			byName[key] = &Release{Namespace: key.Namespace, Name: key.Name, Tool: Helm, Driver: driver}
			releases = append(releases, byName[key])
		}
		release := byName[key]
		group.Go(func() error {
			stored, err := release.fetch(ctx, client, object.Name)
			if apierrors.IsNotFound(err) {
				return nil // Helm has just pruned it.
			}
			if err != nil {
				return err
			}
			revision, err := stored.revision(&parser)

			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				release.Unreadable = fmt.Errorf("%w: the %s %s in namespace %s: %w",
					ErrDriver, driver, object.Name, object.Namespace, err)
				return nil
			}
			release.Revisions = append(release.Revisions, revision)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, release := range releases {
		slices.SortFunc(release.Revisions, func(a, b *Revision) int { return cmp.Compare(a.Number, b.Number) })
	}
	isGone := func(release *Release) bool { return len(release.Revisions) == 0 && release.Unreadable == nil }
	return slices.DeleteFunc(releases, isGone), nil
}

// storedObject is a Secret or a ConfigMap that holds a revision.
type storedObject struct {
	*unstructured.Unstructured
	driver Driver
}

func (r *Release) storage(client *cluster.Client) dynamic.ResourceInterface {
	return client.Dynamic.Resource(r.Driver.Resource()).Namespace(r.Namespace)
}

func (r *Release) fetch(ctx context.Context, client *cluster.Client, name string) (storedObject, error) {
	object, err := r.storage(client).Get(ctx, name, metav1.GetOptions{})
	return storedObject{object, r.Driver}, cluster.Explain("reading the release "+r.String(), err)
}

// Record reads one of the release's revisions in full.
func (r *Release) Record(ctx context.Context, client *cluster.Client, revision *Revision) (*Record, error) {
	stored, err := r.fetch(ctx, client, revision.object)
	if err != nil {
		return nil, err
	}
	return stored.record()
}

// RequireUnchanged returns [ErrChanged] unless the latest revision of a Helm release
// is still the latest, and is as crdsplit last read or wrote it.
func (r *Release) RequireUnchanged(ctx context.Context, client *cluster.Client) error {
	options := metav1.ListOptions{LabelSelector: labels.Set{"owner": "helm", "name": r.Name}.String()}
	list, err := client.Metadata.Resource(r.Driver.Resource()).Namespace(r.Namespace).List(ctx, options)
	if err != nil {
		return cluster.Explain("listing the revisions of "+r.String(), err)
	}
	latest := r.Latest()
	isLatest := func(object metav1.PartialObjectMetadata) bool {
		return object.Name == latest.object && object.ResourceVersion == latest.resourceVersion
	}
	isNewer := func(object metav1.PartialObjectMetadata) bool { return numberOf(&object) > latest.Number }
	if !slices.ContainsFunc(list.Items, isLatest) || slices.ContainsFunc(list.Items, isNewer) {
		return ErrChanged
	}
	return nil
}

// Discard deletes the stored record of a revision, and nothing that it deployed. It fails if the record
// has changed since it was read, as it has if Helm went on to finish it.
func (r *Release) Discard(ctx context.Context, client *cluster.Client, revision *Revision) error {
	unchanged := metav1.NewRVDeletionPrecondition(revision.resourceVersion)
	err := r.storage(client).Delete(ctx, revision.object, *unchanged)
	if err != nil {
		return cluster.Explain(fmt.Sprintf("discarding revision %d of %s", revision.Number, r), err)
	}
	r.Revisions = slices.DeleteFunc(r.Revisions, func(other *Revision) bool { return other == revision })
	return nil
}

// Rights returns the rights to do verbs to the release's stored revisions.
func (r *Release) Rights(verbs ...string) []cluster.Right {
	var rights []cluster.Right
	for _, verb := range verbs {
		resource := r.Driver.Resource().GroupResource()
		rights = append(rights, cluster.Right{Verb: verb, Resource: resource, Namespace: r.Namespace})
	}
	return rights
}
