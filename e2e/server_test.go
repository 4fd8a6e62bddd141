//go:build e2e

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

// A lifetime is how long a server runs: a *testing.T, or wholeRun.
type lifetime interface{ Cleanup(func()) }

// cleanups is a lifetime that ends when its stop method is called.
type cleanups struct {
	mu    sync.Mutex
	funcs []func()
}

// wholeRun is the lifetime of the servers that all tests share.
var wholeRun cleanups

func (c *cleanups) Cleanup(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.funcs = append(c.funcs, f)
}

func (c *cleanups) stop() {
	for _, f := range slices.Backward(c.funcs) {
		f()
	}
}

// shared returns a function that starts a server for the whole run when a test first needs it.
func shared[T any](start func(*testing.T, lifetime) *T) func(*testing.T) *T {
	var (
		mu     sync.Mutex
		server *T
	)
	return func(t *testing.T) *T {
		t.Helper()
		mu.Lock()
		defer mu.Unlock()
		if server == nil {
			server = start(t, &wholeRun)
		}
		return server
	}
}

// serverDir makes a folder for a server's files, which lasts as long as the server.
func serverDir(t *testing.T, life lifetime) string {
	t.Helper()
	dir, err := os.MkdirTemp(runDir, "server-") //nolint:usetesting // it may outlive t
	check(t, err)
	life.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// givenAddresses holds what freeAddress has returned, since a server may not be listening there yet.
var givenAddresses sync.Map

// freeAddress returns a loopback address that nothing listens on, and never the same one twice.
func freeAddress(t *testing.T) string {
	t.Helper()
	for {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		check(t, err)
		check(t, listener.Close())
		if _, given := givenAddresses.LoadOrStore(listener.Addr().String(), true); !given {
			return listener.Addr().String()
		}
	}
}

// serve starts a program that logs to dir, and returns once ready reports true.
func serve(t *testing.T, life lifetime, dir string, ready func() bool, program string, args ...string) {
	t.Helper()
	log, err := os.Create(filepath.Join(dir, program+".log"))
	check(t, err)
	defer log.Close()

	cmd := exec.Command(program, args...) //nolint:noctx // life ends it
	cmd.Dir = dir
	cmd.Env = []string{"GOGC=300"}
	cmd.Stdout, cmd.Stderr = log, log
	endWithTests(cmd)
	check(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	life.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-exited
	})

	deadline := time.After(2 * time.Minute)
	for !ready() {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		output, _ := os.ReadFile(log.Name())
		t.Fatalf("%s did not become ready:\n%s", program, output[max(0, len(output)-4000):])
	}
}

// status returns the status code of a GET, or 0 if there is no answer.
func status(t *testing.T, client *http.Client, url string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	check(t, err)
	response, err := client.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

// A certificate is self-signed, so its file is also the CA to trust.
type certificate struct {
	file, keyFile string
	pem           []byte
}

// newCertificate saves in dir a certificate for loopback and for the given names.
func newCertificate(t *testing.T, dir string, names ...string) certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "crdsplit e2e"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		DNSNames:              append([]string{"localhost"}, names...),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	keyDER, err := x509.MarshalECPrivateKey(key)
	check(t, err)

	c := certificate{
		file:    filepath.Join(dir, "tls.crt"),
		keyFile: filepath.Join(dir, "tls.key"),
		pem:     pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
	}
	check(t, os.WriteFile(c.file, c.pem, 0o600))
	check(t, os.WriteFile(c.keyFile, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}), 0o600))
	return c
}

// transport trusts c and nothing else.
func (c certificate) transport() *http.Transport {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.pem)
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
}
