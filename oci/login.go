package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"helm.sh/helm/v3/pkg/helmpath"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/crdsplit/crdsplit/internal/transport"
)

// Login is a user name and a password or token.
type Login struct{ Username, Password string }

// String keeps the password out of whatever prints a Login.
func (l Login) String() string { return l.Username + ":***" }

// GoString is String.
func (l Login) GoString() string { return l.String() }

// Login returns the login that the client would use for a registry, or the
// zero Login.
func (c *Client) Login(ctx context.Context, host string) (Login, error) {
	credential, err := c.logins.credential(ctx, host)
	return Login{credential.Username, credential.Password}, err
}

// dockerHubKeys are the names under which various programs store Docker Hub's login.
var dockerHubKeys = []string{"https://index.docker.io/v1/", "docker.io", "index.docker.io", "registry-1.docker.io"}

// keysOf returns the names under which a host's login may be stored.
func keysOf(host string) []string {
	if slices.Contains(dockerHubKeys, host) {
		return dockerHubKeys
	}
	return []string{host}
}

// keychain finds each host's login once, since a credential helper is a program
// and a mirror needs a token for every repository.
type keychain struct {
	explicit map[string]Login
	helmFile string

	mu     sync.Mutex
	stored map[string]auth.Credential
}

func newKeychain(opts Options) *keychain {
	defaultFile := helmpath.ConfigPath("registry", "config.json")
	return &keychain{
		explicit: opts.Logins,
		helmFile: cmp.Or(opts.RegistryConfig, os.Getenv("HELM_REGISTRY_CONFIG"), defaultFile),
		stored:   map[string]auth.Credential{},
	}
}

func (k *keychain) credential(ctx context.Context, host string) (auth.Credential, error) {
	for _, key := range keysOf(host) {
		if login := k.explicit[key]; login != (Login{}) {
			return auth.Credential{Username: login.Username, Password: login.Password}, nil
		}
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if credential, ok := k.stored[host]; ok {
		return credential, nil
	}
	credential, err := loginInFile(ctx, k.helmFile, host)
	if err != nil {
		return credential, fmt.Errorf("the logins in %s: %w", k.helmFile, err)
	}
	if credential == auth.EmptyCredential {
		credential, err = dockerLogin(ctx, host)
		if err != nil {
			return credential, fmt.Errorf("the Docker login for %s: %w", host, err)
		}
	}
	k.stored[host] = credential
	return credential, nil
}

// loginInFile reads a file in the format that Helm and Docker share.
func loginInFile(ctx context.Context, file, host string) (auth.Credential, error) {
	// Helm takes an empty file to hold no logins.
	if info, err := os.Stat(file); errors.Is(err, os.ErrNotExist) || err == nil && info.Size() == 0 {
		return auth.EmptyCredential, nil
	}
	store, err := credentials.NewStore(file, credentials.StoreOptions{})
	if err != nil {
		return auth.EmptyCredential, err
	}
	for _, key := range keysOf(host) {
		credential, err := store.Get(ctx, key)
		if err != nil || credential != auth.EmptyCredential {
			return credential, err
		}
	}
	return auth.EmptyCredential, nil
}

// dockerLogin looks where Docker and Podman keep their logins.
func dockerLogin(ctx context.Context, host string) (auth.Credential, error) {
	if slices.Contains(dockerHubKeys, host) {
		// The keychain below tries only some of Docker Hub's keys.
		home, _ := os.UserHomeDir()
		dir := cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker"))
		credential, err := loginInFile(ctx, filepath.Join(dir, "config.json"), host)
		if err != nil || credential != auth.EmptyCredential {
			return credential, err
		}
		host = name.DefaultRegistry
	}
	registry, err := name.NewRegistry(host)
	if err != nil {
		return auth.EmptyCredential, err
	}
	authenticator, err := authn.Resolve(ctx, authn.DefaultKeychain, registry)
	if err != nil {
		return auth.EmptyCredential, err
	}
	config, err := authn.Authorization(ctx, authenticator)
	if err != nil {
		return auth.EmptyCredential, err
	}
	return auth.Credential{
		Username:     config.Username,
		Password:     config.Password,
		RefreshToken: config.IdentityToken,
		AccessToken:  config.RegistryToken,
	}, nil
}

// tokenRenewals bounds how often one request outlives its token.
const tokenRenewals = 5

// renewingClient renews a token that has expired while a request was being
// retried. oras-go fetches one token for a request, and takes a second refusal
// to be final.
type renewingClient struct{ *auth.Client }

func (c renewingClient) Do(req *http.Request) (*http.Response, error) {
	for range tokenRenewals {
		resp, err := c.Client.Do(req)
		if err != nil || !tokenMayHaveExpired(resp) {
			return resp, err
		}
		if err := resp.Body.Close(); err != nil {
			return nil, err
		}
		req, err = transport.Rewind(req)
		if err != nil {
			return nil, err
		}
	}
	return nil, errors.New("the registry stays busy for longer than its tokens last; try again later")
}

func tokenMayHaveExpired(resp *http.Response) bool {
	hadToken := strings.HasPrefix(resp.Request.Header.Get("Authorization"), "Bearer ")
	return resp.StatusCode == http.StatusUnauthorized && hadToken && transport.WasRetried(resp)
}
