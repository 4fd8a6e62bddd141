// Package cluster connects to a Kubernetes API server, checks the user's rights there, and reads CRDs.
//
// The packages below it each do one job on a [Client]: release reads what Helm, Flux and Argo CD have
// deployed, and the others are named after the commands that they serve. Nothing else in crdsplit reads
// a kubeconfig.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // A kubeconfig that Helm accepts may name this provider.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// FieldManager is the name under which crdsplit writes to the cluster.
const FieldManager = "crdsplit"

// connectTimeout is how long the API server has for its first answer.
const connectTimeout = 15 * time.Second

// The reasons for which a command cannot start.
var (
	ErrNoConfig    = errors.New("no usable kubeconfig")
	ErrUnreachable = errors.New("cannot reach the cluster")
	ErrDenied      = errors.New("a right is missing")
	ErrUnwritable  = errors.New("the cluster would not accept a write")
)

// Options choose a cluster. What they leave empty comes from Helm's environment variables, such as
// HELM_KUBECONTEXT, and then from the kubeconfig, so that crdsplit and Helm always see the same cluster.
type Options struct {
	// Kubeconfig is the file to read. The default is $KUBECONFIG, or else ~/.kube/config.
	Kubeconfig string
	// Context names a context of the kubeconfig. The default is its current one.
	Context string
	// Namespace is where a release is looked for. The default is the context's.
	Namespace string
	UserAgent string
	// Progress, if set, is told how far a long piece of work has come.
	Progress func(what string, done, total int)
}

// Client is a connection to one cluster. It is safe for concurrent use.
type Client struct {
	// Kubeconfig is the file that the options named, if they did.
	Kubeconfig string
	// Context is the name of the kubeconfig's context. It is empty inside a Pod.
	Context string
	// Server is the API server's address.
	Server string
	// Version is the API server's version, such as "v1.34.3".
	Version string
	// Namespace is where a release that is given by name is looked for.
	Namespace string
	// Scope is the namespace that the user chose, to which work on all releases is limited. It is empty
	// if they chose none.
	Scope string

	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	// REST makes requests by path, and answers with JSON.
	REST rest.Interface
	// Config is for making further clients.
	Config *rest.Config

	progress func(what string, done, total int)
}

// Connect reads the kubeconfig, and returns once the API server has answered.
func Connect(ctx context.Context, opts Options) (*Client, error) {
	client, err := configure(opts)
	if err != nil {
		return nil, err
	}
	httpClient, err := rest.HTTPClientFor(client.Config)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoConfig, err)
	}
	restClient, err := rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(client.Config), httpClient)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoConfig, err)
	}
	client.REST = restClient
	client.Dynamic = dynamic.New(restClient)
	client.Metadata, err = metadata.NewForConfigAndClient(client.Config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoConfig, err)
	}
	return client, client.readVersion(ctx)
}

// configure returns a client that knows where to connect, and as whom.
func configure(opts Options) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = opts.Kubeconfig
	overrides := helmOverrides()
	overrides.CurrentContext = cmp.Or(opts.Context, os.Getenv("HELM_KUBECONTEXT"))
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)

	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		files := strings.Join(rules.GetLoadingPrecedence(), " or ")
		return nil, fmt.Errorf("%w: no cluster is set in %s", ErrNoConfig, files)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoConfig, err)
	}
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoConfig, err)
	}
	contextNamespace, _, err := loader.Namespace()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoConfig, err)
	}

	config.UserAgent = opts.UserAgent
	config.WarningHandler = rest.NoWarnings{}
	// Callers bound how many requests they have under way, and the server throttles the rest.
	config.QPS = -1

	// Helm hands -n to a plugin as HELM_NAMESPACE, and sets that to the context's namespace otherwise.
	scope := opts.Namespace
	if fromHelm := os.Getenv("HELM_NAMESPACE"); scope == "" && fromHelm != contextNamespace {
		scope = fromHelm
	}
	return &Client{
		Kubeconfig: opts.Kubeconfig,
		Context:    cmp.Or(overrides.CurrentContext, raw.CurrentContext),
		Server:     config.Host,
		Namespace:  cmp.Or(scope, contextNamespace),
		Scope:      scope,
		Config:     config,
		progress:   opts.Progress,
	}, nil
}

// helmOverrides returns what Helm's environment variables change in a kubeconfig.
func helmOverrides() *clientcmd.ConfigOverrides {
	var overrides clientcmd.ConfigOverrides
	overrides.ClusterInfo.Server = os.Getenv("HELM_KUBEAPISERVER")
	overrides.ClusterInfo.CertificateAuthority = os.Getenv("HELM_KUBECAFILE")
	overrides.ClusterInfo.TLSServerName = os.Getenv("HELM_KUBETLS_SERVER_NAME")
	overrides.ClusterInfo.InsecureSkipTLSVerify = os.Getenv("HELM_KUBEINSECURE_SKIP_TLS_VERIFY") == "true"
	overrides.AuthInfo.Token = os.Getenv("HELM_KUBETOKEN")
	overrides.AuthInfo.Impersonate = os.Getenv("HELM_KUBEASUSER")
	if groups := strings.Trim(os.Getenv("HELM_KUBEASGROUPS"), ", "); groups != "" {
		overrides.AuthInfo.ImpersonateGroups = strings.Split(groups, ",")
	}
	return &overrides
}

func (c *Client) readVersion(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()

	var info version.Info
	err := c.GetJSON(ctx, "/version", &info)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%w: %s does not accept your credentials; log in again", ErrDenied, c)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w of %s: no answer in %v", ErrUnreachable, c, connectTimeout)
	case err != nil:
		return fmt.Errorf("%w of %s: %w", ErrUnreachable, c, err)
	}
	c.Version = info.GitVersion
	return nil
}

// String names the cluster for a person, as in "context prod (https://10.0.0.1:6443)".
func (c *Client) String() string {
	server := c.Server
	if address, err := url.Parse(server); err == nil {
		server = address.Redacted()
	}
	if c.Context == "" {
		return server
	}
	return fmt.Sprintf("context %s (%s)", c.Context, server)
}

// Progress passes on how far a long piece of work has come.
func (c *Client) Progress(what string, done, total int) {
	if c.progress != nil {
		c.progress(what, done, total)
	}
}

// GetJSON reads the object at an API path into value.
func (c *Client) GetJSON(ctx context.Context, path string, value any) error {
	return decode(c.REST.Get().AbsPath(path).Do(ctx), value)
}

// Resources returns the resources that the API server serves in an API version, such as "apps/v1".
func (c *Client) Resources(ctx context.Context, apiVersion string) ([]metav1.APIResource, error) {
	path := "/apis/" + apiVersion
	if apiVersion == "v1" {
		path = "/api/v1"
	}
	var list metav1.APIResourceList
	err := c.GetJSON(ctx, path, &list)
	return list.APIResources, Explain("asking for the resources of "+apiVersion, err)
}

// decode reads an answer into value. A failure is the API server's own status error.
func decode(answer rest.Result, value any) error {
	if err := answer.Error(); err != nil {
		return err
	}
	data, _ := answer.Raw() // Its error is the one above.
	return json.Unmarshal(data, value)
}
