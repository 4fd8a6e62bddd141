package transport_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/crdsplit/crdsplit/internal/testserver"
	"github.com/crdsplit/crdsplit/internal/transport"
)

var quick = transport.Options{Retry: transport.Retry{Attempts: 4, Backoff: time.Microsecond}}

var payload = strings.Repeat("0123456789", 30_000)

// echo answers with the request's body, or else with payload.
var echo = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	if body, _ := io.ReadAll(r.Body); len(body) > 0 {
		fmt.Fprintf(w, "%s", body)
		return
	}
	fmt.Fprint(w, payload)
})

func send(ctx context.Context, opts transport.Options, url, body string) (string, error) {
	client, err := transport.NewClient(opts)
	if err != nil {
		return "", err
	}
	method := http.MethodGet
	if body != "" {
		method = http.MethodPut
	}
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	req.SetBasicAuth("user", "secret")
	resp, err := client.Do(req)
	if err != nil {
		return "", transport.Explain(err)
	}
	defer resp.Body.Close()
	data, err := transport.ReadAll(resp)
	return string(data), err
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("error = %v, want %q in it", err, part)
		}
	}
	if strings.Contains(err.Error(), "secret") {
		t.Errorf("error shows a secret: %v", err)
	}
}

func wantReason(t *testing.T, err, reason error) {
	t.Helper()
	if !errors.Is(err, reason) {
		t.Errorf("error = %v, want %v", err, reason)
	}
}

func TestRetries(t *testing.T) {
	for name, test := range map[string]struct {
		fault    testserver.Fault
		attempts int
		stall    time.Duration
		want     string
	}{
		"500":     {testserver.Status(500, ""), 4, 0, "500 Internal Server Error"},
		"503":     {testserver.Status(503, ""), 4, 0, "503 Service Unavailable"},
		"429":     {testserver.Status(429, ""), 4, 0, "429 Too Many Requests"},
		"reset":   {testserver.Reset, 4, 0, "try again later"},
		"cut off": {testserver.CutOff, 4, 0, "closed early"},
		"stall":   {testserver.Stall, 3, 500 * time.Millisecond, "nothing moved for 500ms"},
	} {
		opts := quick
		opts.Retry.Stall = test.stall
		for _, body := range []string{"", payload} {
			t.Run(fmt.Sprintf("%s/%d bytes up", name, len(body)), func(t *testing.T) {
				t.Parallel()
				server := testserver.New(t, echo)
				server.Inject(testserver.First(1, test.fault))
				if got, err := send(t.Context(), opts, server.URL, body); err != nil || got != payload {
					t.Fatalf("after a passing fault: %d bytes, %v", len(got), err)
				}

				server.Inject(test.fault)
				_, err := send(t.Context(), opts, server.URL+"/x?token=secret", body)
				wantError(t, err, server.Host, test.want, fmt.Sprintf("(%d attempts)", test.attempts))
			})
		}
	}
}

func TestAnswerIsNotRetried(t *testing.T) {
	for _, status := range []int{400, 401, 403, 404, 501} {
		server := testserver.New(t, echo)
		server.Inject(testserver.Status(status, ""))
		if _, err := send(t.Context(), quick, server.URL, ""); err != nil || len(server.Requests()) != 1 {
			t.Errorf("%d: %v after %d requests", status, err, len(server.Requests()))
		}
	}
}

func TestRetryAfter(t *testing.T) {
	asking := func(wait string) *testserver.Server {
		return testserver.New(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", wait)
			w.WriteHeader(http.StatusTooManyRequests)
		}))
	}
	// The pause outlasts the context, which must end it.
	for _, wait := range []string{"60", time.Now().Add(time.Minute).UTC().Format(http.TimeFormat)} {
		server := asking(wait)
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		_, err := send(ctx, quick, server.URL, "")
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || len(server.Requests()) > 1 {
			t.Errorf("Retry-After %s: %v after %d requests", wait, err, len(server.Requests()))
		}
	}
	_, err := send(t.Context(), quick, asking("3600").URL, "")
	wantError(t, err, "asks for a wait of 1h0m0s")
}

func TestConsumerStartsAfresh(t *testing.T) {
	server := testserver.New(t, echo)
	server.Inject(testserver.First(2, testserver.CutOff))
	var got []byte
	var last transport.Transfer
	var most int64
	opts := quick
	opts.Progress = func(transfer transport.Transfer) { last, most = transfer, max(most, transfer.Done) }
	consume := func(r io.Reader) { got, _ = io.ReadAll(r) }
	ctx := transport.WithBody(t.Context(), transport.Body{Name: "index", Consume: consume})
	if _, err := send(ctx, opts, server.URL, ""); err != nil || string(got) != payload {
		t.Errorf("consumed %d bytes, %v", len(got), err)
	}
	if !last.Ended || last.Name != "index" || most != int64(len(payload)) {
		t.Errorf("progress reached %d and ended with %+v", most, last)
	}
}

func TestEndlessBodyIsRefused(t *testing.T) {
	server := testserver.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			fmt.Fprint(w, payload)
		}
	}))
	_, err := send(transport.WithBody(t.Context(), transport.Body{Limit: 1 << 20}), quick, server.URL, "")
	wantError(t, err, "over the limit of 1 MiB")
	if len(server.Requests()) != 1 {
		t.Errorf("%d requests, want 1", len(server.Requests()))
	}
}

func TestCredentialsStayOnTheirOrigin(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		_, password, _ := r.BasicAuth()
		fmt.Fprint(w, password, r.Referer())
	})
	home, otherPort := testserver.New(t, handler), testserver.New(t, handler)
	otherScheme := testserver.NewTLS(t, handler)
	opts := quick
	opts.CAFile = otherScheme.CAFile
	for to, want := range map[string]string{
		"/here":         "secret",
		otherPort.URL:   "",
		otherScheme.URL: "",
		strings.Replace(home.URL, "127.0.0.1", "localhost", 1): "",
		otherPort.URL + "/?to=" + home.URL:                     "",
	} {
		if got, err := send(t.Context(), opts, home.URL+"/?to="+to, ""); err != nil || got != want {
			t.Errorf("a redirect to %s carried %q (%v), want %q", to, got, err, want)
		}
	}
}

func TestAdvice(t *testing.T) {
	_, err := send(t.Context(), quick, testserver.NewTLS(t, echo).URL, "")
	wantError(t, err, "unknown authority")
	wantReason(t, err, transport.ErrUntrusted)
	_, err = send(t.Context(), quick, "https://user:secret@"+testserver.New(t, echo).Host, "")
	wantError(t, err, "does not speak TLS")
	wantReason(t, err, transport.ErrNoTLS)
	closed := httptest.NewServer(echo)
	closed.Close()
	_, err = send(t.Context(), quick, closed.URL, "")
	wantError(t, err, "(3 attempts)", "that the server is up")
}

func TestClientCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(echo)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	save := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	opts := quick
	opts.CAFile = save("CERTIFICATE", server.Certificate().Raw)
	if _, err := send(t.Context(), opts, server.URL, ""); err == nil {
		t.Error("the server answered a client without a certificate")
	}
	opts.CertFile, opts.KeyFile = opts.CAFile, save("PRIVATE KEY", key)
	if _, err := send(t.Context(), opts, server.URL, ""); err != nil {
		t.Error(err)
	}
	opts.CAFile = opts.KeyFile
	_, err = transport.NewClient(opts)
	wantError(t, err, "holds no PEM certificate")
}
