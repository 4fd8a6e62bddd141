package oci

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/crdsplit/crdsplit/internal/imagename"
	"github.com/crdsplit/crdsplit/internal/transport"
)

// Scheme starts the address of a registry.
const Scheme = "oci://"

type (
	// Connection holds the TLS settings, the retry limits and the progress hook.
	Connection = transport.Options
	// Retry bounds the attempts at one request.
	Retry = transport.Retry
	// Transfer is the state of one download or upload.
	Transfer = transport.Transfer
)

// Options configures a [Client]. The zero value uses HTTPS and the user's logins.
type Options struct {
	Connection Connection
	// PlainHTTP talks to registries without TLS. Nothing else turns TLS off.
	PlainHTTP bool
	// Logins, by host or host:port, come before the user's stored logins.
	Logins map[string]Login
	// RegistryConfig is the file that `helm registry login` writes. Default:
	// where Helm looks. Docker's logins and credential helpers come after it.
	RegistryConfig string
	// Registries maps the host of a registry to the HOST or HOST/PATH from which
	// its charts and images are fetched instead. That host gets its own login,
	// and never the first one's. Destinations are not affected.
	Registries map[string]string
}

// Client reaches registries. It is safe for concurrent use, and shares
// connections and tokens among the stores that it opens.
type Client struct {
	opts   Options
	auth   renewingClient
	logins *keychain
	// standIns is Options.Registries, parsed.
	standIns map[string]registryPath
}

// NewClient returns a client. It makes no request.
func NewClient(opts Options) (*Client, error) {
	standIns, err := parseStandIns(opts.Registries)
	if err != nil {
		return nil, err
	}
	client, err := transport.NewClient(opts.Connection)
	if err != nil {
		return nil, err
	}
	if !opts.PlainHTTP {
		client.CheckRedirect = refuseDowngrade(client.CheckRedirect)
	}
	logins := newKeychain(opts)
	return &Client{
		opts:     opts,
		logins:   logins,
		standIns: standIns,
		auth:     renewingClient{&auth.Client{Client: client, Cache: auth.NewCache(), Credential: logins.credential}},
	}, nil
}

type redirectCheck = func(req *http.Request, via []*http.Request) error

// refuseDowngrade lets only a blob's download leave TLS, since its digest protects it.
// Asking whether a blob is there may leave TLS too.
func refuseDowngrade(next redirectCheck) redirectCheck {
	return func(req *http.Request, via []*http.Request) error {
		reads := via[0].Method == http.MethodGet || via[0].Method == http.MethodHead
		readsBlob := reads && strings.Contains(via[0].URL.Path, "/blobs/sha256:")
		if req.URL.Scheme != "https" && !readsBlob {
			return fmt.Errorf("it redirects to plain HTTP, where %w", ErrNoTLS)
		}
		return next(req, via)
	}
}

// Options returns what the client was made with.
func (c *Client) Options() Options { return c.opts }

// Source opens "oci://HOST/PATH" to fetch charts from, which are at PATH/NAME.
// It follows [Options.Registries].
func (c *Client) Source(location string) (*Store, error) {
	address, err := parseLocation(location)
	if err != nil {
		return nil, err
	}
	store := newStore(Scheme+address.String(), c.sourceAt(address))
	store.isSource = true
	return store, nil
}

func (c *Client) sourceAt(address registryPath) *remoteStorage {
	if standIn, ok := c.standIns[imagename.Registry(address.host)]; ok {
		address = standIn.join(address.path)
	}
	return &remoteStorage{client: c, address: address, actions: []string{auth.ActionPull}}
}

// Destination opens "oci://HOST/PATH", or an OCI layout folder, for reading
// and writing. A folder is made by the first push.
func (c *Client) Destination(location string) (*Store, error) {
	// Some registries deny a pull from a repository that does not exist yet,
	// unless the token could also create it.
	return c.open(location, auth.ActionPull, auth.ActionPush)
}

// ReadOnly opens a destination for a dry run. Reading it asks for no right to push.
func (c *Client) ReadOnly(location string) (*Store, error) {
	return c.open(location, auth.ActionPull)
}

func (c *Client) open(location string, actions ...string) (*Store, error) {
	if !strings.Contains(location, "://") {
		return OpenLayout(location)
	}
	address, err := parseLocation(location)
	if err != nil {
		return nil, err
	}
	return newStore(Scheme+address.String(), &remoteStorage{client: c, address: address, actions: actions}), nil
}

// registryPath is a registry's host and a path in it, which may be empty.
type registryPath struct{ host, path string }

func (p registryPath) String() string { return path.Join(p.host, p.path) }

func (p registryPath) join(name string) registryPath {
	return registryPath{p.host, path.Join(p.path, name)}
}

func parseLocation(location string) (registryPath, error) {
	if strings.Contains(location, "@") {
		return registryPath{}, errors.New("a registry address cannot hold a login or a digest here; " +
			"write oci://HOST/PATH and use `helm registry login`")
	}
	text, hasScheme := strings.CutPrefix(strings.TrimRight(location, "/"), Scheme)
	host, below, _ := strings.Cut(text, "/")
	probe := registry.Reference{Registry: host, Repository: strings.TrimPrefix(below+"/chart", "/")}
	if !hasScheme || strings.HasSuffix(host, ":") || probe.Validate() != nil {
		return registryPath{}, fmt.Errorf(
			"%q is not a registry address; write oci://HOST/PATH, in lower case and without a tag",
			transport.Scrub(location))
	}
	return registryPath{host, below}, nil
}

func parseStandIns(registries map[string]string) (map[string]registryPath, error) {
	standIns := map[string]registryPath{}
	for _, host := range slices.Sorted(maps.Keys(registries)) {
		original, err := parseLocation(Scheme + strings.TrimPrefix(host, Scheme))
		if err != nil || original.path != "" {
			return nil, errors.New("registries: each key is the host of a registry alone, such as docker.io")
		}
		standIn, err := parseLocation(Scheme + strings.TrimPrefix(registries[host], Scheme))
		if err != nil {
			return nil, fmt.Errorf("registries: %s must lead to HOST[/PATH], with no https://, login or tag", host)
		}
		key := imagename.Registry(original.host)
		if earlier, ok := standIns[key]; ok && earlier != standIn {
			return nil, fmt.Errorf("registries: %s leads to both %s and %s; keep one", key, earlier, standIn)
		}
		standIns[key] = standIn
	}
	return standIns, nil
}
