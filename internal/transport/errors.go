package transport

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
)

// These reasons match an [Error] that a setting of the connection can mend.
var (
	ErrUntrusted         = errors.New("the server's certificate is not trusted")
	ErrNoTLS             = errors.New("the server does not speak TLS")
	ErrClientCertificate = errors.New("the server may want a client certificate")
)

var (
	errStalled  = errors.New("nothing moved")
	errTooLarge = errors.New("the response is over the limit")
)

// Error is a request that failed for good. Its message names the host and the
// next step, and never the URL, which may hold a secret.
type Error struct {
	Host     string
	Attempts int
	Err      error
}

func (e *Error) Error() string {
	verdict := judge(e.Err)
	message := e.Host + ": " + Scrub(verdict.cause)
	if e.Attempts > 1 {
		message += fmt.Sprintf(" (%d attempts)", e.Attempts)
	}
	if verdict.advice != "" {
		message += "; " + verdict.advice
	}
	return message
}

// Unwrap returns the failure of the last attempt.
func (e *Error) Unwrap() error { return e.Err }

// Is matches the reason for the failure, such as [ErrUntrusted].
func (e *Error) Is(target error) bool { return errors.Is(judge(e.Err).reason, target) }

// InterruptedError is a failed attempt, after which [Retry.Repeat] may make another.
type InterruptedError struct {
	Host string
	Err  error
}

func (e *InterruptedError) Error() string { return (&Error{Host: e.Host, Err: e.Err}).Error() }

// verdict is what a failure deserves: how many attempts, and which words.
type verdict struct {
	attempts      int
	cause, advice string
	reason        error
}

func judge(err error) verdict {
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return verdict{attempts: 1, cause: certificate.Err.Error(), reason: ErrUntrusted}
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return verdict{attempts: 1, cause: ErrNoTLS.Error(), reason: ErrNoTLS}
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return verdict{attempts: 1, cause: "no such host " + dns.Name, advice: "check the address, or set HTTPS_PROXY"}
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		switch op.Op {
		case "dial":
			const advice = "check the address, and that the server is up"
			return verdict{attempts: attemptsWhenDown, cause: op.Err.Error(), advice: advice}
		case "proxyconnect":
			const advice = "check HTTPS_PROXY and HTTP_PROXY"
			return verdict{attempts: attemptsWhenDown, cause: "the proxy: " + op.Err.Error(), advice: advice}
		case "remote error":
			return verdict{attempts: 1, cause: op.Err.Error(), reason: ErrClientCertificate}
		}
	}
	const later = "try again later"
	switch {
	case errors.Is(err, errTooLarge):
		return verdict{attempts: 1, cause: err.Error()}
	case errors.Is(err, errStalled):
		return verdict{attempts: attemptsWhenDown, cause: err.Error(), advice: later}
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return verdict{attempts: math.MaxInt, cause: "the connection closed early", advice: later}
	}
	return verdict{attempts: math.MaxInt, cause: err.Error(), advice: later}
}

// StatusText is like "404 Not Found", without the server's own wording.
func StatusText(status int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
}

// Explain returns the error of a request in a form that is safe to show.
func Explain(err error) error {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure
	}
	if interruption, ok := errors.AsType[*InterruptedError](err); ok {
		return interruption
	}
	return scrubbedError{err}
}

type scrubbedError struct{ error }

func (e scrubbedError) Error() string { return Scrub(e.error.Error()) }
func (e scrubbedError) Unwrap() error { return e.error }
