package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Parallel is how many requests a command has under way at once.
const Parallel = 8

var accessReviews = schema.GroupVersionResource{
	Group: "authorization.k8s.io", Version: "v1", Resource: "selfsubjectaccessreviews",
}

// Right is something that a command must be allowed to do.
type Right struct {
	Verb        string
	Resource    schema.GroupResource
	Subresource string
	// Namespace is empty for all namespaces, and for a resource that has none.
	Namespace string
	// Name is empty for all objects.
	Name string
}

// String is like "update secrets in namespace web".
func (r Right) String() string {
	text := r.Verb + " " + r.Resource.String()
	if r.Subresource != "" {
		text += "/" + r.Subresource
	}
	if r.Name != "" {
		text += " " + r.Name
	}
	if r.Namespace != "" {
		text += " in namespace " + r.Namespace
	}
	return text
}

// Require asks the API server about each right, and names in one error those that the user lacks.
// The error wraps [ErrDenied].
func (c *Client) Require(ctx context.Context, rights ...Right) error {
	var distinct []Right
	for _, right := range rights {
		if !slices.Contains(distinct, right) {
			distinct = append(distinct, right)
		}
	}

	lacking := make([]string, len(distinct))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Parallel)
	for i, right := range distinct {
		group.Go(func() error {
			allowed, err := c.allows(ctx, right)
			if !allowed {
				lacking[i] = right.String()
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("asking for your rights: %w", err)
	}

	lacking = slices.DeleteFunc(lacking, func(text string) bool { return text == "" })
	if len(lacking) > 0 {
		return fmt.Errorf("%w: in %s you may not %s", ErrDenied, c, Some(lacking))
	}
	return nil
}

func (c *Client) allows(ctx context.Context, right Right) (bool, error) {
	question := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": accessReviews.GroupVersion().String(),
		"kind":       "SelfSubjectAccessReview",
		"spec": map[string]any{"resourceAttributes": map[string]any{
			"verb":        right.Verb,
			"group":       right.Resource.Group,
			"resource":    right.Resource.Resource,
			"subresource": right.Subresource,
			"namespace":   right.Namespace,
			"name":        right.Name,
		}},
	}}
	answer, err := c.Dynamic.Resource(accessReviews).Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return false, err
	}
	allowed, _, err := unstructured.NestedBool(answer.Object, "status", "allowed")
	return allowed, err
}

// TryWrite makes a dry run of a write that changes nothing in an object. It fails where a real write would
// for the sake of a webhook that does not answer, or of an admission policy. A missing object passes.
func (c *Client) TryWrite(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) error {
	options := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: FieldManager}
	objects := c.Metadata.Resource(resource).Namespace(namespace)
	_, err := objects.Patch(ctx, name, types.MergePatchType, []byte("{}"), options)
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("%w to %s %s: %w", ErrUnwritable, resource.GroupResource(), name, err)
}

// Some joins the first few items and counts the rest, so that a message stays one readable line.
func Some(items []string) string {
	const shown = 5
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// CRDRights returns the rights to do verbs to each of the named CRDs.
func CRDRights(names []string, verbs ...string) []Right {
	var rights []Right
	for _, name := range names {
		for _, verb := range verbs {
			rights = append(rights, Right{Verb: verb, Resource: CRDResource.GroupResource(), Name: name})
		}
	}
	return rights
}
