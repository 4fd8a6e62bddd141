package transport

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"

	"github.com/crdsplit/crdsplit/internal/slots"
)

// defaultLimit is for manifests, tag lists, tokens and error pages.
const defaultLimit = 8 << 20

// Body says how the requests of a context treat their bodies.
type Body struct {
	// Name, if set, is the name under which progress is reported.
	Name string
	// Limit is the most bytes of a response to read. Default 8 MiB.
	Limit int64
	// Consume, if set, reads a 200 response as it arrives, which leaves the
	// response's own body empty. It is called afresh if the transfer breaks.
	Consume func(io.Reader)
	// Stream leaves a download unread. If it breaks, reading it gives an
	// [InterruptedError]. The caller bounds how many streams run at once.
	Stream bool
}

type (
	bodyKey    struct{}
	retriedKey struct{}
)

// WithBody returns a context whose requests treat their bodies as body says.
func WithBody(ctx context.Context, body Body) context.Context {
	return context.WithValue(ctx, bodyKey{}, body)
}

// WasRetried reports whether a response answers a later attempt than the first.
func WasRetried(resp *http.Response) bool {
	return resp.Request.Context().Value(retriedKey{}) != nil
}

// ReadAll returns the body of a response that is not a stream.
func ReadAll(resp *http.Response) ([]byte, error) {
	data := make([]byte, resp.ContentLength)
	_, err := io.ReadFull(resp.Body, data)
	return data, err
}

// retrier is the http.RoundTripper that makes the attempts at each request.
type retrier struct {
	next      http.RoundTripper
	retry     Retry
	requests  *slots.Pool
	userAgent string
	progress  func(Transfer)
}

// RoundTrip makes a single attempt at a request whose body cannot be read again,
// and leaves its interruption to the caller.
func (t *retrier) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil && req.Body != http.NoBody && req.GetBody == nil {
		return t.attempt(req)
	}
	var resp *http.Response
	attempts := 0
	err := t.retry.Repeat(req.Context(), func() (err error) {
		attempts++
		if attempts > 1 {
			req, err = Rewind(req.WithContext(context.WithValue(req.Context(), retriedKey{}, true)))
			if err != nil {
				return err
			}
		}
		resp, err = t.attempt(req) //nolint:bodyclose // The response goes to the caller.
		return err
	})
	return resp, err
}

// Rewind returns a copy of a request that was sent, ready to be sent again.
func Rewind(req *http.Request) (*http.Request, error) {
	again := req.Clone(req.Context())
	var err error
	if req.GetBody != nil {
		again.Body, err = req.GetBody()
	}
	return again, err
}

func (t *retrier) attempt(req *http.Request) (*http.Response, error) {
	body, _ := req.Context().Value(bodyKey{}).(Body)
	if !body.Stream {
		release, err := t.requests.Take(req.Context(), req.URL.Host)
		if err != nil {
			return nil, err
		}
		defer release()
	}

	watch := newWatchdog(req, t.retry.Stall, body.Name, t.progress)
	req = req.Clone(watch.ctx)
	req.Header.Set("User-Agent", t.userAgent)
	// net/http sends the headers of a wrapped body on their own, so a small body stays as it is.
	if req.ContentLength > writeBuffer {
		req.Body = &upload{ReadCloser: req.Body, watch: watch, total: req.ContentLength}
	}
	sent, err := t.next.RoundTrip(req)
	if err != nil {
		defer watch.stop()
		return nil, watch.interruption(err)
	}

	// net/http keeps looking at its own response, so the caller gets a copy.
	resp := *sent
	incoming := &download{body: sent.Body, watch: watch, total: sent.ContentLength}
	hasContent := resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusPartialContent
	if !hasContent {
		body = Body{}
	}
	if body.Stream && req.Method == http.MethodGet {
		watch.disarm()
		resp.Body = incoming
		return &resp, nil
	}

	defer incoming.Close()
	var data []byte
	if req.Method != http.MethodHead {
		data, err = readBody(incoming, body)
		if err != nil {
			return nil, err
		}
		resp.ContentLength = int64(len(data))
	}
	if isBusy(resp.StatusCode) {
		wait := retryAfter(resp.Header.Get("Retry-After"))
		return nil, watch.interruption(&busyError{status: resp.StatusCode, wait: wait})
	}
	resp.Body = io.NopCloser(bytes.NewReader(data))
	return &resp, nil
}

func readBody(incoming *download, body Body) ([]byte, error) {
	incoming.limit = cmp.Or(body.Limit, defaultLimit)
	if incoming.total > incoming.limit {
		return nil, incoming.watch.interruption(incoming.tooLarge())
	}
	if body.Consume != nil {
		body.Consume(incoming)
		return nil, incoming.err
	}
	buffer := bytes.NewBuffer(make([]byte, 0, max(incoming.total, 0)+bytes.MinRead))
	_, err := buffer.ReadFrom(incoming)
	return buffer.Bytes(), err
}
