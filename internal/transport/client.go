// Package transport is the HTTP client behind every download and upload. It
// retries what is worth retrying, gives up on stalled transfers, and keeps
// credentials away from other origins and out of error messages.
//
// An attempt is one sending of a request. An interruption is an attempt that
// failed in a way that the next might not. A stream is a body too large to hold
// in memory: only its caller can produce or take it again, so the caller repeats
// it, with [Retry.Repeat].
package transport

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/crdsplit/crdsplit/internal/slots"
)

// Options says how to connect. Proxies come from HTTPS_PROXY, HTTP_PROXY and
// NO_PROXY.
type Options struct {
	// CAFile holds PEM certificates to trust besides the system's.
	CAFile string
	// CertFile and KeyFile are the client's PEM certificate and its key.
	CertFile, KeyFile string
	// InsecureSkipTLSVerify accepts any server certificate.
	InsecureSkipTLSVerify bool
	// UserAgent defaults to "crdsplit".
	UserAgent string
	// Retry bounds the attempts at each request.
	Retry Retry
	// Progress, if set, hears of transfers as they advance. It is called from
	// several goroutines.
	Progress func(Transfer)
}

const (
	maxRedirects = 10
	// requestsPerHost bounds the requests under way to one host, apart from streams.
	requestsPerHost = 64
	// idleConnections is enough for every blob of a busy mirror to find an open connection.
	idleConnections = 128
	// writeBuffer lets the headers and body of most uploads leave in one write.
	writeBuffer = 128 << 10
)

// NewClient returns a client that reads each response in full before it
// returns it, so that a cut-off body is retried like any other failure.
// [WithBody] changes that for the requests of one context.
func NewClient(opts Options) (*http.Client, error) {
	config, err := tlsConfig(opts)
	if err != nil {
		return nil, err
	}
	return &http.Client{
		CheckRedirect: checkRedirect,
		Transport: &retrier{
			retry:     opts.Retry.withDefaults(),
			requests:  slots.New(requestsPerHost),
			userAgent: cmp.Or(opts.UserAgent, "crdsplit"),
			progress:  opts.Progress,
			next: &http.Transport{
				Proxy:               http.ProxyFromEnvironment,
				TLSClientConfig:     config,
				ForceAttemptHTTP2:   true,
				MaxIdleConnsPerHost: idleConnections,
				IdleConnTimeout:     90 * time.Second,
				WriteBufferSize:     writeBuffer,
				// A retry must not land on the same dead HTTP/2 connection.
				HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
			},
		},
	}, nil
}

func tlsConfig(opts Options) (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: opts.InsecureSkipTLSVerify}
	if opts.CAFile != "" {
		pem, err := os.ReadFile(opts.CAFile)
		if err != nil {
			return nil, fmt.Errorf("CA file: %w; check the path", err)
		}
		config.RootCAs, err = x509.SystemCertPool()
		if err != nil {
			return nil, fmt.Errorf("the system's certificates: %w", err)
		}
		if !config.RootCAs.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(pem), "\ufeff"))) {
			return nil, fmt.Errorf("CA file %s holds no PEM certificate", opts.CAFile)
		}
	}
	if (opts.CertFile == "") != (opts.KeyFile == "") {
		return nil, errors.New("a client certificate needs both its own file and that of its key")
	}
	if opts.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(opts.CertFile, opts.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("client certificate %s: %w", opts.CertFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// checkRedirect is stricter than net/http, which lets credentials follow to a
// subdomain or another port, and passes the previous query on as the Referer.
func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return fmt.Errorf("%s: stopped after %d redirects", via[0].URL.Host, maxRedirects)
	}
	req.Header.Del("Referer")
	for _, earlier := range via {
		if !SameOrigin(earlier.URL, req.URL) {
			req.Header.Del("Authorization")
		}
	}
	return nil
}

// SameOrigin reports whether two URLs have one scheme, host and port.
func SameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

func port(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}
