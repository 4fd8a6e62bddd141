package cluster_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/cluster"
)

// serve returns a server that answers every request with a status code, and options that lead to it.
func serve(t *testing.T, code int) (*httptest.Server, cluster.Options) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		fmt.Fprint(w, `{"gitVersion": "v1.34.0"}`)
	}))
	t.Cleanup(server.Close)
	for _, name := range []string{"HELM_KUBEAPISERVER", "HELM_KUBECONTEXT", "HELM_NAMESPACE"} {
		t.Setenv(name, "")
	}
	file := filepath.Join(t.TempDir(), "config")
	config := fmt.Sprintf(`{current-context: prod, clusters: [{name: c, cluster: {server: %q}}],
contexts: [{name: prod, context: {cluster: c, namespace: web}}]}`, server.URL)
	if err := os.WriteFile(file, []byte("---\n"+config), 0o600); err != nil {
		t.Fatal(err)
	}
	return server, cluster.Options{Kubeconfig: file}
}

func TestConnectSaysWhyItCannot(t *testing.T) {
	server, opts := serve(t, http.StatusUnauthorized)
	if _, err := cluster.Connect(t.Context(), opts); !errors.Is(err, cluster.ErrDenied) {
		t.Errorf("with bad credentials: %v", err)
	}
	server.Close()
	_, err := cluster.Connect(t.Context(), opts)
	if !errors.Is(err, cluster.ErrUnreachable) || !strings.Contains(err.Error(), "context prod ("+server.URL+")") {
		t.Errorf("with no server: %v", err)
	}
}

func TestScope(t *testing.T) {
	_, opts := serve(t, http.StatusOK)
	for _, test := range []struct{ option, fromHelm, namespace, scope string }{
		{"", "", "web", ""},
		{"", "web", "web", ""},
		{"", "shop", "shop", "shop"},
		{"web", "shop", "web", "web"},
	} {
		t.Setenv("HELM_NAMESPACE", test.fromHelm)
		opts.Namespace = test.option
		client, err := cluster.Connect(t.Context(), opts)
		if err != nil {
			t.Fatal(err)
		}
		if client.Namespace != test.namespace || client.Scope != test.scope {
			t.Errorf("%+v: got the namespace %q and the scope %q", test, client.Namespace, client.Scope)
		}
	}
}
