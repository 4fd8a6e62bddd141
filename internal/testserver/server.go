// Package testserver runs registries and Helm repositories on loopback for
// tests, and makes them misbehave on request.
package testserver

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
)

// Fault handles a request in place of a server, to which it may pass it on.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Server is a running server that logs its requests.
type Server struct {
	// URL is "http://HOST" or "https://HOST".
	URL, Host string
	// CAFile holds the certificate of a server that uses TLS.
	CAFile string

	handler  http.Handler
	mu       sync.Mutex
	fault    Fault
	requests []string
}

// New serves handler without TLS until the test ends.
func New(t testing.TB, handler http.Handler) *Server {
	return start(t, handler, (*httptest.Server).Start)
}

// NewTLS serves handler with TLS until the test ends.
func NewTLS(t testing.TB, handler http.Handler) *Server {
	return start(t, handler, (*httptest.Server).StartTLS)
}

func start(t testing.TB, handler http.Handler, listen func(*httptest.Server)) *Server {
	t.Helper()
	s := &Server{handler: handler}
	server := httptest.NewUnstartedServer(s)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	listen(server)
	t.Cleanup(server.Close)
	s.URL, s.Host = server.URL, server.Listener.Addr().String()
	if certificate := server.Certificate(); certificate != nil {
		s.CAFile = filepath.Join(t.TempDir(), "ca.pem")
		encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})
		if err := os.WriteFile(s.CAFile, encoded, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

// RegistryHandler is an empty registry in memory.
func RegistryHandler() http.Handler {
	return registry.New(registry.Logger(log.New(io.Discard, "", 0)))
}

// Registry starts an empty registry without TLS.
func Registry(t testing.TB) *Server { return New(t, RegistryHandler()) }

// OCI returns "oci://HOST/path".
func (s *Server) OCI(path string) string { return "oci://" + s.Host + "/" + path }

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, r.Method+" "+r.URL.Path)
	fault := s.fault
	s.mu.Unlock()
	if fault == nil {
		s.handler.ServeHTTP(w, r)
		return
	}
	fault(w, r, s.handler)
}

// Inject hands all further requests to fault. Nil ends that.
func (s *Server) Inject(fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

// Requests returns, as "METHOD PATH", the requests so far that contain all of parts.
func (s *Server) Requests(parts ...string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(request string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(request, part) })
	})
}

// Writes returns the requests so far that could change something.
func (s *Server) Writes() []string {
	return slices.DeleteFunc(s.Requests(), func(request string) bool {
		return strings.HasPrefix(request, "GET ") || strings.HasPrefix(request, "HEAD ")
	})
}

// Forget empties the log of requests.
func (s *Server) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = nil
}
