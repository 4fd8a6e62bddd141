package oci

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/crdsplit/crdsplit/internal/transport"
)

// maxPages ends a list whose pages go round in a circle.
const maxPages = 10_000

var errNoRepository = errors.New("the registry does not create repositories on a push")

// remoteStorage is a path in a registry.
type remoteStorage struct {
	client  *Client
	address registryPath
	// actions are asked for in every token, so that one token serves a repository.
	actions []string
}

func (s *remoteStorage) repository(name string) repository {
	address := s.address.join(name)
	api := &remote.Repository{
		Client:               s.client.auth,
		Reference:            registry.Reference{Registry: address.host, Repository: address.path},
		PlainHTTP:            s.client.opts.PlainHTTP,
		TagListMaxPages:      maxPages,
		ReferrerListMaxPages: maxPages,
	}
	// This turns off oras-go's own fallback for referrers. Ours covers more answers, and layouts too.
	_ = api.SetReferrersCapability(true) // It fails only when called twice.
	return &remoteRepository{client: s.client, address: address, actions: s.actions, api: api}
}

// remoteRepository is a repository in a registry.
type remoteRepository struct {
	client  *Client
	address registryPath
	actions []string
	api     *remote.Repository
}

func (r *remoteRepository) String() string { return Scheme + r.address.String() }

func (r *remoteRepository) scoped(ctx context.Context) context.Context {
	return auth.AppendRepositoryScope(ctx, r.api.Reference, r.actions...)
}

// resolve asks with HEAD, which Docker Hub does not count as a pull.
func (r *remoteRepository) resolve(ctx context.Context, reference string) (digest.Digest, error) {
	descriptor, err := r.api.Resolve(r.scoped(ctx), reference)
	_, unreachable := errors.AsType[*transport.Error](err)
	if err == nil || unreachable || errors.Is(err, errdef.ErrNotFound) {
		return descriptor.Digest, r.explain(ctx, err)
	}
	// The answer to HEAD may lack the digest, and never gives the reason for a refusal.
	doc, err := r.manifest(ctx, reference)
	if err != nil {
		return "", err
	}
	return doc.digest, nil
}

func (r *remoteRepository) manifest(ctx context.Context, reference string) (*document, error) {
	descriptor, body, err := r.api.FetchReference(r.scoped(ctx), reference)
	if err != nil {
		return nil, r.explain(ctx, err)
	}
	defer body.Close()
	raw, err := content.ReadAll(body, descriptor)
	if err != nil {
		return nil, r.explain(ctx, err)
	}
	doc, err := parseDocument(raw, descriptor.MediaType)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", joinReference(r.String(), reference), err)
	}
	return doc, nil
}

func (r *remoteRepository) putManifest(ctx context.Context, doc *document, reference string) error {
	if reference == "" {
		reference = doc.digest.String()
	}
	err := r.api.PushReference(r.scoped(ctx), doc.descriptor(), bytes.NewReader(doc.raw), reference)
	if _, refused := errors.AsType[*errcode.ErrorResponse](err); refused {
		// A registry with immutable tags refuses the retry of a write whose answer was lost.
		if held, _ := r.resolve(ctx, reference); held == doc.digest {
			return nil
		}
	}
	return r.explainPush(ctx, err)
}

func (r *remoteRepository) tags(ctx context.Context) ([]string, error) {
	tags, err := registry.Tags(r.scoped(ctx), r.api)
	return tags, r.explain(ctx, err)
}

func (r *remoteRepository) referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	descriptor := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: subject}
	referrers, err := registry.Referrers(r.scoped(ctx), r.api, descriptor, "")
	switch statusOf(err) {
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotAcceptable:
		return nil, errNoReferrersAPI
	}
	if errors.Is(err, errdef.ErrUnsupported) {
		return nil, errNoReferrersAPI
	}
	return referrers, r.explain(ctx, err)
}

// statusOf returns the status with which a registry refused a request, or 0.
func statusOf(err error) int {
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return response.StatusCode
	}
	return 0
}

// explainPush is explain for a write, where a 404 does not mean that something is absent.
func (r *remoteRepository) explainPush(ctx context.Context, err error) error {
	response, ok := errors.AsType[*errcode.ErrorResponse](err)
	if ok && response.StatusCode == http.StatusNotFound && response.Method == http.MethodPost {
		return fmt.Errorf("%w (%s)", errNoRepository, reason(response))
	}
	return r.explain(ctx, err)
}

// explain turns an error of oras-go into one of this package, safe to show.
func (r *remoteRepository) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*transport.Error](err); ok {
		return failure
	}
	response, answered := errors.AsType[*errcode.ErrorResponse](err)
	switch {
	case errors.Is(err, errdef.ErrNotFound):
		return ErrNotFound
	case errors.Is(err, content.ErrMismatchedDigest):
		return r.mismatch()
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return r.denied(ctx, ErrNoLogin.Error())
	case !answered:
		return fmt.Errorf("%s: %w", r, transport.Explain(err))
	case response.StatusCode == http.StatusUnauthorized, response.StatusCode == http.StatusForbidden:
		return r.denied(ctx, reason(response))
	case response.StatusCode == http.StatusNotFound && strings.HasSuffix(response.URL.Path, "/tags/list"):
		return ErrNotFound
	case response.StatusCode == http.StatusBadRequest && len(response.Errors) == 0 && r.client.opts.PlainHTTP:
		return fmt.Errorf("%s: %s: %w", r, reason(response), ErrWantsTLS)
	}
	return fmt.Errorf("%s: %s", r, reason(response))
}

func (r *remoteRepository) mismatch() error {
	return fmt.Errorf("%w: %s sent other content than its digest names; tell whoever runs the registry", ErrDigest, r)
}

func (r *remoteRepository) denied(ctx context.Context, reason string) error {
	host := r.address.host
	credential, _ := r.client.logins.credential(ctx, host) // A login that cannot be read is none.
	return &DeniedError{
		Host:      host,
		Target:    r.String(),
		Reason:    reason,
		Advice:    fmt.Sprintf("check the path, and log in with `helm registry login %s`", host),
		Anonymous: credential == auth.EmptyCredential,
	}
}

func reason(response *errcode.ErrorResponse) string {
	text := transport.StatusText(response.StatusCode)
	if len(response.Errors) > 0 && response.Errors[0].Message != "" {
		text += fmt.Sprintf(": %.300s", transport.Scrub(response.Errors[0].Message))
	}
	return text
}
