//go:build e2e

package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// The users that every cluster knows.
const (
	admin = "admin"
	// tenant has no rights until a test grants them.
	tenant = "tenant"
)

var tokenSecret = rand.Text()

func token(user string) string { return user + "-" + tokenSecret }

// A cluster is a running kube-apiserver and etcd. It has no nodes and no
// controllers, so Pods never start and Helm's hook Jobs never finish.
type cluster struct {
	url    string
	caFile string
	client *http.Client
}

// sharedCluster is for tests whose CRDs are in API groups that no other test uses.
var sharedCluster = shared(runCluster)

// startCluster starts an empty cluster for this test alone, which takes a few seconds.
func startCluster(t *testing.T) *cluster {
	t.Helper()
	return runCluster(t, t)
}

func runCluster(t *testing.T, life lifetime) *cluster {
	t.Helper()
	dir := serverDir(t, life)
	cert := newCertificate(t, dir)
	address := freeAddress(t)
	client := &http.Client{Transport: asAdmin{cert.transport()}}
	c := &cluster{url: "https://" + address, caFile: cert.file, client: client}

	etcd, peer := "http://"+freeAddress(t), "http://"+freeAddress(t)
	serve(t, life, dir, func() bool { return status(t, c.client, etcd+"/health") == http.StatusOK },
		"etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--heartbeat-interval=20", "--election-timeout=100",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)

	tokens := fmt.Sprintf("%s,%s,1,system:masters\n%s,%s,2\n", token(admin), admin, token(tenant), tenant)
	check(t, os.WriteFile(filepath.Join(dir, "tokens.csv"), []byte(tokens), 0o600))
	_, port, err := net.SplitHostPort(address)
	check(t, err)
	serve(t, life, dir, func() bool { return status(t, c.client, c.url+"/readyz") == http.StatusOK },
		"kube-apiserver", "--etcd-servers="+etcd,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+port,
		"--endpoint-reconciler-type=none",
		"--tls-cert-file="+cert.file, "--tls-private-key-file="+cert.keyFile,
		"--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--anonymous-auth=false",
		"--service-account-issuer="+c.url,
		"--service-account-key-file="+cert.keyFile, "--service-account-signing-key-file="+cert.keyFile,
		// Services get loopback addresses, so a call to a chart's webhook stays on this machine.
		"--service-cluster-ip-range=127.77.0.0/16",
		"--disable-admission-plugins=ServiceAccount,MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
		"--allow-privileged", "--enable-priority-and-fairness=false")
	return c
}

// asAdmin sends each request with the admin's token.
type asAdmin struct{ http.RoundTripper }

func (a asAdmin) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token(admin))
	return a.RoundTripper.RoundTrip(request)
}

// call makes one request as the admin, and decodes a successful answer into out unless that is nil.
// A PATCH is a server-side apply.
func (c *cluster) call(t *testing.T, method, path string, in, out any) (code int, body string) {
	t.Helper()
	var payload bytes.Buffer
	if in != nil {
		check(t, json.NewEncoder(&payload).Encode(in))
	}
	request, err := http.NewRequestWithContext(t.Context(), method, c.url+path, &payload)
	check(t, err)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/apply-patch+yaml")
	}
	response, err := c.client.Do(request)
	check(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	check(t, err)
	if out != nil && response.StatusCode < http.StatusMultipleChoices {
		check(t, json.Unmarshal(data, out))
	}
	return response.StatusCode, string(data)
}

// get reads the object at path into out, and reports whether it exists.
func (c *cluster) get(t *testing.T, path string, out any) bool {
	t.Helper()
	code, body := c.call(t, http.MethodGet, path, nil, out)
	if code != http.StatusOK && code != http.StatusNotFound {
		t.Fatalf("GET %s: %s", path, body)
	}
	return code == http.StatusOK
}

// names counts the names that uniqueName has given out.
var names atomic.Int64

// uniqueName returns a DNS label that no other test has.
func uniqueName(prefix string) string {
	return fmt.Sprintf("%s%d", prefix, names.Add(1))
}

// newNamespace makes a namespace that no other test uses.
func (c *cluster) newNamespace(t *testing.T) string {
	t.Helper()
	name := uniqueName("ns")
	namespace := map[string]any{"metadata": map[string]string{"name": name}}
	if code, body := c.call(t, http.MethodPost, "/api/v1/namespaces", namespace, nil); code != http.StatusCreated {
		t.Fatal(body)
	}
	return name
}

// connect points the shell's Helm and kubectl at a new namespace of the cluster,
// as the admin. The kubeconfig also has a context named after the tenant.
func (sh *shell) connect(c *cluster) {
	sh.t.Helper()
	sh.namespace = c.newNamespace(sh.t)
	var contexts, users []string
	for _, user := range []string{admin, tenant} {
		const context = "{name: %[1]s, context: {cluster: e2e, user: %[1]s, namespace: %[2]s}}"
		contexts = append(contexts, fmt.Sprintf(context, user, sh.namespace))
		users = append(users, fmt.Sprintf("{name: %s, user: {token: %s}}", user, token(user)))
	}
	sh.write(filepath.Join(sh.home, ".kube", "config"), fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: %s
clusters: [{name: e2e, cluster: {server: %q, certificate-authority: %q}}]
contexts: [%s]
users: [%s]
`, admin, c.url, c.caFile, strings.Join(contexts, ", "), strings.Join(users, ", ")))
}
