// Package objects reads the custom resources of a CRD in bounded memory, however many there are,
// and tallies what is found in them.
package objects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/crdsplit/crdsplit/cluster"
)

const (
	// The first page has firstPage objects, and a later one more if they fit in pageBytes. Each page
	// costs the API server a pass over all remaining keys, so few pages are faster.
	firstPage = 500
	pageBytes = 1 << 20
	// onlyMetadata asks the API server to leave out all but the metadata of a list's objects.
	onlyMetadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// Progress is told how many of a CRD's objects have been dealt with, and about how many there are.
// Calls for different CRDs may come at the same time.
type Progress func(crd string, done, total int)

// Collection is the objects of one CRD, in all namespaces, as one of its versions shows them.
type Collection struct {
	Client  *cluster.Client
	CRD     *cluster.CRD
	Version string
	// Progress may be nil.
	Progress Progress
}

// Ref names an object. One that belongs to the whole cluster has no namespace.
type Ref struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// String is like "web/shop".
func (r Ref) String() string { return path.Join(r.Namespace, r.Name) }

// RefOf returns the name of a decoded object.
func RefOf(object map[string]any) Ref {
	wrapped := unstructured.Unstructured{Object: object}
	return Ref{Namespace: wrapped.GetNamespace(), Name: wrapped.GetName()}
}

// Decode reads an object's JSON as the API server does, with whole numbers as int64.
func Decode(text []byte) (object map[string]any, err error) {
	err = kubejson.Unmarshal(text, &object)
	return object, err
}

// Right returns the right to do something to all of a CRD's objects.
func Right(verb string, crd *cluster.CRD) cluster.Right {
	resource := schema.GroupResource{Group: crd.Spec.Group, Resource: crd.Spec.Names.Plural}
	return cluster.Right{Verb: verb, Resource: resource}
}

// Path returns the API path of one object, or of them all for the zero Ref.
func (c Collection) Path(ref Ref) string {
	prefix := path.Join("/apis", c.CRD.Spec.Group, c.Version)
	if ref.Namespace != "" {
		prefix = path.Join(prefix, "namespaces", ref.Namespace)
	}
	return path.Join(prefix, c.CRD.Spec.Names.Plural, ref.Name)
}

// Each calls visit with the JSON of every object, from so many goroutines, and counts the objects.
// It reads each object as it arrives and waits for visit, so visit must not be slow.
func (c Collection) Each(ctx context.Context, workers int, visit func(text []byte) error) (int, error) {
	group, ctx := errgroup.WithContext(ctx)
	queue := make(chan []byte, workers)
	for range workers {
		group.Go(func() error {
			for text := range queue {
				if err := visit(text); err != nil {
					return err
				}
			}
			return nil
		})
	}
	enqueue := func(text []byte) error {
		select {
		case queue <- text:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	count := 0
	group.Go(func() (err error) {
		defer close(queue)
		count, err = c.list(ctx, "application/json", enqueue, func() error { return nil })
		return err
	})
	err := group.Wait()
	return count, err
}

// EachRef calls visit with the name of every object, from several goroutines, and counts the
// objects. It reads a page of names at a time, so visit may take as long as it needs.
func (c Collection) EachRef(ctx context.Context, visit func(context.Context, Ref) error) (int, error) {
	var page []Ref
	collect := func(text []byte) error {
		var object struct {
			Metadata Ref `json:"metadata"`
		}
		err := json.Unmarshal(text, &object)
		page = append(page, object.Metadata)
		return err
	}
	visitPage := func() error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(cluster.Parallel)
		for _, ref := range page {
			group.Go(func() error { return visit(ctx, ref) })
		}
		page = nil
		return group.Wait()
	}
	return c.list(ctx, onlyMetadata, collect, visitPage)
}

// Sample returns the name of the first object, which is the zero Ref if there is none.
func (c Collection) Sample(ctx context.Context) (Ref, error) {
	var first Ref
	_, err := c.page(ctx, onlyMetadata, 1, "", func(text []byte) error {
		object, err := Decode(text)
		first = RefOf(object)
		return err
	})
	return first, cluster.Explain("listing "+c.CRD.Name+" in "+c.Version, err)
}

// list calls item for every object and endOfPage after each page, and counts the objects.
func (c Collection) list(
	ctx context.Context, accept string, item func([]byte) error, endOfPage func() error,
) (int, error) {
	count, size, limit := 0, 0, firstPage
	counted := func(text []byte) error {
		count++
		size += len(text)
		return item(text)
	}
	for token := ""; ; {
		meta, err := c.page(ctx, accept, limit, token, counted)
		if fresh := renewedToken(err); fresh != "" {
			token = fresh
			continue
		}
		if err != nil {
			return count, cluster.Explain("listing "+c.CRD.Name+" in "+c.Version, err)
		}
		if err := endOfPage(); err != nil {
			return count, err
		}
		if c.Progress != nil && meta.RemainingItemCount != nil {
			c.Progress(c.CRD.Name, count, count+int(*meta.RemainingItemCount))
		}
		token = meta.Continue
		if token == "" {
			return count, nil
		}
		// A list of metadata does not show how much the API server reads for it.
		if accept != onlyMetadata && size > 0 {
			limit = max(firstPage, pageBytes/(size/count))
		}
	}
}

// renewedToken returns the token that goes on with a list that outlived its snapshot, or "". Objects
// that it then passes over were written after the list began.
func renewedToken(err error) string {
	if failure, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) {
		return failure.Status().Continue
	}
	return ""
}

func (c Collection) page(
	ctx context.Context, accept string, limit int, token string, item func([]byte) error,
) (metav1.ListMeta, error) {
	request := c.Client.REST.Get().AbsPath(c.Path(Ref{})).SetHeader("Accept", accept)
	body, err := request.Param("limit", strconv.Itoa(limit)).Param("continue", token).Stream(ctx)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer body.Close()
	return decodeList(body, item)
}

// decodeList hands on a list's objects one by one, because a page of large ones can fill the memory.
func decodeList(body io.Reader, item func([]byte) error) (meta metav1.ListMeta, err error) {
	decoder := json.NewDecoder(body)
	if err := expect(decoder, '{'); err != nil {
		return meta, err
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return meta, err
		}
		switch key {
		case "items":
			err = decodeItems(decoder, item)
		case "metadata":
			err = decoder.Decode(&meta)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return meta, err
		}
	}
	// An answer that was cut off must not pass for the last page.
	return meta, expect(decoder, '}')
}

func decodeItems(decoder *json.Decoder, item func([]byte) error) error {
	// A list of metadata that is empty has null for its items.
	if start, err := decoder.Token(); err != nil || start == nil {
		return err
	}
	for decoder.More() {
		var text json.RawMessage
		if err := decoder.Decode(&text); err != nil {
			return err
		}
		if err := item(text); err != nil {
			return err
		}
	}
	return expect(decoder, ']')
}

func expect(decoder *json.Decoder, want json.Delim) error {
	token, err := decoder.Token()
	if err != nil {
		return fmt.Errorf("the answer breaks off: %w", err)
	}
	if token != want {
		return fmt.Errorf("the answer is not a list: it has %v in place of %v", token, want)
	}
	return nil
}
